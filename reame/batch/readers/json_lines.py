"""Read JSONL records: one object a line, whose keys are the columns."""

from collections.abc import Iterator
from pathlib import Path

from reame.batch.cells import cell_of, one_line
from reame.batch.lines import read_objects
from reame.batch.readers.table import Layout, Record, Table, Wanted, locate
from reame.errors import InvalidRequest

EXAMPLE = '{"text": "..."}'


class JsonlTable(Table):
    has_header = False
    keeps_empty_rows = True

    def __init__(self, path: Path, wanted: Wanted, layout: Layout) -> None:
        self.path = path
        self._encoding = layout.encoding
        keys: dict[str, None] = {}
        for _, _, value in read_objects(path, self._encoding, EXAMPLE):
            keys.update(dict.fromkeys(value))
        if not keys:
            raise InvalidRequest(f"{path} is empty.")
        self.columns = list(keys)
        self.places = locate(wanted, self.columns, path)

    def records(self) -> Iterator[Record]:
        for line, text, value in read_objects(self.path, self._encoding, EXAMPLE):
            yield Record(line, [cell_of(value.get(name, "")) for name in self.columns], one_line(text))
