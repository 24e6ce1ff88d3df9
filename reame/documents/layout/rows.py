"""Join the lines of a table into rows, so that a wrapped cell is one cell."""

import math
import statistics
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

from reame.documents.layout.columns import (
    HEADING_WORDS,
    STAGGERED,
    Cells,
    cells_of,
    columns_of,
    is_heading,
    overlapped,
    table_length,
)
from reame.documents.layout.lines import Line, Piece, Rules, pitch

# Pitches, in heights of a line.
LONGEST_IN_CELL = 1.75
LONGEST_TO_NOTE = 2.5
CLEARLY_LESS, CLEARLY_LESS_IN_SCAN = 0.15, 0.3

SAME_SIZE, SAME_SIZE_IN_SCAN = 0.88, 0.7
MOST_ABOVE, MOST_BELOW = 4, 12  # Lines with one piece that may be part of the first row, and of the last.
FULL_WIDTH = 0.65  # Of the room that a column has. A shorter line was not wrapped.

Row = list[list[Piece]]  # Each cell's pieces, from the top down.


def rows_of(lines: list[Line], rules: Rules) -> Iterator[list[Row]]:
    """Each table's rows. A line that is in no table comes alone, as one row."""
    lines, done = _with_centred_figures_raised(lines), 0
    for start, end in _tables(lines):
        # The first row's cells may start above its first line with several pieces, and the last row's may go on below.
        first, last = start, end
        while first > max(done, start - MOST_ABOVE) and _is_lone_and_near(lines, first - 1, first):
            first -= 1
        while last < min(len(lines), end + MOST_BELOW) and _is_lone_and_near(lines, last, last):
            last += 1
        table = _Table(lines[first:last], range(start - first, end - first), rules)
        groups = table.groups()
        yield from map(_alone, lines[done : first + groups[0].start])
        yield [row for group in groups for row in _with_notes_below(table.row(group))]
        done = first + groups[-1].stop
    yield from map(_alone, lines[done:])


def _with_centred_figures_raised(lines: list[Line]) -> list[Line]:
    """Move a lone amount that stands halfway down a wrapped cell up to the line above, so that it is in a row."""
    raised = lines[:1]
    for line in lines[1:]:
        above, piece = raised[-1], line[0]
        is_beside = piece.left > above[-1].right and pitch(above, line) <= STAGGERED
        if len(above) == len(line) == 1 and piece.is_figure and is_beside:
            raised[-1] = [*above, piece]
        else:
            raised.append(line)
    return raised


def _alone(line: Line) -> list[Row]:
    return [[[piece] for piece in line]]


def _is_lone_and_near(lines: list[Line], at: int, boundary: int) -> bool:
    return len(lines[at]) == 1 and pitch(lines[boundary - 1], lines[boundary]) <= LONGEST_TO_NOTE


def _tables(lines: list[Line]) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(lines):
        if len(lines[start]) == 1:
            start += 1
            continue
        end = start + table_length(lines[start:])
        yield start, end
        start = end


