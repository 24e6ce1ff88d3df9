"""Enums and booleans: each choice is a candidate, scored by the text's words, its embedding and the choice's name."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from reame.documents.values_phrases import skeleton
from reame.learning.extraction.options import Option
from reame.learning.extraction.page import Page, mix, slots
from reame.learning.extraction.ranker import Keys, Problem, RankingExample, Scores, Weights
from reame.schema.field import Field, Span
from reame.schema.same import key_of

PENALTY = 0.3
# Each word has a weight for each choice. So only a text's first words count, and with many choices none do.
MAX_WORDS, MANY_CHOICES = 400, 16
NAMED_PRIOR = 2.0  # What a choice gains by standing in the text, before any example.


class ChoiceReader(Struct, frozen=True, tag=True):
    weights: Weights
    choices: list[Any]

    def options(self, page: Page) -> list[Option]:
        spans = _named(page, self.choices)
        keys, priors = _features(page, self.choices, spans)
        scores = self.weights.of(keys).sum(axis=1) + priors
        if self.weights.dense:
            scores += self.weights.of_vectors(page.text_vectors)[0]
        return list(map(Option, self.choices, scores.tolist(), spans))


def _named(page: Page, choices: list[Any]) -> list[Span | None]:
    """Where the text has each choice's own name."""
    places = [page.phrases.places(choice, exactly=True) if isinstance(choice, str) else [] for choice in choices]
    # "A+" and "A-" are found in the same places, so there the marks must match too.
    letters = Counter(skeleton(choice) for choice, spans in zip(choices, places, strict=True) if spans)
    for choice, spans in zip(choices, places, strict=True):
        if spans and letters[skeleton(choice)] > 1:
            spans[:] = [(start, end) for start, end in spans if page.text[start:end].casefold() == choice.casefold()]
    return [spans[0] if spans else None for spans in places]


def _features(page: Page, choices: list[Any], spans: list[Span | None]) -> tuple[Keys, Scores]:
    each, named = np.arange(len(choices)), np.array([span is not None for span in spans])
    words = np.array(page.letters[1][: MAX_WORDS if len(choices) <= MANY_CHOICES else 0], np.uint32)
    grams = np.unique(np.concatenate([words, mix(words[:-1], words[1:])]))
    general = [
        slots("choice", each),
        slots("named", named),
        slots("choice named", each, named),
        slots("any named", each, named.any()),
    ]
    keys = np.hstack([slots("gram", each[:, None], grams), np.stack(general * 2, axis=1)])
    return keys, np.float32(NAMED_PRIOR) * named


class ChoiceTrainer:
    def __init__(self, field: Field, pages: Sequence[Page], values: Sequence[Any]) -> None:
        given = [*(field.choices or values), *([None] if field.nullable else [])]
        by_key = {key_of(field, choice): choice for choice in given}
        if None in by_key:
            by_key[None] = None
        self._choices = list(by_key.values())
        each, examples = np.arange(len(by_key)), []
        for row, (page, value) in enumerate(zip(pages, values, strict=True)):
            keys, priors = _features(page, self._choices, _named(page, self._choices))
            example = RankingExample(row, len(each), page.text_vectors)
            example.priors = priors
            example.add(keys, each, each)
            example.add_vectors(each, 0 * each, each)
            wanted = key_of(field, value)
            right = np.array([key == wanted for key in by_key])
            example.ask(each[right], each[~right])
            examples.append(example)
        self._problem = Problem(examples, PENALTY, roles=len(each))

    def fit(self, examples: NDArray[np.bool_]) -> ChoiceReader:
        return ChoiceReader(self._problem.fit(examples), self._choices)
