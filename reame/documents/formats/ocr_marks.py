"""Find the marks in a picture that look like letters. This takes milliseconds, and no model."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

MOST_PIXELS = 3e6  # A larger picture is searched at a smaller size.
LOWEST, SMALLEST_TICK_BOX = 4, 11  # In pixels.
CONTRAST = 25  # Of 255.


class Marks(NamedTuple):
    letter_sizes: NDArray[np.float64]  # In pixels, of the marks that stand in a row with others.
    share_of_ink: float  # That those have.
    lone: NDArray[np.float64]  # The left, top, right and bottom of each other mark.
    tick_boxes: list[tuple[NDArray[np.float64], bool]]  # Each square frame's sides, and whether it is ticked.


def marks_of(pixels: NDArray[np.uint8]) -> Marks:
    """Dark on light or light on dark, and running across or down."""
    scale = min(1.0, (MOST_PIXELS / pixels.size) ** 0.5)
    small: Any = pixels
    if scale < 1:
        size = [max(round(side * scale), 1) for side in pixels.shape[::-1]]
        small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    found = _dark_marks(small)
    if np.median(small[::4, ::4]) < 128:
        found = max(found, _dark_marks(255 - small), key=lambda marks: len(marks.letter_sizes))
    tick_boxes = [(sides / scale, is_ticked) for sides, is_ticked in found.tick_boxes]
    return Marks(found.letter_sizes / scale, found.share_of_ink, found.lone / scale, tick_boxes)


def _dark_marks(pixels: Any) -> Marks:
    ink = cv2.adaptiveThreshold(pixels, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, 41, CONTRAST)
    found = cv2.connectedComponentsWithStats(ink)[2][1:]
    all_ink = max(found[:, 4].sum(), 1)
    _, _, width, height, area = found.T
    left, top, width, height, area = found[(np.maximum(width, height) > LOWEST) & (area > 0.12 * width * height)].T
    is_letter = _have_neighbours(left, top + height, width, height) | _have_neighbours(top, left + width, height, width)
    sizes = np.minimum(np.maximum(width, height), 2 * np.minimum(width, height) + LOWEST)  # Letters may run together.
    boxes = np.stack([left, top, left + width, top + height], axis=1)
    squares = boxes[(abs(width - height) <= 0.12 * height) & (height >= SMALLEST_TICK_BOX)]
    tick_boxes = [(sides, is_ticked) for sides in squares if (is_ticked := _is_ticked(ink, sides)) is not None]
    return Marks(sizes[is_letter], area[is_letter].sum() / all_ink, boxes[~is_letter], tick_boxes)


def _is_ticked(ink: Any, sides: Any) -> bool | None:
    """Whether the box has a tick in it. None if the mark is no thin frame, and so no box."""
    left, top, right, bottom = sides
    square, border = ink[top:bottom, left:right] > 0, max(round((bottom - top) / 8), 2)
    edges = square[:border], square[-border:], square.T[:border], square.T[-border:]
    if min(edge.any(axis=0).mean() for edge in edges) < 0.95:
        return None
    inside = square[border + 1 : -border - 1, border + 1 : -border - 1].mean()
    return bool(inside > 0.08) if inside < 0.7 else None


def _have_neighbours(starts: Any, bases: Any, lengths: Any, heights: Any) -> NDArray[np.bool_]:
    """Letters stand close together on a line, and are of about one height."""
    found = np.zeros(len(starts), bool)
    band = max(np.median(heights), LOWEST) if len(heights) else 1
    for offset in 0, 0.5:  # A line may lie on the edge between two bands.
        order = np.lexsort((starts, np.floor(bases / band + offset)))
        one, other = order[:-1], order[1:]
        low, high = np.minimum(heights[one], heights[other]), np.maximum(heights[one], heights[other])
        is_near = abs(starts[other] - starts[one] - lengths[one]) < 0.7 * high
        is_pair = is_near & (low > LOWEST) & (high < 1.8 * low) & (abs(bases[one] - bases[other]) < 0.35 * high)
        found[one[is_pair]] = found[other[is_pair]] = True
    return found
