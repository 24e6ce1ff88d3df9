"""What a sheet holds besides its values, and how far it reaches."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

from reame.errors import InvalidRequest
from reame.tables import limits

Place = tuple[int, int]  # A row and a column, from 0.
NumberFormat = str | int  # A code, or the number of a built-in format.


class Link(NamedTuple):
    first: Place
    last: Place
    target: str


@dataclass
class Survey:
    path: Path
    name: str
    failure: str = ""  # Why it is incomplete.
    is_asked_plain: bool = False  # The prompt gets its values without their formats, as the journals' keys expect.
    formats: defaultdict[int, dict[int, NumberFormat]] = field(default_factory=lambda: defaultdict(dict))  # By row.
    shown: dict[Place, str] = field(default_factory=dict)  # Only .ods stores each cell's text beside its value.
    durations: dict[Place, timedelta] = field(default_factory=dict)  # Calamine gives long ones of .ods as text.
    errors: dict[Place, str] = field(default_factory=dict)
    uncomputed: list[Place] = field(default_factory=list)  # Formulas with no result.
    merged: list[tuple[Place, int]] = field(default_factory=list)  # Each first cell, and how many rows it spans.
    links: list[Link] = field(default_factory=list)
    notes: dict[Place, str] = field(default_factory=dict)
    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    unpacked: int = 0  # The bytes that its cells come to, though the file may store one text or cell for many.
    _cells: int = 0
    _rows: int = 0
    _lowest: Place = (-1, -1)
    _rightmost: Place = (-1, -1)

    def count(self, place: Place, characters: int = 0) -> None:
        """Take note of a cell that is in use."""
        self._cells += 1
        self.unpacked += limits.BYTES_PER_CELL + characters
        if place > self._lowest:
            self._rows += place[0] > self._lowest[0]
            self._lowest = place
        if place[1] > self._rightmost[1]:
            self._rightmost = place
        if self._cells % 10_000 == 0:
            self._check_totals()

    @property
    def _area(self) -> int:
        return (self._lowest[0] + 1) * (self._rightmost[1] + 1)

    def check_size(self) -> None:
        empty_rows = self._lowest[0] + 1 - self._rows
        if empty_rows > limits.EMPTY_ROWS:
            raise self._stray(self._lowest, f"{empty_rows:,} empty rows, and the limit is {limits.EMPTY_ROWS:,}")
        if self._area > max(limits.NEARLY_EMPTY_CELLS, 100 * self._cells):
            fact = f"{self._area:,} cells, nearly all empty, and the limit for that is {limits.NEARLY_EMPTY_CELLS:,}"
            raise self._stray(self._rightmost, fact)
        self._check_totals()

    def _check_totals(self) -> None:
        if self._area > limits.SHEET_CELLS:
            raise self.too_large((self._lowest[0], self._rightmost[1]))
        limits.check_workbook(self.path, self.unpacked)

    def too_large(self, corner: Place) -> limits.OverLimit:
        return limits.OverLimit(
            f"{self.path}, sheet {self.name!r}: it spans {(corner[0] + 1) * (corner[1] + 1):,} cells, from A1 to "
            f"{reference_of(corner)}, and the limit is {limits.SHEET_CELLS:,}. Delete any cell that lies far from the "
            "table, or save the sheet as CSV."
        )

    def _stray(self, place: Place, fact: str) -> limits.OverLimit:
        return limits.OverLimit(
            f"{self.path}, sheet {self.name!r}: the cell {reference_of(place)} lies far from the others. With it the "
            f"sheet has {fact}. Delete that cell."
        )

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Calamine may still read the values, and an odd style must not cost them."""
        try:
            yield
        except InvalidRequest:
            raise
        except Exception as error:
            self.failure = repr(error)


def place_of(reference: str) -> Place:
    letters = reference.rstrip("0123456789")
    column = 0
    for letter in letters:
        column = 26 * column + ord(letter) - ord("A") + 1
    return int(reference[len(letters) :]) - 1, column - 1


def corners_of(reference: str) -> tuple[Place, Place]:
    """The first and last cell of a range such as B2:C9. A single cell is both."""
    cells = re.findall(r"[A-Z]+\d+", reference.replace("$", ""))
    return place_of(cells[0]), place_of(cells[-1])


def reference_of(place: Place) -> str:
    letters, column = "", place[1] + 1
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{place[0] + 1}"


def parse_xml(file: IO[bytes], target: Any) -> None:
    """Call the target's `start`, `data` and `end`. No tree is built, since it would take ten times the file's size."""
    parser = ElementTree.XMLParser(target=target)
    while chunk := file.read(1 << 16):
        parser.feed(chunk)
    parser.close()


def local_name(tag: str) -> str:
    return tag.rpartition("}")[2]
