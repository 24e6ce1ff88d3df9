"""Saved sessions. They are user data: durable, checksummed, and never evicted."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reame.cache import frame
from reame.cache.database import DamagedDatabase, Database
from reame.cache.folder import CacheFolder
from reame.errors import InvalidRequest, StorageError

VERSION = 1
SCHEMA = "CREATE TABLE sessions (id TEXT PRIMARY KEY, sealed BLOB)"


class SavedSessions:
    def __init__(self, folder: CacheFolder) -> None:
        self._database = Database(folder, folder.root / "sessions.sqlite", VERSION, SCHEMA, durable=True)

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        try:
            with self._database.transaction(write) as db:
                yield db
        except (OSError, sqlite3.Error) as error:
            if isinstance(error, DamagedDatabase) and not write:
                raise _unreadable(f"The saved sessions cannot be read: {error}.") from error
            raise StorageError(f"The saved sessions cannot be {'written' if write else 'read'}: {error}") from error

    def save(self, session_id: str, messages: list[dict[str, Any]]) -> None:
        sealed = frame.seal(session_id.encode(), VERSION, json.dumps({"messages": messages}).encode())
        with self._transaction(write=True) as db:
            db.execute("REPLACE INTO sessions VALUES (?, ?)", (session_id, sealed))

    def load(self, session_id: str) -> list[dict[str, Any]] | None:
        if not self._database.path.exists():
            return None
        with self._transaction(write=False) as db:
            row = db.execute("SELECT sealed FROM sessions WHERE id = ?", (session_id,)).fetchone()
        try:
            return row and json.loads(bytes(frame.unseal(session_id.encode(), VERSION, row[0])))["messages"]  # type: ignore[no-any-return]
        except frame.Damaged:
            raise _unreadable("This saved session is damaged on disk.") from None
        except frame.LaterVersion:
            raise _unreadable("This session was saved by a later release of Reame.") from None

    def delete(self, session_id: str) -> bool:
        if not self._database.path.exists():
            return False
        with self._transaction(write=True) as db:
            return db.execute("DELETE FROM sessions WHERE id = ?", (session_id,)).rowcount > 0

    def usage(self) -> tuple[int, int]:
        """How many are saved, and their bytes."""
        if not self._database.path.exists():
            return 0, 0
        with self._transaction(write=False) as db:
            return db.execute("SELECT count(*) FROM sessions").fetchone()[0], self._database.path.stat().st_size

    def close(self) -> None:
        self._database.close()


def _unreadable(message: str) -> InvalidRequest:
    """Not a server error, which clients would retry in vain."""
    return InvalidRequest(message, "session_id", "session_unreadable")
