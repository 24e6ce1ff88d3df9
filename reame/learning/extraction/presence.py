"""Tells a value that stands in a text from the best of a text's words, which a ranker offers in any case."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from reame.learning.extraction.options import Option
from reame.schema.field import Field, Guess
from reame.schema.same import key_of, same

FEWEST_SCORES = 5
# A candidate is no value below this share of the lowest score of a right, held-out one. Values that the examples
# never had score less than held-out ones do, so there is much room.
SMALLEST_SHARE = 0.3
SMALLEST_SHARE_IF_STRANGE = 0.6  # For words in a text that is unlike the examples.
NEARLY_ALL = 0.95
MAX_COMMON_WORDS = 100


class Presence(Struct, frozen=True):
    lowest: float | None  # None if examples with no value have taught the ranker when to give none.
    typical: float
    common_words: list[str]  # Those that recur in the examples' values, such as "ltd".
    has_digits: bool  # Every example's value has one, as a code does.
    is_usual: bool  # Most examples have a value.

    @classmethod
    def learn(
        cls, field: Field, cells: Sequence[Guess], options: Sequence[Sequence[Option]], values: Sequence[Any]
    ) -> "Presence | None":
        """Learn from held-out cells, and the options that they were chosen from. None if they are too few to tell."""
        given = [value for value in values if key_of(field, value) is not None]
        scores = [
            score_of(cell, own)
            for cell, own, value in zip(cells, options, values, strict=True)
            if cell.spans and same(field, cell.value, value)
        ]
        if field.kind not in ("text", "date", "number") or len(scores) < FEWEST_SCORES:
            return None
        low, typical = np.quantile(scores, [0.02, 0.5]).tolist()
        counts = Counter(word for value in {str(value) for value in given} for word in _words(value))
        common = [word for word, count in counts.most_common(MAX_COMMON_WORDS) if count > 1]
        lowest = low if len(given) >= NEARLY_ALL * len(values) else None
        has_digits = field.kind == "text" and all(map(_has_digit, given))
        return cls(lowest, typical, sorted(common), has_digits, 2 * len(given) > len(values))

    def is_no_value(self, field: Field, value: Any, score: float, is_strange: bool) -> bool:
        if self.lowest is None or (field.nullable and not is_strange):
            return False
        if self.has_digits and score < self.typical and not _has_digit(value):
            return True
        share = SMALLEST_SHARE_IF_STRANGE if is_strange and field.kind == "text" else SMALLEST_SHARE
        return score < self.lowest - (1 - share) * abs(self.lowest)

    def is_convincing(self, value: Any, score: float) -> bool:
        """Whether a value holds up even in a text that is about something else."""
        return score >= self.typical or not _words(str(value)).isdisjoint(self.common_words)


def score_of(cell: Guess, options: Sequence[Option]) -> float:
    return max(option.score for option in options if option.span in cell.spans)


def _has_digit(value: Any) -> bool:
    return any(map(str.isdecimal, str(value)))


def _words(value: str) -> set[str]:
    return {word for word in value.casefold().replace(".", " ").replace(",", " ").split() if word.isalpha()} - {"the"}
