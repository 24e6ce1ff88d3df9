"""One step's work for the model, as plain data."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Run(NamedTuple):
    """Consecutive tokens of one sequence, of which the last `outputs` want logits."""

    slot: int
    start: int
    tokens: Sequence[int]
    outputs: int = 0
    without_logits: Collection[
        int
    ] = ()  # Which of those rows need none after all, since a grammar forces what follows.


class Batch(NamedTuple):
    tokens: NDArray[np.int32]
    positions: NDArray[np.int32]
    slots: NDArray[np.int32]
    wants_logits: NDArray[np.bool_]

    @classmethod
    def of(cls, runs: Iterable[Run]) -> "Batch":
        rows = [
            (token, run.start + offset, run.slot, output >= 0 and output not in run.without_logits)
            for run in runs
            for output, (offset, token) in enumerate(enumerate(run.tokens), run.outputs - len(run.tokens))
        ]
        tokens, positions, slots, wants_logits = np.array(rows, np.int32).reshape(-1, 4).T.copy()
        return cls(tokens, positions, slots, wants_logits.astype(bool))
