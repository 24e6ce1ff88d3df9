"""Read a folder, or one document, as a table with a row for each file."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path

from reame.batch.cells import to_json
from reame.batch.readers.table import Layout, Record, Table, Wanted, locate
from reame.documents.folder import Skip, files_in, is_lock_file
from reame.documents.lines import read_lines
from reame.documents.read import read
from reame.errors import InvalidRequest

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 15


class FolderTable(Table):
    unit = "file"

    def __init__(self, path: Path, wanted: Wanted, layout: Layout, is_output: Skip) -> None:
        self.path = path
        self._layout = layout
        self._is_output = is_output
        self.columns = ["path", "text"]
        self.places = locate(wanted, self.columns, path)

    def copied(self, cells: list[str]) -> list[str]:
        """A document would not fit in a spreadsheet's cell."""
        return cells[:1]

    def records(self) -> Iterator[Record]:
        files = files_in(self.path, self._is_skipped) if self.path.is_dir() else [(self.path.name, self.path)]
        last_said = time.monotonic()
        for number, (name, path) in enumerate(files, 1):
            text, error = self._text(path)
            if time.monotonic() - last_said > PROGRESS_SECONDS:  # Scans take seconds each.
                log.info("%d files of %s are read, up to %s", number, self.path, name)
                last_said = time.monotonic()
            yield Record(number, [name, text], to_json({"path": name}), error)

    def _is_skipped(self, path: Path) -> bool:
        return self._is_output(path) or (self._layout.edition > 1 and is_lock_file(path))

    def _text(self, path: Path) -> tuple[str, str]:
        """The text, or why there is none."""
        try:
            if self._layout.edition == 1:
                return "".join(read_lines(path, self._layout.encoding)).strip(), ""
            return read(path, self._layout.encoding, self._layout.cache).text, ""
        except InvalidRequest as error:
            return "", str(error)
