"""Makes a cell of text whole, and parts a description from the notes and codes that stand with it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from reame.learning.items.conventions import Conventions
from reame.learning.items.glossary import Role, role_of
from reame.learning.items.lines import Cell, Token
from reame.learning.items.table import Row, Table

_NOTE = re.compile(r"[-–•*] |[^:]{1,40}[^\d:]: ?\S|[^:]{1,40}:$|.*\d[.,]\d\d(?![\d.])")
# As in "Lamp Discount: 2.00" or "Laptop Serial: X1234567", when a cell's lines were joined.
_CLOSING_NOTE = re.compile(r" [^\W\d_]{4,} ?: ?(?:\d+[.,]\d{2,}|(?=\S*\d)\S{7,})\Z")
_RUNS_ON = re.compile(r"(?:[-,/&]| [a-zäöüéà]{1,4})\Z")
_LEADING_CODE = re.compile(r"\*?\w*\d{4,}\w*")
_OWNERS = ("our", "your", "unsere", "ihre", "notre", "votre")


def whole_cells(table: Table, rows: Sequence[Row], column: int, conventions: Conventions) -> list[Cell | None]:
    """A column of text, with the lines that continue each cell."""
    every_line = [cells[column] for row in table.rows for cells in (row.cells, *row.below) if column in cells]
    width = max((len(cell.text) for cell in every_line), default=0)
    heading, role = table.columns[column].heading, table.columns[column].role
    # Two narrow columns may have been read as one.
    holds_positions = role_of(heading.partition(" ")[0]) == Role.POSITION
    cells: list[Cell | None] = []
    for row in rows:
        lines = [cells.get(column) for cells in (row.cells, *row.below)]
        # A dated row is a statement's, whose references belong to its text.
        is_product = role == Role.DESCRIPTION and not any(cell.date for cell in row.cells.values())
        if is_product and lines[0] and not _without_labelled_codes(lines[0].tokens):
            lines = [line for line in lines if line and _without_labelled_codes(line.tokens)] or lines
        tokens = _joined(lines, width, table.is_tabbed, conventions)
        if holds_positions and role == Role.DESCRIPTION and len(tokens) > 1 and tokens[0].kind == "number":
            tokens = tokens[1:]
        if tokens and is_product:
            tokens = _trimmed(tokens, conventions)
        cells.append(Cell(tokens) if tokens else None)
    return cells


def _joined(lines: Sequence[Cell | None], width: int, is_tabbed: bool, conventions: Conventions) -> list[Token]:
    tokens: list[Token] = []
    last = None
    for line in lines:
        if line is None or (last and not _continues(last, line, width, is_tabbed, conventions)):
            break
        tokens += line.tokens
        last = line
    return tokens


def _continues(last: Cell, cell: Cell, width: int, is_tabbed: bool, conventions: Conventions) -> bool:
    if conventions.wrapping != "by width":
        return conventions.wrapping == "all"
    # Documents' wrapped cells come joined, so between tabs a further line is a note, unless the words run on.
    if is_tabbed and not (cell.text[0].islower() or _RUNS_ON.search(last.text)):
        return False
    would_not_fit = len(last.text) + 1 + len(cell.tokens[0].text) > 0.9 * width
    return would_not_fit and not _NOTE.match(cell.text)


def _trimmed(tokens: list[Token], conventions: Conventions) -> list[Token]:
    if len(tokens) > 1 and len(tokens[0].text) <= 2 and tokens[0].text.isupper() and tokens[1].after_gap:
        tokens = tokens[1:]  # A tax flag.
    if not conventions.keeps_labelled_codes:
        tokens = _without_labelled_codes(tokens) or tokens
        if note := _CLOSING_NOTE.search(Cell(tokens).text):
            tokens = tokens[: -len(note[0].split())] or tokens
    if not conventions.keeps_codes and len(tokens) > 1 and _LEADING_CODE.fullmatch(tokens[0].text):
        tokens = tokens[1:]
    if not conventions.keeps_details:
        colon = next((at for at, token in enumerate(tokens) if token.text.endswith(":")), len(tokens))
        tokens = tokens[: colon + 1]
        if len(tokens[-1].text) > 1 and tokens[-1].text.endswith(":"):
            tokens[-1] = replace(tokens[-1], text=tokens[-1].text[:-1], end=tokens[-1].end - 1)
    return tokens


def _without_labelled_codes(tokens: list[Token]) -> list[Token]:
    """Leave out such as "SKU: K-7" and "Our part no.: 4711"."""
    kept: list[Token] = []
    for token in tokens:
        label = _code_label_length(kept) if any(map(str.isdigit, token.text)) else 0
        if label:
            del kept[-label:]
        else:
            kept.append(token)
    return kept


def _code_label_length(tokens: list[Token]) -> int:
    """How many of the last tokens name a kind of code, with its colon. 0 if they do not."""
    if not tokens or not tokens[-1].text.endswith(":"):
        return 0
    shortest = 2 if tokens[-1].text == ":" else 1
    for length in range(shortest, min(shortest + 1, len(tokens)) + 1):
        if role_of(Cell(tokens[-length:]).text) == Role.CODE:
            has_owner = len(tokens) > length and tokens[-length - 1].text.lower() in _OWNERS
            return length + 1 if has_owner else length
    return 0
