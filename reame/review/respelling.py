"""What a spreadsheet does to a cell that nobody has touched."""

import json
import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from functools import lru_cache

from reame.schema import spellings
from reame.schema.spellings import CURRENCY, RIVALS, CellConventions, leading_zeros
from reame.tables.cells import unguarded
from reame.tables.writers.sheet import MOST_CHARACTERS

# A workbook cannot hold these as they are, and some programs drop them.
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1f\ufeff]|_x00[01][0-9A-Fa-f]_")
_LIKE_A_DATE = re.compile(
    r"(?:[\d\s/.,:-]|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\b|[ap]m|st|nd|rd|th|of|t)+", re.I
)

Readings = dict[str, Decimal | datetime]


def tidy(cell: str) -> str:
    return " ".join(_CONTROLS.sub("", unicodedata.normalize("NFC", unguarded(cell))).split())


@lru_cache(4096)
def _readings(cell: str) -> Readings:
    """What a spreadsheet would take the cell for, under each convention. It sees dates where a person would not."""
    if len(cell) > spellings.LONGEST or not re.search("[0-9]", cell):
        return {}
    scale = 100 if cell.endswith("%") else 1
    if numbers := spellings.number_readings(cell.removesuffix("%")):
        return {convention: number / scale for convention, number in numbers.items()}
    return _dates(" ".join(cell.split())) if _LIKE_A_DATE.fullmatch(cell) else {}


def _dates(cell: str) -> Readings:
    from dateutil import parser

    found: Readings = {}
    # As a spreadsheet does, take a date with no year for one of this year.
    default, year_first = datetime(date.today().year, 1, 1), bool(re.match(r"\d{4}", cell))
    lead = re.match(r"(\d\d?)[-/.](\d\d?)\b", cell)
    for convention, month in (spellings.DAY_FIRST, 2), (spellings.MONTH_FIRST, 1):
        if not lead or int(lead[month]) <= 12:
            with suppress(ValueError, OverflowError):
                day_first = convention == spellings.DAY_FIRST and not year_first
                found[convention] = parser.parse(cell, default=default, dayfirst=day_first, ignoretz=True)
    return found


def _is_same_under(convention: str, cell: str, original: str) -> bool:
    ours, theirs = (each.get(convention, each.get(RIVALS[convention])) for each in map(_readings, (cell, original)))
    if isinstance(ours, datetime) and isinstance(theirs, datetime) and not re.search(r"\d{4}", cell):
        return f"{ours:%y %j %X}" == f"{theirs:%y %j %X}"  # A short year does not show its century.
    return ours == theirs


def learn_conventions(conventions: CellConventions, cell: str, original: str) -> None:
    """Learn from a cell that only one convention could have made of the original."""
    conventions.vote([each for each in _readings(cell) if _is_same_under(each, cell, original)])


def is_respelling(cell: str, original: str, conventions: CellConventions) -> bool:
    """Whether a spreadsheet could have made this cell of the original by opening and saving it."""
    if cell == original:
        return True
    # A sheet counts an emoji as two characters.
    may_be_cut = len(original) > len(cell) >= MOST_CHARACTERS // 2
    cell, original = tidy(cell), tidy(original)
    if cell == original or (may_be_cut and original.startswith(cell[:-1])):
        return True
    if cell[:1] == original[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return bool(json.loads(cell) == json.loads(original))
    # A workbook's days before 1900 are read as no day at all.
    if cell == "00:00:00" and re.fullmatch(r"1[0-8]\d\d-\d\d-\d\d", original):
        return True
    if original.lower() in ("true", "false"):
        return cell in (original.upper(), "1" if original.lower() == "true" else "0")
    if not original.isascii() and cell in _in_another_encoding(original):
        return True
    # A spreadsheet drops zeros and signs, and adds none.
    adds = leading_zeros(cell) > leading_zeros(original) or {*CURRENCY.findall(cell)} - {*CURRENCY.findall(original)}
    if adds or (cell.startswith("+") and not original.startswith("+")):
        return False
    possible = {each for convention in _readings(cell) for each in (convention, RIVALS[convention])}
    if any(_is_same_under(each, cell, original) for each in possible if not conventions.rules_out(each)):
        return True
    return _is_rounding(cell, original)


def _is_rounding(cell: str, original: str) -> bool:
    """Whether a spreadsheet would cut the number so: it keeps 15 digits, and shows fewer of a very long one."""
    exact = _readings(original).get(spellings.POINT, _readings(original).get(spellings.COMMA))
    for short in _readings(cell).values():
        if isinstance(short, Decimal) and isinstance(exact, Decimal):
            kept, had = (len(each.normalize().as_tuple().digits) for each in (short, exact))
            shown_short = "e" in cell.lower() or (kept >= 9 and short != short.to_integral_value())
            digits = max(kept, 3) if shown_short else spellings.SPREADSHEET_DIGITS
            if kept <= digits < had and abs(short - exact) < Decimal(10) ** (exact.adjusted() - digits + 1):
                return True
    return False


def _in_another_encoding(text: str) -> list[str]:
    """Excel on Windows reads plain CSV as cp1252, and saves what that lacks as question marks."""
    return [tidy(text.encode(encoding, "replace").decode("cp1252", "replace")) for encoding in ("utf-8", "cp1252")]


def outline(cell: str) -> object:
    """What no respelling changes, to look a cell up by."""
    cell = tidy(cell[:2000])
    found = _readings(cell)
    value = found.get("point") or next(iter(found.values()), None)
    if isinstance(value, datetime):
        return *sorted([value.day, value.month]), value.year % 100, value.minute
    if isinstance(value, Decimal):
        return f"{float(value):.7e}" if value.adjusted() < 11 else value.adjusted()
    return re.sub("[^a-z0-9]", "", cell.lower())[:200]
