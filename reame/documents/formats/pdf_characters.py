"""The characters of a PDF's page, with their places."""

import ctypes
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pypdfium2 import raw

from reame.documents import limits
from reame.documents.formats.pdf_objects import Objects, address, untyped
from reame.documents.formats.pdf_view import Boxes, View

_LAST_HYPHEN = 2  # PDFium's mark for one that ends a line.
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])  # No later character is one.
_UNSEEN = 0x200B, 0x200E, 0x200F, 0xFEFF

_code_of = untyped(raw.FPDFText_GetUnicode, ctypes.c_uint, ctypes.c_void_p, ctypes.c_int)
_object_of = untyped(raw.FPDFText_GetTextObject, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_int)
_get_box = untyped(raw.FPDFText_GetLooseCharBox, ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)

# What stands before a character.
NO_SPACE, GUESSED_SPACE, SPACE = 0, 1, 2


@dataclass
class Characters:
    """Each array has an entry for each character that is not a space."""

    codes: NDArray[np.uint32]
    boxes: Boxes  # As wide as its advance, and as high as its font.
    texts: NDArray[np.intp]  # Its place in `Objects.texts`.
    indexes: NDArray[np.intp]  # PDFium's.
    spaces: NDArray[np.intp]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, chosen: Any) -> "Characters":
        return Characters(
            self.codes[chosen], self.boxes[chosen], self.texts[chosen], self.indexes[chosen], self.spaces[chosen]
        )

    @property
    def string(self) -> str:
        return "".join(map(chr, self.codes.tolist()))

    def are_unmapped(self) -> NDArray[np.bool_]:
        """Which characters have no real code, because their font does not say which letters its shapes are."""
        codes = self.codes
        is_private = (codes >= 0xE000) & (codes <= 0xF8FF)
        return (
            (codes < 0x20) | ((codes >= 0x7F) & (codes < 0xA0)) | is_private | ((codes >= 0xFFFD) & (codes <= 0xFFFF))
        )


def characters_of(text_page: Any, objects: Objects, view: View, name: str) -> Characters:
    handle, count = address(text_page.raw), text_page.count_chars()
    limits.check(count, limits.PAGE_CHARACTERS, f"A page of {name} has {{}} characters")
    codes = np.fromiter(map(_code_of, repeat(handle), range(count)), np.uint32, count).clip(max=0x10FFFF)
    codes[codes == _LAST_HYPHEN] = ord("-")
    codes[codes == 0xAD] = ord("-")  # A soft hyphen that is drawn is a hyphen.
    is_space = _IS_SPACE.take(codes, mode="clip")

    places = {address(text.handle): place for place, text in enumerate(objects.texts)}
    texts = np.fromiter(map(places.get, map(_object_of, repeat(handle), range(count)), repeat(-1)), np.intp, count)
    is_kept = ~is_space & (texts >= 0)
    for code in _UNSEEN:
        is_kept &= codes != code
    indexes = np.flatnonzero(is_kept)

    boxes = np.zeros((len(indexes), 4), np.float32)  # Left, top, right and bottom.
    rows = range(boxes.ctypes.data, boxes.ctypes.data + boxes.nbytes, 4 * boxes.itemsize)
    list(map(_get_box, repeat(handle), indexes.tolist(), rows))

    spaces = np.where(is_space, SPACE, NO_SPACE)
    for at in np.flatnonzero(is_space).tolist():
        if raw.FPDFText_IsGenerated(text_page.raw, at):
            spaces[at] = GUESSED_SPACE
    before = np.zeros(len(indexes), np.intp)
    if len(indexes):
        before[1:] = np.maximum.reduceat(spaces, indexes)[:-1]
    return Characters(codes[indexes], view.boxes(boxes[:, [0, 3, 2, 1]]), texts[indexes], indexes, before)
