"""Texts to unit vectors, from the middle of the language model. It knows their tone, which an embedder does not."""

import logging
import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from reame import host
from reame.config import Config
from reame.engine.embedding_steps import EmbeddingSteps, Vectors
from reame.engine.runtime import Runtime
from reame.errors import Cancelled, ReameError, Unavailable
from reame.ffi.layer_context import LayerContext
from reame.ffi.model import Model
from reame.service.embeddings import CHARACTERS_PER_TOKEN

log = logging.getLogger(__name__)

# A longer text is read at its start and its end, where an opinion is usually given.
MOST_PARTS = 4


class _Loaded(NamedTuple):
    context: LayerContext
    steps: EmbeddingSteps


class MiddleLayer:
    """Embeds texts by the language model's middle layer, in a context made on first use. Safe for several threads."""

    def __init__(self, runtime: Runtime, config: Config) -> None:
        self._runtime = runtime
        self._tried = False
        self._threads = config.model.threads or host.thread_count()
        self._loaded: _Loaded | None = None
        self._loading = threading.Lock()

    @property
    def dimensions(self) -> int:
        """0 if this model cannot be stopped early."""
        with self._loading:
            if not self._tried and (model := self._runtime.load().model):
                self._loaded = self._load(model)
            self._tried = True
        return self._loaded.context.dimensions if self._loaded else 0

    def _load(self, model: Model) -> _Loaded | None:
        try:
            context = self._runtime.run_between_steps(lambda: LayerContext(model, threads=self._threads)).result()
        except Unavailable:
            raise
        except (ReameError, OSError) as error:
            log.info("classifiers cannot read this model's middle layer: %s", error)
            return None
        return _Loaded(context, EmbeddingSteps(context, self._runtime.run_between_steps))

    def embed(self, texts: Sequence[str], abandoned: Callable[[], bool] = bool) -> Vectors:
        """One row of length 1 for each text, however long. A part that comes twice is computed once."""
        if not (self.dimensions and (loaded := self._loaded)):
            raise Unavailable("The model's middle layer cannot be read.")
        distinct: dict[tuple[int, ...], int] = {}
        rows = []
        for text in texts:
            if abandoned():
                raise Cancelled
            rows.append([distinct.setdefault(part, len(distinct)) for part in self._parts(text, loaded.context)])
        parts = loaded.steps.embed(list(distinct), abandoned)
        vectors = np.array([parts[own].sum(axis=0) for own in rows], np.float32).reshape(-1, parts.shape[1])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def _parts(self, text: str, context: LayerContext) -> list[tuple[int, ...]]:
        half = MOST_PARTS * context.max_tokens // 2
        if len(text) > 2 * (enough := CHARACTERS_PER_TOKEN * half):
            text = f"{text[:enough]} {text[-enough:]}"
        tokens = self._runtime.engine.vocab.tokenize(f" {text.strip()}")
        tokens[half:-half] = []
        return [tuple(part.tolist()) for part in np.array_split(tokens, math.ceil(len(tokens) / context.max_tokens))]

    def close(self) -> None:
        with self._loading:
            self._tried = True
            if self._loaded:
                self._loaded.steps.close()
