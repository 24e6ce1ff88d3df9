"""Write an .xlsx workbook: dates and numbers as such, text as text, and doubtful cells tinted."""

import json
import logging
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from reame.errors import InvalidRequest
from reame.schema.cell_text import cell_of, to_json
from reame.schema.spellings import SPREADSHEET_DIGITS, leading_zeros
from reame.tables.cells import with_newlines
from reame.tables.readers.csv_file import CsvTable
from reame.tables.readers.json_lines import JsonlTable
from reame.tables.readers.table import Record, Table, optional_library
from reame.tables.writers.rows import AddedColumn, Rows

log = logging.getLogger(__name__)

MOST_ROWS, MOST_CHARACTERS = 1_048_575, 32_767
NARROWEST, WIDEST = 11, 50
TINT = "#FFEB9C"
_FORMATS = {"general": "General", "text": "@", "date": "yyyy-mm-dd", "moment": "yyyy-mm-dd hh:mm:ss"}
# A spreadsheet has no time zones, and its calendar is wrong before March 1900.
_ISO_DATE = re.compile(r"(19(?!00)|[2-9]\d)\d\d-\d\d-\d\d(T\d\d:\d\d:\d\d)?")


class WorkbookWriter:
    def __init__(self, path: Path, table: Table, added: list[AddedColumn]) -> None:
        self._library = optional_library("xlsxwriter", path)
        self._path = path
        self._table = table
        own = table.copied(table.columns)
        self._names = [*own, *(column.name for column in added)]
        self._first_added = len(own)
        typed = () if isinstance(table, CsvTable | JsonlTable) else range(len(own))
        self._fields = {at: column.field for at, column in enumerate(added, len(own)) if column.field}
        self._dates = {*typed, *(at for at, field in self._fields.items() if field.kind == "date" or field.has_time)}
        self._rows = 0

    def copy(self, record: Record) -> str:
        """The input's cells keep their types. A CSV file's have none, and stay as they were typed."""
        self._rows += 1
        if self._rows > MOST_ROWS:
            raise InvalidRequest(f"A sheet holds {MOST_ROWS:,} rows, and the input has more. Name the output .csv.")
        if isinstance(self._table, CsvTable):
            return to_json(record.cells)
        found = json.loads(self._table.as_json(record))
        values = found.values() if self._table.has_header else map(found.get, self._table.columns)
        # A padded code is what its sheet shows, and not the number beneath.
        shown = self._table.copied(record.cells)
        return to_json([cell if leading_zeros(cell) else value for cell, value in zip(shown, values, strict=True)])

    def write(self, file: IO[bytes], rows: Rows) -> None:
        try:
            with self._library.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
                self._fill(book, rows)
        except self._library.exceptions.FileCreateError as error:
            raise error.args[0] from error

    def _fill(self, book: Any, rows: Rows) -> None:
        sheet = book.add_worksheet("Answers")
        styles = {
            (kind, tinted): book.add_format({"num_format": shape} | ({"bg_color": TINT} if tinted else {}))
            for kind, shape in _FORMATS.items()
            for tinted in (False, True)
        }
        heading = book.add_format({"bold": True, "bottom": 1})
        for at, name in enumerate(self._names):
            _text_writer(sheet, name)(0, at, name, heading)
        widths, line, shortened = [len(name) + 3 for name in self._names], 0, 0
        for line, row in enumerate(filter(None, rows()), 1):
            doubtful = [self._first_added + at for at in row.doubtful]
            for at, value in enumerate(json.loads(row.copied) + json.loads(row.added or "[]")):
                kind, cell = _typed(value, at in self._dates)
                # So that a code which is typed into an empty cell keeps its zeros.
                awaits_text = value is None and at in self._fields and self._fields[at].kind == "text"
                awaits_text = awaits_text and at not in self._dates
                style = styles["text" if awaits_text else kind, at in doubtful]
                if kind == "text":
                    shortened += len(cell) > MOST_CHARACTERS
                    _text_writer(sheet, cell)(line, at, cell[:MOST_CHARACTERS], style)
                else:
                    sheet.write(line, at, cell, style)
                widths[at] = max(widths[at], len(str(cell)))
        for at, width in enumerate(widths):
            sheet.set_column(at, at, min(max(width + 1, NARROWEST), WIDEST))
        sheet.set_default_row(15.5)  # Without a height of its own, a row grows to show all of a long text.
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, line, len(self._names) - 1)
        if shortened:
            log.warning("cells of %s that are cut at %d characters: %d", self._path, MOST_CHARACTERS, shortened)


def _typed(value: Any, may_be_date: bool) -> tuple[str, Any]:
    if value is None or value == "" or isinstance(value, bool):
        return "general", value
    # A spreadsheet would change the last digits of a long whole number.
    if (isinstance(value, float) and math.isfinite(value)) or (
        isinstance(value, int) and abs(value) < 10**SPREADSHEET_DIGITS
    ):
        return "general", value
    if may_be_date and isinstance(value, str) and (found := _ISO_DATE.fullmatch(value)):
        with suppress(ValueError):
            return "moment" if found[2] else "date", datetime.fromisoformat(value)
    return "text", with_newlines(cell_of(value))


def _text_writer(sheet: Any, text: str) -> Callable[[int, int, str, Any], object]:
    """XlsxWriter takes a string in <r> tags for markup of its own, unless it is given in pieces."""
    if text.startswith("<r>"):
        return lambda line, at, cell, style: sheet.write_rich_string(line, at, cell[0], cell[1], cell[2:], style)
    return sheet.write_string  # type: ignore[no-any-return]
