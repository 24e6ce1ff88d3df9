"""A PDF's page as a viewer shows it: turned and cropped, in points from its top left corner."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reame.documents.layout.lines import Rectangle

Boxes = NDArray[np.float64]  # A row for each: left, top, right and bottom.


def turned(boxes: Boxes, quarters: int) -> Boxes:
    """Turn boxes clockwise about the origin."""
    for _ in range(quarters % 4):
        boxes = boxes[:, [3, 0, 1, 2]] * (-1, 1, -1, 1)
    return boxes


def are_within(boxes: Boxes, area: Any) -> NDArray[np.bool_]:
    """Whether the centre of each box is in `area`, which is one rectangle or a row of each side."""
    x, y = (boxes[:, 0] + boxes[:, 2]) / 2, (boxes[:, 1] + boxes[:, 3]) / 2
    return np.asarray((area[0] <= x) & (x <= area[2]) & (area[1] <= y) & (y <= area[3]))


def around(boxes: Boxes) -> Rectangle:
    (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    return float(left), float(top), float(right), float(bottom)


class View:
    def __init__(self, page: Any) -> None:
        self.page = page
        self.quarters: int = page.get_rotation() // 90
        [[left, top, right, bottom]] = self._turned([page.get_bbox()]).tolist()
        self._corner = left, top, left, top
        self.width: float = right - left
        self.height: float = bottom - top

    def boxes(self, rectangles: Any) -> Boxes:
        """Convert the PDF's own rectangles (left, bottom, right and top, from the bottom up) to boxes in this view."""
        boxes: Boxes = self._turned(rectangles) - self._corner
        return boxes

    def fractions(self, boxes: Boxes) -> Boxes:
        return boxes / (self.width, self.height, self.width, self.height)

    def clipped(self, area: Rectangle) -> Rectangle:
        return max(area[0], 0), max(area[1], 0), min(area[2], self.width), min(area[3], self.height)

    def render(self, area: Rectangle, scale: float) -> NDArray[np.uint8]:
        """A part of the page in shades of grey, at `scale` pixels a point."""
        left, top, right, bottom = area
        crop = left, self.height - bottom, self.width - right, top
        return np.array(self.page.render(scale=scale, crop=crop, grayscale=True).to_numpy())

    def _turned(self, rectangles: Any) -> Boxes:
        boxes = np.asarray(rectangles, np.float64).reshape(-1, 4)
        return turned(boxes[:, [0, 3, 2, 1]] * (1, -1, 1, -1), self.quarters)
