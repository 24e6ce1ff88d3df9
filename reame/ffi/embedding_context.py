"""Llama contexts that encode several texts in one step: into a vector each, or into scores for each token."""

import base64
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
# In a reader's metadata: float32 in base64, with a row for each dimension and a last row of biases.
SPAN_HEAD_KEY = "reame.span_head"
_POOLING_TYPES = (
    declarations.LLAMA_POOLING_TYPE_MEAN,
    declarations.LLAMA_POOLING_TYPE_CLS,
    declarations.LLAMA_POOLING_TYPE_LAST,
)


class _EncoderContext:
    def __init__(self, model: Model, threads: int, pooling_type: int) -> None:
        self._llama = llama = library.load()
        self.max_tokens = min(model.trained_context, MAX_TOKENS)
        self.max_texts = 1 if model.recurrent else MAX_TEXTS
        self._width: int = llama.llama_model_n_embd_out(model.handle)

        params = llama.llama_context_default_params()
        params.n_ctx = params.n_batch = params.n_ubatch = max(self.max_tokens, self.max_texts)
        params.n_seq_max = self.max_texts
        params.n_threads = params.n_threads_batch = threads
        params.pooling_type = pooling_type
        params.flash_attn_type = declarations.LLAMA_FLASH_ATTN_TYPE_ENABLED
        params.embeddings = params.kv_unified = params.no_perf = True
        self._handle = kernels.new_context(model.handle, params, model.choice)
        if not self._handle:
            raise ReameError(f"Could not make an embedding context for {model.path}: {library.last_errors()}")
        self._memory = llama.llama_get_memory(self._handle)  # Only an embedder made from a decoder has one.
        self._batch = llama.llama_batch_ext_init(self._handle)
        self._positions = np.arange(self.max_tokens, dtype=np.int32)

    def _encode(self, texts: Sequence[Sequence[int]]) -> None:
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

    def close(self) -> None:
        if self._handle:
            self._llama.llama_batch_ext_free(self._batch)
            self._llama.llama_free(self._handle)
            self._handle = None


class EmbeddingContext(_EncoderContext):
    def __init__(self, model: Model, *, threads: int = 1) -> None:
        super().__init__(model, threads, _pooling_type(model))
        self.dimensions = self._width

    def run(self, texts: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """One vector for each text, not normalised. Together the texts hold at most `max_tokens` tokens."""
        self._encode(texts)
        vectors = np.empty((len(texts), self.dimensions), np.float32)
        for sequence, vector in enumerate(vectors):
            pooled = self._llama.llama_get_embeddings_seq(self._handle, sequence)
            ctypes.memmove(vector.ctypes.data, pooled, vector.nbytes)
        return vectors


class SpanContext(_EncoderContext):
    def __init__(self, model: Model, *, threads: int = 1) -> None:
        head = model.metadata(SPAN_HEAD_KEY)
        if head is None:
            raise ReameError(f"{model.path} is not a reader. Delete it, and Reame fetches the reader again.")
        super().__init__(model, threads, declarations.LLAMA_POOLING_TYPE_NONE)
        self._head = np.frombuffer(base64.b64decode(head), "<f4").reshape(self._width + 1, 2)
        self.dimensions = 2 * self.max_tokens

    def run(self, texts: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        """A row for each text: every token's logits as an answer's start and as its end, in turn, and then zeros."""
        self._encode(texts)
        lengths = [len(tokens) for tokens in texts]
        # An encoder's outputs lie one after another, in the order of the batch.
        states = np.ctypeslib.as_array(self._llama.llama_get_embeddings(self._handle), (sum(lengths), self._width))
        # Not `@`, since BLAS would start threads that fight with the model's.
        logits = np.einsum("td,dk->tk", states, self._head[:-1]) + self._head[-1]
        rows = np.zeros((len(texts), self.dimensions), np.float32)
        for row, own in zip(rows, np.split(logits, np.cumsum(lengths)[:-1]), strict=True):
            row[: own.size] = own.ravel()
        return rows


def _pooling_type(model: Model) -> int:
    if model.metadata(SPAN_HEAD_KEY):
        raise ReameError(f"{model.path.name} is a reader. Set embeddings.model to an embedding model, such as minilm.")
    stated = model.number("pooling_type")
    if stated in _POOLING_TYPES:
        return stated
    if stated or model.generates_text:
        kind = "ranks pairs of texts" if stated else "generates text"
        raise ReameError(f"{model.path.name} {kind}. Set embeddings.model to an embedding model, such as minilm.")
    return declarations.LLAMA_POOLING_TYPE_MEAN
