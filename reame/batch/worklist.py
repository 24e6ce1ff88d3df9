"""The checked input, in a temporary database: it takes no memory, and editing the file cannot disturb a running job."""

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from reame.batch.formats import Row
from reame.cache import keys
from reame.errors import InvalidRequest

_SCHEMA = """
CREATE TABLE rows (position INTEGER PRIMARY KEY, line INTEGER, key BLOB UNIQUE, name TEXT UNIQUE, row BLOB);
"""
DIGEST_BYTES, COPY_BYTES = 16, 4


class Item(NamedTuple):
    position: int  # From 1.
    key: bytes | None  # None if the row asks nothing.
    row: Row


class Worklist:
    """A row's key is its content, and which copy of that it is. So rows may move, and new ones come anywhere."""

    def __init__(self) -> None:
        self.length = 0
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def fill(self, rows: Iterable[Row], source: Path) -> None:
        for row in rows:
            if first := self._db.execute("SELECT line FROM rows WHERE name = ?", [row.name]).fetchone():
                raise InvalidRequest(f"{source}, line {row.line}: the id {row.name!r} is on line {first[0]} too.")
            self.length += 1
            values = self.length, row.line, self._key(row), row.name, msgspec.json.encode(row)
            self._db.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", values)
        if not self._db.execute("SELECT 1 FROM rows WHERE key IS NOT NULL").fetchone():
            raise InvalidRequest(f"{source} has no rows to answer.")

    def _key(self, row: Row) -> bytes | None:
        if row.content is None:
            return None
        digest = keys.digest(row.content)[:DIGEST_BYTES]
        bounds = digest, digest + b"\xff" * COPY_BYTES
        [last] = self._db.execute("SELECT max(key) FROM rows WHERE key BETWEEN ? AND ?", bounds).fetchone()
        copy = int.from_bytes(last[DIGEST_BYTES:], "big") + 1 if last else 0
        return digest + copy.to_bytes(COPY_BYTES, "big")

    def __contains__(self, key: bytes) -> bool:
        return bool(self._db.execute("SELECT 1 FROM rows WHERE key = ?", [key]).fetchone())

    def items(self, after: int = 0, through: int | None = None) -> Iterator[Item]:
        query = "SELECT position, key, row FROM rows WHERE position > ? AND position <= ? ORDER BY position"
        for position, key, row in self._db.execute(query, [after, self.length if through is None else through]):
            yield Item(position, key, msgspec.json.decode(row, type=Row))

    def questions(self, limit: int | None = None) -> Iterator[tuple[int, bytes]]:
        """The position and key of each row that asks something."""
        query = "SELECT position, key FROM rows NOT INDEXED WHERE key IS NOT NULL ORDER BY position LIMIT ?"
        return self._db.execute(query, [min(limit or self.length, self.length)])

    def close(self) -> None:
        self._db.close()
