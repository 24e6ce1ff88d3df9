"""Checks whether a list's items add up to an amount that the document prints."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from reame.documents.values import as_number
from reame.learning.items.glossary import Role, Summary, names_tax, summary_of
from reame.learning.items.lines import Cell, Line, lines_of
from reame.learning.items.matching import field_role
from reame.learning.items.scoring import Item, flat_items
from reame.learning.items.table import cents
from reame.schema.field import Field

MOST_SUMMARY_LINES = 40


def list_adds_up(value: Any, field: Field, text: str, locale: str | None) -> bool | None:
    """Whether the value of a list of objects adds up to an amount in the text. None if there is nothing to add."""
    items = flat_items(value, field)
    return adds_up(items, field.children, lines_of(text, locale)) if items else None


def adds_up(items: Sequence[Item], fields: Sequence[Field], lines: Sequence[Line]) -> bool | None:
    """Whether the items add up to an amount in the lines. None if there is nothing to add.

    It needs only the items' values, so it can check the model's lists and a person's too.
    """
    names = {field.name: field_role(field) for field in fields if field.kind == "number"}
    columns = {name: [as_number(item.get(name)) for item in items] for name in names}
    filled = {name: [number or 0 for number in column] for name, column in columns.items() if set(column) - {None}}
    by_role = {role: [filled[name] for name in filled if names[name] == role] for role in (*Role, None)}
    known = list(_money_columns(by_role))
    printed = _Printed(lines)
    for column in known or by_role[None]:
        amounts = [cents(number) for number in column]
        if printed.has_sum(amounts) or any(_moves_balance(amounts, balances) for balances in by_role[Role.BALANCE]):
            return True
    paid_in, paid_out = by_role[Role.PAID_IN], by_role[Role.PAID_OUT]
    if paid_in and paid_out and all(printed.has_sum(list(map(cents, each[0]))) for each in (paid_in, paid_out)):
        return True
    return False if known else None


def money_of(item: Item, fields: Sequence[Field]) -> list[Any]:
    """The item's price and amounts, where it has them."""
    roles = Role.AMOUNT, Role.PRICE, Role.PAID_IN, Role.PAID_OUT
    names = [field.name for field in fields if field.kind == "number" and field_role(field) in roles]
    return [item[name] for name in names if item.get(name) is not None]


def _money_columns(by_role: dict[Role | None, list[list[float]]]) -> Iterator[list[float]]:
    yield from by_role[Role.AMOUNT]
    paid_in, paid_out = by_role[Role.PAID_IN], by_role[Role.PAID_OUT]
    if paid_in and paid_out:
        yield [credit - abs(debit) for credit, debit in zip(paid_in[0], paid_out[0], strict=True)]
    else:
        yield from paid_in + paid_out
    if not by_role[Role.AMOUNT]:
        for prices in by_role[Role.PRICE]:
            yield prices
            for quantities in by_role[Role.QUANTITY]:
                yield [(quantity or 1) * price for quantity, price in zip(quantities, prices, strict=True)]


def _moves_balance(amounts: list[int], balances: list[float]) -> bool:
    """Whether each item's balance is the one before it with its amount, from the top down or from the bottom up."""
    steps = [abs(cents(after - before)) for before, after in pairwise(balances)]
    sizes = list(map(abs, amounts))
    return bool(steps) and steps in (sizes[1:], sizes[:-1])


class _Printed:
    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines_with: Counter[int] = Counter()
        self._taxes: list[int] = []
        self._balances: list[int] = []
        self._totals: set[int] = set()
        for line in lines:
            figures = [token for token in line.tokens if token.is_money]
            if not figures and line.tokens[-1].kind == "number" and line.tokens[-1].after_gap:
                figures = line.tokens[-1:]
            if not figures:
                continue
            amounts = [abs(cents(token.number)) for token in figures]
            self._lines_with.update(set(amounts))
            label = " ".join(token.text for token in line.tokens if token.kind == "word")
            summary, share = summary_of(label)
            if summary == Summary.TAX or names_tax(label):
                self._taxes.append(amounts[-1])
            if summary == Summary.TOTAL and share >= 0.3:
                self._totals.update(amounts)
            if summary == Summary.CARRIED or "balance" in label.lower():
                self._balances.append(cents(Cell(line.tokens[line.tokens.index(figures[-1]) :]).number or 0))

    def has_sum(self, amounts: list[int]) -> bool:
        """Whether the sum is printed on a line that is no item's: as it is, with tax, or as a change of balance."""
        total = abs(sum(amounts))
        if self._lines_with[total] > sum(abs(amount) == total for amount in amounts):
            return True
        taxes = self._taxes[-MOST_SUMMARY_LINES:]
        if total and any(tax and total + tax in self._totals for tax in (*taxes, *accumulate(taxes))):
            return True
        first, last = self._balances[:MOST_SUMMARY_LINES], self._balances[-MOST_SUMMARY_LINES:]
        return bool(total) and any(abs(closing - opening) == total for opening in first for closing in last)
