"""A table as it was read from the text, before its rows are chosen and its columns are given to fields."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reame.learning.items.glossary import Role
from reame.learning.items.lines import Cell, Line


@dataclass
class Column:
    heading: str = ""
    role: Role | None = None


@dataclass
class Row:
    line: Line  # The one with its figures.
    cells: dict[int, Cell]  # By column. Empty cells are left out.
    # The log of the odds that it is an item, by its layout alone.
    odds: float = 0
    # Lines below it that may be the rest of its cells, or notes.
    below: list[dict[int, Cell]] = field(default_factory=list)

    def number(self, column: int | None) -> float | None:
        cell = None if column is None else self.cells.get(column)
        return cell.number if cell else None


@dataclass
class Table:
    columns: list[Column]
    rows: list[Row] = field(default_factory=list)
    # How its columns were told apart.
    is_tabbed: bool = False
    has_headings: bool = False

    def column(self, role: Role) -> int | None:
        return next((at for at, column in enumerate(self.columns) if column.role == role), None)

    def cell(self, row: Row, role: Role) -> Cell | None:
        column = self.column(role)
        return None if column is None else row.cells.get(column)

    def amount(self, row: Row) -> float | None:
        """What the row adds to the table's sum. Money paid out is negative."""
        if (amount := row.number(self.column(Role.AMOUNT))) is not None:
            return amount
        paid_in, paid_out = row.number(self.column(Role.PAID_IN)), row.number(self.column(Role.PAID_OUT))
        if paid_in is None and paid_out is None:
            return None
        return (paid_in or 0) - abs(paid_out or 0)

    def multiplies(self, row: Row) -> bool:
        """Whether its quantity times its price is its amount, which few lines but items' show."""
        quantity, price = row.number(self.column(Role.QUANTITY)), row.number(self.column(Role.PRICE))
        amount = self.amount(row)
        if not quantity or price is None or amount is None:
            return False
        return price == amount == 0 or is_product(
            quantity, price, amount, [row.number(self.column(Role.DISCOUNT)) or 0]
        )

    def balance(self, row: Row) -> float | None:
        cell = self.cell(row, Role.BALANCE)
        if cell is None or cell.number is None:
            return None
        return abs(cell.number) if cell.text.upper().endswith("CR") else cell.number

    def cells_of(self, column: int, rows: list[Row]) -> list[Cell]:
        return [row.cells[column] for row in rows if column in row.cells]


def cents(amount: float) -> int:
    return round(amount * 100)


def is_product(quantity: float, price: float, amount: float, discounts: Sequence[float] = ()) -> bool:
    """Whether quantity × price is the amount, perhaps less one of the `discounts`, which are percentages."""
    gross = abs(quantity * price)
    reduced = [gross * (1 - abs(each) / 100) for each in discounts if 0 < abs(each) < 100]
    if amount and any(abs(each - abs(amount)) < 0.006 for each in reduced):
        return True
    # A printed price is rounded, so a large quantity may miss by more than a cent.
    slack = 0.001 if abs(quantity) == 1 else 0.011 + min(0.005 * abs(quantity), 0.002 * abs(amount))
    return amount != 0 and abs(gross - abs(amount)) <= slack
