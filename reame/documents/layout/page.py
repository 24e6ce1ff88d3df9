"""Write out a page's text, with a box for each of its words."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from reame.documents.document import Page, pack_boxes
from reame.documents.layout import direction
from reame.documents.layout.lines import Piece, Rules, Word, lines_of_words
from reame.documents.layout.reading_order import blocks_of
from reame.documents.layout.rows import rows_of

# A line that ends so goes on with no space: after a hyphen, and in Thai, Chinese and Japanese.
_ENDS_WITHIN_WORD = re.compile(r"(?:\w-|[\u0e00-\u0e7f\u3000-\u9fff])$")
_TICK_BOX = re.compile("[☐☑☒]")


class Layer(NamedTuple):
    """Words that run the same way. A note up the margin, or a watermark, is a layer of its own."""

    words: list[Word]
    rules: Rules = Rules()


def page_of(layers: Iterable[Layer]) -> Page:
    rows = [row for layer in layers for row in _rows(layer)]
    text = "\n".join("\t".join(" ".join([word.text for word in cell]) for cell in row) for row in rows)
    words = [word for row in rows for cell in row for word in cell]
    if _TICK_BOX.search(text):
        text = _with_ticks_spelt(text)
        words = [word for word in words for _ in _with_ticks_spelt(word.text).split()]
    return Page(text, pack_boxes([word.box for word in words]))


def _with_ticks_spelt(text: str) -> str:
    """Write tick boxes as `[x]` and `[ ]`, as the other formats do, with a space on each side."""
    text = re.sub(r"(?<=\S)(?=[☐☑☒])|(?<=[☐☑☒])(?=\S)", " ", text)
    return _TICK_BOX.sub(lambda box: "[ ]" if box[0] == "☐" else "[x]", text)


def _rows(layer: Layer) -> list[list[list[Word]]]:
    letters = "".join([word.text for word in layer.words])
    is_mixed = bool(direction.RIGHT_TO_LEFT.search(letters))
    is_leftwards = is_mixed and direction.runs_leftwards(letters)
    rows = []
    for block in blocks_of(lines_of_words(layer.words, layer.rules), layer.rules, is_leftwards):
        for table in rows_of(block, layer.rules):
            if is_mixed:
                text = "".join(piece.text for row in table for cell in row for piece in cell)
                leftwards = direction.runs_leftwards(text) if any(map(str.isalpha, text)) else is_leftwards
                table = [[_read(cell, leftwards) for cell in (row[::-1] if leftwards else row)] for row in table]
            rows += [[_unwrapped(cell) for cell in row] for row in table]
    return rows


def _read(cell: list[Piece], leftwards: bool) -> list[Piece]:
    return [Piece(direction.in_reading_order(piece.words, leftwards)) for piece in cell]


def _unwrapped(cell: list[Piece]) -> list[Word]:
    words: list[Word] = []
    for piece in cell:
        if words and _ENDS_WITHIN_WORD.search(words[-1].text):
            words[-1:] = [words[-1].glued_to(piece.words[0]), *piece.words[1:]]
        else:
            words += piece.words
    return words
