"""Tells a line of column headings from other lines, and puts a line's cells under those headings."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from reame.learning.items.glossary import NUMBER_ROLES, UNITS, Role, plain_words, role_of
from reame.learning.items.lines import Cell, Line, Token

LONGEST_HEADING, MOST_GUESSED_COLUMNS = 45, 30
# What it costs to put a cell under a heading, in units of one clear mistake.
WRONG_TYPE, PER_CHARACTER_OFF, FARTHEST_OFF, JOINING_CELLS, PARTING_WORDS = 1.0, 0.06, 1.2, 0.5, 0.2


@dataclass
class Heading:
    text: str
    left: int  # In characters from the line's start, or in tabs.
    right: int

    @property
    def role(self) -> Role | None:
        return role_of(self.text)


def headings_of(line: Line, is_known: Callable[[str], bool]) -> list[Heading] | None:
    """The line as headings, if it has no figures and enough of its cells are words for columns."""
    if any(token.is_money or token.kind == "date" for token in line.tokens):
        return None
    cells = line.cells if line.columns > 1 else [part for cell in line.cells for part in _parted(cell)]
    if len(cells) < 2 or any(cell.figure for cell in cells):
        return None
    known = sum(len(cell.text) <= LONGEST_HEADING and is_known(cell.text) for cell in cells)
    if known < 2 or known < 0.4 * len(cells) or (len(cells) == 2 and cells[0].text.endswith(":")):
        return None
    return as_headings(line, cells)


def as_headings(line: Line, cells: Sequence[Cell]) -> list[Heading]:
    if line.columns == 1:
        return [Heading(cell.text, *_extent(cell, line)) for cell in cells]
    texts = {cell.tokens[0].column: cell.text for cell in cells}
    return [Heading(texts.get(column, ""), column, column) for column in range(line.columns)]


def _parted(cell: Cell) -> list[Cell]:
    """Headings with one space between them, such as "Qty Unit price Amount", each on its own."""
    groups: list[list[Token]] = []
    for token in cell.tokens:
        if not groups or _starts_heading(Cell(groups[-1]).text, token.text):
            groups.append([])
        groups[-1].append(token)
    return [Cell(group) for group in groups] if len(cell.tokens) <= 10 else [cell]


def _starts_heading(before: str, word: str) -> bool:
    first, second = role_of(before), role_of(word)
    if first is None or second is None or first == second or word.islower():
        return False
    main = (Role.DESCRIPTION, Role.QUANTITY, Role.PRICE, Role.AMOUNT, Role.DATE, Role.BALANCE)
    pairs = ("total price", "price total", "transaction date", "value date", "item total", "item price", "ext price")
    return first in main and second in main and plain_words(f"{before} {word}") not in pairs


def _extent(cell: Cell, line: Line) -> tuple[int, int]:
    return cell.tokens[0].start - line.start, cell.tokens[-1].end - line.start


def place(line: Line, headings: Sequence[Heading], is_tabbed: bool) -> tuple[dict[int, Cell], float]:
    """The line's cells by column, and how badly they fit there."""
    if is_tabbed and line.columns == len(headings):
        cells = {cell.tokens[0].column: cell for cell in line.cells if not cell.is_dash}
        if not _is_shifted(cells, headings):
            return cells, 0
    by_position = not is_tabbed and line.columns == 1
    pieces = [piece for cell in line.cells for piece in _pieces(cell)] if by_position else line.cells
    if len(pieces) > 2 * len(headings) + 2 or len(headings) > MOST_GUESSED_COLUMNS:
        return {}, math.inf
    costs = [[_type_cost(piece, heading) for heading in headings] for piece in pieces]
    for at, piece in enumerate(pieces):
        for column, heading in enumerate(headings):
            if by_position:
                left, right = _extent(piece, line)
                distance = max(0, heading.left - right + 1, left - heading.right + 1)
                costs[at][column] += min(FARTHEST_OFF, PER_CHARACTER_OFF * distance)
            elif piece.figure:  # Where cells are missing, figures keep to the right and words to the left.
                costs[at][column] += 0.02 * abs(len(headings) - column - (len(pieces) - at))
            else:
                costs[at][column] += 0.02 * abs(column - at)
    columns, cost = _cheapest_order(pieces, headings, costs)
    tokens: dict[int, list[Token]] = {}
    for piece, column in zip(pieces, columns, strict=True):
        tokens.setdefault(column, []).extend(piece.tokens)
    cells = {column: Cell(own) for column, own in tokens.items()}
    return {column: cell for column, cell in cells.items() if not cell.is_dash}, cost


