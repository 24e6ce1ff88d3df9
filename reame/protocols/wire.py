"""What a protocol module gives the server."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing

import msgspec

from reame.service.events import Json
from reame.service.reply import Reply


class Envelope(ABC):
    """A reply in one protocol's form, whole or as server-sent events."""

    def __init__(self, reply: Reply, streaming: bool) -> None:
        self.reply = reply
        self.streaming = streaming

    @abstractmethod
    def whole(self) -> Json: ...

    @abstractmethod
    def frames(self, patience: float) -> Iterator[bytes | None]:
        """Yield the stream's frames, and None whenever `patience` seconds pass with nothing to send."""

    @abstractmethod
    def failure(self, error: Exception) -> tuple[int, bytes]:
        """The status to log, and the frame that ends a stream which has failed."""

    def finish(self) -> Json:
        """Wait for the whole reply, and close it."""
        with closing(self.reply):
            return self.whole()


def frame(data: object, name: str | None = None) -> bytes:
    return (b"event: %b\n" % name.encode() if name else b"") + b"data: %b\n\n" % msgspec.json.encode(data)


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)
