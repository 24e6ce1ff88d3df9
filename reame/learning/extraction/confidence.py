"""Turns a ranker's belief into the chance of being right, as measured on held-out examples."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from reame.learning.extraction.lexicon import Usualness
from reame.schema.field import Field, Guess
from reame.schema.same import key_of, same

# The weights of `_evidence`. Until examples say otherwise, a belief is taken at somewhat less than its word.
PRIOR = np.array([0.0, 0.7, 0.0, 0.0, 0.0])
PRIOR_STRENGTH = np.array([0.3, 3.0, 1.0, 1.0, 0.5])
EMPTY = 2
SUREST = 1 - 1e-3
NEARLY = 0.85
MAX_VALUES = 1000
STRANGE = 0.2
DOUBTED = 0.3  # The most that a value gets if the text speaks against it.
RARE_CASE = 0.05
FEWEST_CASED_WORDS, MAX_CASED_CHARACTERS = 3, 10_000


class Calibration(Struct, frozen=True):
    field: Field
    values: dict[str, int]  # How often the examples have each text value.
    weights: list[float]
    most: tuple[float, float]  # For a value, and for none: what their held-out cells can vouch for.

    def confidence(self, cell: Guess, own_value: Any = None) -> float:
        """`own_value` is the right one, for a text that is an example: it must not vouch for itself."""
        evidence = _evidence(self.field, self.values, cell, own_value)
        return (
            min(self.most[int(evidence[EMPTY])], _sigmoid(float(evidence @ self.weights))) if cell.confidence else 0.0
        )


def calibrate(field: Field, cells: Sequence[Guess], truths: Sequence[Any]) -> Calibration:
    """Logistic regression with a prior, so that a few cells which all came out right do not prove certainty."""
    from scipy.optimize import minimize  # type: ignore[import-untyped]

    keys = [key for truth in truths if field.kind == "text" and isinstance(key := key_of(field, truth), str)]
    values = dict(Counter(keys).most_common(MAX_VALUES))
    evidence = np.array([_evidence(field, values, *pair) for pair in zip(cells, truths, strict=True)])
    right = [same(field, cell.value, truth) for cell, truth in zip(cells, truths, strict=True)]
    signs = np.where(right, 1, -1)

    def loss(weights: NDArray[np.float64]) -> float:
        return float(np.logaddexp(0, -signs * (evidence @ weights)).sum() + PRIOR_STRENGTH @ (weights - PRIOR) ** 2 / 2)

    bounds = [(0.05 if weight else None, None) for weight in PRIOR]
    weights = minimize(loss, PRIOR, bounds=bounds).x.tolist()
    filled, empty = np.bincount(evidence[:, EMPTY].astype(np.intp), right, minlength=2).tolist()
    return Calibration(field, values, weights, ((filled + 1) / (filled + 2), (empty + 1) / (empty + 2)))


def _evidence(field: Field, values: dict[str, int], cell: Guess, own_value: Any) -> NDArray[np.float64]:
    """The belief, and whether the value is empty, is a known one, or is nearly one, as a misread name would be."""
    from rapidfuzz.distance import Levenshtein
    from rapidfuzz.process import extract

    belief, key = min(max(cell.confidence, 1 - SUREST), SUREST), key_of(field, cell.value)
    alike, own = [], key_of(field, own_value)
    if isinstance(key, str):
        near = extract(key, list(values), scorer=Levenshtein.normalized_similarity, score_cutoff=NEARLY)
        alike = [value for value, _, _ in near if values[value] > (value == own)]
    return np.array([1, np.log(belief / (1 - belief)), key is None, key in alike, any(v != key for v in alike)])


def _sigmoid(odds: float) -> float:
    return float(1 / (1 + np.exp(-odds)))


class Familiarity(Struct, frozen=True):
    """The examples say nothing about a text whose words are much less usual among them than their own are."""

    least: list[float]  # By each measure, what nearly all of the examples reach.
    cases: list[str]  # The ways to use capitals that are not rare among the examples.

    @classmethod
    def of(cls, examples: Sequence[Usualness], texts: Sequence[str]) -> "Familiarity":
        cases = [case for case, count in Counter(map(_case_of, texts)).items() if count > RARE_CASE * len(texts)]
        return cls(np.quantile(examples, 0.02, axis=0).tolist(), sorted(cases))

    def has_usual_case(self, text: str) -> bool:
        """Whether the text's letter case is like the examples'.

        Names that were found by their capitals are lost otherwise.
        """
        return _case_of(text) in ("mixed", *self.cases)

    def trust(self, text: Usualness) -> float:
        reached = min(own / least if least else 1 for own, least in zip(text, self.least, strict=True))
        return float(np.interp(reached, [0.55, 0.9], [STRANGE, 1]))


def _case_of(text: str) -> str:
    cased = [word for word in text[:MAX_CASED_CHARACTERS].split() if word.lower() != word.upper()]
    if len(cased) < FEWEST_CASED_WORDS:
        return "mixed"
    if all(map(str.islower, cased)):
        return "lower"
    return "upper" if all(map(str.isupper, cased)) else "mixed"
