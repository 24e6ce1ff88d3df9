"""Read one sheet of a workbook. The library holds the whole sheet in memory."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reame.errors import InvalidRequest
from reame.schema.cell_text import cell_of, plain_name, to_json
from reame.schema.spellings import leading_zeros
from reame.tables.cells import distinct_names
from reame.tables.readers.header import find_header, top_rows
from reame.tables.readers.sheet_formatting import SheetFormatting, formatting_of
from reame.tables.readers.table import Layout, Record, Table, Wanted, locate, missing, optional_library

log = logging.getLogger(__name__)

_UNCOMPUTED = "holds a formula that was never computed. Open the workbook in a spreadsheet, and save it."


class WorkbookTable(Table):
    unit = "row"

    def __init__(self, path: Path, wanted: Wanted, layout: Layout) -> None:
        self.path = path
        sheets = _read_sheets(path, layout.sheet)
        tops = {name: list(top_rows(_as_text(rows), layout.header_line)) for name, rows in sheets.items()}
        if not any(tops.values()):
            raise InvalidRequest(f"{path} is empty.")
        fitting = [name for name, top in tops.items() if any(not missing(wanted, record.cells) for record in top)]
        sheet, header = find_header({name: tops[name] for name in fitting[:1] or tops}, wanted, self.where)
        if len(fitting) > 1:
            others = ", ".join(map(repr, fitting[1:]))
            log.warning("%s: only the sheet %r is read, not %s. --sheet chooses another.", path, sheet, others)
        self.sheet = sheet
        self._header_line = header.line
        self._formatting = _formatting(path, sheet, sheets[sheet])
        self._rows = sheets[sheet][header.line :]
        # A table need not start in column A, and a title can reach past its end.
        self.used_columns = [
            at for at, name in enumerate(header.cells) if name or any(row[at] != "" for row in self._rows)
        ]
        self.columns = [header.cells[at] for at in self.used_columns]
        self.places = locate(wanted, self.columns, self.where(header.line))
        self._tops = {
            (row, column): (top, column)
            for (top, column), count in self._formatting.merged
            if top >= header.line
            for row in range(top + 1, min(top + count, len(sheets[sheet])))
        }
        self._uncomputed = {
            (row, column)
            for row, column in self._formatting.uncomputed
            if row >= header.line and column in self.used_columns
        }
        if self._uncomputed:
            row, column = min(self._uncomputed)
            log.warning("%s: the column %r %s", self.where(row + 1), header.cells[column], _UNCOMPUTED)

    def records(self) -> Iterator[Record]:
        keys = distinct_names(self.columns)
        last = max([self._header_line + len(self._rows), *(row + 1 for row, _ in self._uncomputed)])
        for row in range(self._header_line, last):
            places = [self._tops.get((row, column), (row, column)) for column in self.used_columns]
            values = [None if place in self._uncomputed else _typed(self._formatting.value(*place)) for place in places]
            texts = (None if place in self._uncomputed else self._formatting.texts.get(place) for place in places)
            cells = [text or cell_of(value) for text, value in zip(texts, values, strict=True)]
            blank = [name for name, at in self.places.items() if places[at] in self._uncomputed]
            error = f"The column {blank[0]!r} {_UNCOMPUTED}" if blank else ""
            yield Record(row + 1, cells, to_json(dict(zip(keys, values, strict=True))), error)

    def exact_cells(self, record: Record) -> list[str]:
        """A format may round a value, or show it with the day or the month first. A padded code stays as it shows."""
        pairs = zip(record.cells, json.loads(record.text).values(), strict=True)
        return [cell if leading_zeros(cell) else cell_of(value) for cell, value in pairs]


def _formatting(path: Path, sheet: str, rows: list[list[Any]]) -> SheetFormatting:
    try:
        return formatting_of(path, sheet, rows)
    except InvalidRequest:
        raise
    except Exception as error:  # The values were read, and an odd style must not cost them.
        log.warning("%s: the cells' formats could not be read (%r), so their plain values are used", path, error)
        return SheetFormatting(rows)


def _read_sheets(path: Path, only: str | None) -> dict[str, list[list[Any]]]:
    calamine = optional_library("python_calamine", path)
    try:
        with calamine.load_workbook(path) as book:
            sheets = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
            if only is None:
                names = [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
            elif not (names := [each.name for each in sheets if plain_name(each.name) == plain_name(only)]):
                listed = ", ".join(repr(each.name) for each in sheets)
                raise InvalidRequest(f"{path} has no sheet {only!r}. Its sheets are {listed}.")
            return {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except (calamine.CalamineError, OSError) as error:
        raise InvalidRequest(f"Could not read {path} as a workbook: {error}.") from error


def _as_text(rows: list[list[Any]]) -> Iterator[Record]:
    return (Record(line, [cell_of(_typed(value)) for value in row]) for line, row in enumerate(rows, 1))


def _typed(value: Any) -> Any:
    """A workbook stores every number as a float, and shows a whole one without its `.0`."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1 << 53:
        return int(value)
    return None if value == "" else value
