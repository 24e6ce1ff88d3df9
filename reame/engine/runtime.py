"""The language model, which is downloaded and loaded only when something needs it, and what works without it."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from reame import __version__, host
from reame.cache import keys, upkeep
from reame.cache.folder import cache_folder
from reame.cache.learnt import LearntStore
from reame.config import Config
from reame.engine.engine import Engine
from reame.engine.loading import LoadedModel, loading
from reame.engine.request import BEHAVIOUR_VERSION
from reame.errors import ReameError, Unavailable
from reame.ffi import build, split_files
from reame.models import store
from reame.text.template import ChatTemplate

T = TypeVar("T")

BLAS_BUFFER_BYTES = 48 << 20


class Runtime:
    """Safe to use from several threads.

    `path` and what is made from it download the model if it is missing. `load` and the properties after it load it.
    """

    def __init__(self, config: Config, users: int = 4) -> None:
        """`users` is how many requests of full length the pool should hold, memory permitting."""
        self._config = config
        self._users = users
        self._folder = cache_folder(config)
        self.folder = self._folder if self._folder.max_bytes else None
        self.learnt = LearntStore(self.folder, self.trim_blocks) if self.folder else None
        self._loaded: LoadedModel | None = None
        # Held to load the model, to close it, and to compute without it.
        self._lock = threading.Lock()
        self._closed = False
        self._resources = ExitStack()

    @cached_property
    def path(self) -> Path:
        return store.resolve(self._config.model.path or "", on_download=build.start)

    @cached_property
    def name(self) -> str:
        return self.path.stem

    @cached_property
    def model_bytes(self) -> int:
        return split_files.total_size(self.path)

    @cached_property
    def model_digest(self) -> bytes:
        return keys.model_digest(self.path, self._folder)

    @cached_property
    def identity(self) -> str:
        """A digest of all here that could change the model's answers, for the keys of what is learnt from them.

        A model that has a name is known by it, so that it need not be downloaded.
        """
        settings = self._config.model
        model = store.full_name(settings.path or "") or self.model_digest.hex()
        template = settings.chat_template and Path(settings.chat_template).read_bytes().hex()
        asking = template, str(settings.template_date), settings.schema_in_prompt, settings.continue_assistant
        memory = settings.context_length, self._config.memory.kv_cache_type
        return keys.digest(__version__, BEHAVIOUR_VERSION, model, asking, memory).hex()

    def run_between_steps(self, function: Callable[[], T]) -> Future[T]:
        """Run a short computation in turns with the model's steps. While there is no model, this thread runs it."""
        with self._lock:
            if self._closed:
                raise Unavailable("The engine has stopped.")
            if self._loaded:
                return self._loaded.engine.run_between_steps(function)
            done: Future[T] = Future()
            done.set_result(function())
            return done

    def trim_blocks(self) -> None:
        """Make room for a store that borrows from the KV blocks' budget. Otherwise the next block written does."""
        if self._loaded and self._loaded.engine.stores.blocks:
            self._loaded.engine.stores.blocks.trim()

    def forget(self, scope: str) -> None:
        """Remove all that this node's disk holds of a scope, without loading the model."""
        if self._loaded:
            self._loaded.engine.stores.forget(scope)
        elif self.folder:
            upkeep.forget(self.folder, scope)

    @property
    def is_loaded(self) -> bool:
        return self._loaded is not None

    def load(self) -> LoadedModel:
        if self._loaded:
            return self._loaded
        with self._lock:
            if self._closed:
                raise Unavailable("The engine has stopped.")
            if not self._loaded:
                try:
                    self._loaded = self._resources.enter_context(self._loading())
                except (ReameError, OSError) as error:
                    # As this kind of error it stops a job, and does not count as the fault of the row that asked.
                    raise Unavailable(str(error)) from error
            return self._loaded

    def _loading(self) -> AbstractContextManager[LoadedModel]:
        return loading(self._config, lambda: self.path, self._folder, self._users)

    @property
    def engine(self) -> Engine:
        return self.load().engine

    @property
    def kernels(self) -> str:
        return self.load().kernels

    @property
    def template(self) -> ChatTemplate | None:
        return self.load().template

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._resources.close()
        if self.learnt:
            self.learnt.close()


@cache
def _prepare_for_limit() -> None:
    """numpy's OpenBLAS maps a buffer at its first large product, and tries for ever if it cannot. So do that now."""
    if host.mappable_memory() < BLAS_BUFFER_BYTES:
        raise ReameError("The limit that `ulimit -v` or `ulimit -d` has set leaves too little memory. Raise it.")
    host.limit_malloc_arenas(1)
    np.matmul(np.ones((256, 256)), np.ones((256, 256)))


@contextmanager
def running(config: Config, users: int = 4, *, lazy: bool = False) -> Iterator[Runtime]:
    """With `lazy`, the model is loaded at its first use. A name that means no model is refused at once all the same."""
    if not config.model.path:
        raise ReameError("No model is set. Name one, as in `reame run qwen2.5-1.5b`, or set model.path in the config.")
    if host.mappable_memory() < math.inf:
        _prepare_for_limit()
    with closing(Runtime(config, users)) as runtime:
        if lazy:
            store.find_stored(config.model.path)
        else:
            runtime.load()
        yield runtime
