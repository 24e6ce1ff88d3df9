"""Survey the sheets of an OpenDocument spreadsheet."""

import itertools
import re
import zipfile
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from reame.tables import limits
from reame.tables.readers.sheets.survey import Link, Survey, local_name, parse_xml

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_TIME_VALUE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}time-value"
_DURATION = re.compile(r"(-?)PT(\d{1,9})H(\d\d?)M(\d\d?(?:\.\d+)?)S")
_CALC_VALUE_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_TARGET = "{http://www.w3.org/1999/xlink}href"
_CELLS = ("table-cell", "covered-table-cell")


def survey_sheets(path: Path, package: zipfile.ZipFile) -> dict[str, Survey]:
    reader, whole = _ContentReader(path), Survey(path, "")
    with package.open("content.xml") as file, whole.noting_failure():
        parse_xml(file, reader)
    for survey in reader.surveys.values():
        survey.failure = whole.failure
    return reader.surveys


@dataclass
class _Cell:
    columns: range
    attributes: dict[str, str]
    texts: list[str] | None = None  # None if it has no paragraph.
    note: list[str] = field(default_factory=list)
    link: str = ""


class _ContentReader:
    def __init__(self, path: Path) -> None:
        self.surveys: dict[str, Survey] = {}
        self._survey = Survey(path, "")
        self._unpacked = 0  # Of the sheets before it.
        self._rows = self._columns = range(0)  # Of the latest row, and of the latest cell or description of columns.
        self._cells: list[_Cell] = []  # Of this row.
        self._cell: _Cell | None = None
        self._within: list[str] = []  # The elements that are open in the cell.

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        name = local_name(tag)
        if self._cell:
            self._within.append(name)
            self._start_within(self._cell, attributes)
        elif tag == f"{_TABLE}table":
            self._unpacked += self._survey.unpacked
            limits.check_workbook(self._survey.path, self._unpacked)
            self._survey = Survey(self._survey.path, attributes.get(f"{_TABLE}name", ""))
            self.surveys[self._survey.name] = self._survey
            self._rows = self._columns = range(0)
        elif name == "table-column":
            self._columns = _following(self._columns, attributes, "columns")
            if _is_hidden(attributes):
                self._survey.hidden_columns.append(self._columns)
        elif name == "table-row":
            self._rows, self._columns, self._cells = _following(self._rows, attributes, "rows"), range(0), []
            if _is_hidden(attributes):
                self._survey.hidden_rows.append(self._rows)
        elif name in _CELLS:
            self._columns = _following(self._columns, attributes, "columns")
            self._cell = _Cell(self._columns, attributes)

    def _start_within(self, cell: _Cell, attributes: dict[str, str]) -> None:
        if self._within == ["p"] and cell.texts is None:
            cell.texts = []
        elif self._within == ["annotation", "p"] and cell.note:
            cell.note.append("\n")
        elif self._within[-1] == "a":
            # A relative link starts from within the file.
            cell.link = attributes.get(_TARGET, "").removeprefix("../")
        elif self._within[-1] == "s":
            self._survey.unpacked += _spaces(attributes) * len(cell.columns) * len(self._rows)

    def data(self, text: str) -> None:
        if self._cell and self._cell.texts is not None and self._within[:1] == ["p"]:
            self._cell.texts.append(text)
        elif self._cell and self._within[:2] == ["annotation", "p"]:
            self._cell.note.append(text)

    def end(self, tag: str) -> None:
        if self._within:
            self._within.pop()
        elif cell := self._cell:
            if _is_in_use(cell) or cell.note or f"{_TABLE}number-rows-spanned" in cell.attributes:
                self._cells.append(cell)
            self._cell = None
        elif tag == f"{_TABLE}table-row":
            self._end_row()

    def _end_row(self) -> None:
        survey = self._survey
        for cell in self._cells:
            first, last = (self._rows[0], cell.columns[0]), (self._rows[-1], cell.columns[-1])
            if cell.note:
                survey.notes[first] = "".join(cell.note)
            if cell.link and not cell.link.startswith("#"):
                survey.links.append(Link(first, last, cell.link))
            if (span := int(cell.attributes.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                survey.merged += [((first[0], column), span) for column in cell.columns]
        used = [cell for cell in self._cells if _is_in_use(cell)]
        if used and len(self._rows) * used[-1].columns.stop > limits.SHEET_CELLS:
            # A repeat can be any number, so it is refused before its cells are listed.
            raise survey.too_large((self._rows[-1], used[-1].columns[-1]))
        for row, cell in itertools.product(self._rows if used else (), used):
            text, duration = "".join(cell.texts or ()), _long_duration(cell)
            for place in zip(itertools.repeat(row), cell.columns):
                survey.count(place, len(text))
                if text:
                    survey.shown[place] = text
                if duration:
                    survey.durations[place] = duration
                if cell.attributes.get(_CALC_VALUE_TYPE) == "error":
                    survey.errors[place] = text
                if f"{_TABLE}formula" in cell.attributes and cell.texts is None:
                    survey.uncomputed.append(place)


def _is_in_use(cell: _Cell) -> bool:
    return bool(cell.texts) or _VALUE_TYPE in cell.attributes or f"{_TABLE}formula" in cell.attributes


def _long_duration(cell: _Cell) -> timedelta | None:
    if not (found := _DURATION.fullmatch(cell.attributes.get(_TIME_VALUE, ""))):
        return None
    duration = timedelta(hours=int(found[2]), minutes=int(found[3]), seconds=float(found[4]))
    if found[1]:
        return -duration
    return duration if duration.days else None


def _following(before: range, attributes: dict[str, str], unit: str) -> range:
    return range(before.stop, before.stop + int(attributes.get(f"{_TABLE}number-{unit}-repeated", 1)))


def _is_hidden(attributes: dict[str, str]) -> bool:
    return attributes.get(f"{_TABLE}visibility") in ("collapse", "filter")


def _spaces(attributes: dict[str, str]) -> int:
    return int(attributes.get("{urn:oasis:names:tc:opendocument:xmlns:text:1.0}c", 1))
