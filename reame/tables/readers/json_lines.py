"""Read JSON records, whose keys are the columns."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reame.errors import InvalidRequest
from reame.schema.cell_text import cell_of, from_json, one_line, to_json
from reame.tables.cells import float_if_exact
from reame.tables.json_objects import read_objects
from reame.tables.readers.json_file import whole_file_rows
from reame.tables.readers.table import Layout, Record, Table, Wanted, locate
from reame.tables.sheet_cells import SheetRow, sheet_cell

EXAMPLE = '{"text": "..."}'


class JsonlTable(Table):
    has_header = False
    keeps_empty_rows = True

    def __init__(self, path: Path, wanted: Wanted, layout: Layout) -> None:
        self.path = path
        self._encoding = layout.encoding
        self._rows = whole_file_rows(path, layout.encoding, wanted)
        self.unit = "line" if self._rows is None else "row"
        keys: dict[str, None] = {}
        for _, _, value in self._objects():
            keys.update(dict.fromkeys(value))
        if not keys:
            raise InvalidRequest(f"{path} is empty.")
        self.columns = list(keys)
        self.places = locate(wanted, self.columns, path)

    def records(self) -> Iterator[Record]:
        for line, text, value in self._objects():
            yield Record(line, [cell_of(value.get(name, "")) for name in self.columns], one_line(text))

    def full_cells(self, record: Record) -> list[str]:
        return list(map(cell_of, self._as_written(record)))

    def sheet_row(self, record: Record) -> SheetRow:
        return SheetRow([sheet_cell(float_if_exact(value)) for value in self._as_written(record)])

    def _as_written(self, record: Record) -> Iterator[Any]:
        return map(from_json(record.text.encode(), keeps_digits=True).get, self.columns)

    def _objects(self) -> Iterator[tuple[int, str, dict[str, Any]]]:
        if self._rows is None:
            return read_objects(self.path, self._encoding, EXAMPLE)
        return ((number, text, from_json(text.encode())) for number, text in enumerate(map(to_json, self._rows), 1))
