"""A second context on a loaded model, which stops at a middle layer and gives the mean of that layer for each text."""

import ctypes
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from reame.errors import BackendError
from reame.ffi import kernels_build
from reame.ffi.batch import Batch, Run
from reame.ffi.context import MAX_ROWS, Context
from reame.ffi.model import Model

# The share of the layers that is computed. Tone shows from half way, and later layers add little.
DEPTH = 0.53
# A model's first tokens hold its idle attention and say little of the text. These are computed once, and shared.
LEAD = "Text:"
MAX_TEXTS = 16


class _Stop(ctypes.Structure):
    """As in kernels/stop_early.cpp."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("values", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("width", "most_rows", "rows")),
    )


class LayerContext:
    def __init__(self, model: Model, *, threads: int = 1) -> None:
        """Raises a ReameError if this model cannot be stopped early."""
        self.layers = math.ceil(DEPTH * model.layers)
        self.dimensions = model.width
        self.max_tokens = MAX_ROWS // 2
        # libllama reorders the rows of a recurrent model's step, if they are of several sequences.
        self.max_texts = 1 if model.recurrent else MAX_TEXTS
        self._values = np.empty((self.max_tokens, self.dimensions), np.float32)
        self._stop = _Stop(b"l_out-%d" % (self.layers - 1), self._values.ctypes.data, self.dimensions, self.max_tokens)
        stop_at = ctypes.cast(ctypes.CDLL(str(kernels_build.ensure_built())).reame_stop_at, ctypes.c_void_p)
        callback = stop_at.value, ctypes.addressof(self._stop)
        self._context = Context(model, cells=MAX_ROWS, slots=self.max_texts + 1, threads=threads, callback=callback)
        self._lead = model.vocab.added_specials()[0] + model.vocab.tokenize(LEAD)
        try:
            self._compute([Run(self.max_texts, 0, self._lead)])
        except BackendError:
            self.close()
            raise

    def run(self, texts: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """One vector for each text, not normalised. Together the texts hold at most `max_tokens` tokens."""
        lengths, start = np.array([len(tokens) for tokens in texts]), len(self._lead)
        if not (0 < len(texts) <= self.max_texts and lengths.all() and lengths.sum() <= self.max_tokens):
            raise BackendError(f"A step of {len(texts)} texts is beyond this context's limits.")
        for slot in range(len(texts)):
            self._context.copy(self.max_texts, slot, 0, start)
        try:
            rows = self._compute([Run(slot, start, tokens) for slot, tokens in enumerate(texts)])
        finally:
            for slot in range(len(texts)):
                self._context.truncate(slot, 0)
        # A few tokens are a hundred times as long as the rest, and would be all of the mean.
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        means = np.add.reduceat(rows, lengths.cumsum() - lengths) / lengths[:, None]
        return np.asarray(means, np.float32)

    def _compute(self, runs: list[Run]) -> NDArray[np.float32]:
        batch, self._stop.rows = Batch.of(runs), 0
        self._context.run(batch)
        if self._stop.rows != len(batch.tokens):
            raise BackendError("This model's architecture cannot be stopped at a middle layer.")
        return self._values[: self._stop.rows]

    def close(self) -> None:
        self._context.close()
