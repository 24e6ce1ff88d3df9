"""Stored responses that any node can continue. In Redis they expire, as cache entries do."""

from contextlib import suppress

from reame.cache.responses import Responses
from reame.cache.saved_sessions import Messages
from reame.errors import Unavailable
from reame.fleet.histories import Gone, Histories
from reame.fleet.link import Unreachable
from reame.fleet.remote import Remote


class SharedResponses(Responses):
    def __init__(self, idle_seconds: float, max_bytes: int, remote: Remote) -> None:
        super().__init__(idle_seconds, max_bytes)
        self._histories = Histories(remote, remote.expiry)

    def put(self, name: str, messages: Messages) -> None:
        super().put(name, messages)
        with suppress(Unreachable):
            self._histories.save(name, messages)

    def get(self, name: str) -> Messages | None:
        """Redis is asked first, since another node may have deleted it."""
        with suppress(Unreachable):
            if record := self._histories.load(name):
                if record.messages is not Gone.DELETED:
                    return record.messages
                super().delete(name)
        return super().get(name)

    def delete(self, name: str) -> bool:
        try:
            was_shared = self._histories.delete(name)
        except Unreachable:
            raise Unavailable("The response was not deleted, since Redis is out of reach. Try again later.") from None
        return super().delete(name) or was_shared
