"""What a spreadsheet does to a cell that nobody has touched."""

import json
import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

from reame.batch.cells import unguarded
from reame.batch.spellings import CURRENCY, Habits, leading_zeros, readings
from reame.batch.writers.workbook import MOST_CHARACTERS

# A workbook cannot hold these as they are, and some programs drop them.
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1f\ufeff]|_x00[01][0-9A-Fa-f]_")


def tidy(cell: str) -> str:
    return " ".join(_CONTROLS.sub("", unicodedata.normalize("NFC", unguarded(cell))).split())


def is_respelling(cell: str, original: str, habits: Habits) -> bool:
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
    return habits.same_value(cell, original) or habits.is_rounding_of(cell, original)


def _in_another_encoding(text: str) -> list[str]:
    """Excel on Windows reads plain CSV as cp1252, and saves what that lacks as question marks."""
    return [tidy(text.encode(encoding, "replace").decode("cp1252", "replace")) for encoding in ("utf-8", "cp1252")]


def outline(cell: str) -> object:
    """What no respelling changes, to look a cell up by."""
    cell = tidy(cell[:2000])
    found = readings(cell).by_convention
    value = found.get("point") or next(iter(found.values()), None)
    if isinstance(value, datetime):
        return *sorted([value.day, value.month]), value.year % 100, value.minute
    if isinstance(value, Decimal):
        return f"{float(value):.7e}" if value.adjusted() < 11 else value.adjusted()
    return re.sub("[^a-z0-9]", "", cell.lower())[:200]
