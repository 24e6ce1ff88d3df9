"""Refuse work early, so that a full server still has threads for /health."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from reame.errors import Overloaded, Unavailable
from reame.service.bodies import MAX_BODY_BYTES

MAX_BYTES_IN_FLIGHT = 32 << 20
# Larger bodies, which only files can make, have their own room, so that they turn no other request away.
MAX_UPLOAD_BYTES_IN_FLIGHT = 64 << 20


class Gate:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.inside = 0
        self.draining = False
        self._room = {"bodies": MAX_BYTES_IN_FLIGHT, "uploads": MAX_UPLOAD_BYTES_IN_FLIGHT}
        self._lock = threading.Lock()

    @contextmanager
    def admitting(self, size: int) -> Iterator[None]:
        kind = "uploads" if size > MAX_BODY_BYTES else "bodies"
        with self._lock:
            if self.draining:
                raise Unavailable("The server is shutting down.")
            if self.inside >= self.capacity or size > self._room[kind]:
                raise Overloaded("The server's queue is full. Try again shortly.")
            self.inside += 1
            self._room[kind] -= size
        try:
            yield
        finally:
            with self._lock:
                self.inside -= 1
                self._room[kind] += size
