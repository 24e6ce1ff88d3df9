"""Checksummed values by name, in one SQLite file. Beyond its budget, the least recently used value goes first."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reame.cache import frame, keys
from reame.cache.database import DamagedDatabase, Database, used_bytes
from reame.cache.folder import CacheFolder

VERSION = 2
# `used` stands before the value, so that changing it does not mean walking through the value's pages.
SCHEMA = """
CREATE TABLE entries (name BLOB PRIMARY KEY, scope BLOB, used REAL, sealed BLOB);
CREATE INDEX by_use ON entries (used);
CREATE TABLE totals (hits, misses);
INSERT INTO totals VALUES (0, 0)
"""
PARTS = ("answers", "learnt", "texts")


class Totals(NamedTuple):
    entries: int = 0
    size: int = 0
    hits: int = 0
    lookups: int = 0


def path_of(folder: CacheFolder, part: str) -> Path:
    return folder.root / f"{part}-v{VERSION}.sqlite"


class LruStore:
    """Every call may wait for the disk, so the scheduler's thread makes none. A failing disk only causes misses."""

    def __init__(self, folder: CacheFolder, part: str) -> None:
        self._folder = folder
        self._path = path_of(folder, part)
        self._budget = folder.budget(part)
        # Reads have their own connection, so that they never queue behind a write.
        self._reader = Database(folder, self._path, VERSION, SCHEMA)
        self._writer = Database(folder, self._path, VERSION, SCHEMA)

    def get(self, name: bytes) -> bytes | None:
        value = self.peek(name)
        if value is not None:
            self.note_lookup(name, hit=True)
        return value

    def peek(self, name: bytes) -> bytes | None:
        """Like `get`, but it writes nothing, and so does not count as a use."""
        with self._folder.tolerant(), suppress(frame.Damaged, frame.LaterVersion):
            if self._path.exists():
                with self._reader.transaction(write=False) as db:
                    row = db.execute("SELECT sealed FROM entries WHERE name = ?", [name]).fetchone()
                if row:
                    return bytes(frame.unseal(name, VERSION, row[0]))
        return None

    def note_lookup(self, name: bytes, hit: bool) -> None:
        with self._folder.tolerant(), self._writer.transaction() as db:
            db.execute("UPDATE totals SET hits = hits + ?, misses = misses + ?", [hit, not hit])
            db.execute("UPDATE entries SET used = ? WHERE name = ?", [time.time(), name])

    def fits(self, value: bytes) -> bool:
        """A larger value is not stored, since it would push out most others."""
        return len(value) <= self._budget // 2

    def put(self, name: bytes, value: bytes, scope: str = "") -> None:
        """`scope` serves `forget` only. It is the name that must keep scopes apart."""
        if not self.fits(value):
            return
        row = name, keys.scope_tag(scope), time.time(), frame.seal(name, VERSION, value)
        with self._folder.tolerant():
            self._folder.require_space()
            with self._writer.transaction() as db:
                db.execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", row)
                oldest = "DELETE FROM entries WHERE name = (SELECT name FROM entries ORDER BY used LIMIT 1)"
                while used_bytes(db) > self._budget and db.execute(oldest).rowcount:
                    pass

    def remove(self, name: bytes) -> None:
        self._erase("DELETE FROM entries WHERE name = ?", name)

    def forget(self, scope: str) -> None:
        self._erase("DELETE FROM entries WHERE scope = ?", keys.scope_tag(scope))

    def clear(self) -> None:
        self._erase("UPDATE totals SET hits = 0, misses = 0")
        self._erase("DELETE FROM entries")

    def _erase(self, statement: str, *values: bytes) -> None:
        # A damaged database is removed whole, which erases the entries just as well.
        with self._folder.tolerant(), suppress(DamagedDatabase):
            if self._path.exists():
                with self._writer.transaction() as db:
                    db.execute(statement, values)
                self._writer.empty_log()

    def totals(self) -> Totals:
        if not self._path.exists():
            return Totals()
        with self._reader.transaction(write=False) as db:
            [entries] = db.execute("SELECT count(*) FROM entries").fetchone()
            hits, misses = db.execute("SELECT hits, misses FROM totals").fetchone()
            return Totals(entries, used_bytes(db), hits, hits + misses)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()
