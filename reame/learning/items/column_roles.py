"""Settles what each column holds by its cells and by arithmetic, where its heading does not say or misleads."""

from collections.abc import Callable
from itertools import pairwise, permutations

from reame.learning.items.glossary import MONEY_ROLES, NUMBER_ROLES, Role, includes_tax
from reame.learning.items.lines import Cell
from reame.learning.items.table import Row, Table, cents, is_product

SAMPLE_ROWS = 30
MOST_FIGURE_COLUMNS = 8


def settle_roles(table: Table) -> Table:
    """Afterwards at most one column has the role of the description, the quantity, the price or the amount."""
    fullest = max(len(row.cells) for row in table.rows)
    rows = [row for row in table.rows if len(row.cells) > fullest / 2][:SAMPLE_ROWS]
    figures = []
    for at, column in enumerate(table.columns):
        cells = table.cells_of(at, rows)
        if _mostly(cells, lambda cell: cell.date):
            column.role = Role.DATE
        elif _mostly(cells, lambda cell: cell.is_percentage):
            if column.role in (Role.TAX, Role.PRICE) or not column.heading:
                column.role = Role.TAX_RATE
        elif _mostly(cells, lambda cell: cell.figure):
            if at == 0 and column.role in (None, Role.DESCRIPTION) and _counts_up(cells):
                column.role = Role.POSITION
            elif column.role in (None, Role.QUANTITY, Role.PRICE, Role.AMOUNT, Role.UNIT):
                figures.append(at)
        elif column.role in NUMBER_ROLES and (cells or column.role == Role.AMOUNT):
            column.role = None
    _settle_description(table, rows)
    figures = [at for at in figures if table.columns[at].role != Role.DESCRIPTION][-MOST_FIGURE_COLUMNS:]
    _settle_figures(table, rows, figures)
    return table


def _mostly(cells: list[Cell], test: Callable[[Cell], object]) -> bool:
    return sum(bool(test(cell)) for cell in cells) > len(cells) / 2


def _counts_up(cells: list[Cell]) -> bool:
    return len(cells) > 1 and all(cell.number == at for at, cell in enumerate(cells, 1))


def _give(table: Table, role: Role, chosen: int) -> None:
    for column in table.columns:
        if column.role == role:
            column.role = None
    table.columns[chosen].role = role


def _settle_description(table: Table, rows: list[Row]) -> None:
    """Choose between columns such as "Item" and "Description".

    The one with more words is the description, and the other may hold codes.
    """
    named = [at for at, column in enumerate(table.columns) if column.role == Role.DESCRIPTION]
    unnamed = [at for at, column in enumerate(table.columns) if column.role in (None, Role.CODE, Role.POSITION)]
    letters = {
        at: sum(cell.letters for cell in table.cells_of(at, rows) if not cell.figure or at in named)
        for at in named + unnamed
    }
    candidates = [at for at in named if letters[at]] or [at for at in unnamed if letters[at] >= 3 * len(rows)]
    if not candidates:
        return
    chosen = max(candidates, key=lambda at: letters[at])
    _give(table, Role.DESCRIPTION, chosen)
    for at in range(chosen):
        has_digits = _mostly(table.cells_of(at, rows), lambda cell: sum(map(str.isdigit, cell.text)) >= 2)
        if at in named and has_digits:
            table.columns[at].role = Role.CODE


def _settle_figures(table: Table, rows: list[Row], figures: list[int]) -> None:
    roles = [column.role for column in table.columns]
    if product := _product_columns(table, rows, figures):
        for role, at in zip((Role.QUANTITY, Role.PRICE, Role.AMOUNT), product, strict=True):
            _give(table, role, at)
        return
    money = [
        at for at in figures if _mostly(table.cells_of(at, rows), lambda cell: cell.figure and cell.figure.is_money)
    ]
    unnamed = [at for at in money if roles[at] is None]
    if len(unnamed) >= 2 and Role.BALANCE not in roles and _settle_balance(table, rows, unnamed):
        return
    amounts = [at for at in figures if roles[at] == Role.AMOUNT]
    net = [at for at in amounts if includes_tax(table.columns[at].heading) is False]
    if amounts:
        _give(table, Role.AMOUNT, (net or amounts)[-1])
    elif not any(role in MONEY_ROLES for role in roles):
        prices = [at for at in figures if roles[at] == Role.PRICE and "unit" not in table.columns[at].heading.lower()]
        if unnamed or prices:
            _give(table, Role.AMOUNT, max(unnamed + prices))
    counts = [at for at in figures if table.columns[at].role is None and at not in money]
    if Role.QUANTITY not in roles and len(counts) == 1 and not table.columns[counts[0]].heading:
        table.columns[counts[0]].role = Role.QUANTITY


def _product_columns(table: Table, rows: list[Row], figures: list[int]) -> tuple[int, ...] | None:
    """The quantity, the price and the amount, if the first two multiply to the third in most rows."""
    best, best_score = None, 0.0
    numbers = {at: [row.number(at) for row in rows] for at in figures}
    for trio in permutations(figures, 3):
        roles = [table.columns[at].role for at in trio]
        wanted = (Role.QUANTITY, Role.PRICE, Role.AMOUNT)
        if trio[2] < max(trio[:2]) or Role.QUANTITY in roles[1:] or roles[0] in (Role.PRICE, Role.AMOUNT):
            continue
        if table.column(Role.QUANTITY) is not None and roles[0] != Role.QUANTITY:
            continue
        if roles[2] != Role.AMOUNT and any(table.columns[at].role == Role.AMOUNT for at in figures if at not in trio):
            continue
        full = [(q, p, a) for q, p, a in zip(*(numbers[at] for at in trio), strict=True) if q and p and a]
        right = sum(is_product(*each) for each in full)
        if not right or right < len(full) / 2:
            continue
        agreeing = sum(role == own for role, own in zip(roles, wanted, strict=True))
        is_whole = all(quantity == int(quantity) for quantity, _, _ in full)
        score = right + 0.3 * agreeing + 0.1 * is_whole + 0.01 * (trio[0] < trio[1])
        if score > best_score:
            best, best_score = trio, score
    return best


def _settle_balance(table: Table, rows: list[Row], money: list[int]) -> bool:
    """Mark the last column as a balance if it moves by the others' figures, and those as paid in and paid out."""
    *others, last = money
    moves: dict[int, list[int]] = {at: [] for at in others}
    for before, row in pairwise(rows):
        step = cents((row.number(last) or 0) - (before.number(last) or 0))
        for at in others:
            if step and abs(step) == abs(cents(row.number(at) or 0)):
                moves[at].append(step)
    if sum(map(len, moves.values())) < max(2, len(rows) / 2):
        return False
    table.columns[last].role = Role.BALANCE
    for at, steps in moves.items():
        if len(others) == 1:
            table.columns[at].role = Role.AMOUNT
        elif steps:
            table.columns[at].role = Role.PAID_IN if sum(steps) > 0 else Role.PAID_OUT
    return True
