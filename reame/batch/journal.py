"""The resume state: a SQLite file beside the output. docs/batch.md describes the format."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from blake3 import blake3

from reame.errors import Conflict

SUFFIX = ".reame"
APPLICATION_ID = int.from_bytes(b"RmeB", "big")
VERSION = 3
# The review page looks in for a moment, which must not turn a job away.
LOCK_SECONDS = 0.3
_FIRST_TABLES = f"""
PRAGMA application_id = {APPLICATION_ID};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE results (key BLOB PRIMARY KEY, line INTEGER NOT NULL, state TEXT NOT NULL, result TEXT NOT NULL);
CREATE TABLE written (digest BLOB PRIMARY KEY) WITHOUT ROWID;
"""
# Version 1 differs from 2 only in that its results are all text.
_TO_VERSION_3 = f"""
PRAGMA user_version = {VERSION};
ALTER TABLE results ADD COLUMN confidence REAL;
ALTER TABLE results ADD COLUMN field_confidence TEXT;
CREATE TABLE job (description TEXT NOT NULL);
CREATE TABLE inputs (key BLOB PRIMARY KEY, question TEXT NOT NULL, others TEXT NOT NULL);
CREATE TABLE earlier (key BLOB NOT NULL, result TEXT NOT NULL);
CREATE INDEX earlier_by_key ON earlier (key);
"""
_WHOLE_ROWS = (
    "SELECT key, line, result, confidence, field_confidence, question, others FROM results JOIN inputs USING (key)"
)


class State(str, Enum):
    ANSWERED = "answered"
    CUT_OFF = "cut_off"  # Answered, as far as the token limit allowed.
    FAILED = "failed"
    STALE = "stale"  # To be answered again, unless a person has checked it.


class Entry(NamedTuple):
    key: bytes
    line: int
    state: State
    result: str
    confidence: float | None = None
    field_confidence: str | None = None  # A JSON object.


class Input(NamedTuple):
    """A table's row, so that it can be shown without reading the whole input."""

    key: bytes
    question: str
    others: str  # A JSON object of the cells that are not in the question.


class WholeRow(NamedTuple):
    key: bytes
    line: int
    result: str
    confidence: float | None
    field_confidence: str | None
    question: str
    others: str


def path_for(output: Path) -> Path:
    target = output.resolve()
    return target.with_name(target.name + SUFFIX)


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


