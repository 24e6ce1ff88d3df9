"""A versioned SQLite file that survives being deleted, and, if it is disposable, being damaged."""

import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reame.cache.folder import CacheFolder

BUSY_SECONDS = 5
_SIGNS_OF_DAMAGE = re.compile("no such|no column|already exists|Could not decode|unsupported file|values were supplied")


class DamagedDatabase(sqlite3.DatabaseError):
    """The file is not as it was written. If it is disposable, it has been removed."""


def _is_damage(error: Exception) -> bool:
    """SQLite keeps no checksums, so a flipped bit also shows as a renamed column or a value of the wrong type."""
    if isinstance(error, sqlite3.OperationalError):
        return bool(_SIGNS_OF_DAMAGE.search(str(error)))
    return not isinstance(error, sqlite3.NotSupportedError)


class Database:
    def __init__(self, folder: CacheFolder, path: Path, version: int, schema: str, durable: bool = False) -> None:
        self._folder = folder
        self.path = path
        self._version = version
        self._schema = schema
        self._durable = durable
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                connection = self._open()
                with connection:
                    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    yield connection
            except (sqlite3.Error, TypeError, ValueError, AttributeError) as error:
                self._disconnect()
                if not _is_damage(error):
                    raise
                if not self._durable:
                    for suffix in ("", "-wal", "-shm"):
                        Path(f"{self.path}{suffix}").unlink(missing_ok=True)
                raise DamagedDatabase(f"{self.path.name} is damaged ({error})") from error

    def _open(self) -> sqlite3.Connection:
        with suppress(FileNotFoundError):
            if self._connection and self.path.stat().st_ino == self._inode:
                return self._connection
        self._disconnect()
        with self._folder.locked(self.path.parent):
            if not self.path.exists():  # Closing a descriptor would drop SQLite's locks on an existing file.
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            self._inode = self.path.stat().st_ino
            self._connection = sqlite3.connect(self.path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            self._prepare(self._connection)
        return self._connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        [found] = connection.execute("PRAGMA user_version").fetchone()
        if found > self._version:
            raise sqlite3.NotSupportedError(f"{self.path} is from a later release of Reame, and is left alone")
        # Users' text must not linger in freed pages.
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA synchronous = {'EXTRA' if self._durable else 'OFF'}")
        if found < self._version:
            connection.execute("PRAGMA auto_vacuum = FULL")
            connection.executescript(f"BEGIN; {self._schema}; PRAGMA user_version = {self._version}; COMMIT")
        if not self._durable:
            connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 32; PRAGMA journal_size_limit = 131072"
            )

    def empty_log(self) -> None:
        """Fold the write-ahead log into the file, so that deleted rows are really gone."""
        with self._lock:
            self._open().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def close(self) -> None:
        with self._lock:
            self._disconnect()
