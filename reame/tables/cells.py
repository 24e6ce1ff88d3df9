"""Cells and column names, as every table format treats them."""

import datetime
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from reame.schema.cell_text import plain_name

# An added column whose name is taken gets this in front, as often as it needs.
PREFIX = "reame_"

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-[$€£¥]?[0-9]+(,[0-9]{3})*(\.[0-9]+)?([eE][-+]?[0-9]+)? ?[%$€£¥]?")


def distinct_names(names: Iterable[str]) -> list[str]:
    """Fill in a header's empty names and number its repeats, which a JSON object may not have."""
    taken: dict[str, None] = {}
    for number, wish in enumerate(names, 1):
        name = wish.strip() or f"column_{number}"
        while name in taken:
            name = f"{name}_{number}"
        taken[name] = None
    return list(taken)


def added_column(columns: Sequence[str], name: str, other_than: Iterable[int] = ()) -> int | None:
    """Where a job put the column that it wanted to call `name`: of those so named, the one with most prefixes."""
    pattern, skipped = re.compile(f"({PREFIX})*{re.escape(plain_name(name))}"), set(other_than)
    names = [plain_name(unguarded(column)) for column in columns]
    places = [at for at, column in enumerate(names) if at not in skipped and pattern.fullmatch(column)]
    return max(places, key=lambda at: len(names[at]), default=None)


def as_clock(duration: datetime.timedelta) -> str:
    """The duration as a spreadsheet shows it, such as 30:00:00."""
    minutes, rest = divmod(abs(duration), datetime.timedelta(minutes=1))
    fraction = f".{rest.microseconds:06}".rstrip("0.") if rest.microseconds else ""
    sign = "-" if duration.days < 0 else ""
    return f"{sign}{minutes // 60}:{minutes % 60:02}:{rest.seconds:02}{fraction}"


def for_json(value: Any) -> Any:
    return as_clock(value) if isinstance(value, datetime.timedelta) else value


def float_if_exact(value: Any) -> Any:
    """A number that `from_json` has kept as written, as a float if that loses none of its digits."""
    if not isinstance(value, msgspec.Raw):
        return value
    written = bytes(value).decode()
    return float(written) if Decimal(repr(float(written))) == Decimal(written) else value


def guarded(cell: str) -> str:
    """Put an apostrophe in front of a cell that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
