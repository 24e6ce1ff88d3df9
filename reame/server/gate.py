"""Refuse work early, so that a full server still has threads for /health."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from reame.errors import Overloaded, Unavailable

MAX_BYTES_IN_FLIGHT = 32 << 20


class Gate:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.inside = 0
        self.draining = False
        self._bytes = 0
        self._lock = threading.Lock()

    @contextmanager
    def admitting(self, size: int) -> Iterator[None]:
        with self._lock:
            if self.draining:
                raise Unavailable("The server is shutting down.")
            if self.inside >= self.capacity or self._bytes + size > MAX_BYTES_IN_FLIGHT:
                raise Overloaded("The server's queue is full. Try again shortly.")
            self.inside += 1
            self._bytes += size
        try:
            yield
        finally:
            with self._lock:
                self.inside -= 1
                self._bytes -= size
