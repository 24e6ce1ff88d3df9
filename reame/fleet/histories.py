"""Saved histories in Redis. A session's never expires, and a save may only add to the one before it."""

import json
from enum import Enum
from typing import Literal, NamedTuple

import msgspec

from reame.cache import frame, keys
from reame.cache.saved_sessions import VERSION, Messages
from reame.cache.sessions import MAX_SESSION_BYTES
from reame.fleet.link import Client, Unreachable
from reame.fleet.remote import SLOWEST_BYTES_PER_SECOND, Remote

ATTEMPTS = 4
# Set, unless the value has changed since it was read. Its first bytes hold its checksum.
_COMPARE_AND_SET = """
local now = redis.call('MGET', KEYS[1])[1] or ''
if now:sub(1, 64) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], unpack(ARGV, 2))
return 1
"""


class Gone(Enum):
    """A tombstone takes the place of a deleted session, or another node's copy would bring it back."""

    DELETED = "deleted"


class _Function(msgspec.Struct):
    name: str
    arguments: str


class _ToolCall(msgspec.Struct):
    type: Literal["function"]
    function: _Function
    id: str | None = None


class _Message(msgspec.Struct):
    role: str
    content: str
    tool_calls: list[_ToolCall] = []


def extends(longer: Messages, shorter: Messages) -> bool:
    return longer[: len(shorter)] == shorter


class Record(NamedTuple):
    messages: Messages | Gone
    restored: bool  # A node offered it after Redis had lost it, so another node may hold a longer one.


class Histories:
    """Every method raises Unreachable if Redis cannot say."""

    def __init__(self, remote: Remote, expire_seconds: int | None = None) -> None:
        self._remote = remote
        self._expiry = ("EX", expire_seconds) if expire_seconds else ()

    def load(self, name: str) -> Record | None:
        return self._decode(name, self._read(name))

    def save(self, name: str, messages: Messages, restoring: bool = False, confirming: bool = False) -> Messages | Gone:
        """What Redis holds afterwards: `messages`, or else what stood in their way.

        `restoring` marks a history that Redis has lost as restored, and `confirming` removes that mark.
        """
        for _ in range(ATTEMPTS):
            sealed = self._read(name)
            restored = restoring
            if record := self._decode(name, sealed):
                theirs, restored = record.messages, record.restored and not confirming
                if theirs is Gone.DELETED or (extends(theirs, messages) and restored == record.restored):
                    return theirs
                if extends(theirs, messages):
                    messages = theirs
                elif not extends(messages, theirs):
                    return theirs
            if self._swap(name, sealed, messages, restored):
                return messages
        raise Unreachable

    def delete(self, name: str, even_if_absent: bool = False) -> bool:
        """Whether this call left the tombstone."""
        for _ in range(ATTEMPTS):
            sealed = self._read(name)
            record = self._decode(name, sealed)
            if not (sealed or even_if_absent) or (record and record.messages is Gone.DELETED):
                return False
            if self._swap(name, sealed, None):
                return True
        raise Unreachable

    def _key(self, name: str) -> str:
        # An id is all that it takes to use a session, so a list of keys must not show it.
        return self._remote.key("session", VERSION, keys.digest("session", name))

    def _read(self, name: str) -> bytes:
        def get(client: Client) -> bytes:
            return client.mget([self._key(name)])[0] or b""

        return self._remote.link.call(get, MAX_SESSION_BYTES / SLOWEST_BYTES_PER_SECOND)

    def _swap(self, name: str, old: bytes, messages: Messages | None, restored: bool = False) -> bool:
        # The key `restored` is the mark, whatever its value.
        fields = {"messages": messages, **({"restored": None} if restored else {})}
        key, payload = self._key(name), json.dumps(fields, ensure_ascii=False).encode()
        sealed = frame.seal(name.encode(), VERSION, payload)
        return bool(
            self._remote.link.call(
                lambda client: client.eval(_COMPARE_AND_SET, 1, key, old[:64], sealed, *self._expiry),
                len(sealed) / SLOWEST_BYTES_PER_SECOND,
            )
        )

    def _decode(self, name: str, sealed: bytes) -> Record | None:
        if not sealed:
            return None
        try:
            payload = frame.unseal(name.encode(), VERSION, sealed)
            if len(payload) > MAX_SESSION_BYTES + len('{"messages": , "restored": null}'):
                raise frame.Damaged
            fields = msgspec.json.decode(payload, type=dict[str, Messages | None])
            messages = fields["messages"]
            msgspec.convert(messages, list[_Message] | None)
            return Record(Gone.DELETED if messages is None else messages, "restored" in fields)
        except (frame.Damaged, msgspec.DecodeError, KeyError, RecursionError, UnicodeError):
            self._remote.link.count("values_damaged")
            return None
        except frame.LaterVersion:
            raise Unreachable from None
