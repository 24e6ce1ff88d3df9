"""Read one sheet of a workbook. The library holds the whole sheet in memory."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reame.errors import InvalidRequest
from reame.schema.cell_text import cell_of, plain_name, to_json
from reame.schema.spellings import leading_zeros
from reame.tables.cells import distinct_names, for_json
from reame.tables.limits import OverLimit
from reame.tables.readers.header import find_header, top_rows
from reame.tables.readers.sheet import Sheet, plain_value
from reame.tables.readers.sheets import surveyor_of
from reame.tables.readers.sheets.survey import Place
from reame.tables.readers.table import Layout, Record, Table, Wanted, locate, missing, optional_library
from reame.tables.sheet_cells import SheetRow

log = logging.getLogger(__name__)

_UNCOMPUTED = "holds a formula that was never computed. Open the workbook in a spreadsheet, and save it."


class NoSuchSheet(InvalidRequest):
    pass


class WorkbookTable(Table):
    unit = "row"

    def __init__(self, path: Path, wanted: Wanted, layout: Layout) -> None:
        self.path = path
        sheet, tops = _choose_sheet(path, wanted, layout)
        _, header = find_header(tops, wanted, self.where)
        assert sheet  # Without one that has the columns, there is no header either.
        self._sheet, self.sheet = sheet, sheet.survey.name
        self._first_row = header.line
        sheet.apply_formats(self._first_row)
        body = sheet.rows[self._first_row :]
        # A table need not start in column A, and a title can reach past its end.
        self.used_columns = [at for at, name in enumerate(header.cells) if name or any(row[at] != "" for row in body)]
        self.columns = [header.cells[at] for at in self.used_columns]
        self.places = locate(wanted, self.columns, self.where(header.line))
        self.hidden_columns = [at for at, column in enumerate(self.used_columns) if sheet.is_hidden_column(column)]
        used = set(self.used_columns)
        uncomputed = [place for place in sheet.uncomputed if place[1] in used]
        self._end = max([len(sheet.rows), *(row + 1 for row, _ in uncomputed)])
        self.hidden_row_count = sum(row >= self._first_row for row in sheet.hidden_rows)
        if uncomputed:
            row, column = min(uncomputed)
            log.warning("%s: the column %r %s", self.where(row + 1), header.cells[column], _UNCOMPUTED)

    def _places(self, line: int) -> list[Place]:
        own = ((line - 1, column) for column in self.used_columns)
        return [self._sheet.merged_into.get(place, place) for place in own]

    def records(self) -> Iterator[Record]:
        sheet, keys = self._sheet, distinct_names(self.columns)
        for line in range(self._first_row + 1, self._end + 1):
            places = self._places(line)
            values = map(for_json, map(sheet.value, places))
            blank = [name for name, at in self.places.items() if places[at] in sheet.uncomputed]
            error = f"The column {blank[0]!r} {_UNCOMPUTED}" if blank else ""
            yield Record(line, list(map(sheet.text, places)), to_json(dict(zip(keys, values, strict=True))), error)

    def exact_cells(self, record: Record) -> list[str]:
        """The cells as stored, since a format may round a value or reorder a date. A padded code stays as it shows."""
        pairs = zip(record.cells, map(self._sheet.value, self._places(record.line)), strict=True)
        return [cell if leading_zeros(cell) else cell_of(for_json(value)) for cell, value in pairs]

    def full_cells(self, record: Record) -> list[str]:
        return list(map(self._sheet.full_text, self._places(record.line)))

    def sheet_row(self, record: Record) -> SheetRow:
        cells = list(map(self._sheet.cell, self._places(record.line)))
        return SheetRow(cells, record.line - 1 in self._sheet.hidden_rows)


def _choose_sheet(path: Path, wanted: Wanted, layout: Layout) -> tuple[Sheet | None, dict[str, list[Record]]]:
    """The first sheet that has the wanted columns, and its top rows. If none has them, the top rows of all."""
    chosen, tops, passed_over = None, {}, []
    for sheet in _sheets(path, layout.sheet):
        if isinstance(sheet, OverLimit):
            if chosen is None:
                raise sheet
            continue
        name, top = sheet.survey.name, list(top_rows(_as_text(sheet.rows), layout.header_line))
        fits = any(not missing(wanted, record.cells) for record in top)
        if chosen is None and fits:
            chosen, tops = sheet, {name: top}
        elif chosen is None:
            tops[name] = top
        elif fits:
            passed_over.append(repr(name))
    if not any(tops.values()):
        raise InvalidRequest(f"{path} is empty.")
    if chosen and passed_over:
        others = ", ".join(passed_over)
        log.warning("%s: only the sheet %r is read, not %s. --sheet chooses another.", path, chosen.survey.name, others)
    return chosen, tops


def _sheets(path: Path, only: str | None) -> Iterator[Sheet | OverLimit]:
    """The visible sheets, one at a time. In place of one that is too large comes its refusal."""
    calamine = optional_library("python_calamine", path)
    try:
        survey_of = surveyor_of(path)
        with calamine.load_workbook(path) as book:
            sheets = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
            if only is None:
                names = [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
            elif not (names := [each.name for each in sheets if plain_name(each.name) == plain_name(only)]):
                listed = ", ".join(repr(each.name) for each in sheets)
                raise NoSuchSheet(f"{path} has no sheet {only!r}. Its sheets are {listed}.")
            for name in names:
                try:
                    survey = survey_of(name)
                except OverLimit as refusal:
                    yield refusal
                else:
                    yield Sheet(survey, book.get_sheet_by_name(name).to_python(skip_empty_area=False))
    except (calamine.CalamineError, OSError) as error:
        raise InvalidRequest(f"Could not read {path} as a workbook: {error}.") from error


def _as_text(rows: list[list[Any]]) -> Iterator[Record]:
    for line, row in enumerate(rows, 1):
        if row.count("") < len(row):
            yield Record(line, [cell_of(plain_value(value)) for value in row])
