"""Make words of a PDF's characters, however they were spaced, doubled, raised or put together."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reame.documents.formats.pdf_characters import GUESSED_SPACE, NO_SPACE, SPACE, Characters
from reame.documents.formats.pdf_objects import Text
from reame.documents.formats.pdf_view import Boxes, View, turned
from reame.documents.layout.direction import RIGHT_TO_LEFT
from reame.documents.layout.lines import Word

# In heights of a line.
NO_GAP, WORD_GAP, WIDEST_LETTER_GAP = 0.03, 0.15, 0.55

# The combining mark for each accent that stands by itself.
_ACCENTS = {accent: unicodedata.normalize("NFKD", accent)[-1] for accent in "\xb4\xaf\xa8\xb8˘˙˚˛\u02dc˝"}
_ACCENTS |= {"`": "\u0300", "^": "\u0302", "\u02c6": "\u0302", "~": "\u0303", "ˇ": "\u030c"}
_ACCENT = re.compile(f"[{re.escape(''.join(_ACCENTS))}]")
_RAISED = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_LIGATURE = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")
_NEEDS_MENDING = re.compile("[^\x20-\x7e\xa1-\u024f]")
_UNMAPPED = re.compile("[\x00-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd-\uffff]")
# The private characters that Word's bullets and tick boxes have in Symbol and Wingdings.
_SYMBOLS = str.maketrans("\uf0b7\uf0a7\uf0a8\uf06f\uf0fe\uf0fd\uf078\uf0fc\uf0fb", "••☐☐☑☒☒✓✗")


def words_of(characters: Characters, texts: Sequence[Text], view: View, quarters: int) -> list[Word]:
    """The characters are all turned anticlockwise by `quarters` in the view."""
    characters = replace(characters, boxes=turned(characters.boxes, quarters))
    if RIGHT_TO_LEFT.search(characters.string):
        characters = _from_left_to_right(_at_full_height(characters, texts, view, quarters))
    characters = _with_accents_on_letters(_without_doubles(characters))
    starts = np.flatnonzero(_word_starts(characters))
    string = _with_digits_raised(characters)
    spellings = [string[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    if _NEEDS_MENDING.search(string):
        spellings = [_mended(spelling) for spelling in spellings]
    boxes = np.hstack(
        [np.minimum.reduceat(characters.boxes[:, :2], starts), np.maximum.reduceat(characters.boxes[:, 2:], starts)]
    )
    shown = view.fractions(turned(boxes, -quarters)).tolist()
    firsts = [texts[at] for at in characters.texts[starts].tolist()]
    return [
        Word(spelling, left, top, right, bottom, tuple(box), first.order, first.font)
        for spelling, (left, top, right, bottom), box, first in zip(
            spellings, boxes.tolist(), shown, firsts, strict=True
        )
        if spelling
    ]


def oblique_words_of(characters: Characters, view: View) -> list[Word]:
    """A watermark or a stamp, set out as one line in the order in which it is drawn."""
    words = []
    parts = np.split(np.arange(len(characters)), np.flatnonzero(characters.spaces[1:]) + 1)
    for number, part in enumerate(parts):
        boxes = view.fractions(characters.boxes[part])
        (left, top), (right, bottom) = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
        if spelling := _mended(characters[part].string):
            words.append(Word(spelling, number, 0, number + 0.7, 1, (left, top, right, bottom)))
    return words


def _mended(spelling: str) -> str:
    if not _NEEDS_MENDING.search(spelling):
        return spelling
    # PDFium gives a character beyond 16 bits as two halves.
    spelling = spelling.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    spelling = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]).replace(" ", ""), spelling)
    return unicodedata.normalize("NFC", _UNMAPPED.sub("", spelling.translate(_SYMBOLS)))


def _gaps(boxes: Boxes) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Between each character and the next: the gap in heights, and whether they are on one line."""
    heights = np.maximum(boxes[:, 3] - boxes[:, 1], 0.01)
    height, middles = np.maximum(heights[1:], heights[:-1]), (boxes[:, 1] + boxes[:, 3]) / 2
    return (boxes[1:, 0] - boxes[:-1, 2]) / height, abs(np.diff(middles)) <= height / 2


def _at_full_height(characters: Characters, texts: Sequence[Text], view: View, quarters: int) -> Characters:
    """Browsers spell out each shaped letter, and PDFium then gives the box of its ink alone."""
    baselines = turned(view.boxes([text.origin * 2 for text in texts]), quarters)[characters.texts, 1]
    sizes = np.array([text.size for text in texts])[characters.texts]
    boxes = characters.boxes.copy()
    is_low = boxes[:, 3] - boxes[:, 1] < 0.95 * sizes
    boxes[is_low, 1], boxes[is_low, 3] = (baselines - 0.9 * sizes)[is_low], (baselines + 0.25 * sizes)[is_low]
    return replace(characters, boxes=boxes)


