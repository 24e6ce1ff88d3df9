"""Turns a table's cells into the values of fields."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from reame.documents.values_phrases import skeleton
from reame.learning.items.conventions import Conventions
from reame.learning.items.glossary import MONEY_ROLES, Role
from reame.learning.items.lines import Cell
from reame.learning.items.table import Row, Table, cents
from reame.schema.field import Field, Span

_NOTE = re.compile(r"[-–•*] |[^:]{1,40}[^\d:]: ?\S|[^:]{1,40}:$|.*\d[.,]\d\d(?![\d.])")
# As in "Lamp Discount: 2.00" or "Laptop Serial: X1234567", when a cell's lines were joined.
_CLOSING_NOTE = re.compile(r" [^\W\d_]{4,} ?: ?(?:\d+[.,]\d{2,}|(?=\S*\d)\S{7,})\Z")
_RUNS_ON = re.compile(r"(?:[-,/&]| [a-zäöüéà]{1,4})\Z")
_LEADING_CODE = re.compile(r"\*?\w*\d{4,}\w*")
_YES_AND_NO = {"yes": True, "ja": True, "oui": True, "no": False, "nein": False, "non": False}


class Value(NamedTuple):
    value: Any
    spans: tuple[Span, ...] = ()  # Empty for a value that is worked out, and not printed.


def choice_of(field: Field, text: str) -> Any:
    wanted = skeleton(text)
    for choice in field.choices:
        is_word_for_it = isinstance(choice, bool) and _YES_AND_NO.get(wanted) is choice
        if is_word_for_it or (choice is not None and skeleton(str(choice)) == wanted):
            return choice
    return None


def number_value(field: Field, number: float | None, spans: tuple[Span, ...] = ()) -> Value | None:
    if number is None or (field.is_integer and number != int(number)):
        return None
    return Value(int(number) if field.is_integer else number, spans)


def value_of(field: Field, cell: Cell) -> Value | None:
    if field.kind == "number":
        return number_value(field, cell.number, (cell.figure.value_span,)) if cell.figure else None
    if field.kind == "date":
        return Value(cell.date.date, (cell.date.value_span,)) if cell.date else None
    value = choice_of(field, cell.text) if field.kind == "choice" else cell.text
    return None if value is None else Value(value, cell.spans)


def whole_cells(table: Table, rows: Sequence[Row], column: int, conventions: Conventions) -> list[Cell | None]:
    """A column of text, with the lines that continue each cell."""
    lines = [cells[column] for row in table.rows for cells in (row.cells, *row.below) if column in cells]
    width = max((len(cell.text) for cell in lines), default=0)
    cells: list[Cell | None] = []
    for row in rows:
        if (last := row.cells.get(column)) is None:
            cells.append(None)
            continue
        tokens = list(last.tokens)
        for below in row.below:
            cell = below.get(column)
            if cell is None or not _continues(last, cell, width, table.is_tabbed, conventions):
                break
            tokens += cell.tokens
            last = cell
        cell = Cell(tokens)
        cells.append(_trimmed(cell, conventions) if table.columns[column].role == Role.DESCRIPTION else cell)
    return cells


def _continues(last: Cell, cell: Cell, width: int, is_tabbed: bool, conventions: Conventions) -> bool:
    if conventions.wrapping != "by width":
        return conventions.wrapping == "all"
    # Documents' wrapped cells come joined, so between tabs a further line is a note, unless the words run on.
    if is_tabbed and not (cell.text[0].islower() or _RUNS_ON.search(last.text)):
        return False
    would_not_fit = len(last.text) + 1 + len(cell.tokens[0].text) > 0.9 * width
    return would_not_fit and not _NOTE.match(cell.text)


def _trimmed(cell: Cell, conventions: Conventions) -> Cell:
    tokens = cell.tokens
    if len(tokens) > 1 and len(tokens[0].text) <= 2 and tokens[0].text.isupper() and tokens[1].after_gap:
        tokens = tokens[1:]  # A tax flag.
    if note := _CLOSING_NOTE.search(Cell(tokens).text):
        tokens = tokens[: -len(note[0].split())] or tokens
    if not conventions.keeps_codes and len(tokens) > 1 and _LEADING_CODE.fullmatch(tokens[0].text):
        tokens = tokens[1:]
    if not conventions.keeps_details:
        colon = next((at for at, token in enumerate(tokens) if token.text.endswith(":")), len(tokens))
        tokens = tokens[: colon + 1]
    return Cell(tokens)


def signed_amounts(table: Table, rows: Sequence[Row]) -> list[Value | None]:
    """Each row's money, negative if it was paid out. The balance tells that where the column does not."""
    wanted = {id(row) for row in rows}
    # A statement may start with its oldest row or its newest.
    steps = max(_balance_steps(table, table.rows, wanted), _balance_steps(table, table.rows[::-1], wanted), key=len)
    amounts: list[Value | None] = []
    for row in rows:
        amount = steps.get(id(row), table.amount(row))
        cells = [table.cell(row, role) for role in MONEY_ROLES]
        spans = tuple(cell.figure.value_span for cell in cells if cell and cell.figure and cell.number)
        amounts.append(None if amount is None else Value(amount, spans))
    return amounts


def _balance_steps(table: Table, rows: Sequence[Row], items: set[int]) -> dict[int, float]:
    """The signed amount of each row whose balance differs from the one before by its amount."""
    steps: dict[int, float] = {}
    before: float | None = None
    for row in rows:
        amount, after = table.amount(row), table.balance(row)
        if amount and before is not None and after is not None and cents(abs(after - before)) == cents(abs(amount)):
            steps[id(row)] = math.copysign(amount, after - before)
        is_opening_balance = after is None and id(row) not in items
        before = amount if is_opening_balance else after
    return steps
