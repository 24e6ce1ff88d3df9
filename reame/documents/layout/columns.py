"""Find how far a table reaches, where its columns are, and which column each piece is in."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from reame.documents.layout.lines import Line, Piece, pitch

# What ends a table: a pitch, in heights of a line, or so many lines in a row that have one piece.
LONGEST_PITCH, MOST_LONE_LINES = 5.0, 15
# Two columns are often only captions and their values, so they end sooner.
LONGEST_PITCH_OF_PAIRS, MOST_LONE_LINES_OF_PAIRS = 3.0, 5
HEADING_CHARACTERS = 40
NARROW_GUTTER = 0.4  # In heights of a line. A space is narrower.

Cells = dict[int, Piece]  # A line's pieces, by column.


@dataclass
class Column:
    left: float
    right: float


def is_heading(line: Line) -> bool:
    """Whether it could name the columns of a table."""
    if len(line) < 3 or any(piece.is_figure or len(piece.text) > HEADING_CHARACTERS for piece in line):
        return False
    return 2 * sum(any(map(str.isdigit, piece.text)) for piece in line) < len(line)


def table_length(lines: Sequence[Line]) -> int:
    """How many lines share the first one's columns, up to the last that has several pieces."""
    columns = [Column(piece.left, piece.right) for piece in lines[0]]
    length = 1
    for at in range(1, len(lines)):
        line, distance = lines[at], pitch(lines[at - 1], lines[at])
        if len(columns) > 2:
            has_ended = distance > LONGEST_PITCH or at - length > MOST_LONE_LINES
        else:
            has_ended = distance > LONGEST_PITCH_OF_PAIRS or at - length > MOST_LONE_LINES_OF_PAIRS
        if has_ended or (len(line) > 1 and not _fits(columns, line, distance)):
            break
        if len(line) > 1:
            _take_in(columns, line)
            length = at + 1
    return length


def columns_of(lines: Sequence[Line]) -> list[Column]:
    """The fullest lines count first, since a piece of another line may span several columns."""
    fullest, *others = sorted(lines, key=len, reverse=True)
    columns = [Column(piece.left, piece.right) for piece in fullest]
    for line in others:
        if len(line) > 1:
            _take_in(columns, line)
    if is_heading(lines[0]) and len(columns) > len(lines[0]):
        _join_headings_to_their_cells(columns, lines)
    return columns


def cells_of(line: Line, columns: list[Column]) -> Cells:
    """A piece that spans several columns is in the first of them."""
    cells: Cells = {}
    pieces = [part for piece in line for part in _parted_at_gutters(piece, columns)]
    for piece in pieces:
        under = overlapped(columns, piece) or [_nearest(columns, piece)]
        free = [number for number in under if number > max(cells, default=-1)]
        if not free:
            last = max(cells)
            cells[last] = Piece(cells[last].words + piece.words)
        elif piece.is_figure and piece is pieces[-1]:  # A total in large type reaches out to the left.
            cells[free[-1]] = piece
        else:
            cells[free[0]] = piece
    return cells


def overlapped(columns: list[Column], piece: Piece) -> list[int]:
    left, right = piece.left, piece.right
    return [number for number, column in enumerate(columns) if column.left < right and left < column.right]


def _nearest(columns: list[Column], piece: Piece) -> int:
    distances = [max(column.left - piece.right, piece.left - column.right) for column in columns]
    return distances.index(min(distances))


def _own_columns(under: list[list[int]]) -> list[int | None]:
    """For each piece, the one column that it overlaps, if no other piece of its line does."""
    taken = [number for numbers in under for number in numbers]
    return [numbers[0] if len(numbers) == 1 and taken.count(numbers[0]) == 1 else None for numbers in under]


def _fits(columns: list[Column], line: Line, distance: float) -> bool:
    under = [overlapped(columns, piece) for piece in line]
    aligned = sum(number is not None for number in _own_columns(under))
    if distance < 0.75:  # Cells that are centred beside a wrapped one.
        return all(len(numbers) < 2 for numbers in under)
    if is_heading(line) and (aligned < len(line) - 1 or len(line) > len(columns) or distance > 3):
        return False
    if len(columns) == 2:
        return aligned == 2
    # Headings may stand at the left of their columns, and figures at the right.
    in_gutters = sum(not numbers for numbers in under)
    return 2 * aligned >= len(line) or (aligned > 0 and aligned + in_gutters == len(line) <= len(columns))


def _take_in(columns: list[Column], line: Line) -> None:
    """Widen the columns to hold the line's pieces, and add one for a piece that stands in none."""
    under = [overlapped(columns, piece) for piece in line]
    # The caption of a total stands anywhere, and says nothing of the columns.
    if len(line) == 2 and len(columns) > 2 and line[1].is_figure and not line[0].is_figure:
        return
    for piece, numbers, own in zip(line, under, _own_columns(under), strict=True):
        if own is not None:
            columns[own] = Column(min(columns[own].left, piece.left), max(columns[own].right, piece.right))
        elif not numbers:
            columns.append(Column(piece.left, piece.right))
    columns.sort(key=lambda column: column.left)


def _join_headings_to_their_cells(columns: list[Column], lines: Sequence[Line]) -> None:
    """A column that has only a heading is one with a neighbour that has none."""
    headed = {number for piece in lines[0] for number in overlapped(columns, piece)}
    full_lines = [line for line in lines[1:] if len(line) > 2] or lines[1:]
    filled = {number for line in full_lines for piece in line for number in overlapped(columns, piece)}
    only_heading, only_cells = headed - filled, filled - headed
    joined: list[Column] = []
    is_taken = False
    for number, column in enumerate(columns):
        pair = {number - 1, number}
        is_taken = not is_taken and bool(pair & only_heading and pair & only_cells)
        if is_taken:
            joined[-1].right = column.right
        else:
            joined.append(column)
    columns[:] = joined


def _parted_at_gutters(piece: Piece, columns: list[Column]) -> list[Piece]:
    """Two cells may stand so close that they were taken for one piece."""
    if len(piece.words) == 1 or len(under := overlapped(columns, piece)) < 2:
        return [piece]
    for before, after in pairwise(columns[number] for number in under):
        gaps = [
            (word.left - last.right, at)
            for at, (last, word) in enumerate(pairwise(piece.words), 1)
            if last.right <= after.left and word.left >= before.right
        ]
        for gap, at in sorted(gaps, reverse=True):
            head, tail = Piece(piece.words[:at]), Piece(piece.words[at:])
            were_drawn_apart = head.words[-1].drawn != tail.drawn and _is_flush(head, before)
            are_cells = _is_flush(tail, after) and (were_drawn_apart or head.is_figure or tail.is_figure)
            if are_cells or gap > NARROW_GUTTER * piece.height:
                return [head, *_parted_at_gutters(tail, columns)]
    return [piece]


def _is_flush(piece: Piece, column: Column) -> bool:
    return min(abs(piece.left - column.left), abs(piece.right - column.right)) < 0.1 * piece.height