class Journal:
    """Every change is on the disk when its method returns. One process at a time can have it open.

    One of an older version can be asked what decides whether its job may go on. Only `upgrade` changes it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        # SQLite takes a file of one byte for an empty one.
        if path.exists() and path.stat().st_size == 1:
            raise damaged(path, "it is cut short")
        self._db = sqlite3.connect(path, timeout=LOCK_SECONDS)
        try:
            self._open()
        except sqlite3.DatabaseError as error:
            self.close()
            raise error if isinstance(error, sqlite3.OperationalError) else damaged(path, error) from None
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        foreign = Conflict(f"{self.path} is not the journal of a batch job. Move it, or choose another output.")
        try:
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL; BEGIN EXCLUSIVE; END")
        except sqlite3.DatabaseError as error:
            if "locked" in str(error):
                raise Conflict(f"Another job is using {self.path}. Wait for it, or choose another output.") from error
            if "not a database" in str(error) and not _starts_as_sqlite(self.path):
                raise foreign from error
            raise
        application, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (application or tables):
            self._db.executescript(f"BEGIN; {_FIRST_TABLES} {_TO_VERSION_3} COMMIT")
            version = VERSION
        elif application != APPLICATION_ID:
            raise foreign
        elif not 1 <= version <= VERSION:
            raise Conflict(f"{self.path} has version {version}, and this release reads versions up to {VERSION}.")
        self.version: int = version
        # SQLite reads the missing end of a last page as zeros. A log holds whatever a crash kept from the file.
        [page_size] = self._db.execute("PRAGMA page_size").fetchone()
        log = self.path.with_name(self.path.name + "-wal")
        if self.path.stat().st_size % page_size and not (log.exists() and log.stat().st_size):
            raise damaged(self.path, "it is cut short")

    def upgrade(self) -> None:
        """Call this before any change."""
        self._db.execute("PRAGMA journal_mode = WAL")
        if self.version < VERSION:
            self._db.executescript(f"BEGIN; {_TO_VERSION_3} COMMIT")
            self.version = VERSION

    def description(self) -> str | None:
        """Of a table's job, as JSON."""
        found = self.version >= 3 and self._db.execute("SELECT description FROM job").fetchone()
        return found[0] if found else None

    def settings(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self._db.execute("SELECT name, value FROM settings")}

    def reopen_cut_off(self) -> None:
        """Those rows are tried again as failed ones are, and keep their answers until then."""
        with self._db:
            self._db.execute("UPDATE results SET state = ? WHERE state = ?", [State.FAILED.value, State.CUT_OFF.value])

    def begin(
        self,
        settings: dict[str, Any],
        description: str | None,
        *,
        forget: bool = False,
        again: bool = False,
        rearranged: Callable[[str], str] | None = None,
    ) -> None:
        """Take on new settings, in one step with what they do to the results.

        `forget` drops those, `again` makes them stale, and `rearranged` fits each to other columns.
        """
        with self._db:
            if forget:
                if description and self.description():
                    self._db.execute("INSERT INTO earlier SELECT key, result FROM results")
                else:
                    self._db.execute("DELETE FROM earlier")
                self._db.execute("DELETE FROM results")
                self._db.execute("DELETE FROM inputs")
            if again:
                self._db.execute("UPDATE results SET state = 'stale' WHERE state != 'failed'")
            if rearranged:
                self._db.create_function("rearranged", 1, rearranged)
                self._db.execute("UPDATE results SET result = rearranged(result)")
                self._db.execute("UPDATE earlier SET result = rearranged(result)")
            self._db.execute("DELETE FROM settings")
            values = [(name, json.dumps(value)) for name, value in settings.items()]
            self._db.executemany("INSERT INTO settings VALUES (?, ?)", values)
            self._db.execute("DELETE FROM job")
            self._db.executemany("INSERT INTO job VALUES (?)", [[description]] if description else [])

    def record(self, entries: list[Entry], inputs: Iterable[Input] = ()) -> None:
        """A result that is replaced is kept too, since an edited copy of the output may still hold it."""
        with self._db:
            keys = [[entry.key] for entry in entries]
            self._db.executemany("INSERT INTO earlier SELECT key, result FROM results WHERE key = ?", keys)
            values = [(key, line, state.value, *rest) for key, line, state, *rest in entries]
            self._db.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?)", values)
            self._db.executemany("INSERT OR REPLACE INTO inputs VALUES (?, ?, ?)", inputs)

    def catch_up(self, lines: Iterable[tuple[int, bytes]], input_of: Callable[[bytes], Input]) -> None:
        """Note the line that each row is on now, and the rows that an older version answered and did not keep."""
        with self._db:
            if self._db.execute("SELECT 1 FROM results").fetchone():
                self._db.executemany("UPDATE results SET line = ?1 WHERE key = ?2 AND line != ?1", lines)
            lacking = self._db.execute("SELECT key FROM results WHERE key NOT IN (SELECT key FROM inputs)")
            self._db.executemany("INSERT INTO inputs VALUES (?, ?, ?)", (input_of(key) for [key] in lacking))

    def drop_failed(self, is_wanted: Callable[[bytes], bool]) -> None:
        """Those that were mended in the input, or deleted from it, are other rows now."""
        failed = self._db.execute("SELECT key FROM results WHERE state = 'failed'")
        gone = [[key] for [key] in failed if not is_wanted(key)]
        with self._db:
            for table in "results", "inputs":
                self._db.executemany(f"DELETE FROM {table} WHERE key = ?", gone)

    def note_confidences(self, confidence_in: Callable[[str], float | None]) -> None:
        """For results from before a journal kept them apart."""
        self._db.create_function("confidence_in", 1, confidence_in)
        with self._db:
            self._db.execute("UPDATE results SET confidence = confidence_in(result) WHERE confidence IS NULL")

    def state(self, key: bytes) -> State | None:
        found = self._db.execute("SELECT state FROM results WHERE key = ?", [key]).fetchone()
        return State(found[0]) if found else None

    def result(self, key: bytes) -> str | None:
        found = self._db.execute("SELECT result FROM results WHERE key = ?", [key]).fetchone()
        return found[0] if found else None

    def finished(self) -> Iterator[tuple[bytes, int]]:
        """The key of each row that has an answer, and the line where it stood."""
        return self._db.execute("SELECT key, line FROM results WHERE state != ?", [State.FAILED.value])

    def answers(self) -> Iterator[tuple[bytes, str]]:
        return self._db.execute("SELECT key, result FROM results WHERE state = 'answered'")

    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM results").fetchone()[0])

    def earlier(self, key: bytes) -> list[str]:
        """The row's results before the present one, latest first."""
        return [each for [each] in self._db.execute("SELECT result FROM earlier WHERE key = ? ORDER BY -rowid", [key])]

    def field_confidence(self, key: bytes) -> tuple[float | None, str | None]:
        """The row's, and its fields'."""
        query = "SELECT confidence, field_confidence FROM results WHERE key = ?"
        return self._db.execute(query, [key]).fetchone() or (None, None)

    def row(self, key: bytes) -> WholeRow | None:
        found = self._db.execute(f"{_WHOLE_ROWS} WHERE key = ?", [key]).fetchone()
        return WholeRow(*found) if found else None

    def rows(self) -> Iterator[WholeRow]:
        return map(WholeRow._make, self._db.execute(_WHOLE_ROWS))

    def keys(self, by_doubt: bool, limit: int) -> list[bytes]:
        """A key is a digest, so the order of keys is a random one."""
        query = f"SELECT key FROM results ORDER BY {'confidence, ' * by_doubt} key LIMIT ?"
        return [key for [key] in self._db.execute(query, [limit])]

    def note_written(self, lines: Iterable[bytes]) -> None:
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO written VALUES (?)", ([_digest(line)] for line in lines))

    def wrote(self, line: bytes) -> bool:
        return bool(self._db.execute("SELECT 1 FROM written WHERE digest = ?", [_digest(line)]).fetchone())

    def close(self) -> None:
        self._db.close()


def damaged(path: Path, why: object) -> Conflict:
    return Conflict(
        f"{path} is damaged: {why}. Put back a whole copy, or delete it and run the job with --overwrite. "
        "Checked rows are not in it, and are kept."
    )


def _starts_as_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        return b"SQLite format 3\0".startswith(file.read(16))


def _digest(line: bytes) -> bytes:
    return blake3(line).digest(16)
