"""Time a backend's steps after a prefix of a chosen length."""

import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

from reame.ffi.backend import Backend
from reame.ffi.batch import Batch, Run

ROUNDS = 3
MOST_SAMPLES = 15
SECONDS_PER_FIGURE = 1.5
PREFIX_SLOT, STEP_SLOT = 0, 1
SLOTS = 2


def best_of_rounds(measure: Callable[[], Sequence[float]]) -> list[float]:
    """The least of each time. A shared host's slow spell lasts seconds, so it spoils one round and not one figure."""
    return [min(times) for times in zip(*(measure() for _ in range(ROUNDS)), strict=True)]


class Stopwatch:
    """Each step runs in a copy of the prefix that is then dropped, since a recurrent model cannot be rewound."""

    def __init__(self, backend: Backend, vocabulary: int, clock: Callable[[], float] = time.perf_counter) -> None:
        self._backend = backend
        self._clock = clock
        self._tokens = np.random.default_rng(0).integers(vocabulary, size=backend.cells).tolist()
        self.cached = 0
        self.prefill_seconds = 0.0
        self._step_once(1)  # The first step also pages the weights in.

    def prefill_to(self, length: int) -> None:
        while self.cached < length:
            rows = min(self._backend.max_rows, length - self.cached)
            self.prefill_seconds += self._run(PREFIX_SLOT, rows, outputs=1)
            self.cached += rows

    def step_seconds(self, rows: int) -> float:
        """The median of the steps that fit in one round."""
        samples = [self._step_once(rows)]
        while len(samples) < MOST_SAMPLES and sum(samples) < SECONDS_PER_FIGURE / ROUNDS:
            samples.append(self._step_once(rows))
        return statistics.median(samples)

    def _step_once(self, rows: int) -> float:
        if self.cached:
            self._backend.copy(PREFIX_SLOT, STEP_SLOT, 0, self.cached)
        # Drafts and other users' rows each need logits. A longer step is a piece of a prompt.
        seconds = self._run(STEP_SLOT, rows, outputs=rows if rows <= self._backend.max_outputs else 1)
        self._backend.truncate(STEP_SLOT, 0)
        return seconds

    def _run(self, slot: int, rows: int, outputs: int) -> float:
        batch = Batch.of([Run(slot, self.cached, self._tokens[self.cached : self.cached + rows], outputs)])
        began = self._clock()
        self._backend.run(batch)
        return self._clock() - began
