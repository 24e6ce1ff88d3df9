"""Notice text that OCR has passed over. Its model drops the letters that it does not know, and is sure of the rest."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from reame.documents.formats.ocr_models import Letters, Pixels

# In heights of a line.
REACH, WIDE_REACH = 0.3, 0.5  # How far from its middle a character's ink may lie.
SMALLEST_LETTER = 0.25
LEAST_IN_LINE, LEAST_IN_PICTURE = 0.7, 5.0

UNREAD_SHARE = 0.15  # Of a line's ink.
_ADVICE = "It knows the Latin alphabet (but for Vietnamese), Chinese and Japanese."
# The model has some of these scripts' letters, and drops or changes the others.
_HALF_KNOWN = re.compile("[ơưƠƯ]|[\u0391-\u03c9]{3}")


class Miss(NamedTuple):
    """Both lengths are in heights of the line."""

    inked: float
    unread: float
    is_half_known: bool

    @property
    def is_lost(self) -> bool:
        return self.is_half_known or self.unread > max(LEAST_IN_LINE, UNREAD_SHARE * self.inked)


def miss_of(line: Pixels, letters: Letters) -> Miss:
    """How much of a line has marks of a letter's size, and how much of that is far from any character read."""
    height, length = line.shape
    _, ink = cv2.threshold(line, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
    if ink[[0, -1]].mean() > 0.5:  # Light on dark.
        ink = 1 - ink
    is_inked = np.zeros(length, bool)
    for left, top, width, tallness, _ in cv2.connectedComponentsWithStats(ink)[2][1:].tolist():
        if SMALLEST_LETTER * height < tallness < height and top < height / 2 < top + tallness:
            is_inked[left : left + width] = True
    is_unread = is_inked.copy()
    for character, place in zip(letters.text, (letters.places * length).tolist(), strict=True):
        if not character.isspace():
            reach = height * (WIDE_REACH if unicodedata.east_asian_width(character) in "WF" else REACH)
            is_unread[max(round(place - reach), 0) : round(place + reach)] = False
    return Miss(is_inked.sum() / height, is_unread.sum() / height, bool(_HALF_KNOWN.search(letters.text)))


def verdict(misses: Sequence[Miss]) -> tuple[str, bool]:
    """The problem, if there is one, and whether it spoils the whole picture."""
    lost = [miss for miss in misses if miss.is_lost]
    if sum(miss.inked for miss in lost) > sum(miss.inked for miss in misses) / 2:
        return f"OCR cannot read the script, or the picture is too unclear. {_ADVICE}", True
    if sum(miss.unread for miss in lost) >= LEAST_IN_PICTURE or any(miss.is_half_known for miss in lost):
        return (
            f"OCR cannot read the script of {len(lost)} of {len(misses)} lines, or they are unclear. {_ADVICE}",
            False,
        )
    return "", False
