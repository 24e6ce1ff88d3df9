"""Turns a table's cells into the values of fields."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from reame.documents.values_phrases import skeleton
from reame.learning.items.glossary import MONEY_ROLES
from reame.learning.items.lines import Cell
from reame.learning.items.table import Row, Table, cents
from reame.schema.field import Field, Span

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
