"""Group a page's words into pieces, and the pieces into lines. Places grow to the right and down the page."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# In heights of a line.
CELL_GAP = 0.8
TOUCHING = 0.06
OVERPRINT_SHIFT = 0.2

TICKED, UNTICKED = "☒", "☐"

Rectangle = tuple[float, float, float, float]  # Left, top, right and bottom.

_CURRENCY_SIGN = re.compile(r"[A-Z]{0,2}[$£¥\u20a0-\u20bf]")
# A count, an amount or a date, with its sign and unit. A year or a long number may just as well end a wrapped text.
_FIGURE = re.compile(
    r"(?!(?:19|20)\d\d$|\d{7,}$)(?:[A-Z]{1,3} ?(?=\d+[.,]\d))?\W{0,3}\d[\d.,'\u2019 /-]*(?:[^\W\d]{1,4}[.²³]?)?\W{0,3}"
)


class Word(NamedTuple):
    """A word and its place. Its sides are those on a page that is turned until the word is upright."""

    text: str  # From left to right, whatever its script.
    left: float
    top: float
    right: float
    bottom: float
    box: Rectangle  # In fractions of the page as a viewer shows it.
    drawn: int = 0  # Its place in the order in which a PDF draws. A scan's words all have the same.
    font: int = 0

    def glued_to(self, other: "Word") -> "Word":
        first, second = self.box, other.box
        box = min(first[0], second[0]), min(first[1], second[1]), max(first[2], second[2]), max(first[3], second[3])
        return self._replace(text=self.text + other.text, right=max(self.right, other.right), box=box)


class Piece:
    """Words on one line with no wide gap between them, from left to right."""

    __slots__ = ("drawn", "height", "is_figure", "left", "middle", "right", "text", "words")

    def __init__(self, words: list[Word]) -> None:
        self.words = words
        self.text = " ".join([word.text for word in words])
        self.left, self.right, self.drawn = words[0].left, words[-1].right, words[0].drawn
        first, central = words[0], words[len(words) // 2]
        typical = central if len(central.text) > len(first.text) else first  # Not a bullet or a mark.
        self.height = max(typical.bottom - typical.top, 0.01)
        self.middle = (typical.top + typical.bottom) / 2
        self.is_figure = bool(_FIGURE.fullmatch(self.text))


Line = list[Piece]


class Rules:
    """The straight lines that are drawn on a page, such as a table's borders."""

    def __init__(self, strokes: Iterable[Sequence[float]] = ()) -> None:
        self._across: list[tuple[float, float, float]] = []
        self._down: list[tuple[float, float, float]] = []
        for left, top, right, bottom in strokes:
            if right - left > bottom - top:
                self._across.append(((top + bottom) / 2, left, right))
            else:
                self._down.append(((left + right) / 2, top, bottom))
        self._across.sort()
        self._down.sort()

    def is_below(self, piece: Piece, until: float) -> bool:
        """Whether a rule runs under the piece, above `until`. One that only underlines it does not count."""
        rules = self._across[bisect_right(self._across, (piece.middle,)) : bisect_left(self._across, (until,))]
        centre, width = (piece.left + piece.right) / 2, piece.right - piece.left
        return any(left < centre < right and right - left > width + piece.height / 4 for _, left, right in rules)

    def is_between(self, left: float, right: float, level: float) -> bool:
        if not self._down:
            return False
        rules = self._down[bisect_left(self._down, (left,)) : bisect_left(self._down, (right,))]
        return any(top < level < bottom for _, top, bottom in rules)


def lines_of_words(words: Iterable[Word], rules: Rules) -> list[Line]:
    return [_with_near_pieces_joined(line, rules) for line in lines_of(_pieces(words, rules))]


def lines_of(pieces: Iterable[Piece]) -> list[Line]:
    lines: list[Line] = []
    for piece in sorted(pieces, key=lambda piece: piece.middle):
        first = lines[-1][0] if lines else None
        if first and piece.middle - first.middle <= min(piece.height, first.height) / 2:
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return [sorted(line, key=lambda piece: piece.left) for line in lines]


def pitch(upper: Line, lower: Line) -> float:
    """How far one line stands below another, in heights of a line."""
    return 2 * (lower[0].middle - upper[0].middle) / (upper[0].height + lower[0].height)


def _pieces(words: Iterable[Word], rules: Rules) -> list[Piece]:
    """Words that were drawn one after the other stay together, even where other text runs into them."""
    runs: list[list[Word]] = []
    last = None
    for word in words:
        if last and _follows(last, word, rules):
            runs[-1].append(word)
        else:
            runs.append([word])
        last = word
    return [Piece(run) for run in runs]


def _follows(last: Word, word: Word, rules: Rules) -> bool:
    height = max(last.bottom - last.top, word.bottom - word.top)
    return (
        -OVERPRINT_SHIFT * height < word.left - last.right <= CELL_GAP * height
        and abs(word.top + word.bottom - last.top - last.bottom) <= 0.8 * height
        and not rules.is_between(last.right, word.left, (word.top + word.bottom) / 2)
    )


def _with_near_pieces_joined(line: Line, rules: Rules) -> Line:
    joined = line[:1]
    for piece in line[1:]:
        last = joined[-1]
        is_near = piece.left - last.right <= CELL_GAP * min(last.height, piece.height)
        # Accounts set the sign at the left of its cell, and the amount at the right.
        is_one_amount = piece.is_figure and piece.text[-1].isdigit() and _CURRENCY_SIGN.fullmatch(last.text)
        # A tick box has borders of its own, and belongs to the caption beside it.
        is_ticks_caption = last.words[-1].text in (UNTICKED, TICKED, "☑") and piece.left - last.right < 2 * piece.height
        is_ruled = rules.is_between(last.right, piece.left, piece.middle)
        if is_ticks_caption or ((is_near or is_one_amount) and not is_ruled):
            joined[-1] = _joined(last, piece)
        else:
            joined.append(piece)
    return joined


def _joined(first: Piece, second: Piece) -> Piece:
    """Text that is printed twice, for bold or for a shadow, counts once."""
    shift = OVERPRINT_SHIFT * first.height
    new = [
        word
        for word in second.words
        if not any(word.text in old.text and old.left - shift < word.left < old.right - shift for old in first.words)
    ]
    if not new:
        return first
    last = first.words[-1]
    if abs(new[0].left - last.right) < TOUCHING * first.height and new[0].drawn != last.drawn:
        return Piece([*first.words[:-1], last.glued_to(new[0]), *new[1:]])
    joined = Piece(first.words + new)
    joined.right = max(first.right, second.right)
    return joined
