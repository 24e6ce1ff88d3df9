"""One deployment's share of Redis: its key names, and the queue of what goes out."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from reame.cache.folder import CacheFolder
from reame.cache.worker import Worker
from reame.config import ArcaConfig
from reame.fleet.link import Link, Unreachable

FLUSH_SECONDS = 2.0
# A lookup may miss, so it may cost only this share of what a hit would save.
LOOKUP_SHARE = 0.1
SLOWEST_BYTES_PER_SECOND = 1e6


class ModelFacts(NamedTuple):
    """What it takes to check a value from the store, and to say whether it is worth fetching."""

    vocab_size: int
    bytes_per_token: int  # Upper bounds on a saved state.
    bytes_per_state: int
    step_seconds: Callable[[float, float, float, float], float]  # Of rows, outputs, cells and pairs, on this host.

    def seconds_to_compute(self, start: int, stop: int) -> float:
        rows = max(1, stop - start)
        return self.step_seconds(rows, 0, stop, rows * (start + stop) / 2)

    def largest_state(self, tokens: int) -> int:
        return self.bytes_per_state + tokens * self.bytes_per_token


class Remote:
    def __init__(self, settings: ArcaConfig, folder: CacheFolder) -> None:
        self.link = Link(settings.remote or "", settings.timeout_ms / 1000)
        self.expiry = settings.expire_seconds
        # Not the disk's worker, which must never wait on the network.
        self.outbox = Worker(folder)
        self.closed = False
        self._namespace = settings.namespace

    def key(self, kind: str, version: int, name: bytes) -> str:
        return f"reame:{self._namespace}:{kind}:v{version}:{name.hex()}"

    def worth_asking(self, seconds_saved: float) -> bool:
        return self.link.up and self.link.round_trip <= LOOKUP_SHARE * seconds_saved

    def send(self, task: Callable[[], object], size: int = 0) -> None:
        """Write in the background, or not at all. `size` is the bytes that the task holds."""

        def attempt() -> None:
            with suppress(Unreachable):
                if self.link.writable:
                    task()

        if self.link.writable and (self.outbox.has_room or not size):
            self.outbox.submit(attempt, size)

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self.outbox.close(FLUSH_SECONDS if self.link.writable else 0)
            self.link.close()
