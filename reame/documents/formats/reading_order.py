"""Put the pieces of text on a page in reading order: a table row by row, and columns of text one after the other."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

T = TypeVar("T")

# In heights of a line.
CELL_GAP = 0.8
BLOCK_GAP = 2.5
PROSE_CHARACTERS = 24
PROSE_LINES = 3


class Piece(NamedTuple):
    """Words on one line with no wide gap between them. `top` grows down the page."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    drawn: int = 0  # Its place in the order in which a PDF draws. A scan has none.

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2


Line = list[Piece]


def text_of_pieces(pieces: Iterable[Piece]) -> str:
    return "\n".join(map(_joined, _ordered(_lines(pieces))))


def _joined(line: Line) -> str:
    gaps = ("\t" if b.left - a.right > CELL_GAP * min(a.height, b.height) else " " for a, b in pairwise(line))
    return line[0].text + "".join(gap + piece.text for gap, piece in zip(gaps, line[1:], strict=True))


def _lines(pieces: Iterable[Piece]) -> list[Line]:
    lines: list[Line] = []
    for piece in sorted(pieces, key=lambda piece: piece.middle):
        first = lines[-1][0] if lines else None
        if first and piece.middle - first.middle <= min(piece.height, first.height) / 2:
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return [sorted(line, key=lambda piece: piece.left) for line in lines]


def _ordered(lines: list[Line]) -> list[Line]:
    ordered: list[Line] = []
    at = 0
    while at < len(lines):
        count, sides = _columns(lines[at:]) or (1, None)
        ordered += [line for side in sides for line in _ordered(_lines(side))] if sides else [lines[at]]
        at += count
    return ordered


def _columns(lines: list[Line]) -> tuple[int, list[list[Piece]]] | None:
    """If two blocks of text stand side by side from the first line on: how many lines they take, and their pieces."""
    first = lines[0]
    # Where the blocks' lines are not level, the gap between them first shows between two lines.
    beside = first if len(first) > 1 else sorted(first + [p for line in lines[1:2] for p in line], key=lambda p: p.left)
    for before, after in pairwise(beside):
        band, divide = _beside_gap(lines, before.right, after.left)
        for block in _drawn_apart(band, divide), band:
            left, right = ([p for line in block for p in line if (p.left < divide) is side] for side in (True, False))
            if len(_lines(left)) < 2 or len(_lines(right)) < 2:
                continue
            if (_is_prose(left) and _is_prose(right)) or (block is not band and not _is_table(block, left, right)):
                return len(block), sorted([left, right], key=lambda side: side[0].drawn)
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
    height, band = min(piece.height for piece in lines[0]), lines[:0]
    for line in lines:
        left, right = start, stop
        for piece in line:
            if piece.right > left and piece.left < right:
                left, right = max((left, piece.left), (piece.right, right), key=lambda gap: gap[1] - gap[0])
        if right - left < CELL_GAP * height or (band and line[0].top - band[-1][0].bottom > BLOCK_GAP * height):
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
    """Some programs draw a table column by column, or a form's captions before its values."""

    def is_caption(piece: Piece) -> bool:
        return piece.text.endswith(":")

    def is_figure(piece: Piece) -> bool:
        return sum(map(str.isdigit, piece.text)) > sum(map(str.isalpha, piece.text))

    on_left = set(left)
    level = [line for line in band if line[0] in on_left and line[-1] not in on_left]
    if len(level) < 0.8 * len(band):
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
