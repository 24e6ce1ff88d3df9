"""The resume state: a SQLite file beside the output. docs/batch.md describes the format."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from blake3 import blake3

from reame.errors import Conflict, StorageError
from reame.private_files import OWNER_ONLY, make_private

SUFFIX = ".reame"
APPLICATION_ID = int.from_bytes(b"RmeB", "big")
VERSION = 4
BUSY_SECONDS = 60  # A job and a review take turns at the journal.
TABLES = {
    "settings": "(name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "job": "(description TEXT NOT NULL)",
    "results": "(key BLOB PRIMARY KEY, line INTEGER, state TEXT NOT NULL, result TEXT NOT NULL, confidence REAL, "
    "checksum BLOB NOT NULL)",
    "inputs": "(key BLOB PRIMARY KEY, question TEXT NOT NULL, others TEXT NOT NULL)",
    "earlier": "(key BLOB NOT NULL, result TEXT NOT NULL, UNIQUE (key, result))",
    "files": "(path BLOB PRIMARY KEY, stamp TEXT NOT NULL, key BLOB NOT NULL)",
    "written": "(digest BLOB PRIMARY KEY) WITHOUT ROWID",
}
_REVIEWABLE = "line IS NOT NULL AND state != 'blank'"
_WHOLE_ROWS = "SELECT key, line, result, checksum, question, others FROM results JOIN inputs USING (key)"


class State(str, Enum):
    ANSWERED = "answered"
    CUT_OFF = "cut_off"  # Answered, as far as the token limit allowed.
    INCOMPLETE = "incomplete"  # Answered, but the text lacks a value that is required.
    BLANK = "blank"  # A file with no text.
    FAILED = "failed"
    STALE = "stale"  # To be answered again, unless a person has checked it.


FINISHED = (State.ANSWERED, State.CUT_OFF, State.INCOMPLETE, State.BLANK)


class Entry(NamedTuple):
    key: bytes
    line: int | None  # None for a row that has left the input.
    state: State
    result: str
    confidence: float | None = None


class Input(NamedTuple):
    """A table's row, so that it can be shown without reading the whole input."""

    key: bytes
    question: str
    others: str  # A JSON object of the cells that are not in the question.


class WholeRow(NamedTuple):
    key: bytes
    line: int | None
    result: str
    question: str
    others: str


class KnownFile(NamedTuple):
    path: bytes  # From the job's folder.
    stamp: str  # While this stays the same, the file need not be hashed again.
    key: bytes


def path_for(output: Path) -> Path:
    target = output.resolve()
    return target.with_name(target.name + SUFFIX)


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


@contextmanager
def open_journal(output: Path) -> Iterator["Journal"]:
    """Open an output's journal. Any fault of SQLite's within the block becomes an error that names its cause."""
    path = path_for(output)
    try:
        with closing(Journal(path)) as journal:
            yield journal
    except sqlite3.OperationalError as error:
        if "locked" in str(error):
            raise Conflict(f"Another program is using {path}. Wait for it, or choose another output.") from error
        if any(words in str(error) for words in ("Could not decode", "no such")):
            raise damaged(path, "a part of it cannot be read") from error
        raise StorageError(f"Could not write {path}: {error}.") from error
    except sqlite3.DatabaseError as error:
        raise damaged(path, error) from error


