"""A small draft model with a pool of its own, which is asked only while it pays."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.arrays import Logits, shared_length
from reame.drafting.guess import Guess, History
from reame.errors import BackendError
from reame.ffi.backend import Backend
from reame.ffi.batch import Batch, Run
from reame.sampling.sampler import Sampler, pick

# While it does not pay, this share of the time still goes to finding out whether that has changed.
PROBE_SHARE = 0.01
# Reading a prompt is paid for by the proposals that follow. This many are expected, or fewer if answers are short.
MOST_PROPOSALS = 24
ROWS_PER_CALL = 64


class Proposal(NamedTuple):
    guess: Guess
    # Set if the token was drawn from it, in which case only the acceptance rule may judge the token.
    distribution: Logits | None


class DraftModel:
    def __init__(self, backend: Backend, vocab_size: int, clock: Callable[[], float] = time.perf_counter) -> None:
        self._backend = backend
        self._vocab_size = vocab_size
        self._clock = clock
        self._held: list[NDArray[np.int32]] = [np.zeros(0, np.int32)] * backend.slots
        self._owners: list[History | None] = [None] * backend.slots
        self._scopes: list[object] = [None] * backend.slots
        self._probe_seconds = 0.0
        self._answer_tokens = float(MOST_PROPOSALS)
        self.call_seconds = 0.0
        self.row_seconds = 0.0
        self.hit_rate = 0.6

    def note_step(self, seconds: float) -> None:
        self._probe_seconds += PROBE_SHARE * seconds

    def note_result(self, hit: bool) -> None:
        self.hit_rate += 0.03 * (hit - self.hit_rate)

    def release(self, history: History, written: int) -> None:
        """Its slot keeps its tokens, as a prefix for the next request."""
        self._answer_tokens += 0.5 * (min(written, MOST_PROPOSALS) - self._answer_tokens)
        self._owners = [None if owner is history else owner for owner in self._owners]

    def forget(self, scope: object) -> None:
        for slot, held_for in enumerate(self._scopes):
            if held_for == scope:
                self._clear(slot)
                self._scopes[slot] = None

    def _clear(self, slot: int) -> None:
        self._backend.truncate(slot, 0)
        self._held[slot] = np.zeros(0, np.int32)

    def propose(self, history: History, sampler: Sampler, worth: float, may_probe: bool) -> Proposal | None:
        """The next token, if a proposal costs less than the `worth` in seconds that it is expected to save."""
        if worth <= self.call_seconds and not (may_probe and self._probe_seconds >= self.call_seconds):
            return None
        tokens = np.array(history.tokens, np.int32)
        slot = self._slot_for(history, tokens)
        if slot is None:
            return None
        start = len(self._held[slot])
        catching_up = (len(tokens) - start - 1) * self.row_seconds
        # An answer that has outlasted the usual ones is likely to go on.
        proposals = min(MOST_PROPOSALS, max(1, self._answer_tokens, len(tokens) - history.prompt_length))
        if worth <= self.call_seconds + catching_up / proposals:
            if not may_probe or self._probe_seconds < self.call_seconds + catching_up:
                return None
            self._probe_seconds -= self.call_seconds + min(catching_up, ROWS_PER_CALL * self.row_seconds)
        logits = self._run(slot, tokens, start)
        return None if logits is None else self._choose(logits, sampler, len(tokens))

    def _slot_for(self, history: History, tokens: NDArray[np.int32]) -> int | None:
        """The history's slot, cut back to what it shares with `tokens`, short of the last."""
        if history in self._owners:
            slot = source = self._owners.index(history)
        else:
            shared = [
                shared_length(held, tokens) if scope == history.scope else -1
                for held, scope in zip(self._held, self._scopes, strict=True)
            ]
            source = shared.index(max(shared))
            free = [slot for slot, owner in enumerate(self._owners) if owner is None]
            if not free:
                return None  # Preempted sequences hold on to theirs.
            slot = max(free, key=shared.__getitem__)
        length = shared_length(self._held[source], tokens[:-1]) if self._scopes[source] == history.scope else 0
        self._owners[slot], self._scopes[slot] = history, history.scope
        self._backend.truncate(slot, length if source == slot else 0)
        if source != slot and length:
            self._backend.copy(source, slot, 0, length)
        self._held[slot] = tokens[:length]
        return slot

    def _run(self, slot: int, tokens: NDArray[np.int32], start: int) -> Logits | None:
        """A long prompt is read over several steps, so that it freezes no stream."""
        stop = min(len(tokens), start + ROWS_PER_CALL, start + self._backend.max_rows)
        began = self._clock()
        try:
            logits = self._backend.run(Batch.of([Run(slot, start, tokens[start:stop].tolist(), stop == len(tokens))]))
            if len(logits) and not np.isfinite(logits.max()):
                self.note_result(hit=False)
                raise BackendError("The draft model gave no usable logits.")
        except BackendError:
            # Its pool is full, or holds NaNs. Drafts are optional, so start afresh.
            for other in range(self._backend.slots):
                self._clear(other)
            return None
        seconds = self._clock() - began
        if stop - start <= 4:
            self.call_seconds = _follow(self.call_seconds, seconds)
        else:
            self.row_seconds = _follow(self.row_seconds, seconds / (stop - start))
        self._held[slot] = tokens[:stop]
        return logits[0] if len(logits) else None

    def _choose(self, logits: Logits, sampler: Sampler, position: int) -> Proposal:
        # Models of one family pad their vocabularies to different sizes.
        scores = np.full(self._vocab_size, -np.inf, np.float32)
        scores[: len(logits)] = logits[: self._vocab_size]
        drawn_from = None
        if sampler.settings.greedy:
            token = int(scores.argmax())
            confidence = 1 / float(np.exp(scores - scores[token]).sum())
        else:
            distribution = sampler.distribution(scores)
            # A seed promises the same text whatever is drafted, so the draft shares the target's draw and must match.
            seeded = sampler.settings.seed is not None
            token = pick(distribution, sampler.draw(position, "token" if seeded else "draft"))
            confidence, drawn_from = float(distribution[token]), None if seeded else distribution
        level = int(confidence * 7.99)
        return Proposal(Guess("model", token, 0.5 * level - 1, (f"model {level} {drawn_from is None}",)), drawn_from)


def _follow(estimate: float, seconds: float) -> float:
    """Noise only ever adds time: fall quickly, and rise slowly."""
    if not estimate:
        return seconds
    return estimate + (0.5 if seconds < estimate else 0.2) * (min(seconds, 2 * estimate) - estimate)
