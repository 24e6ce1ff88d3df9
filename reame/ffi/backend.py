"""All that the engine asks of a model. `Context` fills it, and so does the tests' fake."""

from typing import Protocol

from reame.arrays import Logits
from reame.ffi.batch import Batch


class Backend(Protocol):
    cells: int
    slots: int
    max_rows: int
    max_outputs: int
    window: int  # A sliding window's width, or 0. Cells outside it may be overwritten.
    recurrent: bool  # The state serves its exact prefix only.
    rollback: int  # A recurrent state can be rewound within a step of one sequence and of this many rows and one more.

    def run(self, batch: Batch) -> Logits: ...

    def copy(self, source: int, target: int, start: int, stop: int) -> None: ...

    def truncate(self, slot: int, length: int) -> None: ...

    def lowest_position(self, slot: int) -> int: ...

    def save(self, slot: int, start: int, stop: int) -> bytes | None: ...

    def restore(self, slot: int, state: bytes, start: int, stop: int) -> bool: ...
