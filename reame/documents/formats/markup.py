"""What Word files and web pages share: ticks, raised text, list numbers, embedded files and tables."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from reame.documents import limits
from reame.documents.formats import kinds
from reame.documents.formats.source import MissingLibrary, Source
from reame.documents.values_locale import SUPERSCRIPT_DIGITS
from reame.errors import InvalidRequest

TICKED, UNTICKED = "[x]", "[ ]"
# In CSS pixels, of which an inch has 96. A picture that is shown smaller than this both ways is an icon or a logo.
SMALL_PICTURE = 110
THIN_PICTURE = 12
MAX_COLUMN_SPAN = 100

_BOXES = str.maketrans({"☐": UNTICKED, "☑": TICKED, "☒": TICKED, "🗹": TICKED, "🗷": TICKED})
_RAISED = str.maketrans("0123456789", SUPERSCRIPT_DIGITS)
_AFTER_A_NUMBER = ("st", "nd", "rd", "th", "er", "re", "e", "ème", "o", "º", "ª")
# These fonts draw symbols in place of letters. Their other symbols are ornaments.
_SYMBOL_FONTS = {
    "wingdings": {"x": TICKED, "ý": TICKED, "þ": TICKED, "¤": TICKED, "ü": "✓", "û": "✗", "§": "•", "l": "•"}
    | dict.fromkeys("opqr¨¡m", UNTICKED),
    "wingdings 2": dict.fromkeys("QRSTUV\x9d\x9e", TICKED) | dict.fromkeys("£*\x99", UNTICKED) | {"P": "✓", "O": "✗"},
    "webdings": {"a": "✓", "r": "✗", "c": UNTICKED},
}
_SYMBOL = dict(zip("abdDmpSW-£³´¸·\xa0", "αβδΔμπΣΩ−≤≥×÷•€", strict=True))
_ROMAN = {100: "C", 90: "XC", 50: "L", 40: "XL", 10: "X", 9: "IX", 5: "V", 4: "IV", 1: "I"}
_PRIVATE_SYMBOLS = {0xF000 + code: code for code in range(0x20, 0x100)}


def in_font(text: str, font: str) -> str:
    """The characters that a font draws for the text, with a box as `TICKED` or `UNTICKED`."""
    font = font.lower()
    if font in _SYMBOL_FONTS:
        symbols = _SYMBOL_FONTS[font]
        return "".join(symbols.get(code, code if code.isspace() else "") for code in text.translate(_PRIVATE_SYMBOLS))
    if font == "symbol":
        return "".join(_SYMBOL.get(code, code) for code in text.translate(_PRIVATE_SYMBOLS))
    return with_ticks(text)


def with_ticks(text: str) -> str:
    return text if text.isascii() else text.translate(_BOXES)


def raised(text: str) -> str:
    """Raised digits stay raised, so that a footnote's mark does not join the amount before it."""
    if len(text) == 1 and text.isalpha() and text not in _AFTER_A_NUMBER:
        return f"({text})"
    return text.translate(_RAISED)


def numeral(number: int, first: str) -> str:
    """A list's number in the style that starts with `first`: "1", "a", "A", "i" or "I"."""
    if first not in ("a", "A", "i", "I") or not 0 < number < 400:
        return str(number)
    text = ""
    if first in "aA":
        rounds, letter = divmod(number - 1, 26)
        text = chr(ord("A") + letter) * (rounds + 1)
    else:
        for value, letters in _ROMAN.items():
            count, number = divmod(number, value)
            text += letters * count
    return text.lower() if first.islower() else text


def omit(reason: str, source: Source) -> None:
    if reason not in source.omissions:
        source.omissions.append(reason)


def embedded_pages(part: Source) -> list[str]:
    """The pages of a file within another. One that cannot be read is an omission, and does not fail the rest."""
    try:
        return kinds.pages_of(part)
    except MissingLibrary:
        raise
    except InvalidRequest as error:
        omit(str(error), part)
        return []


