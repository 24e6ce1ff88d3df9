"""One sheet of a workbook: its values, and how it shows them."""

import itertools
import logging
from functools import cached_property
from typing import Any

from reame.schema.cell_text import cell_of
from reame.tables.readers.full_digits import format_like, in_full
from reame.tables.readers.number_formats import BUILT_IN, shown
from reame.tables.readers.sheets.survey import Place, Survey
from reame.tables.sheet_cells import GENERAL, TEXT, SheetCell, sheet_cell

log = logging.getLogger(__name__)


class Sheet:
    def __init__(self, survey: Survey, rows: list[list[Any]]) -> None:
        self.survey = survey
        self.rows = rows
        self.width = len(rows[0]) if rows else 0
        self.texts: dict[Place, str] = {}  # Of the cells that show something other than their plain value.
        self.uncomputed: set[Place] = set()
        self.merged_into: dict[Place, Place] = {}

    def apply_formats(self, first_row: int) -> None:
        """Work out the texts that the sheet shows.

        A row's key hashes them, so they must not change between releases.
        """
        survey = self.survey
        with survey.noting_failure():
            texts = self._formatted()
        if survey.failure:
            advice = "so their plain values are used"
            log.warning("%s: the cells' formats could not be read (%s), %s", survey.path, survey.failure, advice)
            return
        self.texts = texts
        if survey.is_asked_plain:
            return
        self.uncomputed = {place for place in survey.uncomputed if place[0] >= first_row}
        self.merged_into = {
            (row, column): (top, column)
            for (top, column), count in survey.merged
            if top >= first_row
            for row in range(top + 1, min(top + count, len(self.rows)))
        }

    def _formatted(self) -> dict[Place, str]:
        survey = self.survey
        texts = dict(survey.errors) if not survey.shown else {}
        for row, formats in survey.formats.items():
            for column, number_format in formats.items():
                code = BUILT_IN.get(number_format) if isinstance(number_format, int) else number_format
                value = self._stored((row, column))
                is_plain = isinstance(value, str) or (code == GENERAL and not _has_fraction(value))
                if code and not is_plain and (text := shown(value, code)):
                    texts[row, column] = text
        for place, text in survey.shown.items():
            value = self._stored(place)
            if self._holds(place) and (value == "" or not isinstance(value, str | bool)):
                texts[place] = text
        return texts

    def _holds(self, place: Place) -> bool:
        return place[0] < len(self.rows) and place[1] < self.width

    def _stored(self, place: Place) -> Any:
        return self.rows[place[0]][place[1]] if self._holds(place) else ""

    def value(self, place: Place) -> Any:
        """An error's value is its name, such as `#N/A`."""
        if place in self.uncomputed:
            return None
        return self.survey.errors.get(place) or self.survey.durations.get(place) or plain_value(self._stored(place))

    def text(self, place: Place) -> str:
        """The cell's text, as the prompt gets it."""
        if place in self.uncomputed:
            return ""
        formatted = None if self.survey.is_asked_plain else self.texts.get(place)
        return formatted or cell_of(plain_value(self._stored(place)))

    def full_text(self, place: Place) -> str:
        value = self.value(place)
        return "" if place in self.uncomputed else in_full(self.texts.get(place) or cell_of(value), value)

    def cell(self, place: Place) -> SheetCell:
        survey, value = self.survey, self.value(place)
        if place in survey.errors and value:
            cell = SheetCell(value, is_error=True)
        elif isinstance(value, int) and not isinstance(value, bool):
            cell = SheetCell(value)  # However long it is, it came from a spreadsheet.
        else:
            cell = sheet_cell(value)
        if cell.number_format != TEXT and cell.value is not None:
            own = survey.formats[place[0]].get(place[1]) if place[0] in survey.formats else None
            if own is None and place in survey.shown and type(value) in (int, float):
                own = format_like(survey.shown[place], value)
            if own and own != GENERAL:
                cell.number_format = own
        cell.link, cell.note = self._links.get(place, ""), survey.notes.get(place, "")
        return cell

    @cached_property
    def _links(self) -> dict[Place, str]:
        links = {}
        for (top, left), (bottom, right), target in self.survey.links:
            rows, columns = range(top, min(bottom + 1, len(self.rows))), range(left, min(right + 1, self.width))
            links.update(dict.fromkeys(itertools.product(rows, columns), target))
        return links

    @cached_property
    def hidden_rows(self) -> set[int]:
        return {row for rows in self.survey.hidden_rows for row in range(rows.start, min(rows.stop, len(self.rows)))}

    def is_hidden_column(self, column: int) -> bool:
        return any(column in columns for columns in self.survey.hidden_columns)


def _has_fraction(value: Any) -> bool:
    return isinstance(value, float) and value != round(value)


def plain_value(value: Any) -> Any:
    """The value with a whole float as an int, as a workbook shows it, and an empty text as None."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 1 << 53:
        return int(value)
    return None if value == "" else value
