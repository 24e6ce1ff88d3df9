"""A call's chunks as server-sent events."""

import time
from collections.abc import Callable, Iterator

import msgspec

from reame.protocols.failures import describe
from reame.service.call import PATIENCE_SECONDS, Call


class EventStream:
    """An object with `close`, since a generator that never starts would never clean up."""

    def __init__(self, call: Call, keepalive: float, on_close: Callable[[int], None]) -> None:
        self._call = call
        self._keepalive = keepalive
        self._on_close = on_close
        self._status = 499

    def __iter__(self) -> Iterator[bytes]:
        sent_at = time.monotonic()
        try:
            for chunk in self._call.chunks(min(self._keepalive or PATIENCE_SECONDS, PATIENCE_SECONDS)):
                if chunk or 0 < self._keepalive <= time.monotonic() - sent_at:
                    sent_at = time.monotonic()
                    yield _event(chunk) if chunk else b": keep-alive\n\n"
        except Exception as error:
            # A stream that just ended would pass for a whole answer.
            self._status, body = describe(error)
            yield _event(body)
        else:
            self._status = 200
            yield b"data: [DONE]\n\n"

    def close(self) -> None:
        self._on_close(self._status)


def _event(data: object) -> bytes:
    return b"data: " + msgspec.json.encode(data) + b"\n\n"
