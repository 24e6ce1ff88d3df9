"""The bounded ring through which requests reach the scheduler thread."""

import threading
from typing import Generic, TypeVar

from reame.errors import Overloaded

T = TypeVar("T")


class Ring(Generic[T]):
    """Producers share a lock, and the one consumer needs none.

    Each counter has one writer, and moves only after its cell is ready, so the other side never sees half a push.
    """

    def __init__(self, capacity: int) -> None:
        self._cells: list[T | None] = [None] * capacity
        self._pushed = 0
        self._popped = 0
        self._producers = threading.Lock()

    def __len__(self) -> int:
        return self._pushed - self._popped

    def items(self) -> list[T]:
        """Those that wait, in no order."""
        return [item for item in self._cells if item is not None] if len(self) else []

    def push(self, item: T) -> None:
        with self._producers:
            if len(self) == len(self._cells):
                raise Overloaded("The request queue is full. Try again shortly.")
            self._cells[self._pushed % len(self._cells)] = item
            self._pushed += 1

    def pop(self) -> T | None:
        if self._popped == self._pushed:
            return None
        place = self._popped % len(self._cells)
        item, self._cells[place] = self._cells[place], None
        self._popped += 1
        return item
