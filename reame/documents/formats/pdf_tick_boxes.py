"""Find the tick boxes that are drawn on a page as shapes, as in a form that was printed to a PDF."""

import numpy as np

from reame.documents.formats.pdf_annotations import Entry
from reame.documents.formats.pdf_characters import Characters
from reame.documents.formats.pdf_objects import Objects
from reame.documents.formats.pdf_view import View, are_within
from reame.documents.layout.lines import TICKED, UNTICKED

SMALLEST = 6.5  # In points. A smaller square is a bullet.
CAPTION_GAP = 2  # In sides of a box.
MOST_SHAPES = 1000  # A page with more has a chart, or letters that are shapes.


def drawn_tick_boxes(objects: Objects, characters: Characters, view: View) -> list[Entry]:
    """Small squares before a caption. They count only if one is empty, since an icon also has a shape within it."""
    shapes = objects.small_shapes
    if not 0 < len(shapes) <= MOST_SHAPES:
        return []
    boxes = view.boxes([shape.bounds for shape in shapes])
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    entries, is_taken = [], np.zeros(len(shapes), bool)
    squares = np.flatnonzero((abs(widths - heights) < 0.1 * heights) & (heights >= SMALLEST))
    for at in sorted(squares, key=lambda at: -heights[at]):
        _, top, right, bottom = boxes[at]
        caption = characters[are_within(characters.boxes, (right, top, right + CAPTION_GAP * heights[at], bottom))]
        written = characters[are_within(characters.boxes, boxes[at])].string
        if is_taken[at] or not any(map(str.isalnum, caption.string)) or (written.isalnum() and written not in "xX"):
            continue
        inside = are_within(boxes, boxes[at]) & (heights < 1.5 * heights[at])
        is_taken |= inside
        # A frame is often drawn twice, as its fill and as its border. A cross is two lines.
        is_frame = inside & (np.minimum(widths, heights) > 0.8 * heights[at])
        is_ticked = bool(written) or (inside & ~is_frame).any() or is_frame.sum() > 2
        if is_ticked or any(shapes[frame].is_hollow for frame in np.flatnonzero(is_frame)):
            entries.append(Entry(shapes[at].bounds, TICKED if is_ticked else UNTICKED, replaces=True))
    return entries if any(entry.text == UNTICKED for entry in entries) else []
