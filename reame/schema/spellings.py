"""The ways in which a cell spells a number or a date, and which of them one file uses."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import TypeVar

import regex

from reame.documents import values

V = TypeVar("V")

LONGEST = 64  # Characters of a number or a date.
SPREADSHEET_DIGITS = 15
CURRENCY = regex.compile(r"\p{Sc}")

POINT, COMMA, DAY_FIRST, MONTH_FIRST = "point", "comma", "day first", "month first"
RIVALS = {POINT: COMMA, COMMA: POINT, DAY_FIRST: MONTH_FIRST, MONTH_FIRST: DAY_FIRST}

_NUMBERS = {
    convention: re.compile(
        rf"(?P<sign>[-+]?) ?(?P<whole>[1-9]\d{{0,2}}(?:[{group} '’]\d{{2,3}})*[{group} '’]\d{{3}}|\d*)"
        rf"(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][-+]?\d{{1,3}})?"
    )
    for convention, mark, group in ((POINT, ".", ","), (COMMA, ",", "."))
}
_DAY_AND_MONTH = re.compile(r"(?<!\d)(?<!\d[-/.])(\d\d?) ?[-/.] ?(\d\d?) ?[-/.] ?\d\d")
_SHEET_EPOCH = date(1899, 12, 30)


@lru_cache(4096)
def number_readings(cell: str) -> dict[str, Decimal]:
    """The cell's value under each decimal mark, if it holds a number and at most a currency's sign."""
    if len(cell) > LONGEST:
        return {}
    bare = CURRENCY.sub("", " ".join(cell.split())).strip().replace("−", "-")
    bare = re.sub(r"^\((.*)\)$", r"-\1", bare)
    found = {}
    for convention, pattern in _NUMBERS.items():
        if (match := pattern.fullmatch(bare)) and (match["whole"] or match["fraction"]):
            sign, whole, fraction, exponent = match.groups("")
            found[convention] = Decimal(f"{sign}{re.sub('[^0-9]', '', whole) or 0}.{fraction}{exponent}")
    return found


@lru_cache(4096)
def date_readings(cell: str, locale: str | None = None) -> dict[str, str]:
    """The cell's one whole date in ISO form, under each order of day and month that fits it.

    It is read as a document's dates are, so that the two never disagree.
    """
    if len(found := values.dates(cell, locale)) != 1:
        return {}
    if not (digits := _DAY_AND_MONTH.search(cell, found[0].start, found[0].end)):
        return dict.fromkeys((DAY_FIRST, MONTH_FIRST), str(found[0].value))
    orders = {DAY_FIRST: ("en_GB", digits[2]), MONTH_FIRST: ("en_US", digits[1])}
    readings = {
        convention: str(each.value)
        for convention, (country, month) in orders.items()
        if int(month) <= 12
        for each in values.dates(cell, country)
    }
    # Only the locale can tell that a short year comes first.
    is_year_first = found[0].value not in readings.values()
    return dict.fromkeys(orders, str(found[0].value)) if is_year_first else readings


def day_of_serial(cell: str) -> str | None:
    """The ISO date of a spreadsheet's count of days, which shows when a cell has lost its format."""
    if not (found := re.fullmatch(r"([1-9]\d{4})([.,]\d+)?", cell)):
        return None
    return (_SHEET_EPOCH + timedelta(int(found[1]))).isoformat()


def leading_zeros(cell: str) -> int:
    """How many zeros a whole number is padded with. They make it a code."""
    found = re.fullmatch(r"(0+)\d+", cell)
    return len(found[1]) if found else 0


class CellConventions:
    """How one file or column writes 1,234 and 05/06/2024, as its cells with only one reading show."""

    def __init__(self, expects_points: bool = False) -> None:
        """`expects_points` suits a table that Reame wrote: one cell with a decimal comma does not then overrule it."""
        self._expects_points = expects_points
        self._votes = Counter[str]()

    def note(self, cell: str) -> None:
        if len(cell) <= LONGEST and re.search(r"\d", cell):
            self.vote(list(number_readings(without_unit(cell)) or date_readings(cell)))

    def vote(self, fitting: list[str]) -> None:
        """Count a cell that these conventions can read."""
        if len(fitting) == 1:
            self._votes[fitting[0]] += 1

    def rules_out(self, convention: str) -> bool:
        lead = self._votes[RIVALS[convention]] - self._votes[convention]
        if self._expects_points and convention == COMMA:
            return lead >= -1
        if self._expects_points and convention == POINT:
            return lead > 1
        return lead > 0

    def likely(self, readings: Mapping[str, V]) -> set[V]:
        """The values that the other cells do not rule out. There are two if those have not settled the cell."""
        kept = {value for convention, value in readings.items() if not self.rules_out(convention)}
        return kept or set(readings.values())


def without_unit(cell: str) -> str:
    """`EUR 5`, `RM5` and `5 kg` are 5, but `INV 5` is no amount."""
    from babel.numbers import is_currency

    if (code := re.match(r"[A-Z]{1,3}(?![A-Za-z])", cell)) and (len(code[0]) < 3 or is_currency(code[0])):
        return cell[code.end() :].strip()
    return re.sub(r"[^\W\d_]{1,4}\.?$", "", cell).strip()
