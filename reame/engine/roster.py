"""Who runs and who waits."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from reame.arrays import shared_length
from reame.engine.job import Job
from reame.engine.pool import Pool
from reame.engine.sequence import Sequence

# Cells left free for each running sequence, so that a newcomer is not parked a step later.
HEADROOM = 16


class Roster:
    """Nothing is reserved for an answer's length. Most clients state none, and the worst case would serialise them."""

    def __init__(self, pool: Pool, parallel: int) -> None:
        self._pool = pool
        self.parallel = parallel
        self.running: list[Sequence] = []  # Oldest first.
        self.waiting: deque[Sequence] = deque()
        self.warming: deque[Sequence] = deque()

    def queue_of(self, sequence: Sequence) -> deque[Sequence]:
        return self.warming if sequence.job.request.kind == "warm" else self.waiting

    def admit(self) -> Sequence | None:
        """Give a slot to the next in line, if there is room."""
        warm = next((sequence for sequence in self.running if sequence.job.request.kind == "warm"), None)
        line = self.waiting if self.waiting or warm else self.warming
        if not line:
            return None
        tokens = np.array(line[0].tokens, np.int32) if len(self.running) < self.parallel else None
        if tokens is None or not self._fits(line[0], tokens):
            if not warm:
                return None
            self.park(warm)
            return self.admit()
        sequence = line.popleft()
        match = self._pool.longest_prefix(tokens, len(tokens), sequence.job.scope)
        sequence.place(self._pool.acquire(sequence.job.scope, spare=match.slot))
        self.running.append(sequence)
        return sequence

    def _fits(self, sequence: Sequence, tokens: NDArray[np.int32]) -> bool:
        if not self.running:
            return True
        promised = sum(len(other.tokens) - other.computed + HEADROOM for other in self.running)
        if promised + len(tokens) + HEADROOM <= self._pool.free:
            return True
        peers = [other.known for other in self.running if other.job.scope == sequence.job.scope]
        shared = max((shared_length(known, tokens) for known in peers), default=0) if self._pool.shares_freely else 0
        return self._pool.held_by_busy() + promised + len(tokens) - shared + HEADROOM <= self._pool.capacity

    def park_youngest(self) -> None:
        self.park(max(reversed(self.running), key=lambda sequence: sequence.job.request.kind == "warm"))

    def park(self, sequence: Sequence) -> None:
        """Give up its KV, but keep its tokens, sampler and grammar, and its place at the head of the line."""
        self.remove(sequence)
        self.queue_of(sequence).appendleft(sequence)

    def remove(self, sequence: Sequence) -> None:
        if sequence.slot:
            self._pool.release(sequence.slot)
            sequence.slot = None
            self.running.remove(sequence)
        else:
            self.queue_of(sequence).remove(sequence)

    def of(self, job: Job) -> list[Sequence]:
        return [sequence for sequence in (*self.running, *self.waiting, *self.warming) if sequence.job is job]
