"""Tell a cell that spells the same number or date in another way from one that holds another value."""

import re
from collections import Counter
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import regex

LONGEST = 48  # Of a number or a date.
SPREADSHEET_DIGITS = 15
CURRENCY = regex.compile(r"\p{Sc}")

_NUMBERS = {
    name: re.compile(
        rf"([-+]?) ?([1-9]\d{{0,2}}(?:[{group} '’]\d{{2,3}})*[{group} '’]\d{{3}}|\d*)(?:[{mark}](\d*))?"
        r"([eE][-+]?\d{1,3})? ?(%?)"
    )
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}
_DATE = re.compile(
    r"(?:[\d\s/.,:-]|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\b|[ap]m|st|nd|rd|th|of|t)+", re.I
)
_RIVALS = {"point": "comma", "comma": "point", "day first": "month first", "month first": "day first"}

Value = Decimal | datetime


class Readings(NamedTuple):
    """What a cell means under each convention that can read it."""

    by_convention: dict[str, Value]

    def under(self, convention: str) -> Value | None:
        return self.by_convention.get(convention, self.by_convention.get(_RIVALS[convention]))


@lru_cache(4096)
def readings(cell: str) -> Readings:
    """For a cell that is a number or a date, and nothing else."""
    if len(cell) > LONGEST or not re.search("[0-9]", cell):
        return Readings({})
    cell = " ".join(cell.split())
    return Readings(_numbers(cell) or _dates(cell))


def _numbers(cell: str) -> dict[str, Value]:
    bare = re.sub(r"^\((.*)\)$", r"-\1", CURRENCY.sub("", cell).strip()).replace("−", "-")
    found: dict[str, Value] = {}
    for convention, pattern in _NUMBERS.items():
        if (match := pattern.fullmatch(bare)) and (match[2] or match[3]):
            sign, whole, fraction, exponent, percent = match.groups("")
            number = Decimal(f"{sign}{re.sub('[^0-9]', '', whole) or 0}.{fraction}{exponent}")
            found[convention] = number / 100 if percent else number
    return found


def _dates(cell: str) -> dict[str, Value]:
    if not _DATE.fullmatch(cell):
        return {}
    from dateutil import parser

    found: dict[str, Value] = {}
    # As a spreadsheet does, take a date with no year for one of this year.
    default, year_first = datetime(date.today().year, 1, 1), bool(re.match(r"\d{4}", cell))
    lead = re.match(r"(\d\d?)[-/.](\d\d?)\b", cell)
    for convention, month in ("day first", 2), ("month first", 1):
        if not lead or int(lead[month]) <= 12:
            with suppress(ValueError, OverflowError):
                day_first = convention == "day first" and not year_first
                found[convention] = parser.parse(cell, default=default, dayfirst=day_first, ignoretz=True)
    return found


class Habits:
    """How one file writes 1,234 and 05/06/2024, as its other cells show."""

    def __init__(self, favours_points: bool = True) -> None:
        self._votes = Counter(point=int(favours_points))
        self._favours_points = favours_points

    def note(self, cell: str, original: str | None = None) -> None:
        """Learn from a cell that only one convention can read, or can read as the `original` that it was made from."""
        found = readings(cell).by_convention
        fitting = [each for each in found if original is None or readings(original).under(each) == found[each]]
        if len(fitting) == 1:
            self._votes[fitting[0]] += 1

    def _conventions(self, cell: str) -> list[str]:
        found = readings(cell).by_convention
        either = {*found, *(_RIVALS[each] for each in found)}
        # Reame writes points, and one cell alone does not overrule that.
        if self._favours_points and self._votes["comma"] <= self._votes["point"]:
            either.discard("comma")
        return [each for each in either if self._votes[each] >= self._votes[_RIVALS[each]]]

    def values(self, cell: str) -> set[Value]:
        """Two, if the cell is ambiguous and the file has not shown which it means."""
        return {value for each in self._conventions(cell) if (value := readings(cell).under(each)) is not None}

    def same_value(self, cell: str, other: str) -> bool:
        return any(readings(cell).under(each) == readings(other).under(each) for each in self._conventions(cell))

    def is_rounding_of(self, cell: str, original: str) -> bool:
        """Whether a spreadsheet would cut the number so: it keeps 15 digits, and shows fewer of a very long one."""
        number, exact = readings(cell), readings(original).under("point")
        for short in number.by_convention.values():
            if isinstance(short, Decimal) and isinstance(exact, Decimal):
                kept, had = (len(each.normalize().as_tuple().digits) for each in (short, exact))
                shown_short = "e" in cell.lower() or (kept >= 9 and short != short.to_integral_value())
                digits = max(kept, 3) if shown_short else SPREADSHEET_DIGITS
                if kept <= digits < had and abs(short - exact) < Decimal(10) ** (exact.adjusted() - digits + 1):
                    return True
        return False


def day_of(value: Value) -> str | None:
    """A spreadsheet's date is a count of days, which shows when a cell has lost its format."""
    if isinstance(value, datetime):
        return value.date().isoformat()
    return (date(1899, 12, 30) + timedelta(int(value))).isoformat() if 10_000 < value < 100_000 else None


def leading_zeros(cell: str) -> int:
    """They make a number a code."""
    found = re.fullmatch(r"(0+)\d+", cell)
    return len(found[1]) if found else 0
