"""Learn from examples in which passage of a long text each field stands."""

import math
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from reame.documents import passages, word_search
from reame.documents.passages import Embed, Span
from reame.learning.optimizer import load_optimizer

VERSION = 1
INVERSE_REGULARIZATION = 10
# What the best match of a field's description adds to the log-odds. It decides while examples are few.
DESCRIPTION_WEIGHT = 1.0
PLACE_WEIGHT = 0.3  # Beside a passage's words, which have a length of 1 together.
MAX_EXAMPLES = 200

Features = dict[str, float]


class Locator(msgspec.Struct, frozen=True):
    descriptions: dict[str, str]
    weights: dict[str, Features]  # Only for the fields that some example shows.

    def best(self, text: str, fields: Sequence[str], count: int, embed: Embed) -> dict[str, list[Span]]:
        """For each field, the `count` passages most likely to hold it, the best first."""
        learnt = [field for field in fields if field in self.weights]
        others = [field for field in fields if field not in self.weights]
        chosen = dict(zip(others, passages.best(text, self._queries(others), count, embed), strict=True))
        spans = passages.cut(text)
        features = _features(text, spans)
        for field, described in zip(learnt, _described(text, spans, self._queries(learnt)), strict=True):
            order = np.argsort(-(_scores(self.weights[field], features) + described), kind="stable")
            chosen[field] = [spans[place] for place in order[:count]]
        return {field: chosen[field] for field in fields}

    def _queries(self, fields: Sequence[str]) -> list[str]:
        return [self.descriptions[field] for field in fields]


def train(
    texts: Sequence[str], spans: Mapping[str, Sequence[Sequence[Span]]], descriptions: Mapping[str, str]
) -> Locator:
    """`spans` has, for each field and each text, every place where the field's value stands."""
    texts = texts[:MAX_EXAMPLES]
    cuts = [passages.cut(text) for text in texts]
    features = [_features(text, cut) for text, cut in zip(texts, cuts, strict=True)]
    described = [_described(text, cut, list(descriptions.values())) for text, cut in zip(texts, cuts, strict=True)]
    weights = {}
    for number, field in enumerate(descriptions):
        examples = []
        for at, mentions in enumerate(spans.get(field, [])[:MAX_EXAMPLES]):
            holds = np.array([any(start <= first < end for first, _ in mentions) for start, end in cuts[at]], bool)
            if holds.any() and not holds.all():  # Other examples do not tell one passage from another.
                examples.append(_Example(features[at], holds, described[at][number]))
        if examples:
            weights[field] = _learn(examples)
    return Locator(dict(descriptions), weights)


class _Example(msgspec.Struct):
    features: list[Features]
    holds: NDArray[np.bool_]
    described: NDArray[np.float64]


def _learn(examples: list[_Example]) -> Features:
    """A value is often mentioned in passing too, so a second fit learns only from each text's likeliest mention."""
    others = [example.features[place] for example in examples for place in np.flatnonzero(~example.holds)]
    mentions = [
        (example.features[place], 1 / example.holds.sum())
        for example in examples
        for place in np.flatnonzero(example.holds)
    ]
    first = _fit(mentions, others)
    likeliest = [
        np.where(example.holds, _scores(first, example.features) + example.described, -np.inf).argmax()
        for example in examples
    ]
    return _fit([(example.features[place], 1) for example, place in zip(examples, likeliest, strict=True)], others)


def _fit(holding: list[tuple[Features, float]], others: list[Features]) -> Features:
    load_optimizer()
    from sklearn.feature_extraction import DictVectorizer  # type: ignore[import-untyped]
    from sklearn.linear_model import LogisticRegression  # type: ignore[import-untyped]

    rows, shares = zip(*holding, strict=True)
    vectorizer = DictVectorizer()
    matrix = vectorizer.fit_transform([*rows, *others])
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    fitted = LogisticRegression(C=INVERSE_REGULARIZATION, solver="liblinear", random_state=0).fit(
        matrix, [True] * len(rows) + [False] * len(others), [*shares, *[sum(shares) / len(others)] * len(others)]
    )
    weights = zip(vectorizer.feature_names_, fitted.coef_[0].round(2).tolist(), strict=True)
    return {name: weight for name, weight in weights if weight}


def _features(text: str, spans: Sequence[Span]) -> list[Features]:
    """Each passage's words, with all numbers of one length alike, and its distance from either end."""
    features = []
    for place, (start, end) in enumerate(spans):
        words = dict.fromkeys(
            "0" * len(word) if word.isdigit() else word for word in word_search.words(text[start:end])
        )
        ends = [f"<{place.bit_length()}", f">{(len(spans) - 1 - place).bit_length()}", f"%{5 * place // len(spans)}"]
        features.append(dict.fromkeys(words, 1 / math.sqrt(len(words) or 1)) | dict.fromkeys(ends, PLACE_WEIGHT))
    return features


def _scores(weights: Features, features: Sequence[Features]) -> NDArray[np.float64]:
    return np.array([sum(weights.get(name, 0) * value for name, value in passage.items()) for passage in features])


def _described(text: str, spans: Sequence[Span], queries: Sequence[str]) -> NDArray[np.float64]:
    """A row for each query, with what its words add to each passage's score."""
    table = np.zeros((len(queries), len(spans)))
    for row, scores in zip(table, passages.word_scores([text[a:b] for a, b in spans], queries), strict=True):
        row[list(scores)] = list(scores.values())
    table /= table.max(axis=1, keepdims=True, initial=1)
    return DESCRIPTION_WEIGHT * table
