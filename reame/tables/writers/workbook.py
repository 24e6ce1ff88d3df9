"""Write an .xlsx workbook: the input's cells as they were, answers with their types, and doubtful ones tinted."""

import json
import re
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import IO, Any

import msgspec

from reame.errors import InvalidRequest
from reame.schema.cell_text import to_json
from reame.schema.field import Field
from reame.tables.readers.table import Record, Table, optional_library
from reame.tables.sheet_cells import TEXT, SheetCell, SheetRow, sheet_cell
from reame.tables.writers.item_tables import MAIN_SHEET, ItemTable, item_tables, sheet_names
from reame.tables.writers.rows import AddedColumn, Rows
from reame.tables.writers.sheet import MOST_CHARACTERS, MOST_COLUMNS, MOST_ROWS, SheetWriter

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(T\d\d:\d\d:\d\d)?")
_ADVICE = "Name the output .csv."


class WorkbookWriter:
    def __init__(self, path: Path, table: Table, added: list[AddedColumn]) -> None:
        self._library = optional_library("xlsxwriter", path)
        self._table = table
        self._own = table.copied(table.columns)
        self._added = added
        self._rows = 0
        if len(self._own) + len(added) > MOST_COLUMNS:
            raise InvalidRequest(f"A sheet holds {MOST_COLUMNS:,} columns, and the output has more. {_ADVICE}")

    def copy(self, record: Record) -> str:
        """The input's cells keep their types. A CSV file's have none, and stay as they were typed."""
        self._rows += 1
        if self._rows > MOST_ROWS:
            raise InvalidRequest(f"A sheet holds {MOST_ROWS:,} rows, and the input has more. {_ADVICE}")
        row = self._table.sheet_row(record)
        for name, cell in zip(self._own, row.cells, strict=True):
            if isinstance(cell.value, str) and len(cell.value) > MOST_CHARACTERS:
                raise InvalidRequest(
                    f"{self._table.where(record.line)}: the column {name!r} has {len(cell.value):,} characters, and a "
                    f"workbook's cell holds {MOST_CHARACTERS:,}. {_ADVICE}"
                )
        return to_json(row)

    def write(self, file: IO[bytes], rows: Rows) -> None:
        try:
            with self._library.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
                self._fill(book, rows)
        except self._library.exceptions.FileCreateError as error:
            raise error.args[0] from error

    def _fill(self, book: Any, rows: Rows) -> None:
        names = [*self._own, *(column.name for column in self._added)]
        sheet = SheetWriter(book, MAIN_SHEET, names, self._table.hidden_columns)
        for row in filter(None, rows()):
            copied = msgspec.json.decode(row.copied, type=SheetRow)
            values = zip(json.loads(row.added or "[]"), self._added, strict=False)
            answers = [answer_cell(value, column.field) for value, column in values]
            sheet.add_row([*copied.cells, *answers], [len(self._own) + at for at in row.doubtful], copied.is_hidden)
        sheet.finish()
        tables = item_tables(self._table, self._added)
        for table, name in zip(tables, sheet_names([table.field for table in tables]), strict=True):
            _add_item_sheet(book, name, table, rows)


def _add_item_sheet(book: Any, name: str, table: ItemTable, rows: Rows) -> None:
    sheet = SheetWriter(book, name, table.columns)
    for count, item in enumerate(table.rows(rows), 1):
        if count > MOST_ROWS:
            raise InvalidRequest(f"A sheet holds {MOST_ROWS:,} rows, and there are more {name}. {_ADVICE}")
        cells = [sheet_cell(item.parent), *map(answer_cell, item.values, table.field.children)]
        is_hidden = msgspec.json.decode(item.copied, type=SheetRow).is_hidden
        sheet.add_row(cells, range(1, len(cells)) if item.is_doubtful else (), is_hidden)
    sheet.finish()


def answer_cell(value: Any, field: Field | None) -> SheetCell:
    holds_dates = field is not None and (field.kind == "date" or field.has_time)
    if holds_dates and isinstance(value, str) and (found := _ISO_DATE.fullmatch(value)):
        with suppress(ValueError):
            return sheet_cell(datetime.fromisoformat(value) if found[1] else date.fromisoformat(value))
    if value is None and field and field.kind == "text" and not holds_dates:
        return SheetCell(None, TEXT)  # So that a code which is typed into the cell keeps its zeros.
    return sheet_cell(value)
