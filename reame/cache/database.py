"""A versioned SQLite file that survives being deleted, and, if it is disposable, being damaged."""

import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from reame.cache.folder import PrivateFolder

BUSY_SECONDS = 5
_DISK_TROUBLE = re.compile("locked|locking protocol|readonly|unable to open|disk I/O|disk is full|permission")


class DamagedDatabase(sqlite3.DatabaseError):
    """The file is not as it was written. If it is disposable, it has been removed."""


def used_bytes(db: sqlite3.Connection) -> int:
    query = """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return int(db.execute(query).fetchone()[0])


def is_disk_trouble(error: Exception) -> bool:
    """Whether the error says nothing against the file's content."""
    return isinstance(error, sqlite3.NotSupportedError) or bool(_DISK_TROUBLE.search(str(error)))


def remove_database(path: Path) -> None:
    for suffix in ("", "-wal", "-shm", "-journal"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _is_sound(db: sqlite3.Connection, version: int, schema: str) -> bool:
    """Compare the file with its schema. A flipped bit may show only as a renamed column or a value's wrong type."""
    definitions = "SELECT type, name, sql FROM sqlite_master ORDER BY name"
    with closing(sqlite3.connect(":memory:")) as new:
        new.executescript(schema)
        if db.execute(definitions).fetchall() != new.execute(definitions).fetchall():
            return False
        for [table] in new.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"):
            # A table that the schema fills holds one row of counters.
            count = f"SELECT count(*) FROM {table}"
            if new.execute(count).fetchone() not in ((0,), db.execute(count).fetchone()):
                return False
            for _, column, declared, *_ in new.execute(f"PRAGMA table_info({table})"):
                types = (declared.lower(),) * 2 if declared else ("integer", "real")
                if db.execute(f"SELECT 1 FROM {table} WHERE typeof({column}) NOT IN (?, ?)", types).fetchone():
                    return False
    checks = [db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("user_version", "integrity_check")]
    return checks == [version, "ok"]


class Database:
    def __init__(self, folder: PrivateFolder, path: Path, version: int, schema: str, durable: bool = False) -> None:
        self._folder = folder
        self.path = path
        self._version = version
        self._schema = schema
        self._durable = durable
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._writable = True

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
                if not self._is_damaged(error):
                    # Another connection may have met the same damage, and removed the file first.
                    gone = not isinstance(error, sqlite3.Error) and not self.path.exists()
                    if gone or isinstance(error, UnicodeDecodeError):
                        raise DamagedDatabase(f"{self.path.name} was damaged ({error})") from error
                    raise
                if not self._durable:
                    remove_database(self.path)
                raise DamagedDatabase(f"{self.path.name} is damaged ({error})") from error
            finally:
                # While one read-only connection is open, SQLite keeps the log read-only for the whole process.
                if not self._writable:
                    self._disconnect()

    def _is_damaged(self, error: Exception) -> bool:
        """Examine the file itself, since the error may come from a bug of ours, which must not cost the data."""
        if type(error) is sqlite3.DatabaseError:  # Python raises the base class only for a malformed file.
            return True
        if is_disk_trouble(error):
            return False
        try:
            with closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=rw", BUSY_SECONDS, uri=True)) as db:
                return not _is_sound(db, self._version, self._schema)
        except (sqlite3.Error, UnicodeError) as failure:
            return not is_disk_trouble(failure)

    def _open(self) -> sqlite3.Connection:
        with suppress(FileNotFoundError):
            if self._connection and self.path.stat().st_ino == self._inode:
                return self._connection
        self._disconnect()
        with self._folder.locked(self.path.parent):
            if not self.path.exists():
                self._create()
            self._inode, self._writable = self.path.stat().st_ino, os.access(self.path, os.W_OK)
            if self._writable:
                self._make_private()
            self._connection = sqlite3.connect(self.path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            self._prepare(self._connection)
        return self._connection

    def _create(self) -> None:
        """The file gets its name once it has its tables, so a file without them is known to be damaged."""
        partial = self.path.with_name("creating.tmp")
        partial.unlink(missing_ok=True)
        partial.touch(0o600)
        with closing(sqlite3.connect(partial, isolation_level=None)) as db:
            db.execute("PRAGMA journal_mode = OFF")
            db.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'OFF'}")
            db.execute("PRAGMA auto_vacuum = FULL")
            db.executescript(f"BEGIN; {self._schema}; PRAGMA user_version = {self._version}; COMMIT")
        remove_database(self.path)  # The log of a deleted file must not be applied to the new one.
        partial.rename(self.path)

    def _make_private(self) -> None:
        """A file that was copied here may be open to others, and its logs may have been made while it was read-only."""
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                Path(f"{self.path}{suffix}").chmod(0o600)

    def _prepare(self, connection: sqlite3.Connection) -> None:
        [found] = connection.execute("PRAGMA user_version").fetchone()
        if found > self._version:
            raise sqlite3.NotSupportedError(f"{self.path} is from a later release of Reame, and is left alone")
        if found < self._version:
            raise sqlite3.DatabaseError("it has lost its version")
        # Users' text must not linger in freed pages.
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA synchronous = {'EXTRA' if self._durable else 'OFF'}")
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