class Journal:
    """Every change is on the disk when its method returns. Only `migrate.py` may use one of an older `version`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            path.touch(OWNER_ONLY)  # SQLite gives its side files the same mode.
        elif path.stat().st_size == 1:  # SQLite takes a file of one byte for an empty one.
            raise damaged(path, "it is cut short")
        self.db = sqlite3.connect(path, timeout=BUSY_SECONDS)
        try:
            self.version = self._open()
        except BaseException:
            self.close()
            raise
        make_private(path)

    def _open(self) -> int:
        foreign = Conflict(f"{self.path} is not the journal of a batch job. Move it, or choose another output.")
        try:
            application, version, tables = self.db.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
            ).fetchone()
        except sqlite3.DatabaseError as error:
            if "not a database" in str(error) and not _could_be_damaged_sqlite(self.path):
                raise foreign from error
            raise
        self.db.execute("PRAGMA synchronous = FULL")
        if not (application or tables):
            created = "".join(f"CREATE TABLE {name} {columns};" for name, columns in TABLES.items())
            marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
            self.db.executescript(f"BEGIN; {marks} {created} COMMIT")
            return VERSION
        if application != APPLICATION_ID:
            raise foreign
        if not 1 <= version <= VERSION:
            raise Conflict(f"{self.path} has version {version}, and this release reads versions up to {VERSION}.")
        # SQLite reads the missing end of a last page as zeros. A log holds whatever a crash kept from the file.
        [page_size] = self.db.execute("PRAGMA page_size").fetchone()
        if self.path.stat().st_size % page_size and not has_content(self.path.with_name(self.path.name + "-wal")):
            raise damaged(self.path, "it is cut short")
        return int(version)

    def verify_pages(self) -> None:
        if (verdict := self.db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise damaged(self.path, verdict.splitlines()[-1])

    def verify_results(self) -> None:
        for row in self.db.execute("SELECT key, result, checksum FROM results"):
            self._verified(*row)

    def _verified(self, key: bytes, result: str, stored_checksum: bytes) -> str:
        if not (isinstance(key, bytes) and isinstance(result, str) and checksum(key, result) == stored_checksum):
            raise damaged(self.path, "a result does not match its checksum")
        return result

    def description(self) -> str | None:
        """The description of a table's job, as JSON, or None if there is none."""
        found = self.db.execute("SELECT description FROM job").fetchone()
        return found[0] if found else None

    def settings(self) -> dict[str, Any]:
        try:
            return {name: json.loads(value) for name, value in self.db.execute("SELECT name, value FROM settings")}
        except (TypeError, ValueError) as error:
            raise damaged(self.path, "its settings cannot be read") from error

    def begin(self, settings: dict[str, Any], description: str | None, forget: bool, again: bool = False) -> None:
        """Take on new settings, in one step with their effect: `forget` drops the results, `again` makes them stale."""
        with self.db:
            if forget:
                if description and self.description():
                    self.db.execute("INSERT OR REPLACE INTO earlier SELECT key, result FROM results")
                else:
                    self.db.execute("DELETE FROM earlier")
                self.db.execute("DELETE FROM results")
                self.db.execute("DELETE FROM inputs")
            if again:
                self.db.execute("UPDATE results SET state = 'stale' WHERE state NOT IN ('failed', 'blank')")
            self.describe(settings, description)

    def describe(self, settings: dict[str, Any], description: str | None) -> None:
        """Store the job's settings and description, within the caller's transaction."""
        if settings != self.settings():
            self.db.execute("DELETE FROM settings")
            values = [(name, json.dumps(value)) for name, value in settings.items()]
            self.db.executemany("INSERT INTO settings VALUES (?, ?)", values)
        if description != self.description():
            self.db.execute("DELETE FROM job")
            self.db.executemany("INSERT INTO job VALUES (?)", [[description]] if description else [])

    def record(self, entries: list[Entry], inputs: Iterable[Input] = ()) -> None:
        """Store results and their inputs. A replaced result is kept too, since an edited copy may still hold it."""
        with self.db:
            replaced = "INSERT OR REPLACE INTO earlier SELECT key, result FROM results WHERE key = ?"
            self.db.executemany(replaced, [[entry.key] for entry in entries])
            values = [
                (key, line, state.value, result, confidence, checksum(key, result))
                for key, line, state, result, confidence in entries
            ]
            self.db.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?)", values)
            # A file that is answered again keeps its former paths.
            update = "question = excluded.question, others = json_patch(others, excluded.others)"
            self.db.executemany(f"INSERT INTO inputs VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE SET {update}", inputs)

    def note_shown(self, results: Iterable[tuple[bytes, str]]) -> None:
        """Keep the results of checked rows among the earlier ones, for the same reason."""
        with self.db:
            self.db.executemany("INSERT OR IGNORE INTO earlier VALUES (?, ?)", results)

    def reopen_cut_off(self) -> None:
        """Mark cut-off rows as failed, so that they are tried again. They keep their answers until then."""
        with self.db:
            self.db.execute("UPDATE results SET state = 'failed' WHERE state = 'cut_off'")

    def note_lines(self, lines: Iterable[tuple[int, bytes]], left: list[bytes]) -> None:
        """Note the line that each row is on now. One that has `left` keeps its answer, in case it comes back."""
        with self.db:
            if self.db.execute("SELECT 1 FROM results").fetchone():
                self.db.executemany("UPDATE results SET line = ?1 WHERE key = ?2 AND line IS NOT ?1", lines)
            self.db.executemany("UPDATE results SET line = NULL WHERE key = ?", [[key] for key in left])

    def note_files(self, files: Iterable[KnownFile], forgotten: Iterable[bytes], others: dict[bytes, str]) -> None:
        """`forgotten` are paths, and `others` has the new `Input.others` of each row whose file has moved."""
        with self.db:
            self.db.executemany("DELETE FROM files WHERE path = ?", [[path] for path in forgotten])
            self.db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", files)
            self.db.executemany("UPDATE inputs SET others = ?2 WHERE key = ?1", others.items())

    def files(self) -> list[KnownFile]:
        return list(map(KnownFile._make, self.db.execute("SELECT path, stamp, key FROM files ORDER BY path")))

    def state(self, key: bytes) -> State | None:
        found = self.db.execute("SELECT state FROM results WHERE key = ?", [key]).fetchone()
        try:
            return State(found[0]) if found else None
        except ValueError as error:
            raise damaged(self.path, "a row's state cannot be read") from error

    def result(self, key: bytes) -> str | None:
        found = self.db.execute("SELECT key, result, checksum FROM results WHERE key = ?", [key]).fetchone()
        return self._verified(*found) if found else None

    def has_answers(self) -> bool:
        return bool(self.db.execute("SELECT 1 FROM results WHERE state != 'failed'").fetchone())

    def placed(self) -> Iterator[tuple[bytes, str]]:
        """The key and state of each row that was in the input at the last run."""
        return self.db.execute("SELECT key, state FROM results WHERE line IS NOT NULL")

    def answers(self) -> Iterator[tuple[bytes, str]]:
        query = "SELECT key, result FROM results WHERE state IN ('answered', 'incomplete') AND line IS NOT NULL"
        return self.db.execute(query)

    def count(self) -> int:
        return int(self.db.execute(f"SELECT count(*) FROM results WHERE {_REVIEWABLE}").fetchone()[0])

    def earlier(self, key: bytes) -> list[str]:
        """What outputs have shown for the row besides its present result, latest first."""
        return [each for [each] in self.db.execute("SELECT result FROM earlier WHERE key = ? ORDER BY -rowid", [key])]

    def row(self, key: bytes) -> WholeRow | None:
        return next(self._whole_rows(f"{_WHOLE_ROWS} WHERE key = ?", [key]), None)

    def rows(self) -> Iterator[WholeRow]:
        """All rows but the blank ones, even those that have left the input: an old copy of the output may hold them."""
        return self._whole_rows(f"{_WHOLE_ROWS} WHERE state != 'blank'", [])

    def _whole_rows(self, query: str, values: list[bytes]) -> Iterator[WholeRow]:
        for key, line, result, stored_checksum, question, others in self.db.execute(query, values):
            yield WholeRow(key, line, self._verified(key, result, stored_checksum), question, others)

    def keys(self, by_doubt: bool, limit: int) -> list[bytes]:
        """The keys of rows to review, the most doubtful first, or else by key, which is a digest and so random."""
        order = "confidence, key" if by_doubt else "key"
        query = f"SELECT key FROM results WHERE {_REVIEWABLE} ORDER BY {order} LIMIT ?"
        return [key for [key] in self.db.execute(query, [limit])]

    def keys_in_order(self) -> list[bytes]:
        return [key for [key] in self.db.execute(f"SELECT key FROM results WHERE {_REVIEWABLE} ORDER BY line")]

    def note_written(self, lines: Iterable[bytes]) -> None:
        with self.db:
            self.db.executemany("INSERT OR IGNORE INTO written VALUES (?)", ([_digest(line)] for line in lines))

    def written_count(self) -> int:
        return int(self.db.execute("SELECT count(*) FROM written").fetchone()[0])

    def wrote(self, line: bytes) -> bool:
        return bool(self.db.execute("SELECT 1 FROM written WHERE digest = ?", [_digest(line)]).fetchone())

    def close(self) -> None:
        self.db.close()


def checksum(key: bytes, result: str) -> bytes:
    return blake3(key + result.encode()).digest(8)


def damaged(path: Path, why: object) -> Conflict:
    return Conflict(
        f"{path} is damaged: {why}. Put back a whole copy of it. Or move it and the output away, and run the job "
        "again: checked rows are not in it, and are kept."
    )


def _could_be_damaged_sqlite(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(16)
    return b"SQLite format 3\0".startswith(start) or not any(start)


def _digest(line: bytes) -> bytes:
    return blake3(line).digest(16)
