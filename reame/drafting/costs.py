"""What a step costs on this host, learnt from the steps themselves.

Seconds are linear in a curve over rows (which has stairs), rows with logits, and cells attended to.
A Kalman filter fits them: it pools evidence across row counts, and follows a host that speeds up or slows down.
"""

import numpy as np
from numpy.typing import NDArray

KNOTS = np.array([*range(1, 17), 20, 24, 32, 48, 64, 128, 256], np.float64)
NOISE = 0.12  # Of one step's time, relative to itself.
OUTLIER = 2.0  # Hosts stall and processes get suspended, so a surprise counts for no more deviations than this.
DRIFT = 0.01  # Of the whole host's speed, per step.
FORGETTING = 2e-5  # The share of the first uncertainty that comes back with each step.
CELLS = 1000

Vector = NDArray[np.float64]


class StepCosts:
    def __init__(self, unit: float) -> None:
        """`unit` is a first guess at the seconds of a one-row step."""
        rest = np.zeros(3)
        flat, rising = np.r_[np.ones(len(KNOTS)), rest], np.r_[KNOTS - 1, rest]
        # After the knots: per row with logits, per thousand cells read, and per thousand row-cell pairs.
        self.weights: Vector = unit * (flat + 0.15 * rising + np.r_[0 * KNOTS, 0.02, 0.1, 0.02])
        stairs = np.diag(np.r_[0.08 + 0.012 * KNOTS, 0.02, 0.1, 0.02] ** 2)
        self._prior_covariance = unit**2 * (np.outer(flat, flat) + 0.15**2 * np.outer(rising, rising) + stairs)
        self._covariance: Vector = self._prior_covariance.copy()
        self._hats = np.array([np.interp(np.arange(KNOTS[-1] + 1), KNOTS, knot) for knot in np.eye(len(KNOTS))]).T
        self._tabulate()

    def adopt(self, weights: list[float]) -> None:
        """Start from what an earlier run learnt."""
        self.weights, self._covariance = np.array(weights), self._prior_covariance * 0.05
        self._tabulate()

    def _tabulate(self) -> None:
        self._curve: list[float] = np.maximum.accumulate((self._hats @ self.weights[:-3]).clip(1e-6)).tolist()
        self._output, self._read, self._pair = map(float, self.weights[-3:].clip(0))

    def seconds(self, rows: float, outputs: float, cells: float, pairs: float) -> float:
        """`cells` sums the context of each sequence in the step, and `pairs` that of each row."""
        whole = min(int(rows), len(self._curve) - 2)
        curve = self._curve[whole] + (rows - whole) * (self._curve[whole + 1] - self._curve[whole])
        return curve + outputs * self._output + (cells * self._read + pairs * self._pair) / CELLS

    def rows_within(self, seconds: float, context: int) -> int:
        per_row = self.seconds(64, 0, context, 64 * context) / 64
        return int(seconds / per_row)

    def observe(self, rows: int, outputs: int, cells: int, pairs: int, seconds: float) -> None:
        features = np.concatenate([self._hats[rows], (outputs, cells / CELLS, pairs / CELLS)])
        drift = DRIFT * self.weights
        self._covariance += drift[:, None] * drift + FORGETTING * self._prior_covariance
        spread = self._covariance @ features
        expected = float(features @ self.weights)
        variance = float(features @ spread) + (NOISE * expected) ** 2
        limit = OUTLIER * variance**0.5
        gain = spread / variance
        self.weights += gain * min(limit, max(-limit, seconds - expected))
        self._covariance -= gain[:, None] * spread
        self._tabulate()
