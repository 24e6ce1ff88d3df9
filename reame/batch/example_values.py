"""The values in a column of examples. Dates and amounts may be typed as a spreadsheet shows them."""

import bisect
import itertools
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from reame.documents import values
from reame.errors import InvalidRequest
from reame.jobs import schema_fields as fields

LIKELY = 0.9
UNIT_CHARACTERS = 4  # Beside an amount, as in "EUR" or "US$".

_ISO_DATE = re.compile(r"(\d{4}-\d\d-\d\d)([T ]\d\d:.*)?")
_TWO_READINGS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![\d.,])")
_BETWEEN_CELLS = " ;\n"


class Cell(NamedTuple):
    shown: str
    typed: Any  # As a workbook, Parquet or JSON stores it. From CSV, the same text.
    text: str  # The example's.
    where: str


class Column:
    def __init__(self, field: Any, root: fields.Schema, cells: Sequence[Cell], locale: str | None) -> None:
        self._type = fields.FieldType(field, root)
        self._cells = cells
        self._locale = locale
        self._is_date = any(part.get("format") == "date" for part in fields.alternatives(field, root))
        types = self._type.types - {"null"}
        self._is_number = bool(types) and types <= {"number", "integer"}
        self._find = values.dates if self._is_date else values.numbers

    def value(self, row: int) -> Any:
        """A cell that fits no type stays text, for the schema to refuse."""
        cell = self._cells[row]
        if self._is_date and (iso := _ISO_DATE.fullmatch(str(cell.typed).strip())):
            return iso[1]
        if self._is_number and isinstance(cell.typed, int | float):
            return self._type.value_of(str(cell.typed))
        plain = self._type.value_of(cell.shown)
        if self._is_date or (self._is_number and (isinstance(plain, str) or _TWO_READINGS.search(cell.shown))):
            found = self._find(cell.shown, self._locale)
            if len(found) == 1 and (self._is_date or _is_amount(cell.shown, found[0])):
                return self._type.value_of(str(self._settled(row, found[0], plain)))
        return plain

    def _settled(self, row: int, alone: values.Candidate, plain: Any) -> Any:
        """For 03/04/25 or 1.250: by the column's other cells, the locale, or what the example's text says."""
        cell = self._cells[row]
        if self._is_number and not _TWO_READINGS.search(cell.shown):
            return alone.value
        if (among := self._among_others.get(row)) and among.certainty == 1:
            return among.value
        if alone.certainty >= LIKELY:
            return alone.value
        stated = {each.value for each in self._find(cell.text, None) if each.certainty >= LIKELY}
        kind = "date" if self._is_date else "number"
        if len(readings := [value for value in stated if values.find(cell.shown, value, kind)]) == 1:
            return readings[0]
        if not isinstance(plain, str):
            return plain
        plainly = "like 2025-04-30" if self._is_date else "like 1250.5"
        raise InvalidRequest(
            f"{cell.where}: {cell.shown!r} can be read in two ways. Write it {plainly}, or give --locale, such as "
            "en_US or de_DE."
        )

    @cached_property
    def _among_others(self) -> dict[int, values.Candidate]:
        ends = list(itertools.accumulate(len(cell.shown + _BETWEEN_CELLS) for cell in self._cells))
        found = self._find(_BETWEEN_CELLS.join(cell.shown for cell in self._cells), None)
        return {bisect.bisect(ends, each.start): each for each in found}


def _is_amount(cell: str, number: values.Candidate) -> bool:
    """Not 15%, which may mean 15 or 0.15."""
    rest = "".join((cell[: number.start] + cell[number.end :]).split()).removesuffix(",-")
    return len(rest) <= UNIT_CHARACTERS and not re.search(r"[\d%<>~()-]", rest)
