"""Read a folder as a table with a row for each text file, in the order of their paths."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from reame.batch.cells import to_json
from reame.batch.lines import read_lines
from reame.batch.readers.table import Layout, Record, Table, Wanted, locate
from reame.errors import InvalidRequest

# What Windows and macOS leave in folders, besides hidden files.
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")


class FolderTable(Table):
    unit = "file"

    def __init__(self, path: Path, wanted: Wanted, layout: Layout, is_output: Callable[[Path], bool]) -> None:
        self.path = path
        self._encoding = layout.encoding
        self._is_output = is_output
        self.columns = ["path", "text"]
        self.places = locate(wanted, self.columns, path)

    def copied(self, cells: list[str]) -> list[str]:
        """A document would not fit in a spreadsheet's cell."""
        return cells[:1]

    def records(self) -> Iterator[Record]:
        # Sorted on disk, so that a million names take no memory.
        with closing(sqlite3.connect("")) as db:
            db.execute("CREATE TABLE files (path BLOB PRIMARY KEY) WITHOUT ROWID")
            db.executemany("INSERT INTO files VALUES (?)", ([os.fsencode(name)] for name in self._walk("")))
            for number, [stored] in enumerate(db.execute("SELECT path FROM files ORDER BY path"), 1):
                name = stored.decode(errors="replace")
                yield Record(number, [name, self._text(self.path / os.fsdecode(stored))], to_json({"path": name}))

    def _text(self, path: Path) -> str:
        try:
            return "".join(read_lines(path, self._encoding)).strip()
        except InvalidRequest as error:
            raise InvalidRequest(f"{error} If it is not a text file, move it out of the folder.") from error

    def _walk(self, prefix: str) -> Iterator[str]:
        try:
            with os.scandir(self.path / prefix) as entries:
                for entry in entries:
                    if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        yield from self._walk(f"{prefix}{entry.name}/")
                    elif entry.is_file() and not self._is_output(Path(entry.path)):
                        yield prefix + entry.name
        except OSError as error:
            raise InvalidRequest(f"Could not read {self.path / prefix}: {error.strerror}.") from error