class _Table:
    """Boundary `n` is the one between line `n` and the line above it."""

    def __init__(self, lines: list[Line], body: range, rules: Rules) -> None:
        """`body` runs from the first line with several pieces to the last."""
        self._lines, self._body = lines, body
        self._columns = columns_of(lines[body.start : body.stop])
        self._cells = [cells_of(line, self._columns) for line in lines]
        self._pitches = [math.inf]  # A ruled boundary is as wide as can be.
        for upper, lower in pairwise(lines):
            is_ruled = all(rules.is_below(piece, lower[0].middle) for piece in upper)
            self._pitches.append(math.inf if is_ruled else pitch(upper, lower))
        self._row_pitch = self._usual_row_pitch()

    def groups(self) -> list[range]:
        """The lines of each row. The nearest lines are joined first."""
        count = len(self._lines)
        starts = set(range(count + 1)) - set(self._boundaries_drawn_across())
        near = [boundary for boundary in range(1, count) if self._pitches[boundary] <= LONGEST_IN_CELL]
        near.sort(key=lambda boundary: (round(self._pitches[boundary], 1), boundary))
        # The second pass is for cells that grow upwards, from a row whose figures stand at its foot.
        for boundary in near + sorted(near, reverse=True):
            if boundary in starts:
                start = next(at for at in range(boundary - 1, -1, -1) if at in starts)
                stop = next(at for at in range(boundary + 1, count + 1) if at in starts)
                if self._are_one_row(start, boundary, stop):
                    starts.remove(boundary)
        groups = [range(start, stop) for start, stop in pairwise(sorted(starts)) if stop > self._body.start]
        return list(takewhile(lambda group: group.start < self._body.stop or self._is_indented(group.start), groups))

    def _is_indented(self, at: int) -> bool:
        """Whether a line below the table starts where a later column does."""
        [(column, piece), *_] = self._cells[at].items()
        return column > 0 and abs(piece.left - self._columns[column].left) < piece.height / 2

    def row(self, group: range) -> Row:
        row: Row = [[] for _ in self._columns]
        for at in group:
            for column, piece in self._cells[at].items():
                row[column].append(piece)
        return row

    def _usual_row_pitch(self) -> float:
        """Between two cells of a column that does not wrap, the widest boundary parts two rows."""
        numbers = range(len(self._columns))
        filled = [[at for at, cells in enumerate(self._cells) if column in cells] for column in numbers]
        figures = [[at for at in filled[column] if self._cells[at][column].is_figure] for column in numbers]
        marks = max(figures, key=len)
        if len(marks) < 2:
            marks = min((places for places in filled if len(places) > 1), key=len, default=[])
        widest = [max(self._pitches[upper + 1 : lower + 1]) for upper, lower in pairwise(marks)]
        return statistics.median_low(widest) if widest else 0.0

    def _boundaries_drawn_across(self) -> Iterator[int]:
        """Yield the line boundaries that lie within a row, judged by the order of drawing.

        Most programs draw a row cell by cell, so a wrapped cell's last line comes before the next cell's first.
        """
        start, latest = 0, -1
        for stop, line in enumerate(self._lines, 1):
            latest = max(latest, *(piece.drawn for piece in line))
            below = self._lines[stop] if stop < len(self._lines) else []
            if below and self._pitches[stop] <= LONGEST_IN_CELL and any(piece.drawn < latest for piece in below):
                continue
            if stop - start > 1 and self._looks_like_one_row(range(start, stop)):
                yield from range(start + 1, stop)
            start, latest = stop, -1

    def _looks_like_one_row(self, group: range) -> bool:
        """Whether lines that were drawn across are one row, and not a table or form drawn column by column."""
        cells = [cell for cell in self.row(group) if cell]
        for cell in cells:
            if sum(piece.is_figure for piece in cell) > 1 or sum(piece.text.endswith(":") for piece in cell) > 1:
                return False
            if any(upper.drawn > lower.drawn for upper, lower in pairwise(cell)):
                return False
        in_order = sorted(cells, key=lambda cell: cell[0].drawn)
        if len(cells) < 2 or any(cell[-1].drawn > after[0].drawn for cell, after in pairwise(in_order)):
            return False
        is_part_of_table = len(group) <= 3 and len(self._lines) > len(group)
        return min(map(len, cells)) == 1 or (is_part_of_table and is_heading(self._lines[group.start]))

    def _are_one_row(self, start: int, boundary: int, stop: int) -> bool:
        above, below = self._cells[start:boundary], self._cells[boundary:stop]
        upper, lower = _nearest_cells(above), _nearest_cells(below[::-1])
        shared = upper.keys() & lower.keys()
        upper_figures, lower_figures = _columns_with_figures(above), _columns_with_figures(below)
        if upper_figures & lower_figures or any(upper[column].text.endswith(":") for column in shared):
            return False
        distance = self._pitches[boundary]
        if distance <= STAGGERED and not self._cells[boundary - 1].keys() & self._cells[boundary].keys():
            return True
        if not shared:  # An amount that is set a line lower than the rest of its row.
            return len(upper) > 1 and lower_figures == lower.keys() == {len(self._columns) - 1}
        if not all(self._can_go_on(upper[column], lower[column]) for column in shared):
            return False
        if any(lower[column].is_figure for column in shared) and lower.keys() != shared:
            return False
        is_tight = self._is_tight(boundary)
        if boundary <= self._body.start or upper.keys() == lower.keys():  # Only headings wrap so.
            is_at_top = start <= self._body.start and any(
                map(is_heading, self._lines[start : max(stop, self._body.start + 1)])
            )
            is_short = all(len(upper[column].words) <= HEADING_WORDS for column in shared)
            return is_tight and is_at_top and is_short and not lower_figures
        if is_tight:
            return len(lower_figures & shared) == 0 or len(lower) == 1
        if upper_figures and lower_figures:
            return False
        return all(self._was_wrapped(upper[column], lower[column], column) for column in shared)

    def _is_tight(self, boundary: int) -> bool:
        """Whether the lines are clearly nearer than rows are. Two columns may be no table, unless they are ruled."""
        if len(self._columns) == 2 and self._row_pitch < math.inf:
            return False
        is_scan = not self._lines[boundary][0].words[0].font
        return self._pitches[boundary] < self._row_pitch - (CLEARLY_LESS_IN_SCAN if is_scan else CLEARLY_LESS)

    def _can_go_on(self, upper: Piece, lower: Piece) -> bool:
        if not _have_same_type(upper, lower):
            return False
        if any(len(overlapped(self._columns, piece)) > 1 for piece in (upper, lower)):
            return False
        shifts = lower.left - upper.left, lower.right - upper.right
        return min(abs(shifts[0]), abs(shifts[1]), abs(sum(shifts) / 2)) < upper.height

    def _was_wrapped(self, upper: Piece, lower: Piece, number: int) -> bool:
        """Whether the lower line's first word had no room on the upper line."""
        is_table = len(self._body) > 1 or _columns_with_figures(self._cells)
        if upper.is_figure or lower.is_figure or not is_table:
            return False
        column, word = self._columns[number], lower.words[0]
        needed = upper.right - upper.left + upper.height / 4 + word.right - word.left
        if needed < column.right - column.left:
            return False
        if lower.text[0].islower() or upper.text.endswith((",", "-", "&")):
            return True
        if len(self._columns) < 3 or number + 1 == len(self._columns) or len(upper.words) == 1:
            return False
        return needed > FULL_WIDTH * (self._columns[number + 1].left - column.left)


