"""The resume state: a SQLite file beside the output. docs/batch.md describes the format."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

from blake3 import blake3

from reame.errors import Conflict

SUFFIX = ".reame"
APPLICATION_ID = int.from_bytes(b"RmeB", "big")
VERSION = 2
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE results (key BLOB PRIMARY KEY, line INTEGER NOT NULL, state TEXT NOT NULL, result TEXT NOT NULL);
CREATE TABLE written (digest BLOB PRIMARY KEY) WITHOUT ROWID;
COMMIT;
"""


class State(str, Enum):
    ANSWERED = "answered"
    CUT_OFF = "cut_off"  # Answered, as far as the token limit allowed.
    FAILED = "failed"


class Entry(NamedTuple):
    key: bytes
    line: int
    state: State
    result: str


def path_for(output: Path) -> Path:
    target = output.resolve()
    return target.with_name(target.name + SUFFIX)


class Journal:
    """Every change is on the disk when its method returns. One process at a time can have it open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = sqlite3.connect(path, timeout=0)
        try:
            self._open()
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
            if "not a database" in str(error):
                raise foreign from error
            raise
        application, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (application or tables):
            self._db.executescript(_SCHEMA)
        elif application != APPLICATION_ID:
            raise foreign
        elif version == 1:
            # Its results hold text alone, which is one of the kinds of value that version 2 allows.
            self._db.execute(f"PRAGMA user_version = {VERSION}")
        elif version != VERSION:
            raise Conflict(f"{self.path} has version {version}, and this release reads versions up to {VERSION}.")
        self._db.execute("PRAGMA journal_mode = WAL")

    def settings(self) -> dict[str, Any]:
        return {name: json.loads(value) for name, value in self._db.execute("SELECT name, value FROM settings")}

    def reopen_cut_off(self) -> None:
        """Those rows are tried again as failed ones are, and keep their answers until then."""
        with self._db:
            self._db.execute("UPDATE results SET state = ? WHERE state = ?", [State.FAILED.value, State.CUT_OFF.value])

    def begin(self, settings: dict[str, Any], forget: bool) -> None:
        """Take on new settings. `forget` drops the results, which do not hold under them."""
        with self._db:
            if forget:
                self._db.execute("DELETE FROM results")
            self._db.execute("DELETE FROM settings")
            values = [(name, json.dumps(value)) for name, value in settings.items()]
            self._db.executemany("INSERT INTO settings VALUES (?, ?)", values)

    def record(self, entries: Iterable[Entry]) -> None:
        with self._db:
            values = [(key, line, state.value, result) for key, line, state, result in entries]
            self._db.executemany("INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)", values)

    def state(self, key: bytes) -> State | None:
        found = self._db.execute("SELECT state FROM results WHERE key = ?", [key]).fetchone()
        return State(found[0]) if found else None

    def result(self, key: bytes) -> str | None:
        found = self._db.execute("SELECT result FROM results WHERE key = ?", [key]).fetchone()
        return found[0] if found else None

    def finished(self) -> Iterator[tuple[bytes, int]]:
        """The key of each row that has an answer, and the line where it stood."""
        return self._db.execute("SELECT key, line FROM results WHERE state != ?", [State.FAILED.value])

    def answers(self) -> Iterator[str]:
        return (result for [result] in self._db.execute("SELECT result FROM results WHERE state = 'answered'"))

    def note_written(self, lines: Iterable[bytes]) -> None:
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO written VALUES (?)", ([_digest(line)] for line in lines))

    def wrote(self, line: bytes) -> bool:
        return bool(self._db.execute("SELECT 1 FROM written WHERE digest = ?", [_digest(line)]).fetchone())

    def close(self) -> None:
        self._db.close()


def _digest(line: bytes) -> bytes:
    return blake3(line).digest(16)
