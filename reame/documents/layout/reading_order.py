"""Part a page into blocks in reading order: columns of text come one after the other, and a table stays whole."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

from reame.documents.layout.columns import ends_heading, is_heading, table_length
from reame.documents.layout.lines import CELL_GAP, Line, Piece, Rules, lines_of, pitch

T = TypeVar("T")

BLOCK_PITCH = 3.5  # In heights of a line.
PROSE_CHARACTERS = 24
PROSE_LINES = 3


def blocks_of(lines: list[Line], rules: Rules, leftwards: bool) -> list[list[Line]]:
    """`leftwards` says that the page's script runs from right to left."""
    blocks: list[list[Line]] = [[]]
    tables = _clear_tables(lines, rules)
    at = 0
    while at < len(lines):
        rest = lines[at:]
        before_table = min((start - at for start in tables if start >= at), default=len(rest))
        if count := tables.get(at, 0):
            blocks[-1] += rest[:count]
        elif found := _side_by_side(rest, before_table):
            count, sides = found
            for side in sorted(sides[::-1] if leftwards else sides, key=lambda side: side[0].drawn):
                blocks += blocks_of(lines_of(side), rules, leftwards)
            blocks.append([])
        else:
            count = 1
            blocks[-1].append(rest[0])
        at += count
    return [block for block in blocks if block]


def _clear_tables(lines: list[Line], rules: Rules) -> dict[int, int]:
    """Each one's length, by its first line."""
    tables, at = {}, 0
    while at < len(lines):
        if length := _clear_table_length(lines[at:], rules):
            tables[at] = length
        at += length or 1
    return tables


def _clear_table_length(lines: list[Line], rules: Rules) -> int:
    """The lines of a table that starts here and shows itself by its figures or its borders, or 0.

    Its wrapped cells would otherwise be taken for blocks that stand side by side.
    """
    first = lines[0]
    if len(first) < 2:
        return 0
    is_bordered = rules.is_between(first[0].right, first[1].left, first[0].middle)
    has_heading = is_heading(first) or ends_heading(lines[:2]) or ends_heading(lines[:3])
    if not (is_bordered or has_heading or _has_figures(first)):
        return 0
    table = lines[: table_length(lines)]
    if is_bordered and any(rules.is_below(upper[0], lower[0].middle) for upper, lower in pairwise(table)):
        return len(table)
    return len(table) if any(map(_has_figures, table[1:])) else 0


def _has_figures(line: Line) -> bool:
    """Whether it has two, or an amount at the end of a row of cells."""
    if len(line) < 3 or any(piece.text.endswith(":") for piece in line):
        return False
    last = line[-1]
    is_amount = last.is_figure and last.text.count(".") + last.text.count(",") == 1
    return is_amount or sum(piece.is_figure for piece in line) > 1


def _side_by_side(lines: list[Line], before_table: int) -> tuple[int, list[list[Piece]]] | None:
    """Find two blocks of text that stand side by side from the first line on.

    Returns how many lines they take, and their pieces. Only columns of prose go on past the start of a table.
    """
    first = lines[0]
    # Where the blocks' lines are not level, the gap between them first shows between two lines.
    beside = first if len(first) > 1 else sorted(first + [p for line in lines[1:2] for p in line], key=lambda p: p.left)
    for before, after in pairwise(beside):
        if after.left <= before.right:
            continue
        band, divide = _beside_gap(lines, before.right, after.left)
        if len(band) < 2:
            continue
        drawn_apart = _drawn_apart(band[:before_table], divide)
        for block in (each for each in (drawn_apart, band) if len(each) > 1):
            left, right = ([p for line in block for p in line if (p.left < divide) is side] for side in (True, False))
            if len(lines_of(left)) < 2 or len(lines_of(right)) < 2:
                continue
            if (_is_prose(left) and _is_prose(right)) or (block is not band and not _is_table(block, left, right)):
                return len(block), [left, right]
    return None


def _drawn_apart(band: list[Line], divide: float) -> list[Line]:
    """The first lines, for as long as all of one side was drawn before any of the other."""
    left: list[int] = []
    right: list[int] = []
    for count, line in enumerate(band):
        for piece in line:
            (left if piece.left < divide else right).append(piece.drawn)
        if left and right and max(left) >= min(right) and max(right) >= min(left):
            return band[:count]
    return band[:]


def _beside_gap(lines: list[Line], start: float, stop: float) -> tuple[list[Line], float]:
    """The first lines, for as long as they leave some of a gap open, and the middle of what is left of it."""
    height = min(piece.height for piece in lines[0])
    band: list[Line] = []
    for line in lines:
        left, right = start, stop
        for piece in line:
            if piece.right > left and piece.left < right:
                left, right = max((left, piece.left), (piece.right, right), key=lambda gap: gap[1] - gap[0])
        if right - left < CELL_GAP * height or (band and pitch(band[-1], line) > BLOCK_PITCH):
            break
        start, stop = left, right
        band.append(line)
    return band, (start + stop) / 2


def _is_prose(side: list[Piece]) -> bool:
    """Long lines that carry on a sentence, as a table's cells do not."""
    texts = [piece.text for piece in side]
    carrying = [text for text in texts if len(text) >= PROSE_CHARACTERS and text[0].isalpha() and not text[0].isupper()]
    return len(carrying) >= PROSE_LINES and 3 * sum(map(len, carrying)) > sum(map(len, texts))


def _is_table(band: list[Line], left: list[Piece], right: list[Piece]) -> bool:
    """Whether two blocks side by side are one table or form, which some programs draw column by column."""

    def is_caption(piece: Piece) -> bool:
        return piece.text.endswith(":")

    def is_figure(piece: Piece) -> bool:
        return sum(map(str.isdigit, piece.text)) > sum(map(str.isalpha, piece.text))

    on_left = set(left)
    level = [line for line in band if line[0] in on_left and line[-1] not in on_left]
    # A form's fields may be empty, but each value has its caption.
    is_form = _mostly(left, is_caption) and all(line[0] in on_left and is_caption(line[0]) for line in level)
    if len(level) < 0.8 * (len(lines_of(right)) if is_form else len(band)):
        return False
    cells = [[piece for piece in line if piece not in on_left] for line in level]
    if _mostly(cells, lambda row: ":" in row[0].text and not is_figure(row[0])):
        return False
    return (
        _mostly(level, lambda line: len(line) > 2)
        or _mostly(left, is_caption)
        or any(_mostly(side, is_figure) for side in (left, right))
    )


def _mostly(items: Sequence[T], test: Callable[[T], bool]) -> bool:
    return 2 * sum(map(test, items)) >= len(items)
