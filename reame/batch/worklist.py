"""The checked input, in a temporary database: it takes no memory, and editing the file cannot disturb a running job."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from reame.batch.journal import Input
from reame.batch.results import Finished
from reame.errors import InvalidRequest, StorageError

_SCHEMA = """
CREATE TABLE rows (
    position INTEGER PRIMARY KEY, line INTEGER, key BLOB UNIQUE, name TEXT, question TEXT, copied TEXT,
    others TEXT
);
CREATE UNIQUE INDEX names ON rows (name) WHERE name IS NOT NULL;
"""
DIGEST_BYTES, COPY_BYTES = 16, 4


class Row(NamedTuple):
    line: int
    digest: bytes | None  # Of all that makes this row what it is. None for a row that asks nothing, or has its `key`.
    question: str = ""  # Empty for a file that has not been read yet.
    copied: str = ""  # What the output repeats of the row.
    name: str | None = None  # An id that may not repeat.
    others: str | None = None  # Of a table's row: the cells that are not in the question, as a JSON object.
    failure: Finished | None = None  # For a row that could not be read.
    key: bytes | None = None  # Where the source has told its identical rows apart by itself.


class Item(NamedTuple):
    position: int  # From 1.
    key: bytes | None  # None if the row asks nothing.
    copied: str


def key_of(digest: bytes, copy: int) -> bytes:
    return digest + copy.to_bytes(COPY_BYTES, "big")


class Worklist:
    """A row's key is its content, and which copy of that it is. So rows may move, and new ones come anywhere."""

    def __init__(self) -> None:
        self.length = 0
        self.failures: dict[int, Finished] = {}  # By position: the rows that could not be read.
        self.checked: dict[bytes, str] = {}  # The result of each row that a person has checked.
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)
        self.questions = _Questions(self, self._db)

    def fill(self, rows: Iterable[Row], source: Path, may_be_empty: bool = False) -> None:
        try:
            for row in rows:
                self._add(row, source)
        except sqlite3.OperationalError as error:
            raise StorageError(f"Could not keep a copy of the input: {error}. TMPDIR chooses where.") from error
        if not (may_be_empty or self.asking_count()):
            raise InvalidRequest(f"{source} has no rows to answer.")

    def _add(self, row: Row, source: Path) -> None:
        if row.name is not None and (
            first := self._db.execute("SELECT line FROM rows WHERE name = ?", [row.name]).fetchone()
        ):
            raise InvalidRequest(f"{source}, line {row.line}: the id {row.name!r} is on line {first[0]} too.")
        self.length += 1
        key = self._next_key(row.digest) if row.digest else row.key
        values = self.length, row.line, key, row.name, row.question, row.copied, row.others
        self._db.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", values)
        if row.failure:
            self.failures[self.length] = row.failure

    def _next_key(self, digest: bytes) -> bytes:
        bounds = digest, digest + b"\xff" * COPY_BYTES
        [last] = self._db.execute("SELECT max(key) FROM rows WHERE key BETWEEN ? AND ?", bounds).fetchone()
        return key_of(digest, int.from_bytes(last[DIGEST_BYTES:], "big") + 1 if last else 0)

    def set_question(self, position: int, question: str) -> None:
        self._db.execute("UPDATE rows SET question = ? WHERE position = ?", [question, position])

    def asking_count(self) -> int:
        return int(self._db.execute("SELECT count(key) FROM rows").fetchone()[0])

    def __contains__(self, key: bytes) -> bool:
        return bool(self._db.execute("SELECT 1 FROM rows WHERE key = ?", [key]).fetchone())

    def items(self, after: int = 0, through: int | None = None) -> Iterator[Item]:
        query = "SELECT position, key, copied FROM rows WHERE position > ? AND position <= ? ORDER BY position"
        return map(Item._make, self._db.execute(query, [after, self.length if through is None else through]))

    def asking(self) -> Iterator[tuple[int, bytes]]:
        """The position and key of each row that asks something."""
        return self._db.execute("SELECT position, key FROM rows NOT INDEXED WHERE key IS NOT NULL ORDER BY position")

    def key_and_line(self, position: int) -> tuple[bytes, int]:
        key, line = self._db.execute("SELECT key, line FROM rows WHERE position = ?", [position]).fetchone()
        return key, line

    def lines(self) -> Iterator[tuple[int, bytes]]:
        return self._db.execute("SELECT line, key FROM rows NOT INDEXED WHERE key IS NOT NULL")

    def input(self, key: bytes) -> Input:
        return Input(key, *self._db.execute("SELECT question, others FROM rows WHERE key = ?", [key]).fetchone())

    def close(self) -> None:
        self._db.close()


class _Questions(Sequence[str]):
    """The rows' questions by position, read from the disk when asked for."""

    def __init__(self, worklist: Worklist, db: sqlite3.Connection) -> None:
        self._worklist = worklist
        self._db = db

    def __len__(self) -> int:
        return self._worklist.length + 1

    def __getitem__(self, position: Any) -> Any:
        return self._db.execute("SELECT question FROM rows WHERE position = ?", [position]).fetchone()[0]
