"""A workbook's cell for a copy: as the sheet shows it, unless that hides a part of its value."""

import datetime
import re
from collections import Counter
from decimal import Decimal
from typing import Any

from reame.schema.cell_text import cell_of
from reame.tables.cells import as_clock

SHEET_DIGITS = 15  # A spreadsheet shows no more, and what follows is noise from arithmetic.
_NUMBER = re.compile(r"(\D*?)([.,]?\d(?:[\d.,'’\s]*\d)?)(\D*)")
_DECIMALS = re.compile(r"([.,])(\d+)\D*$")


def in_full(shown: str, value: Any) -> str:
    """`15%` and `00042` stay as they are, and `$1,234.57` becomes `$1234.5678`."""
    if isinstance(value, str | bool) or value is None:
        return shown
    if isinstance(value, int | float):
        return _number(shown, value)
    if isinstance(value, datetime.timedelta):
        clock = as_clock(value)
        return shown if _numbers(shown) in (_numbers(clock), _numbers(clock.removesuffix(":00"))) else clock
    return shown if _shows_all_of(shown, value) else cell_of(value)


def format_like(shown: str, value: float) -> str:
    """A number format that shows the value about as `shown` does, for a file that gives only the text."""
    if not (parts := _NUMBER.fullmatch(shown)):
        return "General"
    before, number, after = parts.groups()
    _, decimals = _nearest_reading(number, _size(shown, value))
    whole = "#,##0" if len(re.findall(r"\D", number)) > bool(decimals) else "0"
    if re.match(r"0\d+$", number):
        whole = "0" * len(number)
    before, after = (re.sub(r"[^%]+", _quoted, re.sub(r'[-−()"]', "", part)) for part in (before, after))
    return f"{before}{whole}.{'0' * decimals}".removesuffix(".") + after


def _quoted(literal: re.Match[str]) -> str:
    return f'"{literal[0]}"'


def _size(shown: str, value: float) -> Decimal:
    """The number without its sign, and in per cent where it is shown so."""
    exact, rounded = Decimal(repr(abs(value))), Decimal(f"{abs(value):.{SHEET_DIGITS}g}").normalize()
    size = rounded if len(rounded.as_tuple().digits) < SHEET_DIGITS and abs(value) < 10**SHEET_DIGITS else exact
    return size.scaleb(2) if "%" in shown else size


def _nearest_reading(text: str, size: Decimal) -> tuple[Decimal, int]:
    """What the digits stand for, and how many are decimals. The last comma or point may also group thousands."""
    digits = Decimal(re.sub(r"\D", "", text))
    last = _DECIMALS.search(text)
    readings = [(digits.scaleb(-places), places) for places in (len(last[2]) if last else 0, 0)]
    return min(readings, key=lambda reading: abs(reading[0] - size))


def _number(shown: str, value: float) -> str:
    plain = cell_of(value)
    if shown == plain or not re.search(r"\d", shown):
        return shown if value == 0 else plain
    size = _size(shown, value)
    reading, decimals = _nearest_reading(shown, size)
    if value < 0 and not re.search(r"[-−(]", shown):
        return plain
    if reading == size:
        return shown
    parts = _NUMBER.fullmatch(shown)
    if not parts or abs(reading - size) > Decimal(1).scaleb(-decimals):
        return plain
    point = shown[parts.end(2) - decimals - 1] if decimals else "."
    return parts[1] + f"{size:f}".replace(".", point) + parts[3]


def _numbers(text: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", text)]


def _shows_all_of(shown: str, value: datetime.date | datetime.time) -> bool:
    needed = []
    if isinstance(value, datetime.date):
        needed += [value.year, value.day]
        if not re.search(r"[^\W\d_]{3}", shown):  # A month's name.
            needed.append(value.month)
    if isinstance(value, datetime.datetime | datetime.time):
        if value.microsecond:
            return False
        if value.hour or value.minute or value.second:
            has_12_hours = re.search(r"\b(am|pm)\b", shown, re.IGNORECASE)
            needed += [(value.hour - 1) % 12 + 1 if has_12_hours else value.hour, value.minute]
        if value.second:
            needed.append(value.second)
    return Counter(needed) <= Counter(_numbers(shown))
