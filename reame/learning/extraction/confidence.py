"""Turns a ranker's belief into the chance of being right, as measured on held-out examples."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from reame.learning.extraction.fields import Cell

# Before any evidence, a belief is taken at somewhat less than its word.
PRIOR = np.array([0.0, 0.7, 0.0])
PRIOR_STRENGTH = np.array([0.3, 3.0, 1.0])
SUREST = 1 - 1e-3
STRANGE = 0.2


class Calibration(Struct, frozen=True):
    weights: tuple[float, float, float]
    most: float

    def confidence(self, cell: Cell) -> float:
        return min(self.most, _sigmoid(float(_evidence(cell) @ self.weights))) if cell.confidence else 0.0


def calibrate(cells: Sequence[Cell], right: Sequence[bool]) -> Calibration:
    """Logistic regression with a prior, so that a few cells which all came out right do not prove certainty."""
    from scipy.optimize import minimize  # type: ignore[import-untyped]

    evidence, signs = np.array([_evidence(cell) for cell in cells]), np.where(right, 1, -1)

    def loss(weights: NDArray[np.float64]) -> float:
        return float(np.logaddexp(0, -signs * (evidence @ weights)).sum() + PRIOR_STRENGTH @ (weights - PRIOR) ** 2 / 2)

    bias, slope, empty = minimize(loss, PRIOR, bounds=[(None, None), (0.05, None), (None, None)]).x.tolist()
    return Calibration((bias, slope, empty), (sum(right) + 1) / (sum(right) + 2))


def _evidence(cell: Cell) -> NDArray[np.float64]:
    belief = min(max(cell.confidence, 1 - SUREST), SUREST)
    return np.array([1, np.log(belief / (1 - belief)), cell.value in (None, [])])


def _sigmoid(odds: float) -> float:
    return float(1 / (1 + np.exp(-odds)))


class Familiarity(Struct, frozen=True):
    """The examples say nothing about a text whose words are much less usual among them than their own are."""

    strange: float
    familiar: float

    @classmethod
    def of(cls, usualness: Sequence[float]) -> "Familiarity":
        low = float(np.quantile(usualness, 0.03))
        return cls(0.5 * low, 0.9 * low)

    def trust(self, usualness: float) -> float:
        return float(np.interp(usualness, [self.strange, self.familiar], [STRANGE, 1]))
