"""Finds a phrase in a text, whatever its case, accents, spacing and punctuation, and despite a scan's small errors."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import regex

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: number for number, word in enumerate(f"{_UNITS} eighteen nineteen".split())}
NUMBER_WORDS |= {word: 10 * number for number, word in enumerate(_TENS.split(), 2)}
_WORD_FOR = {str(number): word for word, number in NUMBER_WORDS.items()}

# Digits earn no errors, since a code that differs in one digit is another code.
LETTERS_PER_ERROR = 8
MAX_PLACES = 100
MAX_FUZZY_LENGTH = 500
_LOOK_ALIKES = str.maketrans("01i58", "ollsb")
# These scripts have no spaces or join their particles, so a value may end inside a word.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_EDGE_AMONG_LETTERS = regex.compile(rf"{UNSPACED}|\p{{Ll}}\p{{Lu}}")


def unaccented(word: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKD", word) if not unicodedata.combining(letter))


@lru_cache(maxsize=8192)
def _folded(character: str) -> str:
    return "".join(filter(str.isalnum, unaccented(character).casefold()))


def skeleton(text: str) -> str:
    """The text's letters and digits alone, in lower case and without accents."""
    return "".join(map(_folded, text))


class Phrases:
    """A text made ready to be searched several times."""

    def __init__(self, text: str) -> None:
        self._text = text
        pieces = list(map(_folded, text))
        self._skeleton = "".join(pieces)
        self._offsets = np.repeat(np.arange(len(text)), np.fromiter(map(len, pieces), np.intp, len(text)))

    def places(self, phrase: str, exactly: bool = False) -> list[tuple[int, int]]:
        """Best first: as it is written, then in another case or spacing, then, unless `exactly`, with errors."""
        phrase = phrase.strip()
        wanted = skeleton(phrase)
        if not wanted:
            return [match.span() for match in re.finditer(re.escape(phrase), self._text)][:MAX_PLACES] if phrase else []
        spelt = skeleton(re.sub(r"\b\d\d?\b", lambda match: _WORD_FOR.get(match[0], match[0]), phrase))
        spans = [span for form in dict.fromkeys([wanted, spelt]) for span in self._exact(self._skeleton, form)]
        if not spans and exactly:
            return []
        if not spans and len(wanted) > 3:
            spans = list(self._exact(self._skeleton.translate(_LOOK_ALIKES), wanted.translate(_LOOK_ALIKES)))
        spans = [self._with_punctuation(*span, phrase) for span in spans or self._nearest(wanted)]
        written = "".join(phrase.split())

        def distance(span: tuple[int, int]) -> tuple[bool, bool]:
            found = "".join(self._text[span[0] : span[1]].split())
            return found.casefold() != written.casefold(), found != written

        return sorted(spans, key=distance)

    def _exact(self, letters: str, wanted: str) -> Iterator[tuple[int, int]]:
        first, count = letters.find(wanted), 0
        while first >= 0 and count < MAX_PLACES:
            start, end = self._span(first, first + len(wanted))
            if whole := self._is_edge(start) and self._is_edge(end):
                count += 1
                yield start, end
            first = letters.find(wanted, first + (len(wanted) if whole else 1))

    def _nearest(self, wanted: str) -> list[tuple[int, int]]:
        errors = sum(map(str.isalpha, wanted)) // LETTERS_PER_ERROR
        if not errors or len(wanted) > MAX_FUZZY_LENGTH:
            return []
        from rapidfuzz.distance import Levenshtein
        from rapidfuzz.fuzz import partial_ratio_alignment

        rough = partial_ratio_alignment(wanted, self._skeleton, score_cutoff=75)
        if rough is None:
            return []
        reach, size = range(-errors - 1, errors + 2), len(self._skeleton)
        firsts = [i for d in reach if 0 <= (i := rough.dest_start + d) < size and self._is_edge(self._offsets[i])]
        lasts = [i for d in reach if 0 < (i := rough.dest_end + d) <= size and self._is_edge(self._offsets[i - 1] + 1)]
        tried = [
            (Levenshtein.distance(wanted, self._skeleton[first:last], score_cutoff=errors), first, last)
            for first in firsts
            for last in lasts
        ]
        distance, first, last = min(tried, default=(errors + 1, 0, 0))
        return [self._span(first, last)] if distance <= errors else []

    def _span(self, first: int, last: int) -> tuple[int, int]:
        end = int(self._offsets[last - 1]) + 1
        while end < len(self._text) and unicodedata.category(self._text[end]).startswith("M"):
            end += 1
        return int(self._offsets[first]), end

    def _is_edge(self, at: int) -> bool:
        pair = self._text[max(0, at - 1) : at + 1]
        if len(pair) < 2 or not (pair.isalpha() or pair.isdecimal()):
            return True
        return bool(_EDGE_AMONG_LETTERS.search(pair))

    def _with_punctuation(self, start: int, end: int, phrase: str) -> tuple[int, int]:
        """Takes in the marks that the phrase starts or ends with, such as the point of "Inc."."""
        letters = [index for index, character in enumerate(phrase) if _folded(character)]
        for mark in phrase[: letters[0]][::-1].replace(" ", ""):
            before = self._text[max(0, start - 2) : start]
            if before.rstrip(" ").endswith(mark):
                start -= len(before) - before.rindex(mark)
        for mark in phrase[letters[-1] + 1 :].replace(" ", ""):
            after = self._text[end : end + 2]
            if after.lstrip(" ").startswith(mark):
                end += after.index(mark) + 1
        return start, end
