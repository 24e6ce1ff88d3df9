"""The words and values that the examples hold. An example is marked as if it and its near copies were absent."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from reame.learning.extraction.page import Page, mix

Phrase = tuple[int, ...]  # The hashes of its words.
Usualness = tuple[float, float]  # How common a text's words are among the examples, and how many common ones it has.
Known = tuple[int, Phrase]  # A field's number, and one of its values.


class Lexicon(Struct, frozen=True, dict=True):
    """Each count is of groups of near copies."""

    groups: int
    words: dict[int, int]
    values: list[tuple[Known, int]]

    @classmethod
    def of(cls, words: Sequence[set[int]], values: Sequence[set[Known]]) -> "Lexicon":
        counted = Counter(value for own in values for value in own)
        return cls(len(words), Counter(word for own in words for word in own), sorted(counted.items()))

    @cached_property
    def _by_phrase(self) -> dict[Phrase, list[tuple[int, int]]]:
        found = defaultdict(list)
        for (field, phrase), count in self.values:
            found[phrase].append((field, count))
        return dict(found)

    @cached_property
    def _lengths(self) -> dict[int, list[int]]:
        found = defaultdict(set)
        for phrase in self._by_phrase:
            found[phrase[0]].add(len(phrase))
        return {word: sorted(lengths) for word, lengths in found.items()}

    def mark(self, page: Page, own_values: set[Known] | None = None) -> Usualness:
        """Gives the page its traits that depend on the examples. `own_values` is given if it is one of them."""
        own = own_values is not None
        counts = np.array([self.words.get(word, 0) - own for word in page.hashes.tolist()], np.intp)
        shares = counts / max(1, self.groups - own)
        starts, ends, insides = np.zeros((3, len(page)), np.intp)
        for field, first, last in self._matches(page, own_values or set()):
            starts[first], ends[last], insides[first : last + 1] = field + 1, field + 1, field + 1
        page.set(
            known_start=mix(starts, insides),
            known_end=mix(ends, insides),
            known_inside=insides,
            rarity=np.digitize(shares, [1e-9, 0.03, 0.1, 0.3]),
        )
        distinct = np.unique(page.hashes, return_index=True)[1].tolist()
        shares = shares[[place for place in distinct if page.words[place][0].isalpha()]]
        return (float(np.sqrt(shares).mean()), float(shares.sum() / len(shares) ** 0.5)) if len(shares) else (0.0, 0.0)

    def _matches(self, page: Page, own_values: set[Known]) -> Iterable[tuple[int, int, int]]:
        """From left to right, the longest known value at each place, with the field that had it most often."""
        places, words = page.letters
        free = 0
        for start, word in enumerate(words):
            for length in reversed(self._lengths.get(word, ()) if start >= free else ()):
                phrase = tuple(words[start : start + length])
                fields = self._by_phrase.get(phrase, ())
                count, field = max(((n - ((f, phrase) in own_values), f) for f, n in fields), default=(0, 0))
                if count:
                    free = start + len(phrase)
                    yield field, places[start], places[free - 1]
                    break
