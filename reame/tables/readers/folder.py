"""A folder, or one document, as a table with a row for each file."""

import os
from collections.abc import Iterator
from pathlib import Path

from reame.documents.folder import Skip, files_in, is_lock_file
from reame.schema.cell_text import to_json
from reame.tables.readers.table import Layout, Record, Table, Wanted, locate


class FolderTable(Table):
    """Reading a document is slow, so its `text` is left empty for whoever needs it to fill in."""

    unit = "file"

    def __init__(self, path: Path, wanted: Wanted, layout: Layout, is_output: Skip) -> None:
        self.path = path
        self._follow_links = layout.follow_links
        self._is_output = is_output
        self._root = path if path.is_dir() else path.parent
        self.columns = ["path", "text"]
        self.places = locate(wanted, self.columns, path)

    def copied(self, cells: list[str]) -> list[str]:
        """Only the path is copied to the output, since a document would not fit in a spreadsheet's cell."""
        return cells[:1]

    def files(self) -> Iterator[Path]:
        if not self.path.is_dir():
            return iter([self.path])
        return (path for _, path in files_in(self.path, self.is_skipped, follow_links=self._follow_links))

    def name_of(self, path: Path) -> bytes:
        """The file's path from the folder down, as bytes, since it need not be Unicode."""
        return os.fsencode("/".join(path.parts[len(self._root.parts) :]))

    def record_of(self, number: int, name: bytes) -> Record:
        shown = name.decode(errors="replace")
        return Record(number, [shown, ""], to_json({"path": shown}))

    def records(self) -> Iterator[Record]:
        return (self.record_of(number, self.name_of(path)) for number, path in enumerate(self.files(), 1))

    def is_skipped(self, path: Path) -> bool:
        return self._is_output(path) or is_lock_file(path)
