"""Reads the tables whose columns are marked by headings or by tabs, across pages."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from reame.learning.items.column_roles import settle_roles
from reame.learning.items.glossary import MONEY_ROLES, NUMBER_ROLES, Role, plain_words, role_of
from reame.learning.items.headings import Heading, as_headings, headings_of, place
from reame.learning.items.lines import Cell, Line
from reame.learning.items.table import Column, Row, Table

WORST_FIT = 1.9
MOST_HEADING_LINES = 5


def headed_tables(lines: Sequence[Line], is_known: Callable[[str], bool]) -> list[Table]:
    """A table goes on under the same headings, and on a later page where lines have as many cells as it has."""
    readers: dict[tuple[str, ...], _TableReader] = {}
    by_width: dict[int, _TableReader] = {}
    current: _TableReader | None = None
    for line in lines:
        line = _with_line_above(lines, line, is_known)
        headings = headings_of(line, is_known)
        if current and current.takes_as_headings(line, headings):
            continue
        if headings is None and line.columns > 1 and not (current and current.goes_on_with(line)):
            earlier = by_width.get(line.columns)
            if earlier and earlier.goes_on_with(line):
                current = earlier
            elif _starts_grid(lines, line):
                headings = _unknown_headings(lines, line)
                if current and current.is_open(line):
                    current.add(line)  # It may be a row that has lost its empty cells.
                current = None if headings else _TableReader([Heading("", at, at) for at in range(line.columns)], line)
                if current:
                    readers[(str(line.index),)] = by_width[line.columns] = current
        if headings:
            key = tuple(plain_words(heading.text) for heading in headings if heading.text)
            current = readers.setdefault(key, _TableReader(headings, line))
            current.start_again(headings, line)
            by_width[line.columns] = current
        elif current:
            current.add(line)
    return [settle_roles(reader.table) for reader in readers.values() if reader.table.rows]


def _with_line_above(lines: Sequence[Line], line: Line, is_known: Callable[[str], bool]) -> Line:
    """Rejoin a line of headings that a wide gap broke in two, if the halves have as many cells as the next line."""
    if not 0 < line.index < len(lines) - 1 or line.columns == 1:
        return line
    above = lines[line.index - 1]
    if above.columns + line.columns != lines[line.index + 1].columns:
        return line
    if not all(is_known(cell.text) and not cell.figure for cell in above.cells + line.cells):
        return line
    moved = [replace(token, column=above.columns + token.column) for token in line.tokens]
    return replace(line, tokens=above.tokens + moved, columns=above.columns + line.columns)


def _starts_grid(lines: Sequence[Line], line: Line) -> bool:
    following = lines[line.index + 1 : line.index + 2]
    return bool(following) and following[0].columns == line.columns and not line.cells[0].text.endswith(":")


def _unknown_headings(lines: Sequence[Line], line: Line) -> list[Heading] | None:
    """Words above figures are headings, in any language."""
    has_figures = [any(cell.figure or cell.date for cell in each.cells) for each in (line, lines[line.index + 1])]
    return as_headings(line, line.cells) if has_figures == [False, True] and len(line.cells) > 1 else None


class _TableReader:
    def __init__(self, headings: list[Heading], line: Line) -> None:
        columns = [Column(heading.text, heading.role) for heading in headings]
        self.table = Table(columns, is_tabbed=line.columns > 1, has_headings=any(each.text for each in headings))
        self._headings = headings
        self._heading_line = self._last = line
        self._above: dict[int, Cell] = {}  # The last line, if it had no figures.
        self._can_continue = False  # Whether the last line was a row, or a line below one.

    def start_again(self, headings: list[Heading], line: Line) -> None:
        """Take the places of repeated headings, which may differ from page to page."""
        if len(headings) != len(self._headings):
            return
        for own, new in zip(self._headings, headings, strict=True):
            own.left, own.right = new.left, new.right
        self._heading_line = self._last = line
        self._above, self._can_continue = {}, False

    def is_open(self, line: Line) -> bool:
        return self._last.index == line.index - 1

    def goes_on_with(self, line: Line) -> bool:
        if self.table.is_tabbed and line.columns == len(self._headings):
            return self.table.has_headings or line.index - self._last.index <= 3 or line.page > self._last.page
        if not self.table.has_headings or not self.is_open(line):
            return False
        return place(line, self._headings, self.table.is_tabbed)[1] <= WORST_FIT

    def takes_as_headings(self, line: Line, headings: list[Heading] | None) -> bool:
        """Join the next line of headings that are wrapped. Words where figures belong give it away."""
        is_next = self.is_open(line) and not self._can_continue and not self._above and self.table.has_headings
        if not is_next or line.index - self._heading_line.index >= MOST_HEADING_LINES:
            return False
        if any(token.kind != "word" for token in line.tokens) or (
            self.table.is_tabbed and line.columns != len(self._headings)
        ):
            return False
        if headings and sum(bool(each.text) for each in headings) > sum(bool(each.text) for each in self._headings):
            return False
        blank = [Heading("", each.left, each.right) for each in self._headings]
        cells = place(line, blank, self.table.is_tabbed)[0]
        is_over_figures = any(self._headings[column].role in NUMBER_ROLES for column in cells)
        if not cells or not (is_over_figures or all(role_of(cell.text) for cell in cells.values())):
            return False
        if not self.table.rows:
            for column, cell in cells.items():
                heading = self._headings[column]
                heading.text = f"{heading.text} {cell.text}".strip()
                self.table.columns[column] = Column(heading.text, heading.role)
        self._last = line
        return True

    def add(self, line: Line) -> None:
        cells, cost = place(line, self._headings, self.table.is_tabbed)
        is_whole = self.table.is_tabbed and line.columns == len(self._headings)
        is_next = self.is_open(line) and line.page == self._last.page
        if not is_next:
            self._above, self._can_continue = {}, False
        if cost > WORST_FIT or not cells or not (is_whole or self.table.has_headings):
            return
        if self._is_row(cells):
            self._add_row(line, cells, cost, is_whole)
        else:
            is_aligned = is_whole or line.columns == 1
            if self._can_continue and is_aligned and not line.after_blank:
                self.table.rows[-1].below.append(cells)
            else:
                self._can_continue = False
            self._above = cells
        self._last = line

    def _roles(self, cells: dict[int, Cell]) -> set[Role | None]:
        """The roles of the columns in which the line has figures."""
        return {self.table.columns[column].role for column, cell in cells.items() if cell.figure}

    def _is_row(self, cells: dict[int, Cell]) -> bool:
        has_figure = any(cell.figure or cell.date for cell in cells.values())
        if any(column.role in (*MONEY_ROLES, Role.PRICE, Role.QUANTITY) for column in self.table.columns):
            is_full = has_figure and len(cells) >= max(3, 0.7 * len(self._headings))
            return is_full or any(role in NUMBER_ROLES for role in self._roles(cells))
        return len(cells) >= 2 and (0 in cells or has_figure)

    def _add_row(self, line: Line, cells: dict[int, Cell], cost: float, is_whole: bool) -> None:
        rows = self.table.rows
        if self._can_continue and not self._above and self._completes(rows[-1], cells):
            rows[-1].cells = cells | rows[-1].cells
            rows[-1].below.append({column: cell for column, cell in cells.items() if not cell.figure})
            return
        row = Row(line, cells, odds=-cost / 2)
        if self._above and self._starts(self._above, cells):
            if self._can_continue and rows[-1].below:
                rows[-1].below.pop()
            row.cells = cells | self._above
            row.below.append({column: cell for column, cell in cells.items() if column in self._above})
        if self.table.is_tabbed and not is_whole:
            row.odds -= 0.5
        rows.append(row)
        self._above, self._can_continue = {}, True

    def _completes(self, row: Row, cells: dict[int, Cell]) -> bool:
        """Whether the line holds the amount that the row above lacks, and no figure that it has."""
        had, has = self._roles(row.cells) & set(NUMBER_ROLES), self._roles(cells) & set(NUMBER_ROLES)
        return Role.AMOUNT in has and not had & has and bool(had - {Role.BALANCE})

    def _starts(self, above: dict[int, Cell], cells: dict[int, Cell]) -> bool:
        """Whether the line above starts the row: it has the description or the first cell that the row lacks."""
        description = self.table.column(Role.DESCRIPTION)
        if description not in above:
            return False
        return description not in cells or (0 in above and 0 not in cells and description != 0)
