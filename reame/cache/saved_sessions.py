"""Saved sessions. They are user data: durable, checksummed, and never evicted."""

import json
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from reame.cache import frame
from reame.cache.data import DAMAGE_REMEDY, DataFile, DataFolder
from reame.cache.database import DamagedDatabase, used_bytes
from reame.errors import InvalidRequest, StorageError

VERSION = 1
SCHEMA = "CREATE TABLE sessions (id TEXT PRIMARY KEY, sealed BLOB)"
# The rows whose name is the prefix ?1 and then an id.
_OF_SCOPE = "id >= ?1 AND id < ?1 || x'7f' AND NOT instr(substr(id, length(?1) + 1), '/')"

Messages = list[dict[str, Any]]


class Save(NamedTuple):
    messages: Messages
    in_fleet: bool = False  # It has been in Redis, so other nodes may have added turns.


def session_name(scope: str, session_id: str) -> str:
    """What a session is stored under. In the unnamed scope, that is its id alone."""
    return f"{scope}/{session_id}" if scope else session_id


def scope_of(name: str) -> str:
    return name.rpartition("/")[0]


class SavedSessions:
    def __init__(self, folder: DataFolder, quota: int = sys.maxsize) -> None:
        """`quota` is how many bytes the sessions of one scope may take."""
        self._database = DataFile(folder, "sessions.sqlite", VERSION, SCHEMA)
        self._quota = quota

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        try:
            with self._database.transaction(write) as db:
                yield db
        except (OSError, sqlite3.Error) as error:
            if isinstance(error, DamagedDatabase) and not write:
                raise _unreadable(f"The saved sessions cannot be read: {error}. {DAMAGE_REMEDY}") from error
            raise StorageError(f"The saved sessions cannot be {'written' if write else 'read'}: {error}") from error

    def _select(self, query: str, *values: object) -> list[Any]:
        if not self._database.exists():
            return []
        with self._transaction(write=False) as db:
            return db.execute(query, values).fetchall()

    def check_room(self, name: str, save: Save) -> None:
        """Refuse a save that would pass the quota. One that adds nothing always fits."""
        size = len(_sealed(name, save))
        with self._transaction(write=True) as db:
            # While the whole file fits, so does any one scope, and the rows need not be added up.
            if used_bytes(db) + size <= self._quota:
                return
            sizes = "total(length(sealed)), total(CASE WHEN id = ?2 THEN length(sealed) END)"
            held = f"SELECT {sizes} FROM sessions WHERE {_OF_SCOPE}"
            used, replaced = db.execute(held, (session_name(scope_of(name), ""), name)).fetchone()
        if size > replaced and used - replaced + size > self._quota:
            raise InvalidRequest(
                f"Saved sessions may take {self._quota >> 20} MB, and this save would pass that. List them with "
                "GET /v1/sessions and delete some, or raise server.saved_sessions_mb.",
                "session_id",
                "session_quota_exceeded",
            )

    def save(self, name: str, save: Save) -> None:
        with self._transaction(write=True) as db:
            db.execute("REPLACE INTO sessions VALUES (?, ?)", (name, _sealed(name, save)))

    def load(self, name: str) -> Save | None:
        if not (found := self._select("SELECT sealed FROM sessions WHERE id = ?", name)):
            return None
        [sealed] = found[0]
        try:
            fields = json.loads(bytes(frame.unseal(name.encode(), VERSION, sealed)))
        except frame.Damaged:
            raise _unreadable("This saved session is damaged on disk.") from None
        except frame.LaterVersion:
            raise _unreadable("This session was saved by a later release of Reame.") from None
        return Save(fields["messages"], fields.get("in_fleet", False))

    def delete(self, name: str) -> bool:
        if not self._database.exists():
            return False
        with self._transaction(write=True) as db:
            return db.execute("DELETE FROM sessions WHERE id = ?", (name,)).rowcount > 0

    def names(self) -> list[str]:
        return [name for [name] in self._select("SELECT id FROM sessions")]

    def sizes(self, scope: str, after: str, limit: int) -> dict[str, int]:
        """The bytes of a scope's first sessions whose names come after `after`."""
        query = f"SELECT id, length(sealed) FROM sessions WHERE {_OF_SCOPE} AND id > ?2 ORDER BY id LIMIT ?3"
        return dict(self._select(query, session_name(scope, ""), after, limit))

    def close(self) -> None:
        self._database.close()


def _sealed(name: str, save: Save) -> bytes:
    return frame.seal(name.encode(), VERSION, json.dumps(save._asdict()).encode())


def _unreadable(message: str) -> InvalidRequest:
    """Not a server error, which clients would retry in vain."""
    return InvalidRequest(message, "session_id", "session_unreadable")
