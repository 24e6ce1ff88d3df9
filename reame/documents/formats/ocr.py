"""Read the words in a picture, whichever way up it is, and say so if its script is one that OCR does not know."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import cachetools
import numpy as np
from blake3 import blake3

from reame.documents.formats import ocr_marks, ocr_models, ocr_scripts
from reame.documents.formats.ocr_models import Corners, Letters, Pixels
from reame.documents.layout.lines import Word

# In pixels.
LETTER_SIZE = 12  # What a picture is resized to for finding lines, which costs by area.
USUAL_SIDE = 1280  # The same, for the long side of a picture whose letters could not be measured.
MOST_SEARCHED = 8e6

SURE = 0.9  # Upright lines score more than this, and inverted ones less.
LEGIBLE = 0.5
SAMPLE_LINES = 3
LONG_LINE = 5  # In heights. A shorter box is too roughly drawn to show the page's slant.
MARGIN = 0.1  # Of a box's height: what the detector leaves around a line.
MANY_LETTERS, FEW_LETTERS = 30, 10


class Reading(NamedTuple):
    words: list[Word]  # Their sides are in pixels, and their boxes in fractions of the picture.
    quarters: int = 0  # How far the text is turned clockwise in the picture.
    problem: str = ""  # Why some of the text could not be read, or all of it if there are no words.


def read_unless_logo(pixels: Pixels, looks_like_logo: bool) -> Reading:
    """For a picture within a document. `looks_like_logo` is the caller's guess, from its place or its colours.

    A logo has few letters, among other things. A line that was cut out of a page has nothing else.
    """
    marks = ocr_marks.marks_of(pixels)
    if len(marks.letter_sizes) >= MANY_LETTERS:
        return read(pixels)
    if looks_like_logo or len(marks.letter_sizes) < FEW_LETTERS or marks.share_of_ink < 0.7:
        return Reading([])
    return read(pixels)._replace(problem="")  # Fancy lettering, or a signature.


# A letterhead comes again on every page.
@cachetools.cached(cachetools.LRUCache(8), key=lambda pixels: (pixels.shape, blake3(pixels.tobytes()).digest()))
def read(pixels: Pixels) -> Reading:
    if np.ptp(pixels) < ocr_marks.CONTRAST:
        return Reading([])
    marks = ocr_marks.marks_of(pixels)
    if not len(corners := ocr_models.find_lines(pixels, _scale(pixels, marks.letter_sizes))):
        return Reading([])
    quarters = _quarters_turned(pixels, corners)
    corners = np.roll(corners, -quarters, axis=1)
    line_height = float(np.median(_sides(corners)[1]))
    lines, misses = [], []
    for outline in corners:
        outline, picture, letters = _read_outline(pixels, outline)
        misses.append(ocr_scripts.miss_of(picture, letters))
        if letters.score >= LEGIBLE:
            lines.append((outline, letters))
    problem, is_all_lost = ocr_scripts.verdict(misses)
    if is_all_lost:
        return Reading([], problem=problem)
    lines += _lone_digits(pixels, marks, [outline for outline, _ in lines], quarters)
    turn = _turn(corners, quarters)
    words = [word for outline, letters in lines for word in _words(outline, letters, turn, line_height, pixels)]
    return Reading(words, quarters, problem)


def _scale(pixels: Pixels, sizes: Any) -> float:
    if len(sizes) >= FEW_LETTERS:
        scale = min(LETTER_SIZE / float(np.median(sizes)), 2)
    else:
        scale = min(USUAL_SIDE / max(pixels.shape), 1)
    # A page with a large heading may still have small print.
    scale = max(scale, min(USUAL_SIDE / 2 / max(pixels.shape), 1))
    return float(min(scale, (MOST_SEARCHED / pixels.size) ** 0.5))


def _sides(corners: Corners) -> tuple[Any, Any]:
    """The lengths and the heights."""
    top_left, top_right, _, bottom_left = np.moveaxis(corners, -2, 0)
    return np.linalg.norm(top_right - top_left, axis=-1), np.linalg.norm(bottom_left - top_left, axis=-1)


def _quarters_turned(pixels: Pixels, corners: Corners) -> int:
    """The lines' shapes show whether the page is on its side, and reading a few of them which end is up."""
    lengths, heights = _sides(corners)
    on_side = int(heights[heights > 2 * lengths].sum() > lengths[lengths > 2 * heights].sum())
    shapes = heights / lengths if on_side else lengths / heights
    sample = corners[np.argsort(abs(shapes - 2 * LONG_LINE))[:SAMPLE_LINES]]

    def scores(quarters: int) -> Iterator[Letters]:
        for outline in np.roll(sample, -quarters, axis=1):
            yield ocr_models.read_line(ocr_models.cut_out(pixels, outline))

    one_way = list(scores(on_side))
    if min(letters.score for letters in one_way) > SURE:
        return on_side
    usual, other = (sum((each.scores**2).sum() for each in way) for way in (one_way, scores(on_side + 2)))
    return on_side + 2 if other > 1.1 * usual else on_side


