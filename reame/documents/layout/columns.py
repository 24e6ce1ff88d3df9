"""Find how far a table reaches, where its columns are, and which column each piece is in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from reame.documents.layout.lines import Line, Piece, pitch

# What ends a table: a pitch, in heights of a line, or so many lines in a row that have one piece.
LONGEST_PITCH, MOST_LONE_LINES = 5.0, 15
# Two columns are often only captions and their values, so they end sooner.
LONGEST_PITCH_OF_PAIRS, MOST_LONE_LINES_OF_PAIRS = 3.0, 5
HEADING_CHARACTERS, HEADING_LINES = 40, 6
HEADING_WORDS, HEADING_PITCH = 3, 1.4  # On one line of a heading that wraps, and between its lines.
STAGGERED = 0.75  # Up to this pitch, a line stands beside the one above rather than under it.
NARROW_GUTTER = 0.4  # In heights of a line. A space is narrower.

_DIGIT_OR_COLON = re.compile(r"[\d:]")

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


def ends_heading(lines: Sequence[Line]) -> bool:
    """Whether the last line names the columns, and those above it hold the first words of names that wrap."""
    if not 1 < len(lines) <= HEADING_LINES // 2 or not is_heading(lines[-1]):
        return False
    if any(pitch(upper, lower) > HEADING_PITCH for upper, lower in pairwise(lines)):
        return False
    above = [piece for line in lines[:-1] for piece in line]
    if any(len(piece.words) > HEADING_WORDS or _DIGIT_OR_COLON.search(piece.text) for piece in above):
        return False
    names = [Column(piece.left, piece.right) for piece in lines[-1]]
    is_staggered = pitch(lines[-2], lines[-1]) <= STAGGERED
    return is_staggered or all(len(overlapped(names, piece)) == 1 for piece in above)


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
        if has_ended:
            break
        if len(line) > 1:
            if not (_fits(columns, line, distance, at > length) or ends_heading(lines[: at + 1])):
                break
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
    for upper, lower in pairwise(lines):  # A heading that wraps, beside centred ones, may have no cells below it.
        if len(lower) == 1 and pitch(upper, lower) <= STAGGERED and not overlapped(columns, lower[0]):
            _take_in(columns, lower)
    headings = list(takewhile(lambda line: not any(piece.is_figure for piece in line), lines[:HEADING_LINES]))
    if len(headings) in (len(lines), HEADING_LINES):  # A table of words.
        headings = headings[:1]
    if any(map(is_heading, headings)):
        _join_cells_to_their_headings(columns, headings, lines[len(headings) :])
    return columns


def cells_of(line: Line, columns: list[Column]) -> Cells:
    """A piece that spans several columns is in the first of them."""
    cells: Cells = {}
    pieces = [part for piece in line for part in _parted_at_gutters(piece, columns, line)]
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


def _fits(columns: list[Column], line: Line, distance: float, is_after_lone_line: bool) -> bool:
    under = [overlapped(columns, piece) for piece in line]
    aligned = sum(number is not None for number in _own_columns(under))
    # Cells that are centred beside a wrapped one.
    if distance <= STAGGERED and not (is_heading(line) and is_after_lone_line):
        return 2 * sum(len(numbers) < 2 for numbers in under) > len(line)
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


def _join_cells_to_their_headings(columns: list[Column], headings: Sequence[Line], lines: Sequence[Line]) -> None:
    """Merge a column that has no heading into a neighbour whose heading has no cells of its own."""
    full_lines = [line for line in lines if len(line) > 2] or lines
    for column in columns.copy():
        number = columns.index(column)
        headed = {each for line in headings for piece in line for each in overlapped(columns, piece)}
        if number in headed:
            continue
        places = [(piece, overlapped(columns, piece)) for line in full_lines for piece in line]
        filled = {each for _, under in places if number not in under for each in under}
        # Figures stand to the right of their heading, and words to the left.
        has_figures = any(piece.is_figure for piece, under in places if number in under)
        neighbours = [number - 1, number + 1] if has_figures else [number + 1, number - 1]
        if free := [columns[each] for each in neighbours if each in headed - filled]:
            free[0].left, free[0].right = min(free[0].left, column.left), max(free[0].right, column.right)
            del columns[number]


def _parted_at_gutters(piece: Piece, columns: list[Column], line: Line) -> list[Piece]:
    """Split a piece at the gaps between columns, since two close cells may have been taken for one piece."""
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
            if are_cells or gap > NARROW_GUTTER * piece.height or (is_heading(line) and _is_flush(head, before)):
                return [head, *_parted_at_gutters(tail, columns, line)]
    return [piece]


def _is_flush(piece: Piece, column: Column) -> bool:
    return min(abs(piece.left - column.left), abs(piece.right - column.right)) < 0.1 * piece.height
