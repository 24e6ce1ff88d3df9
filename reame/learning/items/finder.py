"""Finds the items of a list of objects: reads every table, and keeps the one that suits the fields best."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from reame.learning.items.conventions import Conventions
from reame.learning.items.glossary import MONEY_ROLES, Role, Summary, role_of, summary_of
from reame.learning.items.headed_tables import headed_tables
from reame.learning.items.lines import Cell, Line, lines_of
from reame.learning.items.matching import Matcher
from reame.learning.items.priced_lines import priced_table, unpriced_tables
from reame.learning.items.rows import PrintedAmounts, Run, choose_rows
from reame.learning.items.sums import adds_up
from reame.learning.items.table import Row, Table
from reame.learning.items.text_cells import whole_cells
from reame.learning.items.values import Value, number_value, signed_amounts, value_of
from reame.schema.field import Field, Span

NO_EXAMPLES = Conventions()
_ZERO_IF_EMPTY = (Role.PAID_IN, Role.PAID_OUT, Role.DISCOUNT)


class Found(NamedTuple):
    items: list[dict[str, Any]]
    spans: list[dict[str, tuple[Span, ...]]]  # For each item, where its printed values stand.
    adds_up: bool | None
    confidence: float


@dataclass
class Candidate:
    table: Table
    run: Run
    columns: dict[str, int]
    items: list[dict[str, Value]]
    score: float

    @property
    def values(self) -> list[dict[str, Any]]:
        return [{name: value.value for name, value in item.items()} for item in self.items]


def find_items(
    text: str, fields: Sequence[Field], conventions: Conventions = NO_EXAMPLES, locale: str | None = None
) -> Found | None:
    """Find the items in a text. None if it has no table or run of like lines for these fields, as in prose."""
    return Finder(lines_of(text, locale), fields).find(conventions)


class Finder:
    """One text's tables, which are read once however many conventions are tried on them."""

    def __init__(self, lines: Sequence[Line], fields: Sequence[Field]) -> None:
        self.lines, self._fields = lines, fields
        self._printed = PrintedAmounts(lines)
        attachments = (line.index for line in lines if line.tokens[0].text == "Attachment:")
        self._first_attachment = next(attachments, len(lines))
        self._tables: dict[str, list[Table]] = {}  # By the headings that were learnt.

    def find(self, conventions: Conventions) -> Found | None:
        best = self.best_candidate(conventions)
        if best is None:
            return None
        items = best.values
        spans = [{name: value.spans for name, value in item.items() if value.spans} for item in best.items]
        agrees = adds_up(items, self._fields, self.lines)
        confidence = conventions.confidences[str(agrees).lower()]
        if len(items) < len(best.run.rows) and not agrees:  # A row that lacked a needed value may be a lost item.
            confidence /= 2
        return Found(items, spans, agrees, confidence)

    def best_candidate(self, conventions: Conventions) -> Candidate | None:
        matcher, key = Matcher(self._fields, conventions), str(conventions.headings)
        if key not in self._tables:
            self._tables[key] = list(_tables(self.lines, matcher))
        candidates = []
        for table in self._tables[key]:
            run = choose_rows(table, self._printed, conventions)
            if run and (candidate := _candidate(table, run, matcher, conventions)):
                candidates.append(candidate)
        # What is attached to an invoice, such as a timesheet, may have a longer table than the invoice itself.
        own = [each for each in candidates if each.run.rows[0].line.index < self._first_attachment]
        if any(each.run.adds_up and each.table.has_headings for each in own):
            candidates = own
        return max(candidates, key=lambda candidate: candidate.score, default=None)


def _tables(lines: Sequence[Line], matcher: Matcher) -> Iterator[Table]:
    yield from headed_tables(lines, matcher.is_heading)
    wants_code = Role.CODE in matcher.roles.values()
    yield priced_table(lines, wants_code)
    yield from unpriced_tables(lines, wants_code)


def _candidate(table: Table, run: Run, matcher: Matcher, conventions: Conventions) -> Candidate | None:
    matched = matcher.columns(table, run.rows)
    columns = {name: column for name, (column, _) in matched.items()}
    reader = _ColumnReader(table, run.rows, conventions)
    values = {
        field.name: reader.read(field, matcher.roles[field.name], columns.get(field.name)) for field in matcher.fields
    }
    printed = [name for name, column in values.items() if any(value and value.spans for value in column)]
    needed = [field.name for field in matcher.fields if field.required and not field.nullable]
    if len(printed) < min(2, len(matcher.fields)) or len(set(needed) - set(printed)) > len(needed) / 2:
        return None
    items = []
    for at in range(len(run.rows)):
        if item := _item(matcher, {name: column[at] for name, column in values.items()}):
            items.append(item)
    if len(items) <= len(run.rows) / 2:
        return None
    fits = [min(1, matched[name][1]) if name in matched else 0.8 for name in printed]
    fit = sum(each * (1 if name in needed else 0.5) for name, each in zip(printed, fits, strict=True))
    score = 1.5 * fit + _shape_score(table, run, matcher) * len(items) / len(run.rows)
    return Candidate(table, run, columns, items, score)


