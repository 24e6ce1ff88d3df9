from tests.batch.conftest import job  # noqa: F401
