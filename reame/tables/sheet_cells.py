"""A cell of the input as a workbook output holds it."""

import datetime
import math
from decimal import Decimal
from typing import Any

import msgspec

from reame.documents.lines import with_newlines
from reame.schema.cell_text import cell_of
from reame.schema.spellings import SPREADSHEET_DIGITS
from reame.tables.cells import as_clock

TEXT, GENERAL = "@", "General"
DATE, MOMENT, TIME, DURATION = "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm:ss", "[h]:mm:ss"
_DAY = datetime.timedelta(days=1)
_DAY_ZERO = datetime.datetime(1899, 12, 30)
_FIRST_DAY = datetime.datetime(1900, 3, 1)  # A spreadsheet's calendar is wrong before it.


class SheetCell(msgspec.Struct, array_like=True, omit_defaults=True):
    value: str | int | float | bool | None  # A date or a time is a number of days.
    number_format: str | int = GENERAL  # A code, or the number of a built-in format.
    is_error: bool = False
    link: str = ""
    note: str = ""


class SheetRow(msgspec.Struct, array_like=True, omit_defaults=True):
    cells: list[SheetCell]
    is_hidden: bool = False


def sheet_cell(value: Any) -> SheetCell:
    """A value that a spreadsheet would change, such as a long number or a time with a zone, becomes text."""
    if value is None or value == "":
        return SheetCell(None)
    if isinstance(value, bool) or (isinstance(value, float) and math.isfinite(value)):
        return SheetCell(value)
    if isinstance(value, int) and abs(value) < 10**SPREADSHEET_DIGITS:
        return SheetCell(value)
    if isinstance(value, Decimal) and _is_short(value):
        return SheetCell(float(value))
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta) and (cell := _in_days(value)):
        return cell
    return SheetCell(with_newlines(as_clock(value) if isinstance(value, datetime.timedelta) else cell_of(value)), TEXT)


def _is_short(number: Decimal) -> bool:
    digits = "".join(map(str, number.as_tuple().digits)).strip("0")
    return number.is_finite() and len(digits) <= SPREADSHEET_DIGITS and abs(number.adjusted()) < 300


def _in_days(value: datetime.date | datetime.time | datetime.timedelta) -> SheetCell | None:
    """A date, time or duration as a count of days. None if it has a zone, is negative or is finer than milliseconds."""
    if getattr(value, "tzinfo", None):
        return None
    if isinstance(value, datetime.timedelta):
        span, number_format = value, DURATION
    elif isinstance(value, datetime.time):
        span, number_format = datetime.datetime.combine(_DAY_ZERO, value) - _DAY_ZERO, TIME
    else:
        moment = datetime.datetime.fromisoformat(value.isoformat())
        if moment < _FIRST_DAY:
            return None
        span, number_format = moment - _DAY_ZERO, MOMENT if isinstance(value, datetime.datetime) else DATE
    if span.days < 0 or span.microseconds % 1000:
        return None
    return SheetCell(span / _DAY, f"{number_format}.000" if span.microseconds else number_format)
