"""Read by OCR what a PDF's page shows without holding it as text: scans, pasted pictures and unreadable fonts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.documents import limits
from reame.documents.formats.pdf_objects import Objects
from reame.documents.formats.pdf_view import Boxes, View, are_within, around
from reame.documents.layout.lines import Rectangle, Word

# In points.
NARROWEST, LOWEST = 90, 8  # A smaller picture is an icon.
MARGIN = 4
PAGE_SIDE = 2000  # In pixels: the least that a page's long side is rendered at.
FINEST_SCALE = 300 / 72
FEWEST_SEGMENTS = 1200  # Of about 40 letters. Fewer are a logo.
TEXT_LAYER_CHARACTERS = 10


class Region(NamedTuple):
    area: Rectangle
    scale: float  # Pixels a point.


def check_sizes(objects: Objects, name: str) -> None:
    """Refuse a picture that is over the limit. Call it before rendering, since PDFium unpacks a picture whole."""
    largest = max((picture.pixels for picture in objects.pictures), default=0)
    limits.check(largest // 10**6, limits.MEGAPIXELS, f"A picture in {name} has {{}} megapixels")


def whole_page(objects: Objects, view: View) -> Region:
    scales = [region.scale for region in _pictures(objects, view, np.empty((0, 4)))]
    return Region((0, 0, view.width, view.height), max(scales, default=0))


def regions(objects: Objects, view: View, unseen: Boxes, garbled: Boxes) -> list[Region]:
    """What may hold more text. `unseen` are the characters that an OCR program has put on the pictures already."""
    found = list(_pictures(objects, view, unseen))
    if objects.outline_segments >= FEWEST_SEGMENTS:  # Letters that were turned into shapes.
        found.append(Region(around(view.boxes(objects.outlines)), 0))
    if len(garbled):
        found.append(Region(around(garbled), 0))
    merged: list[Region] = []
    for region in found:  # A scan may be stored in strips or layers.
        touching = [other for other in merged if _touch(region.area, other.area)]
        merged = [other for other in merged if other not in touching]
        areas, scales = zip(region, *touching, strict=True)
        merged.append(Region(around(np.array(areas)), max(scales)))
    merged = [region._replace(area=view.clipped(region.area)) for region in merged]
    return [region for region in merged if _is_large(region.area)]


def render(region: Region, view: View) -> tuple[NDArray[np.uint8], Region]:
    """The picture, and just what it shows."""
    left, top, right, bottom = region.area
    area = left, top, right, bottom = view.clipped((left - MARGIN, top - MARGIN, right + MARGIN, bottom + MARGIN))
    scale = max(min(region.scale, FINEST_SCALE), PAGE_SIDE / max(view.width, view.height))
    scale = min(scale, (limits.OCR_MEGAPIXELS * 1e6 / ((right - left) * (bottom - top))) ** 0.5)
    return view.render(area, scale), Region(area, scale)


def placed(words: list[Word], region: Region, view: View, drawn: int) -> list[Word]:
    """Convert the words' places from the picture's pixels and fractions to the page's."""
    left, top, right, bottom = region.area
    corner, size = np.array([left, top] * 2), np.array([right - left, bottom - top] * 2)
    sides = np.array([word[1:5] for word in words]).reshape(-1, 4) / region.scale + corner
    boxes = view.fractions(np.array([word.box for word in words]).reshape(-1, 4) * size + corner)
    return [
        Word(word.text, left, top, right, bottom, tuple(box), drawn)
        for word, (left, top, right, bottom), box in zip(words, sides.tolist(), boxes.tolist(), strict=True)
    ]


def _pictures(objects: Objects, view: View, unseen: Boxes) -> Iterator[Region]:
    areas = view.boxes([picture.bounds for picture in objects.pictures])
    for picture, (left, top, right, bottom) in zip(objects.pictures, areas.tolist(), strict=True):
        area = left, top, right, bottom
        if right - left >= NARROWEST and bottom > top and are_within(unseen, area).sum() < TEXT_LAYER_CHARACTERS:
            yield Region(area, (picture.pixels / ((right - left) * (bottom - top))) ** 0.5)


def _touch(one: Rectangle, other: Rectangle) -> bool:
    return max(one[0], other[0]) <= min(one[2], other[2]) + 1 and max(one[1], other[1]) <= min(one[3], other[3]) + 1


def _is_large(area: Rectangle) -> bool:
    return area[2] - area[0] >= LOWEST and area[3] - area[1] >= LOWEST
