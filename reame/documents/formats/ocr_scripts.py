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
LEAST_IN_LINE, LEAST_IN_PICTURE = 0.7, 3.0

GUESSED = 0.7  # A line that scores less is probably in another script.
UNREAD_SHARE = 0.15  # Of a line's ink.
_ADVICE = "It knows the Latin alphabet (but for Vietnamese), Chinese and Japanese."
# The model has some of these scripts' letters, and drops or changes the others.
_HALF_KNOWN = re.compile(r"[ơưƠƯ]|(?=[^\W\d]{3})[^\W\d]*?[\u0391-\u03c9][^\W\d]*[\u0391-\u03c9]")
# Each Vietnamese word is one of these, once its marks are taken off, even if OCR has dropped its vowels.
_SYLLABLE = re.compile("(?:ngh?|[cgknpt]h|gi|qu|tr|[bcdđghklmnprstvx])?[aeiouy]{0,3}(?:ng|[cn]h|[cmnpt])?")


class Miss(NamedTuple):
    """Both lengths are in heights of the line."""

    letters: Letters
    inked: float
    unread: float

    @property
    def is_half_known(self) -> bool:
        return bool(_HALF_KNOWN.search(self.letters.text))

    @property
    def is_lost(self) -> bool:
        if "**" in self.letters.text:  # OCR does not count the stars in a row of them.
            return False
        is_guessed = self.letters.score < GUESSED and self.inked > 2
        return self.is_half_known or is_guessed or self.unread > max(LEAST_IN_LINE, UNREAD_SHARE * self.inked)


def is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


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
            reach = height * (WIDE_REACH if is_wide(character) else REACH)
            is_unread[max(round(place - reach), 0) : round(place + reach)] = False
    return Miss(letters, is_inked.sum() / height, is_unread.sum() / height)


def verdict(misses: Sequence[Miss]) -> tuple[str, bool]:
    """The problem, if there is one, and whether it spoils the whole picture."""
    lost = [miss for miss in misses if miss.is_lost]
    is_mostly_lost = sum(miss.inked for miss in lost) > max(sum(miss.inked for miss in misses) / 2, LEAST_IN_PICTURE)
    if is_mostly_lost or _is_vietnamese(" ".join(miss.letters.text for miss in misses)):
        return f"OCR cannot read the script, or the picture is too unclear. {_ADVICE}", True
    if sum(miss.unread for miss in lost) >= LEAST_IN_PICTURE or any(miss.is_half_known for miss in lost):
        return (
            f"OCR cannot read the script of {len(lost)} of {len(misses)} lines, or they are unclear. {_ADVICE}",
            False,
        )
    return "", False


def _is_vietnamese(text: str) -> bool:
    words = re.findall(r"[^\W\d_]{2,}", text.lower())
    plain = ["".join(unicodedata.normalize("NFD", letter)[0] for letter in word) for word in words]
    has_marks = any(letter in text.lower() for letter in "ăâđêôơưồ")
    return has_marks and len(words) >= 5 and sum(bool(_SYLLABLE.fullmatch(word)) for word in plain) > 0.8 * len(words)
