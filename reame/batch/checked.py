"""The rows that a person has checked: a JSONL file beside the output. docs/review.md describes the format.

It has one line for each row at all times, so that any job can read it as examples.
"""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from reame.errors import Conflict, StorageError
from reame.jobs.files.examples import CHECKED_NOTE
from reame.private_files import make_private, private, replacing
from reame.schema.cell_text import plain_name, to_json
from reame.tables.cells import PREFIX

SUFFIX = ".checked.jsonl"
VERSION = 1


class Check(NamedTuple):
    key: bytes  # The row's, as in the journal.
    cells: dict[str, str]  # Of the columns that the prompt names.
    text: str  # The prompt, with those cells in it.
    values: dict[str, Any]  # By field.
    changed: bool  # Whether the job had it wrong.
    drawn: str | None = None  # For a row that was drawn at random: which round of answers it tests.
    source: str | None = None  # The name of the edited copy that it was imported from.


class _Note(msgspec.Struct, omit_defaults=True):
    version: int
    key: str
    columns: list[str]
    changed: bool
    drawn: str | None = None
    source: str | None = None


def path_for(output: Path) -> Path:
    target = output.resolve()
    return target.with_name(target.name + SUFFIX)


class CheckedRows:
    """Every change is on the disk when its method returns. Several processes may share the file."""

    def __init__(self, output: Path) -> None:
        self.path = path_for(output)
        self.by_key: dict[bytes, Check] = {}
        self._stamp: tuple[int, ...] | None = None
        self._ends_cleanly = True
        make_private(self.path)
        self.reload()

    def reload(self) -> None:
        """Take up what others have written."""
        if (stamp := self._stamp_now()) == self._stamp:
            return
        lines = (self.path.read_bytes() if stamp else b"").removeprefix(b"\xef\xbb\xbf").split(b"\n")
        checks = [self._parse(line, number) for number, line in enumerate(lines, 1) if line.strip()]
        self.by_key, self._stamp, self._ends_cleanly = {each.key: each for each in checks}, stamp, not lines[-1]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this around `save`, and around the look at `by_key` that decides it."""
        try:
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                fcntl.flock(folder, fcntl.LOCK_EX)
                self.reload()
                yield
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            raise StorageError(f"Could not save to {self.path}: {error.strerror}.") from error

    def save(self, checks: Iterable[Check] = (), without: Iterable[bytes] = ()) -> None:
        """Add the checks and remove the rows in `without`. All of that is saved, or none of it."""
        added = {each.key: each for each in checks}
        gone = {*added, *without} & self.by_key.keys()
        after = {key: each for key, each in self.by_key.items() if key not in gone} | added
        if len(added) == 1 and not gone and self._ends_cleanly:
            self._append(*added.values())
        elif added or gone:
            self._replace(after.values())
        else:
            return
        self.by_key, self._stamp, self._ends_cleanly = after, self._stamp_now(), True

    def move(self, keys: dict[bytes, bytes]) -> None:
        """Give rows new keys, and keep their order."""
        self._replace(each._replace(key=keys.get(key, key)) for key, each in self.by_key.items())
        self.reload()

    def _append(self, check: Check) -> None:
        with open(self.path, "ab", buffering=0, opener=private) as file:
            size, unwritten = file.tell(), memoryview(_line(check))
            try:
                while unwritten:
                    unwritten = unwritten[file.write(unwritten) :]
                os.fsync(file)
            except OSError:
                file.truncate(size)
                raise

    def _replace(self, checks: Iterable[Check]) -> None:
        with replacing(self.path) as file:
            file.writelines(map(_line, checks))

    def _stamp_now(self) -> tuple[int, ...]:
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return ()

    def _parse(self, line: bytes, number: int) -> Check:
        where = f"{self.path}, line {number}"
        try:
            found = msgspec.json.decode(line, type=dict[str, Any])
            if (version := found[CHECKED_NOTE]["version"]) != VERSION:
                raise Conflict(f"{where} has version {version}, and this release reads versions up to {VERSION}.")
            note = msgspec.convert(found.pop(CHECKED_NOTE), _Note)
            given = {name: str(found.pop(name)) for name in _given_names(note.columns)}
            text = next(cell for name, cell in given.items() if plain_name(name) == "text")
            values = {
                name.removeprefix(PREFIX) if _is_taken(name, given) else name: value for name, value in found.items()
            }
            cells = {name: given[name] for name in note.columns}
            return Check(bytes.fromhex(note.key), cells, text, values, note.changed, note.drawn, note.source)
        except (msgspec.DecodeError, KeyError, TypeError, ValueError) as error:
            raise Conflict(f"{where} is not a checked row. Mend or delete that line.") from error


def _given_names(columns: Iterable[str]) -> list[str]:
    """The keys for a line's input: the prompt's columns, and always `text`, for a job with no prompt of its own."""
    return [*columns] if "text" in map(plain_name, columns) else [*columns, "text"]


def _is_taken(name: str, given: Iterable[str]) -> bool:
    """Whether a field needs the prefix: it has a column's name, or would be mistaken for such a prefixed field."""
    return plain_name(name) in map(plain_name, [*given, CHECKED_NOTE]) or (
        name.startswith(PREFIX) and _is_taken(name.removeprefix(PREFIX), given)
    )


def _line(check: Check) -> bytes:
    given = {name: check.cells.get(name, check.text) for name in _given_names(check.cells)}
    values = {PREFIX + name if _is_taken(name, given) else name: value for name, value in check.values.items()}
    note = _Note(VERSION, check.key.hex(), list(check.cells), check.changed, check.drawn, check.source)
    return (to_json(given | values | {CHECKED_NOTE: note}) + "\n").encode()
