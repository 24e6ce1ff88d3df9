"""What the status page remembers of past requests: how they ended, and how long they took."""

import statistics
import threading
from collections import Counter, deque
from typing import NamedTuple

TIMELINE_POINTS = 240
RECENT_REQUESTS = 100
FAILING_STREAK = 3


def _result_of(status: int) -> str:
    if status < 400:
        return "answered"
    if status < 500:
        return {429: "overloaded", 499: "cancelled"}.get(status, "refused")
    return "failed"


class Results:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.streak = 0  # How many requests the server has failed since it last answered one.
        self.latest_status = 0  # Of the last request that failed.
        self.full = False  # It has turned a request away, and answered none since.
        self._lock = threading.Lock()

    def add(self, status: int) -> None:
        result = _result_of(status)
        with self._lock:
            self.counts[result] += 1
            if result == "answered":
                self.streak, self.full = 0, False
            elif result == "failed":
                self.streak, self.latest_status = self.streak + 1, status
            elif result == "overloaded":
                self.full = True

    @property
    def failing(self) -> bool:
        return self.streak >= (FAILING_STREAK if self.counts["answered"] else 1)


class Recent(NamedTuple):
    requests: int
    latest: float
    median: float


class Timeline:
    """Mean seconds per request over the server's whole life, in bounded memory: points merge as it grows."""

    def __init__(self) -> None:
        self.requests = 0
        self._per_point = 1
        self._sums: list[float] = []
        self._recent: deque[float] = deque(maxlen=RECENT_REQUESTS)
        self._lock = threading.Lock()

    def add(self, seconds: float) -> None:
        with self._lock:
            if self.requests == self._per_point * TIMELINE_POINTS:
                self._sums = [a + b for a, b in zip(self._sums[::2], self._sums[1::2], strict=True)]
                self._per_point *= 2
            if not self.requests % self._per_point:
                self._sums.append(0.0)
            self._sums[-1] += seconds
            self._recent.append(seconds)
            self.requests += 1

    def points(self) -> list[float]:
        with self._lock:
            width = self._per_point
            return [total / min(width, self.requests - at * width) for at, total in enumerate(self._sums)]

    def recent(self) -> Recent:
        with self._lock:
            return Recent(len(self._recent), self._recent[-1], statistics.median(self._recent))
