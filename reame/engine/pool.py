"""The KV pool as the scheduler sees it: which slot holds which tokens, and how many cells are free."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.arrays import shared_length
from reame.engine.slot import Slot
from reame.engine.strategies import strategy_for
from reame.ffi.backend import Backend


class Match(NamedTuple):
    slot: Slot | None
    length: int  # What can be taken from the slot.
    shared: int  # The longest common prefix with any slot, usable or not.


class Pool:
    """Slots share cells, so each cell has a reference count. Cell numbers are our own, not libllama's."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.capacity = backend.cells
        self.strategy = strategy_for(backend)
        self.slots = [Slot(number, backend.cells) for number in range(backend.slots)]
        self._references = np.zeros(backend.cells, np.int16)
        self._free = list(range(backend.cells))
        self._clock = count(1)

    @property
    def free(self) -> int:
        return len(self._free)

    def held_by_busy(self) -> int:
        held = np.zeros(self.capacity, bool)
        for slot in self.slots:
            if slot.busy:
                held[slot.cells] = True
        return int(held.sum())

    def longest_prefix(self, tokens: NDArray[np.int32], limit: int, scope: object) -> Match:
        best, length, longest = None, 0, 0
        for slot in self.slots:
            if slot.length <= length or slot.scope != scope:
                continue
            shared = shared_length(slot.tokens, tokens[:limit])
            longest = max(longest, shared)
            if shared > length and self.strategy.can_serve(slot, shared):
                best, length = slot, shared
        return Match(best, length, longest)

    def acquire(self, scope: object, spare: Slot | None = None) -> Slot:
        """An empty slot, made if need be by dropping an idle one other than `spare`."""
        idle = [slot for slot in self.slots if not slot.busy]
        slot = next((slot for slot in idle if not slot.length), None)
        slot = slot or min(idle, key=lambda slot: (slot is spare, self._worth(slot), slot.used_at))
        self._drop(slot)
        slot.busy, slot.scope = True, scope
        return slot

    def _worth(self, slot: Slot) -> int:
        """The size class of what only this slot holds, so that single-use tails do not push out documents."""
        if not self.strategy.shares_any_prefix:
            return 0  # Here a slot is a checkpoint, worth keeping even when it shares every cell.
        return (int((self._references[slot.cells] == 1).sum()) // 64).bit_length()

    def release(self, slot: Slot) -> None:
        slot.busy, slot.used_at = False, next(self._clock)

    def forget(self, scope: object) -> None:
        for slot in self.slots:
            if slot.scope == scope:
                self._drop(slot)

    def _drop(self, slot: Slot) -> None:
        self.truncate(slot, 0)
        slot.scope = None
        slot.generation += 1

    def make_room(self, cells: int) -> bool:
        """Drop idle slots, least recently used first, until so many cells are free."""
        if self.free < cells:
            for slot in sorted(self.slots, key=lambda slot: slot.used_at):
                if not slot.busy and self.free < cells:
                    self._drop(slot)
        return self.free >= cells

    def extend(self, slot: Slot, tokens: Sequence[int] | NDArray[np.int32]) -> None:
        """Record tokens that the backend has just added."""
        cells = [self._free.pop() for _ in tokens]
        self._references[cells] = 1
        slot.append(tokens, cells)

    def truncate(self, slot: Slot, length: int) -> None:
        if length < slot.length:
            self._backend.truncate(slot.number, length)
            cells = slot.cells[length:]
            self._references[cells] -= 1
            self._free += cells[self._references[cells] == 0].tolist()
            slot.length, slot.rolled_back = length, True

    def discard(self, slot: Slot) -> None:
        """Empty a slot that may hold more than was recorded."""
        self._backend.truncate(slot.number, 0)
        self.truncate(slot, 0)

    def share(self, source: Slot, target: Slot, length: int) -> None:
        """Make `target` the first tokens of `source`. No KV is copied."""
        self.truncate(target, 0)
        self._backend.copy(source.number, target.number, 0, length)
        self._references[source.cells[:length]] += 1
        target.append(source.tokens[:length], source.cells[:length])
        source.used_at = next(self._clock)

    def checkpoint(self, slot: Slot) -> Slot:
        """Keep the slot's present state in an idle one."""
        kept = self.acquire(slot.scope)
        self.share(slot, kept, slot.length)
        self.release(kept)
        return kept
