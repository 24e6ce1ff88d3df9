"""A text as words, and the hashed features of each: its form, its line, its place and its neighbours."""

import re
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import regex
from numpy.typing import ArrayLike

from reame.documents.values_phrases import UNSPACED, Phrases
from reame.learning.extraction.options import Vectors
from reame.learning.extraction.ranker import SLOTS, Indices, Keys
from reame.schema.field import Span

# A longer text is read as several pages, so that memory stays bounded.
PAGE_CHARACTERS = 200_000
MARGIN = 12
FEW_WORDS = 64

# In scripts that have no spaces, each character is a word.
_WORD = regex.compile(rf"\d{{1,40}}|[[\p{{L}}\p{{M}}]--{UNSPACED}]{{1,40}}|\S\p{{M}}{{0,9}}", regex.V1)

TRAITS = (
    "word context pair prefix suffix shape spaced_shape shape_pair case case_pair case_run gap repeats place "
    "line_number line_from_end line_start line_end line_shape line_above line_below term term_distance "
    "known_start known_end known_inside rarity"
)
_COLUMN = {name: column for column, name in enumerate(TRAITS.split())}


def hashed(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def mix(first: ArrayLike, second: ArrayLike) -> Keys:
    """One hash for each pair of hashes or small numbers."""
    mixed = np.atleast_1d(first).astype(np.uint32) * np.uint32(0x9E3779B1) + np.asarray(second).astype(np.uint32)
    mixed = (mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B)
    result: Keys = mixed ^ mixed >> 13
    return result


def slots(name: str, *values: ArrayLike) -> Keys:
    """The keys of the feature `name` with these values."""
    keys = np.array([hashed(name)], np.uint32)
    for value in values:
        keys = mix(keys, value)
    return keys & np.uint32(SLOTS - 1)


def coarse(counts: ArrayLike) -> Indices:
    """Exact up to 4, and then in ever wider steps."""
    steps: Indices = (2.5 * np.log(np.asarray(counts) + 1.0) + 0.7).astype(np.intp)
    return steps


@lru_cache(maxsize=1 << 15)
def _forms(word: str) -> tuple[int, int, int, int, int, bool]:
    lower = word.casefold()
    if word.isdecimal():
        case = "0"
    elif word[0].isupper():
        case = "A"
    elif word[0].isalpha():
        case = "a"
    else:
        case = word
    shape = f"{case} {word.isupper()} {min(len(word), 7 if case == '0' else 4)}"
    is_term = word[0].isalpha() and len(word) > 1
    return hashed(lower), hashed(shape), hashed(case), hashed(lower[:3]), hashed(lower[-3:]), is_term


class Template:
    """Which traits of which words near a word are its features, as "trait:offset" or, for a bag, "trait:from:to"."""

    def __init__(self, role: str, features: str) -> None:
        offsets, salts = [], []
        for feature in features.split():
            trait, *reach = feature.split(":")
            for offset in range(int(reach[0]), int(reach[-1]) + 1):
                offsets.append((MARGIN + offset) * len(_COLUMN) + _COLUMN[trait])
                salts.append(hashed(role + feature) % SLOTS)
        self._offsets, self._salts = np.array(offsets), np.array(salts, np.uint32)

    def keys(self, page: "Page", words: Indices) -> Keys:
        keys: Keys = page.traits.take(words[:, None] * len(_COLUMN) + self._offsets) ^ self._salts
        return keys


class Page:
    def __init__(self, text: str, offset: int = 0, date_order: str | None = None) -> None:
        self.text, self.offset, self.date_order = text, offset, date_order
        spans = [match.span() for match in _WORD.finditer(text, concurrent=False)]
        self.words = [text[start:end] for start, end in spans]
        self.starts, self.ends = np.array(spans, np.intp).reshape(-1, 2).T
        self.traits = np.zeros((len(spans) + 2 * MARGIN, len(_COLUMN)), np.uint32)
        self.lines = np.zeros(len(spans), np.intp)
        self.word_vectors: list[Vectors] = []
        self.text_vectors: list[Vectors] = []  # One or none.
        self.memo: dict[object, Any] = {}  # What several fields need, found once.
        forms = np.array([_forms(word) for word in self.words], np.uint32).reshape(-1, 6).T
        self.hashes: Keys = forms[0]
        if spans:
            self._describe(*forms)

    def __len__(self) -> int:
        return len(self.words)

    def set(self, **traits: ArrayLike) -> None:
        columns = [_COLUMN[name] for name in traits]
        self.traits[MARGIN:-MARGIN, columns] = slots("trait", np.array(list(traits.values())).T)

    def words_of(self, spans: Sequence[Span]) -> tuple[Indices, Indices]:
        """The first and the last word of each stretch of characters."""
        starts, ends = np.array(spans, np.intp).reshape(-1, 2).T
        return self.ends.searchsorted(starts, "right"), self.starts.searchsorted(ends) - 1

    @cached_property
    def letters(self) -> tuple[Indices, list[int]]:
        """The places and hashes of the words that are not punctuation."""
        places = np.flatnonzero([word[0].isalnum() for word in self.words])
        return places, self.hashes[places].tolist()

    @cached_property
    def phrases(self) -> Phrases:
        return Phrases(self.text)

    def _describe(self, word: Keys, shape: Keys, case: Keys, prefix: Keys, suffix: Keys, is_term: Keys) -> None:
        places = np.arange(len(word))
        breaks = np.array([match.start() for match in re.finditer(r"\r\n?|[\n\f]", self.text)], np.intp)
        new_lines = np.diff(breaks.searchsorted(self.starts), prepend=-1).clip(max=2)
        new_lines[0] = 1
        gap = np.where(new_lines, 1 + new_lines, self.starts > np.roll(self.ends, 1))
        self.lines = line = (new_lines > 0).cumsum() - 1
        firsts = np.flatnonzero(new_lines)
        lasts = np.append(firsts[1:], len(word)) - 1
        openers = np.pad(word[firsts], 1)
        # The last word of letters before each, since a label may be parted from its amount by other amounts.
        latest = np.maximum.accumulate(np.where(is_term, places, -1))
        term, last_term = np.append(-1, latest[:-1]), latest[lasts]
        _, distinct, counts = np.unique(word, return_inverse=True, return_counts=True)
        far = self.offset // 5
        self.set(
            word=word,
            # Distant words help to find the place in a long text, and in a short one only mislead.
            context=word if len(word) > FEW_WORDS else 0 * word,
            shape=shape,
            case=case,
            case_pair=mix(_before(case), case),
            case_run=mix(mix(_before(_before(case)), _before(case)), case),
            prefix=prefix,
            suffix=suffix,
            gap=gap,
            spaced_shape=mix(shape, gap),
            pair=mix(_before(word), word),
            shape_pair=mix(mix(_before(shape), shape), gap),
            line_number=coarse(line + far),
            line_from_end=coarse(line[-1] - line),
            place=coarse(places + far),
            line_start=openers[line + 1],
            line_shape=mix(mix(shape[firsts], shape[lasts]), coarse(lasts - firsts) // 2)[line],
            line_end=np.where(last_term < firsts, 0, word[last_term])[line],
            repeats=mix(coarse(counts)[distinct] // 2, shape),
            line_above=openers[line],
            line_below=openers[line + 2],
            term=np.where(term < 0, 0, mix(_before(word)[term], word[term])),
            term_distance=np.where(term < 0, 0, mix(word[term], line - line[term])),
        )
        # The text's end is a line's end too.
        self.traits[-MARGIN, _COLUMN["gap"]] = self.traits[MARGIN, _COLUMN["gap"]]


def _before(values: Keys) -> Keys:
    return np.concatenate([np.zeros(1, np.uint32), values[:-1]])


def pages_of(text: str, date_order: str | None = None) -> Iterator[Page]:
    """Cut the text into one page or more, at a line's end or a space where there is one."""
    start = 0
    while len(text) - start > PAGE_CHARACTERS:
        low, high = start + PAGE_CHARACTERS // 2, start + PAGE_CHARACTERS
        end = next((at for mark in ("\n\n", "\n", " ") if (at := text.rfind(mark, low, high)) > 0), high)
        yield Page(text[start:end], start, date_order)
        start = end
    yield Page(text[start:], start, date_order)
