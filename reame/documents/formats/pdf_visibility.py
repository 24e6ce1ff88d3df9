"""Tell which of a page's characters a person sees, and has not seen struck out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reame.documents.formats.pdf_characters import Characters
from reame.documents.formats.pdf_objects import EVERYWHERE, Objects, left_out
from reame.documents.formats.pdf_view import Boxes, View, are_within, around

SMALLEST = 1.0  # In points, for a line's height.
SAME_COLOUR = 24  # Of 255.
INKED = 0.06  # The share of its own box that a letter changes, at least.
SCALE, MOST_PIXELS = 2.0, 8e6
AT_ONCE = 256  # Texts that are compared with all the shapes together.

Mask = NDArray[np.bool_]


def are_shown(characters: Characters, objects: Objects, view: View, text_page: Any, has_layers: bool) -> Mask:
    """Which characters a viewer shows. The unseen text that an OCR program has laid on a scan counts as shown."""
    boxes, texts = characters.boxes, objects.texts
    shown = are_within(boxes, (0, 0, view.width, view.height))
    shown &= np.maximum(boxes[:, 3] - boxes[:, 1], boxes[:, 2] - boxes[:, 0]) >= SMALLEST
    if any(text.clip != EVERYWHERE for text in texts):
        shown &= are_within(boxes, view.boxes([text.clip for text in texts])[characters.texts].T)
    is_painted = np.array([text.is_painted for text in texts])[characters.texts]
    on_scan = shown & belong_to_scan(characters, objects, view)
    shown &= is_painted & ~on_scan

    bounds = view.boxes([text.bounds for text in texts])
    doubtful = np.array([has_layers or text.is_in_layer for text in texts]) | _blend_in(bounds, objects, view)
    doubted = shown & (doubtful[characters.texts] | _are_under_shapes(characters, bounds, objects, view))
    if doubted.any():
        shown[doubted] = _leave_ink(characters[doubted], objects, view, text_page)
    return on_scan | (shown & ~_are_struck(boxes, bounds, view.boxes(objects.rules)))


def belong_to_scan(characters: Characters, objects: Objects, view: View) -> Mask:
    """The text layer of a scan is not painted, or is painted before the scan."""
    belong = np.zeros(len(characters), bool)
    if not objects.pictures:
        return belong
    is_painted = np.array([text.is_painted for text in objects.texts])[characters.texts]
    orders = np.array([text.order for text in objects.texts])[characters.texts]
    for picture, area in zip(objects.pictures, view.boxes([each.bounds for each in objects.pictures]), strict=True):
        is_whole_page = (area[2] - area[0]) * (area[3] - area[1]) > view.width * view.height / 2
        belong |= are_within(characters.boxes, area) & (~is_painted | (is_whole_page & (orders < picture.order)))
    return belong


def _crossings(bounds: Boxes, shapes: Boxes) -> Iterator[tuple[int, Mask]]:
    """Yield the texts in batches: the number of a batch's first text, and which shapes cross each text's middle."""
    for start in range(0, len(bounds) if len(shapes) else 0, AT_ONCE):
        left, top, right, bottom = bounds[start : start + AT_ONCE].T[:, :, None]
        inset = (bottom - top) / 4
        is_level = (shapes[:, 1] < bottom - inset) & (top + inset < shapes[:, 3])
        yield start, is_level & (shapes[:, 0] < right) & (left < shapes[:, 2])


def _blend_in(bounds: Boxes, objects: Objects, view: View) -> Mask:
    """Which texts have the colour of what is behind them."""
    grounds = np.full((len(bounds), 3), 255)
    if objects.fills:
        orders, shapes, colours = map(np.array, zip(*objects.fills, strict=True))
        text_orders = np.array([text.order for text in objects.texts])
        for start, crossing in _crossings(bounds, view.boxes(shapes)):
            behind = np.where(crossing & (orders < text_orders[start : start + AT_ONCE, None]), orders, 0)
            has_ground = np.flatnonzero(behind.any(axis=1))
            grounds[start + has_ground] = colours[behind.argmax(axis=1)[has_ground]]
    return np.asarray(abs(grounds - [text.colour for text in objects.texts]).max(axis=1) < SAME_COLOUR)


def _are_under_shapes(characters: Characters, bounds: Boxes, objects: Objects, view: View) -> Mask:
    under = np.zeros(len(characters), bool)
    if not objects.fills:
        return under
    orders, shapes = np.array([fill.order for fill in objects.fills]), view.boxes([f.bounds for f in objects.fills])
    text_orders = np.array([text.order for text in objects.texts])
    for start, crossing in _crossings(bounds, shapes):
        above = crossing & (orders > text_orders[start : start + AT_ONCE, None])
        for shape in np.flatnonzero(above.any(axis=0)):
            under |= are_within(characters.boxes, shapes[shape]) & (text_orders[characters.texts] < orders[shape])
    return under


def _leave_ink(characters: Characters, objects: Objects, view: View, text_page: Any) -> Mask:
    """Render the page with the characters and without them, which settles shapes, transparency and layers alike."""
    left, top, right, bottom = around(characters.boxes)
    area = left, top, right, bottom = view.clipped((left - 2, top - 2, right + 2, bottom + 2))
    scale = min(SCALE, (MOST_PIXELS / ((right - left) * (bottom - top))) ** 0.5)
    with_them = view.render(area, scale).astype(np.int16)
    with left_out(objects.texts[at] for at in np.unique(characters.texts)):
        changed = abs(with_them - view.render(area, scale)) > SAME_COLOUR / 2
    glyphs = view.boxes([text_page.get_charbox(index) for index in characters.indexes.tolist()])
    pixels = ((glyphs - (left, top, left, top)) * scale + (0, 0, 1, 1)).clip(min=0).astype(int)
    parts = (changed[top:bottom, left:right] for left, top, right, bottom in pixels.tolist())
    return np.array([np.count_nonzero(part) > INKED * part.size for part in parts])


def _are_struck(boxes: Boxes, bounds: Boxes, rules: Boxes) -> Mask:
    """Which characters are struck out. A line much longer than the text is only a border that runs into it."""
    struck = np.zeros(len(boxes), bool)
    rules = rules[rules[:, 2] - rules[:, 0] > rules[:, 3] - rules[:, 1]]
    crossing = {rule for _, crossing in _crossings(bounds, rules) for rule in np.flatnonzero(crossing.any(axis=0))}
    for left, top, right, bottom in rules[sorted(crossing)]:
        depth = ((top + bottom) / 2 - boxes[:, 1]) / np.maximum(boxes[:, 3] - boxes[:, 1], SMALLEST)
        crossed = (depth > 0.4) & (depth < 0.68) & are_within(boxes, (left, -np.inf, right, np.inf))
        if (boxes[crossed, 2] - boxes[crossed, 0]).sum() > 0.7 * (right - left):
            struck |= crossed
    return struck
