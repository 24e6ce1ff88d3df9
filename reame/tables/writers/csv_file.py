"""Write CSV. From a CSV input, each row is repeated exactly as it was saved."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import msgspec

from reame.schema.cell_text import cell_of, cell_of_json
from reame.tables.cells import guarded
from reame.tables.readers.csv_file import DELIMITERS, CsvTable
from reame.tables.readers.table import Record, Table
from reame.tables.readers.workbook import WorkbookTable
from reame.tables.writers.item_tables import ItemTable, item_tables
from reame.tables.writers.rows import AddedColumn, OutputRow, Rows

log = logging.getLogger(__name__)

# Excel knows UTF-8 only by this mark.
BYTE_ORDER_MARK = "\ufeff"
_VALUES = msgspec.json.Decoder(list[msgspec.Raw])
_SPECIAL = frozenset(DELIMITERS + '"\r\n')


class CsvWriter:
    def __init__(self, path: Path, table: Table, columns: list[AddedColumn]) -> None:
        self._table = table
        self.item_tables = item_tables(table, columns)
        added = [column.name for column in columns]
        self._blank = [""] * len(added)
        if isinstance(table, CsvTable):
            header = table.header.text
            self._delimiter = table.delimiter
            self._ending = "\n" if header.endswith("\n") and not header.endswith("\r\n") else "\r\n"
            if title := table.title():
                log.info("the header is on line %d, and what is above it is copied", table.header.line)
            marked = not table.is_unmarked_utf8()
            opening = title + header.rstrip("\r\n")
        else:
            self._delimiter, self._ending = "\t" if path.suffix.lower() == ".tsv" else ",", "\n"
            marked = isinstance(table, WorkbookTable) and not all(each.text.isascii() for each in table.records())
            opening = self._joined(table.copied(table.columns))
        self.heading = self._line(BYTE_ORDER_MARK + opening if marked else opening, added)

    def copy(self, record: Record) -> str:
        if isinstance(self._table, CsvTable):
            return record.text
        return self._joined(self._table.copied(self._table.full_cells(record)))

    def render(self, row: OutputRow) -> str:
        if row.added is None:
            return self._line(row.copied, self._blank)
        return self._line(row.copied, [cell_of_json(bytes(value).decode()) for value in _VALUES.decode(row.added)])

    def write_items(self, table: ItemTable, file: IO[bytes], rows: Rows) -> None:
        """Write a list's items as a file of their own, in the same dialect."""
        mark = BYTE_ORDER_MARK if self.heading.startswith(BYTE_ORDER_MARK) else ""
        file.write((mark + self._joined(table.columns) + self._ending).encode())
        for item in table.rows(rows):
            file.write((self._joined(map(cell_of, [item.parent, *item.values])) + self._ending).encode())

    def _line(self, copied: str, cells: list[str]) -> str:
        return copied + self._delimiter + self._joined(cells) + self._ending

    def _joined(self, cells: Iterable[str]) -> str:
        return self._delimiter.join(_quoted(guarded(cell), self._delimiter) for cell in cells)


def _quoted(cell: str, delimiter: str) -> str:
    """Quote a cell with any delimiter in it, or a spreadsheet that splits at several could find a formula after one."""
    plain = delimiter not in cell and _SPECIAL.isdisjoint(cell)
    return cell if plain else '"' + cell.replace('"', '""') + '"'
