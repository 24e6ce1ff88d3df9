"""What reading a file gives: its text, its tables, and where its words stand."""

import itertools
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

PAGE_BREAK = "\n\f\n"

_WORD = re.compile(r"\S+")
_PACKED_BOX = struct.Struct("<4H")
_WHOLE_PAGE = 0xFFFF


class Box(NamedTuple):
    """A rectangle, in fractions of the page as a viewer shows it, from its top left corner."""

    left: float
    top: float
    right: float
    bottom: float


class Word(NamedTuple):
    start: int  # The word is `text[start:end]`.
    end: int
    page: int  # From 1.
    box: Box


class Table(NamedTuple):
    page: int  # From 1.
    rows: list[list[str]]


class Page(msgspec.Struct, array_like=True):
    text: str
    boxes: bytes = b""  # From `pack_boxes`, with a box for each of `text.split()`. Only PDFs and scans have them.


def pack_boxes(boxes: Iterable[tuple[float, float, float, float]]) -> bytes:
    sides = [int(min(max(side, 0), 1) * _WHOLE_PAGE) for box in boxes for side in box]
    return struct.pack(f"<{len(sides)}H", *sides)


@dataclass(frozen=True)
class Document:
    """In the text, a table's row is one line. One tab parts its cells, and an empty cell keeps its tab."""

    pages: list[str]
    omissions: list[str] = field(default_factory=list)  # Why each part that was lost could not be read.
    packed_boxes: list[bytes] = field(default_factory=list, repr=False)  # Each page's `Page.boxes`.
    cache_key: bytes = field(default=b"", repr=False, compare=False)  # Among the stored texts. A text file has none.

    @cached_property
    def text(self) -> str:
        """The page of an offset is `text.count("\\f", 0, offset) + 1`."""
        return PAGE_BREAK.join(self.pages)

    @cached_property
    def tables(self) -> list[Table]:
        """Each run of lines that have the same number of cells, and more than one."""
        tables = []
        for number, page in enumerate(self.pages, 1):
            rows = (line.split("\t") for line in page.split("\n"))
            tables += [Table(number, list(run)) for width, run in itertools.groupby(rows, len) if width > 1]
        return tables

    def words(self, start: int = 0, end: int | None = None) -> list[Word]:
        """Where the words that overlap `text[start:end]` stand. The list is empty but for PDFs and scans."""
        end = len(self.text) if end is None else end
        found: list[Word] = []
        offset = 0
        for number, (page, boxes) in enumerate(zip(self.pages, self.packed_boxes, strict=False), 1):
            if boxes and offset < end and start < offset + len(page):
                found += (word for word in _words(page, boxes, number, offset) if word.start < end and start < word.end)
            offset += len(page) + len(PAGE_BREAK)
        return found


def _words(page: str, boxes: bytes, number: int, offset: int) -> Iterator[Word]:
    for word, sides in zip(_WORD.finditer(page), _PACKED_BOX.iter_unpack(boxes), strict=True):
        yield Word(offset + word.start(), offset + word.end(), number, Box(*(side / _WHOLE_PAGE for side in sides)))
