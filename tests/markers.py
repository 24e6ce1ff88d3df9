"""A pytest plugin that marks each test by what it needs, so that the Makefile can choose among them."""

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "model: runs the real library, whose threads want every core")
    config.addinivalue_line("markers", "program: drives a browser, Redis or a compiler")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "llama" in item.fixturenames:
            item.add_marker("model")
        if {"browser", "start_redis"} & set(item.fixturenames) or item.path.parent.name in ("kernels", "ffi"):
            item.add_marker("program")
