"""A llama context: one pool of KV cells that sequence slots share. It fills the engine's Backend protocol."""

import numpy as np

from reame.arrays import Logits
from reame.errors import BackendError, ReameError
from reame.ffi import declarations, kernels, library
from reame.ffi.batch import Batch
from reame.ffi.model import Model

KV_TYPES = {"f16": declarations.GGML_TYPE_F16, "q8_0": declarations.GGML_TYPE_Q8_0, "q4_0": declarations.GGML_TYPE_Q4_0}
MAX_SLOTS = 255  # libllama allows 256 sequences, and one is the spare.
MAX_ROWS = 256


class Context:
    def __init__(
        self,
        model: Model,
        *,
        cells: int,
        slots: int = 8,
        threads: int = 1,
        kv_type: str = "f16",
        rollback: int = 0,
        callback: tuple[int | None, int | None] = (None, None),
    ) -> None:
        """`rollback` asks for so many earlier copies of each recurrent state. Not every architecture keeps them.

        `callback` has the addresses of a C function that libllama asks about each node, and of that function's data.
        """
        if not 0 < slots <= MAX_SLOTS:
            raise ReameError(f"A context has 1 to {MAX_SLOTS} sequence slots, not {slots}.")
        if not model.generates_text:
            raise ReameError(f"{model.path} is an encoder or embedding model. Reame runs models that generate text.")
        self._llama = llama = library.load()
        self._vocab_size = model.vocab.size
        self.slots = slots
        self.window = model.window
        self.recurrent = model.recurrent
        # Blocks pass through one extra sequence on their way in and out.
        self._spare = slots
        self.max_outputs = max(64, slots + 1)

        params = llama.llama_context_default_params()
        params.n_ctx = max(cells, MAX_ROWS)
        params.n_batch = params.n_ubatch = MAX_ROWS
        params.n_seq_max = slots + 1
        params.n_rs_seq = rollback
        params.n_outputs_max = self.max_outputs
        params.n_threads = params.n_threads_batch = threads
        params.type_k = params.type_v = KV_TYPES[kv_type]
        params.flash_attn_type = declarations.LLAMA_FLASH_ATTN_TYPE_ENABLED
        params.cb_eval, params.cb_eval_user_data = callback
        params.kv_unified = params.swa_full = params.no_perf = True
        self._handle = kernels.new_context(model.handle, params, model.choice)
        if not self._handle:
            raise ReameError(
                f"Could not make a context of {cells} tokens ({kv_type}): {library.last_errors()}. "
                "If memory is short, lower model.context_length."
            )
        self._memory = llama.llama_get_memory(self._handle)
        self._batch = llama.llama_batch_ext_init(self._handle)
        self.cells = cells
        self.max_rows: int = llama.llama_n_batch(self._handle)
        self.rollback: int = llama.llama_n_rs_seq(self._handle)

    def run(self, batch: Batch) -> Logits:
        """The logits of the rows that want them, valid until the next call."""
        llama, rows, outputs = self._llama, len(batch.tokens), np.flatnonzero(batch.wants_logits).tolist()
        if not 0 < rows <= self.max_rows or len(outputs) > self.max_outputs:
            raise BackendError(f"A step of {rows} rows and {len(outputs)} outputs is beyond this context's limits.")
        positions = np.ascontiguousarray(batch.positions, np.int32)
        address = positions.ctypes.data
        llama.llama_batch_ext_clear(self._batch)
        for row, (slot, token) in enumerate(zip(batch.slots.tolist(), batch.tokens.tolist(), strict=True)):
            if slot >= self.slots or llama.llama_batch_ext_add_token(self._batch, slot, token) < 0:
                raise BackendError(f"Token {token} or slot {slot} is out of range.")
            llama.llama_batch_ext_set_pos(self._batch, row, address + 4 * row)
        for row in outputs:
            llama.llama_batch_ext_set_output_logits(self._batch, row, True)
        if status := llama.llama_process(self._handle, declarations.LLAMA_PROCESS_TYPE_DECODE, self._batch):
            raise BackendError(f"The model step failed: {'the pool is full' if status == 1 else library.last_errors()}")
        if not outputs:
            return np.empty((0, self._vocab_size), np.float32)
        return np.ctypeslib.as_array(llama.llama_get_logits(self._handle), (len(outputs), self._vocab_size))

    def copy(self, source: int, target: int, start: int, stop: int) -> None:
        """Share the cells of positions [start, stop). A recurrent state is shared whole, whatever the range."""
        self._check(source, target)
        self._llama.llama_memory_seq_cp(self._memory, source, target, start, stop)

    def truncate(self, slot: int, length: int) -> None:
        self._check(slot)
        if not self._llama.llama_memory_seq_rm(self._memory, slot, length or -1, -1):
            raise BackendError("This model's memory cannot be rewound.")

    def lowest_position(self, slot: int) -> int:
        self._check(slot)
        return int(self._llama.llama_memory_seq_pos_min(self._memory, slot))

    def save(self, slot: int, start: int, stop: int) -> bytes | None:
        """The state of positions [start, stop), or None if a sliding window has dropped some of them."""
        self._check(slot)
        llama = self._llama
        llama.llama_memory_seq_cp(self._memory, slot, self._spare, start, stop)
        try:
            if not self.recurrent and llama.llama_memory_seq_pos_min(self._memory, self._spare) != start:
                return None
            state = np.empty(llama.llama_state_seq_get_size(self._handle, self._spare), np.uint8)
            size = llama.llama_state_seq_get_data(self._handle, state.ctypes.data, len(state), self._spare)
            return state[:size].tobytes() or None
        finally:
            llama.llama_memory_seq_rm(self._memory, self._spare, -1, -1)

    def restore(self, slot: int, state: bytes, start: int, stop: int) -> bool:
        """Add positions [start, stop) of a saved state to a slot that holds those before `start`."""
        self._check(slot)
        llama = self._llama
        try:
            if llama.llama_state_seq_set_data(self._handle, state, len(state), self._spare) != len(state):
                return False
            if llama.llama_memory_seq_pos_max(self._memory, self._spare) < stop - 1:
                return False
            llama.llama_memory_seq_cp(self._memory, self._spare, slot, start, stop)
            return True
        finally:
            llama.llama_memory_seq_rm(self._memory, self._spare, -1, -1)

    def set_threads(self, threads: int) -> None:
        self._llama.llama_set_n_threads(self._handle, threads, threads)

    def _check(self, *slots: int) -> None:
        if not all(0 <= slot < self.slots for slot in slots):
            raise BackendError(f"Slots {slots} are not all among this context's {self.slots}.")

    def close(self) -> None:
        if self._handle:
            self._llama.llama_batch_ext_free(self._batch)
            self._llama.llama_free(self._handle)
            self._handle = None
