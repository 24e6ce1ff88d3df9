"""What the embedder and the reader share: a small model beside the language model, loaded when it is first needed."""

import threading
from abc import ABC, abstractmethod
from contextlib import ExitStack, closing
from typing import Generic, TypeVar

from reame import host
from reame.config import Config
from reame.engine.embedding_steps import EmbeddingBackend, EmbeddingSteps
from reame.engine.runtime import Runtime
from reame.errors import Unavailable
from reame.ffi.model import Model
from reame.models.store import resolve

Loaded = TypeVar("Loaded")


class Encoder(ABC, Generic[Loaded]):
    """A small model that reads texts and writes none, such as the embedder. Safe to use from several threads."""

    def __init__(self, runtime: Runtime, config: Config) -> None:
        self._runtime = runtime
        self._config = config
        self._loaded: Loaded | None = None
        self._loading = threading.Lock()
        self._closed = False
        self._resources = ExitStack()

    @abstractmethod
    def _load(self, resources: ExitStack) -> Loaded:
        """What is put in `resources` is closed with the encoder, or at once if loading fails."""

    @property
    def _model(self) -> Loaded:
        if loaded := self._loaded:
            return loaded
        with self._loading:
            if self._closed:
                raise Unavailable("The engine has stopped.")
            if self._loaded is None:
                with ExitStack() as resources:
                    self._loaded = self._load(resources)
                    self._resources = resources.pop_all()
            return self._loaded

    @property
    def _threads(self) -> int:
        return self._config.model.threads or host.thread_count()

    def _open_model(self, name: str, resources: ExitStack) -> Model:
        model = Model(resolve(name), threads=self._threads, use_kernels=self._config.model.kernels)
        return resources.enter_context(closing(model))

    def _open_steps(self, backend: EmbeddingBackend, resources: ExitStack) -> EmbeddingSteps:
        return resources.enter_context(closing(EmbeddingSteps(backend, self._runtime.run_between_steps)))

    def close(self) -> None:
        self._closed, self._loaded = True, None
        self._resources.close()
