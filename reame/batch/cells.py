"""Cells and column names, as every table format treats them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from reame.jobs.prompt import Prompt, Segments

# An added column whose name is taken gets this in front, as often as it needs.
PREFIX = "reame_"

# How people, and spreadsheets in several languages, say yes and no in a cell.
_TICKS = dict.fromkeys(
    [
        "1",
        "1.0",
        "true",
        "yes",
        "y",
        "x",
        "ok",
        "✓",
        "✔",
        "☑",
        "✅",
        "wahr",
        "ja",
        "vrai",
        "oui",
        "verdadero",
        "sí",
        "vero",
        "sì",
    ],
    True,
)
_TICKS |= dict.fromkeys(
    ["", *["0", "0.0", "false", "no", "n", "-", "☐", "falsch", "nein", "faux", "non", "falso"]], False
)

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-[$€£¥]?[0-9]+(,[0-9]{3})*(\.[0-9]+)?([eE][-+]?[0-9]+)? ?[%$€£¥]?")
_LINE_BREAK = re.compile(r"\r\n?")
# Some readers end a line at these too.
_UNICODE_BREAK = re.compile("[\x85\u2028\u2029]")
_ENCODER = msgspec.json.Encoder(enc_hook=str)


def plain_name(name: str) -> str:
    """Names that look alike in a spreadsheet are equal here."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def tick_in(cell: str) -> bool | None:
    """None if the cell says neither yes nor no."""
    return _TICKS.get(plain_name(cell).removesuffix("\N{VARIATION SELECTOR-16}"))


def distinct_names(names: Iterable[str]) -> list[str]:
    """A spreadsheet's header may have gaps and repeats, which a JSON object may not."""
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


def to_json(value: Any) -> str:
    return one_line(_ENCODER.encode(value).decode())


def one_line(json_text: str) -> str:
    return json_text if json_text.isascii() else _UNICODE_BREAK.sub(lambda found: f"\\u{ord(found[0]):04x}", json_text)


def cell_of_json(source: str) -> str:
    """A JSON value as a cell. Numbers keep the digits that they were written with."""
    return "" if source == "null" else msgspec.json.decode(source, type=str) if source.startswith('"') else source


def cell_of(value: Any) -> str:
    return value if isinstance(value, str) else cell_of_json(to_json(value))


def with_newlines(cell: str) -> str:
    return _LINE_BREAK.sub("\n", cell) if "\r" in cell else cell


def segments_of(prompt: Prompt, row: Sequence[str], places: Mapping[str, int]) -> Segments | None:
    """None for a row with nothing in the prompt's columns."""
    cells = [with_newlines(row[places[column]]) for column in prompt.columns]
    return prompt.around(cells) if any(map(str.strip, cells)) else None


def guarded(cell: str) -> str:
    """With an apostrophe in front, if a spreadsheet would run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
