"""Add what OCR's models pass over: tick boxes, and digits that have a cell to themselves."""

from typing import Any

import numpy as np

from reame.documents.formats import ocr_models
from reame.documents.formats.ocr_marks import Marks
from reame.documents.formats.ocr_models import Corners, Letters, Pixels
from reame.documents.formats.ocr_scripts import is_wide
from reame.documents.layout.lines import TICKED, UNTICKED

SURE = 0.9
FEWEST_LETTERS = 10  # To tell their size by.
CAPTION_GAP = 2.5  # In sides of a box.

Line = tuple[Corners, Letters]


def with_tick_boxes(lines: list[Line], marks: Marks, quarters: int) -> list[Line]:
    """A frame of about a letter's size counts if it has a caption. Chinese has such frames among its characters."""
    if len(marks.letter_sizes) < FEWEST_LETTERS or sum(is_wide(c) for _, each in lines for c in each.text) > len(lines):
        return lines
    size = np.median(marks.letter_sizes)
    for sides, is_ticked in marks.tick_boxes:
        low, high = sides.reshape(2, 2)
        side = high[0] - low[0]
        reach = np.roll([CAPTION_GAP * side, 0], quarters)
        if 0.9 * size < side < 3 * size and _are_overlapped(lines, low - reach, high + reach).any():
            box = Letters(TICKED if is_ticked else UNTICKED, np.array([0.5]), np.ones(1, np.float32))
            lines = [part for line in lines for part in _around(line, low, high)]
            lines.append((_outline(low, high, quarters), box))
    return lines


def lone_digits(pixels: Pixels, lines: list[Line], marks: Marks, quarters: int) -> list[Line]:
    """Each mark of a digit's shape that is level with a line and in none, if it reads as a digit."""
    if not lines or len(marks.letter_sizes) < FEWEST_LETTERS:
        return []
    size, digits = np.median(marks.letter_sizes), []
    for low, high in marks.lone.reshape(-1, 2, 2):
        width, height = (high - low)[:: -1 if quarters % 2 else 1]
        if not (0.8 * size < height < 1.8 * size and 0.2 * height < width < height):
            continue
        middle, reach = (low + high) / 2, np.roll([max(pixels.shape), 0], quarters)
        if _are_overlapped(lines, middle - reach, middle + reach).any() and not _are_overlapped(lines, low, high).any():
            outline = _outline(low - 0.3 * height, high + 0.3 * height, quarters)
            letters = ocr_models.read_line(ocr_models.cut_out(pixels, outline))
            if letters.text.isdigit() and letters.score > SURE:
                digits.append((outline, letters))
    return digits


def _are_overlapped(lines: list[Line], low: Any, high: Any) -> Any:
    corners = np.array([outline for outline, _ in lines]).reshape(-1, 4, 2)
    return ((corners.min(axis=1) < high) & (low < corners.max(axis=1))).all(axis=1)


def _outline(low: Any, high: Any, quarters: int) -> Corners:
    (left, top), (right, bottom) = low, high
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float32)
    return np.roll(corners, -quarters, axis=0)


def _around(line: Line, low: Any, high: Any) -> list[Line]:
    """The parts of a line before a box and after it, without what the box was read as."""
    outline, (text, places, scores) = line
    start, end = (outline[0] + outline[3]) / 2, (outline[1] + outline[2]) / 2
    length, centre = np.linalg.norm(end - start), (low + high) / 2
    place, half = (centre - start) @ (end - start) / length**2, (high[0] - low[0]) / 2 / length
    if not 0 < place < 1 or np.linalg.norm(start + place * (end - start) - centre) > half * length:
        return [line]
    first, last = np.searchsorted(places, [place - half, place + half])
    parts = slice(0, first), slice(last, None)
    return [(outline, Letters(text[part], places[part], scores[part])) for part in parts if text[part].strip()]