def _read_outline(pixels: Pixels, outline: Corners) -> tuple[Corners, Pixels, Letters]:
    """A tall box holds one character, a column of digits, or a note that runs up or down the margin."""
    length, height = _sides(outline)
    ways = [outline]
    if height >= 1.5 * length:
        ways += [np.roll(outline, -1, axis=0), np.roll(outline, 1, axis=0)]
    pictures = [ocr_models.cut_out(pixels, way) for way in ways]
    readings = zip(ways, pictures, map(ocr_models.read_line, pictures), strict=True)
    return max(readings, key=lambda reading: float((reading[2].scores ** 4).sum()))


def _lone_digits(
    pixels: Pixels, marks: ocr_marks.Marks, outlines: list[Corners], quarters: int
) -> list[tuple[Corners, Letters]]:
    """The detector often misses a digit that has a cell to itself, such as a quantity."""
    if not outlines or len(marks.letter_sizes) < FEW_LETTERS:
        return []
    lows, highs = np.min(outlines, axis=1), np.max(outlines, axis=1)
    size, across, down = np.median(marks.letter_sizes), quarters % 2, 1 - quarters % 2
    digits = []
    for low, high in marks.lone.reshape(-1, 2, 2):
        height, width = (high - low)[[down, across]]
        if not (0.8 * size < height < 1.8 * size and 0.2 * height < width < height):
            continue
        is_level = (lows[:, down] < low[down] + 0.2 * height) & (high[down] - 0.2 * height < highs[:, down])
        if not is_level.any() or ((lows < high) & (low < highs)).all(axis=1).any():
            continue
        (left, top), (right, bottom) = low - 0.3 * height, high + 0.3 * height
        outline = np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float32)
        outline = np.roll(outline, -quarters, axis=0)
        letters = ocr_models.read_line(ocr_models.cut_out(pixels, outline))
        if letters.text.isdigit() and letters.score > SURE:
            digits.append((outline, letters))
    return digits


def _turn(corners: Corners, quarters: int) -> complex:
    """What takes out the page's turn and its slant, so that a row's two ends stay on one line."""
    lengths, heights = _sides(corners)
    along = (corners[:, 1] - corners[:, 0]) @ np.array([1, 1j]) * (-1j) ** quarters
    long = along[lengths > LONG_LINE * heights]
    return complex((-1j) ** quarters * np.exp(-1j * np.median(np.angle(long) if len(long) else [0])))


def _words(outline: Corners, letters: Letters, turn: complex, line_height: float, pixels: Pixels) -> Iterator[Word]:
    top_left, top_right, _, bottom_left = outline @ np.array([1, 1j])
    along, down = top_right - top_left, bottom_left - top_left
    is_upright = abs((along * turn).real) > abs((along * turn).imag)
    # A table's column of single digits may be taken for one number, written downwards.
    is_stack = not is_upright and letters.text.isdigit() and abs(along) / len(letters.text) > 0.6 * line_height
    size = np.array(pixels.shape[::-1])
    centre = complex(*size) / 2
    middle = (top_left + (along + down) / 2 - centre) * turn + centre
    half_letter = float(np.median(np.diff(letters.places))) / 2 if len(letters.text) > 1 else 0.3
    for found in re.finditer(r"\S" if is_stack else r"\S+", letters.text):
        first = max(letters.places[found.start()] - half_letter, 0)
        last = min(letters.places[found.end() - 1] + half_letter, 1)
        corners = np.array([top_left + part * along + side * down for part in (first, last) for side in (0, 1)])
        box = corners.real.min(), corners.imag.min(), corners.real.max(), corners.imag.max()
        upright = (corners - centre) * turn + centre
        if is_upright:  # One line's words stay level, though the paper be curled.
            half_height = (0.5 - MARGIN) * abs(down)
            top, bottom = middle.imag - half_height, middle.imag + half_height
        else:
            top, bottom = upright.imag.mean() + np.array([-0.4, 0.4]) * line_height
        left, right = float(upright.real.min()), float(upright.real.max())
        yield Word(found[0], left, float(top), right, float(bottom), tuple((box / np.tile(size, 2)).tolist()))
