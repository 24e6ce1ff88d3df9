"""A pytest plugin, for `make test-versions`: leave out the tests that need the library, a model or a browser."""

SLOW_FIXTURES = {"llama", "browser", "start_redis"}


def pytest_collection_modifyitems(config, items):
    slow = [item for item in items if SLOW_FIXTURES & set(item.fixturenames) or "kernels" in item.path.parts]
    config.hook.pytest_deselected(items=slow)
    items[:] = [item for item in items if item not in slow]
