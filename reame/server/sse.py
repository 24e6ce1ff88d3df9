"""Send an envelope's frames as a stream of server-sent events."""

import time
from collections.abc import Callable, Iterator

from reame.protocols.wire import Envelope
from reame.service.reply import PATIENCE_SECONDS


class EventStream:
    """A response's stream. It is not a generator, since one that never starts would never clean up."""

    def __init__(self, envelope: Envelope, keepalive: float, on_close: Callable[[int], None]) -> None:
        self._envelope = envelope
        self._keepalive = keepalive
        self._on_close = on_close
        self._status = 499

    def __iter__(self) -> Iterator[bytes]:
        sent_at = time.monotonic()
        try:
            for frame in self._envelope.frames(min(self._keepalive or PATIENCE_SECONDS, PATIENCE_SECONDS)):
                if self._envelope.reply.finished:
                    self._status = 200  # A client may hang up at the last frame.
                if frame or 0 < self._keepalive <= time.monotonic() - sent_at:
                    sent_at = time.monotonic()
                    yield frame or b": keep-alive\n\n"
        except Exception as error:
            # A stream that just ended would pass for a whole answer.
            self._status, frame = self._envelope.failure(error)
            yield frame

    def close(self) -> None:
        self._on_close(self._status)
