from contextlib import ExitStack

import pytest

from tests.fakes import CHATML, FakeBackend, babbling
from tests.harness import fake_service, make_config, serving


@pytest.fixture
def start(tmp_path):
    """Starts a loopback server over the fake backend. The client has the `backend` and the `engine` on it."""
    with ExitStack() as stack:

        def started(mind=babbling, *settings, template=CHATML, **backend_options):
            config = make_config(tmp_path / "cache", "server.queue=24", *settings)
            backend = FakeBackend(mind, **backend_options)
            service = stack.enter_context(fake_service(backend, config, template))
            client = stack.enter_context(serving(service, config))
            client.backend, client.engine = backend, service.engine
            return client

        yield started