def _shape_score(table: Table, run: Run, matcher: Matcher) -> float:
    """How much it looks like the document's main table, whatever the fields."""
    score = 2 * math.log(1 + len(run.rows)) + 2.5 * run.adds_up
    if Role.DESCRIPTION in matcher.roles.values():
        score += 1.5 * sum(map(table.multiplies, run.rows)) / len(run.rows)
    if table.has_headings:
        misfit = sum(row.odds for row in run.rows) / len(run.rows)
        is_named = len(table.columns) > 2 or all(role_of(column.heading) for column in table.columns)
        score += 4 * misfit + (1.5 if table.is_tabbed and is_named else 0.4)
    elif table.is_tabbed:
        score -= 0.3
    labels = [table.cell(row, Role.DESCRIPTION) for row in run.rows[:10]]
    taxes = sum(label is not None and summary_of(label.text)[0] == Summary.TAX for label in labels)
    if taxes > len(labels) / 2 and Role.DESCRIPTION in matcher.roles.values():
        score -= 4
    return score


def _item(matcher: Matcher, values: dict[str, Value | None]) -> dict[str, Value] | None:
    """Make an item of a row's values. None if the schema needs a value that the row lacks."""
    item = {}
    for field in matcher.fields:
        if value := values[field.name]:
            item[field.name] = value
        elif field.nullable:
            item[field.name] = Value(None)
        elif not field.required:
            continue
        elif field.kind == "text":
            item[field.name] = Value("")
        elif field.kind == "number" and matcher.roles[field.name] in _ZERO_IF_EMPTY:
            item[field.name] = Value(0)
        else:
            return None
    return item


class _ColumnReader:
    """Gives a field's value in each row: from its column, or worked out from the other columns."""

    def __init__(self, table: Table, rows: list[Row], conventions: Conventions) -> None:
        self._table, self._rows, self._conventions = table, rows, conventions

    def read(self, field: Field, role: Role | None, column: int | None) -> list[Value | None]:
        if field.kind == "number" and role in MONEY_ROLES and self._needs_signs(role, column):
            return [self._money(field, role, amount) for amount in signed_amounts(self._table, self._rows)]
        if column is None:
            cells: list[Cell | None] = [None] * len(self._rows)
        elif field.kind == "text":
            cells = whole_cells(self._table, self._rows, column, self._conventions)
        else:
            cells = [row.cells.get(column) for row in self._rows]
        values: list[Value | None] = []
        for row, cell in zip(self._rows, cells, strict=True):
            if cell:
                values.append(value_of(field, cell))
            elif role == Role.DATE and column == 0 and values:
                values.append(values[-1])  # A statement prints a day's date once.
            else:
                values.append(self._worked_out(field, role, row))
        return values

    def _needs_signs(self, role: Role | None, column: int | None) -> bool:
        """Whether the table parts money in from money out otherwise than the fields do, or may have lost that."""
        table = self._table
        has_two = table.column(Role.PAID_IN) is not None and table.column(Role.PAID_OUT) is not None
        has_balances = any(table.balance(row) is not None for row in self._rows)
        is_unmarked = has_balances and all((table.amount(row) or 0) >= 0 for row in self._rows)
        if role == Role.AMOUNT:
            return (column is None and has_two) or is_unmarked
        if column is None:
            return table.column(Role.AMOUNT) is not None and table.column(Role.QUANTITY) not in self._rows[0].cells
        return False

    def _money(self, field: Field, role: Role | None, signed: Value | None) -> Value | None:
        if signed is None:
            return None
        amount = signed.value
        if role != Role.AMOUNT:
            is_own = (amount < 0) == (role == Role.PAID_OUT)
            return number_value(field, abs(amount), signed.spans) if is_own else None
        by_sign = {"of balance": amount, "opposite": -amount, "none": abs(amount)}
        return number_value(field, by_sign[self._conventions.sign], signed.spans)

    def _worked_out(self, field: Field, role: Role | None, row: Row) -> Value | None:
        if role in (Role.UNIT, Role.CURRENCY) and field.kind in ("text", "choice"):
            mark = self._mark(row, role)
            return value_of(field, mark) if mark else None
        is_needed = field.required and not field.nullable
        if field.kind != "number" or not (is_needed or (role == Role.QUANTITY and self._conventions.assumes_one)):
            return None
        quantity, price = (row.number(self._table.column(each)) for each in (Role.QUANTITY, Role.PRICE))
        amount = self._table.amount(row)
        if role == Role.QUANTITY and amount is not None:
            return number_value(field, round(amount / price, 3) if price else 1)
        if role == Role.PRICE and amount is not None:
            return number_value(field, round(amount / (quantity or 1), 4))
        if role == Role.AMOUNT and price is not None and quantity is not None:
            return number_value(field, round(price * quantity, 2))
        return None

    def _mark(self, row: Row, role: Role | None) -> Cell | None:
        """The unit beside the quantity, or the currency beside the amount."""
        cell = self._table.cell(row, Role.QUANTITY if role == Role.UNIT else Role.AMOUNT)
        return cell.mark if cell else None