def picture_text(data: bytes, name: str, source: Source) -> str:
    from reame.documents.formats import image

    return image.text_of_embedded(data, name, source)


def is_small(width: float | None, height: float | None) -> bool:
    """Whether a picture or a frame is an icon, a rule or a spacer. None is a side that is not stated."""
    sides = [side for side in (width, height) if side is not None]
    return bool(sides) and (min(sides) < THIN_PICTURE or max(sides) < SMALL_PICTURE)


def is_large(width: float | None, height: float | None) -> bool:
    """Whether a picture or a frame is shown large enough to be missed."""
    sides = [side for side in (width, height) if side is not None]
    return bool(sides) and min(sides) >= SMALL_PICTURE and max(sides) >= 2.5 * SMALL_PICTURE


def check_cost(markup: bytes, source: Source) -> None:
    """Count the tags against the limit before parsing, since a tree takes about 100 times a short tag's memory."""
    count = markup.count(b"<") - markup.count(b"</") + markup.count(b"=")
    source.spend(count, "tags and attributes", limits.TAGS_AND_ATTRIBUTES)


def counted(text: str, source: Source) -> str:
    source.spend(len(text), "characters", limits.CHARACTERS)
    return text


class Cell(NamedTuple):
    text: str
    columns: int = 1
    rows: int = 1
    holds_table: bool = False


def row_texts(rows: Sequence[Sequence[Cell]], source: Source) -> list[str]:
    """A line for each row, with a tab between its cells. A row that lays out the page keeps its cells' lines."""
    placed = _by_column(rows, source)
    columns = sorted({column for row in placed for column in row})
    source.spend(len(rows) * len(columns), "table cells", limits.TABLE_CELLS)
    texts = []
    for row in placed:
        filled = [cell for cell in row.values() if cell.text.strip()]
        if not filled or len(columns) == 1 or _is_layout(filled, is_only_row=len(rows) == 1):
            texts.append("".join(cell.text.strip(" \n") + "\n" for cell in filled))
        else:
            texts.append("\t".join(_one_line(row[column].text) if column in row else "" for column in columns) + "\n")
    return texts


def _by_column(rows: Sequence[Sequence[Cell]], source: Source) -> list[dict[int, Cell]]:
    """Each row's cells by the column in which they start."""
    placed = []
    free_from_row: dict[int, int] = {}  # For the columns that a cell reaches down into.
    for number, row in enumerate(rows):
        cells, column = {}, 0
        source.spend(len(free_from_row), "merged table cells", limits.TABLE_CELLS)
        for cell in row:
            while free_from_row.get(column, 0) > number:
                column += 1
            cells[column] = cell
            end = column + min(max(cell.columns, 1), MAX_COLUMN_SPAN)
            if cell.rows > 1:
                source.spend(end - column, "merged table cells", limits.TABLE_CELLS)
                free_from_row |= dict.fromkeys(range(column, end), number + cell.rows)
            column = end
        placed.append(cells)
    return placed


def _is_layout(filled: Sequence[Cell], is_only_row: bool) -> bool:
    """Whether the cells are blocks of a page, such as two addresses side by side, and not a row of values."""
    has_lines = ["\n" in cell.text.strip() for cell in filled]
    if any(cell.holds_table and (lines or len(filled) == 1) for cell, lines in zip(filled, has_lines, strict=True)):
        return True
    if len(filled) == 1:
        return has_lines[0] and (is_only_row or filled[0].columns > 1 or filled[0].text.strip().count("\n") > 2)
    return all(has_lines) or (is_only_row and len(filled) == 2 and any(has_lines) and not _ends_in_value(filled))


def _ends_in_value(cells: Sequence[Cell]) -> bool:
    return not re.search(r"\n|[^\W\d_]{4}", cells[-1].text.strip())


def _one_line(text: str) -> str:
    return " ".join(filter(None, map(str.strip, re.split("[\t\n\f]", text))))
