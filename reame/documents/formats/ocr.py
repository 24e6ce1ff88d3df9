"""Read the words in a picture, whichever way up it is, and say so if its script is one that OCR does not know."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import cachetools
import numpy as np
from blake3 import blake3

from reame.documents.formats import ocr_leftovers, ocr_marks, ocr_models, ocr_scripts
from reame.documents.formats.ocr_models import Corners, Letters, Pixels
from reame.documents.layout.lines import Word

# In pixels.
LETTER_SIZE = 12  # What a picture is resized to for finding lines, which costs by area.
USUAL_SIDE = 1280  # The same, for the long side of a picture whose letters could not be measured.
MOST_SEARCHED = 8e6

SURE = 0.9  # Upright lines score more than this, and inverted ones less.
LEGIBLE = 0.5
SAMPLE_LINES, SAMPLE_LENGTH = 2, 8  # The length is in heights.
LONG_LINE = 5  # In heights. A shorter box is too roughly drawn to show the page's slant.
WIDE_SPACE = 0.6
MARGIN = 0.1  # Of a box's height: what the detector leaves around a line.
MANY_LETTERS, FEW_LETTERS = 30, 10


class Reading(NamedTuple):
    words: list[Word]  # Their sides are in pixels, and their boxes in fractions of the picture.
    quarters: int = 0  # How far the text is turned clockwise in the picture.
    problem: str = ""  # Why some of the text could not be read, or all of it if there are no words.


def read_unless_logo(pixels: Pixels, looks_like_logo: bool) -> Reading:
    """Read a picture within a document, or return no words if it is a logo.

    `looks_like_logo` is the caller's guess, from the picture's place or colours. A logo has a few letters among other
    artwork, while a line that was cut out of a page has only letters.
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
    lines = ocr_leftovers.with_tick_boxes(lines, marks, quarters)
    lines += ocr_leftovers.lone_digits(pixels, lines, marks, quarters)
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
    """The lines' shapes show whether the page is on its side, and reading a few of them shows which end is up."""
    lengths, heights = _sides(corners)
    quarters = int(heights[heights > 2 * lengths].sum() > lengths[lengths > 2 * heights].sum())
    shapes = heights / lengths if quarters else lengths / heights
    chosen = np.argsort(abs(shapes - SAMPLE_LENGTH))[:SAMPLE_LINES]

    def sample(quarters: int) -> list[Letters]:
        outlines = np.roll(corners[chosen], -quarters, axis=1)
        return [ocr_models.read_line(ocr_models.cut_out(pixels, outline)) for outline in outlines]

    def weight(lines: list[Letters]) -> float:
        return sum(float((letters.scores**2).sum()) for letters in lines)

    lines = sample(quarters)
    if min(letters.score for letters in lines) > SURE:
        return quarters
    return quarters + 2 if weight(sample(quarters + 2)) > 1.1 * weight(lines) else quarters


def _read_outline(pixels: Pixels, outline: Corners) -> tuple[Corners, Pixels, Letters]:
    """Read a box. A tall one is tried turned too, since it may hold a note that runs up or down the margin."""
    length, height = _sides(outline)
    ways = [outline]
    if height >= 1.5 * length:
        ways += [np.roll(outline, -1, axis=0), np.roll(outline, 1, axis=0)]
    pictures = [ocr_models.cut_out(pixels, way) for way in ways]
    readings = zip(ways, pictures, map(ocr_models.read_line, pictures), strict=True)
    return max(readings, key=lambda reading: float((reading[2].scores ** 4).sum()))


def _turn(corners: Corners, quarters: int) -> complex:
    """What takes out the page's turn and its slant, so that a row's two ends stay on one line."""
    lengths, heights = _sides(corners)
    along = (corners[:, 1] - corners[:, 0]) @ np.array([1, 1j]) * (-1j) ** quarters
    if (is_long := lengths > LONG_LINE * heights).any():
        slant = np.median(np.angle(along[is_long]))
    else:
        slant = _slant_of_rows(corners.mean(axis=1) @ np.array([1, 1j]) * (-1j) ** quarters, np.median(heights))
    return complex((-1j) ** quarters * np.exp(-1j * slant))


def _slant_of_rows(centres: Any, height: Any) -> float:
    """The slant at which most boxes are level with a neighbour, for a page of nothing but short cells."""
    slants = np.radians(sorted(np.arange(-6, 6.1, 0.25), key=abs))
    levels = np.sort((centres * np.exp(-1j * slants)[:, None]).imag, axis=1)
    closeness = np.maximum(1 - np.diff(levels, axis=1) / (height / 3), 0).sum(axis=1)
    return float(slants[closeness.argmax()]) if closeness.max() >= 2 else 0.0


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
        first = max(letters.places[found.start()] - 1.3 * half_letter, 0)
        last = min(letters.places[found.end() - 1] + 1.3 * half_letter, 1)
        corners = np.array([top_left + part * along + side * down for part in (first, last) for side in (0, 1)])
        box = corners.real.min(), corners.imag.min(), corners.real.max(), corners.imag.max()
        upright = (corners - centre) * turn + centre
        if is_upright:  # One line's words stay level, though the paper be curled.
            half_height = (0.5 - MARGIN) * abs(down)
            top, bottom = middle.imag - half_height, middle.imag + half_height
        else:
            top, bottom = upright.imag.mean() + np.array([-0.4, 0.4]) * line_height
        left, right = float(upright.real.min()), float(upright.real.max())
        if is_upright and found.end() < len(letters.text.rstrip()):  # A wide space in a box does not part two cells.
            right += min(
                WIDE_SPACE * abs(down), (letters.places[found.end() :][1] - half_letter - last) * abs(along) / 2
            )
        yield Word(found[0], left, float(top), right, float(bottom), tuple((box / np.tile(size, 2)).tolist()))
