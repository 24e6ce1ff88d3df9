"""Saved histories in Redis. They never expire, and a save may only add to the one before it."""

import json
from enum import Enum
from typing import Literal

import msgspec

from reame.cache import frame, keys
from reame.cache.saved_sessions import VERSION
from reame.cache.sessions import MAX_SESSION_BYTES, Messages
from reame.fleet.link import Client, Unreachable
from reame.fleet.remote import SLOWEST_BYTES_PER_SECOND, Remote

ATTEMPTS = 4
# Set, unless the value has changed since it was read. Its first bytes hold its checksum.
_COMPARE_AND_SET = """
local now = redis.call('MGET', KEYS[1])[1] or ''
if now:sub(1, 64) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1
"""


class Gone(Enum):
    """A mark takes the place of a deleted session, or another node's copy would bring it back."""

    DELETED = "deleted"


class _Function(msgspec.Struct):
    name: str
    arguments: str


class _ToolCall(msgspec.Struct):
    id: str
    type: Literal["function"]
    function: _Function


class _Message(msgspec.Struct):
    role: str
    content: str
    tool_calls: list[_ToolCall] = []


def extends(longer: Messages, shorter: Messages) -> bool:
    return longer[: len(shorter)] == shorter


class Histories:
    """Every method raises Unreachable if Redis cannot say."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def load(self, session_id: str) -> Messages | Gone | None:
        return self._decode(session_id, self._read(session_id))

    def save(self, session_id: str, messages: Messages) -> Messages | Gone:
        """What Redis holds afterwards: `messages`, or else what stood in their way."""
        for _ in range(ATTEMPTS):
            sealed = self._read(session_id)
            theirs = self._decode(session_id, sealed)
            if theirs is Gone.DELETED or (theirs is not None and (theirs == messages or not extends(messages, theirs))):
                return theirs
            if self._swap(session_id, sealed, messages):
                return messages
        raise Unreachable

    def delete(self, session_id: str, even_if_absent: bool = False) -> bool:
        """Whether this call left the mark."""
        for _ in range(ATTEMPTS):
            sealed = self._read(session_id)
            if not (sealed or even_if_absent) or self._decode(session_id, sealed) is Gone.DELETED:
                return False
            if self._swap(session_id, sealed, None):
                return True
        raise Unreachable

    def _key(self, session_id: str) -> str:
        # An id is all that it takes to use a session, so a list of keys must not show it.
        return self._remote.key("session", VERSION, keys.digest("session", session_id))

    def _read(self, session_id: str) -> bytes:
        def get(client: Client) -> bytes:
            return client.mget([self._key(session_id)])[0] or b""

        return self._remote.link.call(get, MAX_SESSION_BYTES / SLOWEST_BYTES_PER_SECOND)

    def _swap(self, session_id: str, old: bytes, messages: Messages | None) -> bool:
        key, payload = self._key(session_id), json.dumps({"messages": messages}, ensure_ascii=False).encode()
        sealed = frame.seal(session_id.encode(), VERSION, payload)
        return bool(
            self._remote.link.call(
                lambda client: client.eval(_COMPARE_AND_SET, 1, key, old[:64], sealed),
                len(sealed) / SLOWEST_BYTES_PER_SECOND,
            )
        )

    def _decode(self, session_id: str, sealed: bytes) -> Messages | Gone | None:
        if not sealed:
            return None
        try:
            payload = frame.unseal(session_id.encode(), VERSION, sealed)
            if len(payload) > MAX_SESSION_BYTES + len('{"messages": }'):
                raise frame.Damaged
            messages: Messages | None = msgspec.json.decode(payload, type=dict[str, Messages | None])["messages"]
            msgspec.convert(messages, list[_Message] | None)
            return Gone.DELETED if messages is None else messages
        except (frame.Damaged, msgspec.DecodeError, KeyError, RecursionError, UnicodeError):
            self._remote.link.count("values_damaged")
            return None
        except frame.LaterVersion:
            raise Unreachable from None