def _from_left_to_right(characters: Characters) -> Characters:
    """Undo PDFium's own reordering, which takes no account of cells and puts numbers on the wrong side."""
    string, boxes = characters.string, characters.boxes
    lines = np.concatenate([[0], np.cumsum(~_gaps(boxes)[1])])
    is_leftwards = np.array([bool(RIGHT_TO_LEFT.match(character)) for character in string])
    is_mark = np.array([unicodedata.category(character) == "Mn" for character in string])
    letters = np.flatnonzero(~is_mark)
    owners = np.arange(len(string))  # A vowel mark goes with the nearest letter.
    for mark in np.flatnonzero(is_mark) if len(letters) else ():
        near = letters[max(np.searchsorted(letters, mark) - 2, 0) :][:4]
        middle = boxes[mark, [0, 2]].mean()
        owner = owners[mark] = near[np.maximum(boxes[near, 0] - middle, middle - boxes[near, 2]).argmin()]
        boxes[owner, [0, 2]] = min(boxes[owner, 0], boxes[mark, 0]), max(boxes[owner, 2], boxes[mark, 2])
    characters, lines = replace(characters, boxes=boxes[owners]), lines[owners]
    is_mixed = np.isin(lines, lines[is_leftwards])
    middles = np.where(is_mixed, characters.boxes[:, [0, 2]].mean(axis=1), 0)
    # The letters of a ligature share one box, and PDFium gives them in reading order.
    ties = np.where(is_leftwards & ~is_mark, -1, 1) * np.arange(len(string))
    order = np.lexsort((ties, is_mark & is_mixed, middles, lines))
    characters = characters[order]
    gaps, spaces = _gaps(characters.boxes)[0], characters.spaces
    is_space = gaps > np.where((spaces[1:] == SPACE) | (spaces[:-1] == SPACE), WORD_GAP, 1.3 * WORD_GAP)
    spaces[1:] = np.where(is_mixed[order][1:], np.where(is_space, SPACE, NO_SPACE), spaces[1:])
    return characters


def _without_doubles(characters: Characters) -> Characters:
    """Drop the copies by which some programs make bold type: each letter again, a little to the side."""
    boxes = characters.boxes
    shifts = abs(np.diff(boxes[:, :2], axis=0)).max(axis=1)
    is_double = (characters.codes[1:] == characters.codes[:-1]) & (shifts > 0)
    is_double &= shifts < 0.3 * (boxes[1:, 2] - boxes[1:, 0])
    return characters[np.concatenate([[True], ~is_double])] if is_double.any() else characters


def _with_accents_on_letters(characters: Characters) -> Characters:
    """TeX draws an accent and its letter apart, at one place."""
    string, boxes, codes, spaces = characters.string, characters.boxes, characters.codes, characters.spaces
    order = np.arange(len(string))
    for accent in _ACCENT.finditer(string):
        at = accent.start()
        x, y = (boxes[at, :2] + boxes[at, 2:]) / 2
        for letter in at + 1, at - 1:
            if not (0 <= letter < len(string) and string[letter].isalpha() and string[letter] not in _ACCENTS):
                continue
            left, top, right, bottom = boxes[letter]
            if left < x < right and 2 * top - bottom < y < bottom:
                codes[at], boxes[at] = ord(_ACCENTS[accent[0]]), boxes[letter]
                if string[letter] == "\u0131":  # An i that left its dot for the accent.
                    codes[letter] = ord("i")
                if letter > at:
                    order[at], order[letter], spaces[letter] = letter, at, spaces[at]
                spaces[at] = NO_SPACE
                break
    return characters[order]


def _word_starts(characters: Characters) -> NDArray[np.bool_]:
    boxes, spaces = characters.boxes, characters.spaces[1:]
    gaps, is_level = _gaps(boxes)
    goes_back = boxes[1:, 2] < boxes[:-1, 0] - 0.1 * (boxes[1:, 3] - boxes[1:, 1])
    is_certain = ~is_level | goes_back | (spaces == SPACE) | (gaps > WIDEST_LETTER_GAP)
    is_guessed = ~is_certain & (spaces == GUESSED_SPACE) & (gaps > NO_GAP)
    # Where letters stand apart, a space is a gap that is wider than theirs.
    for inside in _letter_spaced(~is_certain, gaps > 2 * NO_GAP, bool((spaces == SPACE).any())):
        is_guessed[inside] = gaps[inside] > np.median(gaps[inside]) + WORD_GAP
    return np.concatenate([[True], is_certain | is_guessed])


def _letter_spaced(is_open: Any, is_wide: Any, has_spaces: bool) -> Iterator[Any]:
    """Each stretch of gaps in which most are wide. An open gap is one that may be within a word."""
    if not (is_open & is_wide).any():
        return
    runs = np.cumsum(~is_open)
    counts, wide = np.bincount(runs, is_open), np.bincount(runs, is_open & is_wide)
    is_spaced = (counts >= 2) & (wide > 0.75 * counts)
    for run in np.flatnonzero(is_spaced):
        yield is_open & (runs == run)
    if has_spaces:  # Otherwise, as in TeX, a part of a line with wide gaps is words of one letter.
        is_apart = is_open & is_wide & ~is_spaced[runs]
        stretches = np.cumsum(~is_apart)
        for stretch in np.flatnonzero(np.bincount(stretches, is_apart) >= 4):
            yield is_apart & (stretches == stretch)


def _with_digits_raised(characters: Characters) -> str:
    """The text with raised digits as superscripts, so that a footnote's mark or cents do not join a number."""
    string, boxes = characters.string, characters.boxes
    heights = boxes[:, 3] - boxes[:, 1]
    gaps, is_level = _gaps(boxes)
    is_raised = (heights[1:] < 0.85 * heights[:-1]) & (boxes[1:, 3] < boxes[:-1, 3] - 0.22 * heights[:-1])
    for start in (np.flatnonzero(is_raised & is_level & (abs(gaps) < WORD_GAP)) + 1).tolist():
        end = start + 1
        while end < len(string) and abs(boxes[end, 3] - boxes[start, 3]) < 0.1 and gaps[end - 1] < WORD_GAP:
            end += 1
        string = string[:start] + string[start:end].translate(_RAISED) + string[end:]
    return string
