"""The running and waiting queues, and the policy that moves sequences between them."""

from collections import Counter, deque

import numpy as np

from reame.arrays import shared_length
from reame.engine.pool import Pool
from reame.engine.sequence import Sequence
from reame.engine.submission import Submission

# Cells left free for each running sequence, so that a newcomer is not preempted a step later.
HEADROOM = 16
# A prompt this many times shorter than the first in line may go before it.
MUCH_SHORTER = 4
# After so many have gone before it, the line waits for it, so that a long prompt cannot starve.
MAX_OVERTAKEN = 32


class _Shares:
    """How many slots each account holds, and each owner. Accounts take turns, and within one its owners do."""

    def __init__(self, running: list[Sequence]) -> None:
        self._accounts = Counter(sequence.submission.request.account for sequence in running)
        self._owners = Counter(sequence.submission.owner for sequence in running)

    def of(self, sequence: Sequence) -> tuple[int, int]:
        return self._accounts[sequence.submission.request.account], self._owners[sequence.submission.owner]


class Roster:
    """Nothing is reserved for an answer's length. Most clients state none, and the worst case would serialise them."""

    def __init__(self, pool: Pool, parallel: int) -> None:
        self._pool = pool
        self.parallel = parallel
        self.running: list[Sequence] = []  # Oldest first.
        self.waiting: deque[Sequence] = deque()
        self.warming: deque[Sequence] = deque()

    def queue_of(self, sequence: Sequence) -> deque[Sequence]:
        return self.warming if sequence.submission.request.background else self.waiting

    def admit(self) -> Sequence | None:
        """Give a slot to the next in line, if there is room or if a running sequence must make way."""
        background = next((sequence for sequence in self.running if sequence.submission.request.background), None)
        line = self.waiting if self.waiting or background else self.warming
        if not line:
            return None
        shares = _Shares(self.running)
        first = min(line, key=shares.of)
        sequence = self._choose(line, first, shares) if len(self.running) < self.parallel else None
        if not sequence:
            victim = background or self._makes_way_for(first, shares)
            if not victim:
                return None
            self.preempt(victim)
            return self.admit()
        first.overtaken += sequence is not first
        line.remove(sequence)
        tokens, scope = np.array(sequence.tokens, np.int32), sequence.submission.scope
        match = self._pool.longest_prefix(tokens, len(tokens), scope)
        sequence.place(self._pool.acquire(scope, spare=match.slot), tokens)
        self.running.append(sequence)
        return sequence

    def _choose(self, line: deque[Sequence], first: Sequence, shares: _Shares) -> Sequence | None:
        """The first in line, unless a much shorter prompt waits behind it, or it does not fit and another does."""
        shortest = min(line, key=lambda sequence: (shares.of(sequence), len(sequence.tokens)))
        candidates = [first]
        if first.overtaken < MAX_OVERTAKEN and shortest is not first:
            candidates.insert(len(shortest.tokens) * MUCH_SHORTER > len(first.tokens), shortest)
        return next(filter(self._fits, candidates), None)

    def _makes_way_for(self, first: Sequence, shares: _Shares) -> Sequence | None:
        """With every slot taken, the youngest sequence of one who would still hold more after giving one up."""
        if len(self.running) < self.parallel or first.submission.request.background:
            return None
        victim = max(reversed(self.running), key=shares.of)
        level = int(victim.submission.request.account == first.submission.request.account)
        return victim if shares.of(victim)[level] >= shares.of(first)[level] + 2 and self._fits(first) else None

    def _fits(self, sequence: Sequence) -> bool:
        if not self.running:
            return True
        pool, submission = self._pool, sequence.submission
        needed = sum(len(each.tokens) - each.computed + HEADROOM for each in (*self.running, sequence))
        if needed <= pool.free:
            return True
        peers = [other.known for other in self.running if other.submission.scope == submission.scope]
        if peers and pool.strategy.shares_any_prefix and not submission.scoring_prompt:
            needed -= max(shared_length(known, sequence.known) for known in peers)
        return pool.held_by_busy() + needed <= pool.capacity

    def preempt_youngest(self) -> None:
        self.preempt(max(reversed(self.running), key=lambda sequence: sequence.submission.request.background))

    def preempt(self, sequence: Sequence) -> None:
        """Give up its slot, but keep its tokens, sampler and grammar, and its place at the head of the line."""
        self.remove(sequence)
        self.queue_of(sequence).appendleft(sequence)

    def remove(self, sequence: Sequence) -> None:
        if sequence.slot:
            self._pool.release(sequence.slot)
            sequence.slot = None
            self.running.remove(sequence)
        else:
            self.queue_of(sequence).remove(sequence)

    def of(self, submission: Submission) -> list[Sequence]:
        return [
            sequence for sequence in (*self.running, *self.waiting, *self.warming) if sequence.submission is submission
        ]
