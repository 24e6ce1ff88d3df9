"""The real library on SmolLM2-135M, and a service on the fake model."""

import os
from collections import deque
from contextlib import ExitStack

import pytest

from reame import host
from reame.drafting.costs import StepCosts
from reame.errors import ReameError
from reame.ffi import kernels, library
from reame.ffi.model import Model
from reame.models.catalog import READER
from reame.models.store import resolve
from tests.batch.fake_command import echo
from tests.fake_embedder import FakeEmbedder
from tests.fake_reader import FakeReader
from tests.fakes import CHATML, FakeBackend, replying
from tests.harness import fake_service, make_config


def _or_skip(obtain):
    """What a developer's machine cannot obtain skips a test. In CI it fails."""
    try:
        return obtain()
    except ReameError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def llama():
    loaded = _or_skip(library.load)
    kernels.attached()  # Now, since a test that moves REAME_HOME would build everything again.
    return loaded


@pytest.fixture(scope="session")
def model_path(llama):
    return _or_skip(lambda: resolve("smollm2-135m"))


@pytest.fixture(scope="session")
def minilm_path(llama):
    return _or_skip(lambda: resolve("minilm"))


@pytest.fixture(scope="session")
def reader_path(llama):
    return _or_skip(lambda: resolve(READER))


@pytest.fixture(scope="session")
def model(model_path):
    loaded = Model(model_path, threads=host.thread_count())
    yield loaded
    loaded.close()


@pytest.fixture
def steady_costs(monkeypatch):
    """Keeps the controller at its first guess of what rows cost, so that drafting does not hang on a real clock."""
    monkeypatch.setattr(StepCosts, "observe", lambda *step: None)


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
            service.reader = FakeReader()
            return service

        yield opened