def _is_shifted(cells: dict[int, Cell], headings: Sequence[Heading]) -> bool:
    """Whether a row with figures has its description under a heading for numbers, though its tabs are as many."""
    roles = [heading.role for heading in headings]
    if Role.DESCRIPTION not in roles or roles.index(Role.DESCRIPTION) in cells:
        return False
    has_words = any(roles[column] in NUMBER_ROLES and cell.letters > 8 for column, cell in cells.items())
    return has_words and sum(cell.figure is not None for cell in cells.values()) >= 2


def _pieces(cell: Cell) -> list[Cell]:
    """Split the figures at a cell's ends into pieces of their own, since a single space may part columns too."""
    groups: list[list[Token]] = []
    for token in cell.tokens:
        last = groups[-1][-1] if groups else None
        if last is None:
            joins = False
        elif token.kind == "word":
            is_unit = token.is_currency or token.text in ("%", "CR", "DR") or token.text.lower() in UNITS
            joins = last.kind == "word" or (last.kind == "number" and is_unit)
        else:
            joins = last.is_currency and len(groups[-1]) == 1
        if joins:
            groups[-1].append(token)
        else:
            groups.append([token])
    if len(groups) > 6:
        groups[1:-4] = [[token for group in groups[1:-4] for token in group]]
    return [Cell(group) for group in groups]


def _type_cost(piece: Cell, heading: Heading) -> float:
    role, figure = heading.role, piece.figure
    if role is None or piece.is_dash:
        return 0.15
    if role == Role.DATE:
        return 0 if piece.date else WRONG_TYPE / 2
    if role == Role.POSITION:
        return 0 if figure and not figure.is_money else WRONG_TYPE
    if role not in NUMBER_ROLES:
        if figure:
            return WRONG_TYPE if figure.is_money else 0.25
        return 0 if role == Role.DESCRIPTION else 0.1
    if figure is None:
        return 2 * WRONG_TYPE if len(piece.text) > 3 else WRONG_TYPE / 2
    if piece.is_percentage:
        return 0 if role in (Role.TAX_RATE, Role.TAX, Role.DISCOUNT) else WRONG_TYPE
    if role == Role.QUANTITY:
        return 0.3 if figure.is_money else 0
    return 0 if figure.decimals or figure.currency else 0.3


def _cheapest_order(
    pieces: Sequence[Cell], headings: Sequence[Heading], costs: list[list[float]]
) -> tuple[list[int], float]:
    """A column for each piece, from left to right. Neighbours may share one."""
    paths = [(cost, [column]) for column, cost in enumerate(costs[0])]
    for piece, own in zip(pieces[1:], costs[1:], strict=True):
        after_gap = piece.tokens[0].after_gap
        extended = []
        for column, heading in enumerate(headings):
            if heading.role in (*NUMBER_ROLES, Role.POSITION) and piece.figure:
                staying = 2 * WRONG_TYPE
            else:
                staying = JOINING_CELLS if after_gap else 0
            moving = 0 if after_gap else PARTING_WORDS
            options = [(cost + moving, path) for cost, path in paths[:column]]
            cost, path = min([*options, (paths[column][0] + staying, paths[column][1])])
            extended.append((cost + own[column], [*path, column]))
        paths = extended
    cost, path = min(paths)
    return path, cost