def _with_notes_below(row: Row) -> Iterator[Row]:
    """What follows in a cell in other type, or after a blank line, as below a product's name, gets a row of its own."""
    while any(row):
        ends = [
            next((at for at in range(1, len(cell)) if _starts_note(*cell[at - 1 : at + 1])), len(cell)) for cell in row
        ]
        yield [cell[:end] for cell, end in zip(row, ends, strict=True)]
        row = [cell[end:] for cell, end in zip(row, ends, strict=True)]


def _starts_note(upper: Piece, lower: Piece) -> bool:
    return not _have_same_type(upper, lower) or pitch([upper], [lower]) > LONGEST_IN_CELL


def _have_same_type(upper: Piece, lower: Piece) -> bool:
    """Whether two pieces have the same font and size. A scan's words have no font, and their heights are rough."""
    fonts = {word.font for word in upper.words} & {word.font for word in lower.words}
    ratio = min(upper.height, lower.height) / max(upper.height, lower.height)
    return bool(fonts) and ratio >= (SAME_SIZE if any(fonts) else SAME_SIZE_IN_SCAN)


def _nearest_cells(lines: Sequence[Cells]) -> Cells:
    """Each column's piece in the last line that has one."""
    return {column: piece for cells in lines for column, piece in cells.items()}


def _columns_with_figures(lines: Sequence[Cells]) -> set[int]:
    return {column for cells in lines for column, piece in cells.items() if piece.is_figure}
