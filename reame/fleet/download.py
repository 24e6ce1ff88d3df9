"""Bring a chain of blocks in, many to a round trip, for as long as that beats computing them."""

import math
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from reame.fleet.block_index import Found, block_key
from reame.fleet.link import PendingCall, Unreachable
from reame.fleet.remote import ModelFacts, Remote

# The first batch is small: it measures the link, and lets unpacking begin.
FIRST_BATCH_BYTES = 2 << 20
BATCH_BYTES = 16 << 20
UNPACK_BYTES_PER_SECOND = 500e6
SMALLEST_SAMPLE_BYTES = 64 << 10
# A link that was too slow to use is not measured by use, so its figure has to lapse.
SAMPLE_SECONDS = 60.0


class TransferCost:
    """What fetching costs, as measured by the latest fetches."""

    def __init__(self, remote: Remote, model: ModelFacts) -> None:
        self._link = remote.link
        self._model = model
        self._seconds_per_byte = 0.0
        self._measured_at = -math.inf

    @property
    def seconds_per_byte(self) -> float:
        return self._seconds_per_byte if time.monotonic() - self._measured_at < SAMPLE_SECONDS else 0.0

    def observe(self, size: int, seconds: float) -> None:
        if size >= SMALLEST_SAMPLE_BYTES:
            sample = max(0.0, seconds - self._link.round_trip) / size
            self._seconds_per_byte = (sample + (self.seconds_per_byte or sample)) / 2
            self._measured_at = time.monotonic()

    def saving(self, blocks: Sequence[Found], have: int) -> float:
        """Seconds gained by fetching these, for a node that has the first `have` tokens."""
        size = sum(block.size for block in blocks)
        trips = self._link.round_trip * (1 + size // BATCH_BYTES)
        fetching = trips + size * (self.seconds_per_byte + 1 / UNPACK_BYTES_PER_SECOND)
        return self._model.seconds_to_compute(max(have, blocks[0].ref.start), blocks[-1].ref.stop) - fetching


class Download:
    """The reader threads take one block each. The next batch travels while they unpack this one."""

    def __init__(self, remote: Remote, model: ModelFacts, cost: TransferCost, blocks: list[Found], have: int) -> None:
        self._remote = remote
        self._model = model
        self._cost = cost
        self._blocks = blocks
        self.keys = [block_key(remote, block.ref.name) for block in blocks]
        self._have = have
        self._batches = _batches(blocks)
        self._lock = threading.Lock()
        self._in_flight: dict[range, PendingCall[list[bytes | None]]] = {}
        self._arrived: dict[int, bytes | None] = {}

    def take(self, number: int) -> bytes | None:
        with self._lock, suppress(Unreachable):
            if number not in self._arrived:
                at = next(at for at, batch in enumerate(self._batches) if number in batch)
                self._receive(self._batches[at])
                with suppress(Unreachable):
                    self._in_flight = {batch: self._ask(batch) for batch in self._batches[at + 1 : at + 2]}
            return self._arrived.pop(number)
        return None

    def _ask(self, batch: range) -> PendingCall[list[bytes | None]]:
        if self._cost.saving(self._blocks[batch.start :], self._have) <= 0:
            raise Unreachable
        first, last, keys = self._blocks[batch[0]].ref, self._blocks[batch[-1]].ref, self.keys[batch.start : batch.stop]
        # Any later than this, and computing would have been quicker.
        timeout = self._model.seconds_to_compute(max(self._have, first.start), last.stop)
        return self._remote.link.start(lambda client: client.mget(keys), timeout)

    def _receive(self, batch: range) -> None:
        call = self._in_flight.pop(batch, None) or self._ask(batch)
        expected = sum(self._blocks[number].size for number in batch)
        try:
            values = call.result()
        except Unreachable:
            self._cost.observe(expected, max(call.seconds, expected * self._cost.seconds_per_byte))
            raise
        size = sum(len(value) for value in values if value)
        self._cost.observe(size, call.seconds)
        self._remote.link.count("bytes_received", size)
        self._arrived.update(zip(batch, values, strict=True))


def _batches(blocks: list[Found]) -> list[range]:
    batches: list[range] = []
    first = size = 0
    for stop, block in enumerate(blocks, 1):
        size += block.size
        if size >= (BATCH_BYTES if batches else FIRST_BATCH_BYTES) or stop == len(blocks):
            batches.append(range(first, stop))
            first, size = stop, 0
    return batches
