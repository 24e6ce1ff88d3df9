from collections import deque
from contextlib import ExitStack

import pytest

from tests.batch.fake_command import echo
from tests.fake_embedder import FakeEmbedder
from tests.fakes import CHATML, FakeBackend, replying
from tests.harness import fake_service, make_config


@pytest.fixture
def open_fake(tmp_path):
    """Opens a service on the fake model, and closes the one before, as a restart would."""
    with ExitStack() as stack:

        def opened(mind=None, *settings, template=CHATML, **options):
            stack.close()
            backend = FakeBackend(mind or replying(echo), **options)
            backend.batches = deque(maxlen=100)
            service = stack.enter_context(fake_service(backend, make_config(tmp_path / "cache", *settings), template))
            service.embedder, service.backend = FakeEmbedder(max_tokens=64), backend
            return service

        yield opened
