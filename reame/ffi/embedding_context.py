"""A llama context that turns several texts' tokens into one pooled vector each, in a single step."""

import ctypes
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from reame.errors import BackendError, ReameError
from reame.ffi import declarations, kernels, library
from reame.ffi.model import Model

# A text is computed in one step, which holds up every other request. So longer contexts are not used in full.
MAX_TOKENS = 2048
MAX_TEXTS = 64
_POOLING_TYPES = (
    declarations.LLAMA_POOLING_TYPE_MEAN,
    declarations.LLAMA_POOLING_TYPE_CLS,
    declarations.LLAMA_POOLING_TYPE_LAST,
)


class EmbeddingContext:
    def __init__(self, model: Model, *, threads: int = 1) -> None:
        self._llama = llama = library.load()
        self.max_tokens = min(model.trained_context, MAX_TOKENS)
        self.max_texts = 1 if model.recurrent else MAX_TEXTS
        self.dimensions: int = llama.llama_model_n_embd_out(model.handle)

        params = llama.llama_context_default_params()
        params.n_ctx = params.n_batch = params.n_ubatch = max(self.max_tokens, self.max_texts)
        params.n_seq_max = self.max_texts
        params.n_threads = params.n_threads_batch = threads
        params.pooling_type = _pooling_type(model)
        params.flash_attn_type = declarations.LLAMA_FLASH_ATTN_TYPE_ENABLED
        params.embeddings = params.kv_unified = params.no_perf = True
        self._handle = kernels.new_context(model.handle, params, model.choice)
        if not self._handle:
            raise ReameError(f"Could not make an embedding context for {model.path}: {library.last_errors()}")
        self._memory = llama.llama_get_memory(self._handle)  # Only an embedder made from a decoder has one.
        self._batch = llama.llama_batch_ext_init(self._handle)
        self._positions = np.arange(self.max_tokens, dtype=np.int32)

    def run(self, texts: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """One vector for each text, not normalised. Together the texts hold at most `max_tokens` tokens."""
        if not (0 < len(texts) <= self.max_texts and all(texts) and sum(map(len, texts)) <= self.max_tokens):
            raise BackendError(f"An embedding step of {len(texts)} texts is beyond this context's limits.")
        llama, batch = self._llama, self._batch
        add_token, set_position = llama.llama_batch_ext_add_token, llama.llama_batch_ext_set_pos
        positions = range(self._positions.ctypes.data, self._positions.ctypes.data + self._positions.nbytes, 4)
        llama.llama_batch_ext_clear(batch)
        for sequence, tokens in enumerate(texts):
            for token, position in zip(tokens, positions, strict=False):
                if (row := add_token(batch, sequence, token)) < 0:
                    raise BackendError(f"Token {token} is out of range.")
                set_position(batch, row, position)
        if self._memory:
            llama.llama_memory_clear(self._memory, False)
        kind = declarations.LLAMA_PROCESS_TYPE_DECODE if self._memory else declarations.LLAMA_PROCESS_TYPE_ENCODE
        if llama.llama_process(self._handle, kind, batch):
            raise BackendError(f"The embedding step failed: {library.last_errors()}")
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        first, size = vectors.ctypes.data, vectors.strides[0]
        for sequence in range(len(texts)):
            ctypes.memmove(first + sequence * size, llama.llama_get_embeddings_seq(self._handle, sequence), size)
        return vectors

    def close(self) -> None:
        if self._handle:
            self._llama.llama_batch_ext_free(self._batch)
            self._llama.llama_free(self._handle)
            self._handle = None


def _pooling_type(model: Model) -> int:
    stated = model.number("pooling_type")
    if stated in _POOLING_TYPES:
        return stated
    if stated or model.generates_text:
        kind = "ranks pairs of texts" if stated else "generates text"
        raise ReameError(f"{model.path.name} {kind}. Set embeddings.model to an embedding model, such as minilm.")
    return declarations.LLAMA_POOLING_TYPE_MEAN
