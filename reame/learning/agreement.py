"""The shortcut's test: from a random sample, choose the rows that the classifier may answer for the model.

The method is Learn then Test (Angelopoulos, Bates, Candès, Jordan and Lei, 2021), with a Clopper-Pearson bound.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.learning.classifier import Labels, Predictions
from reame.learning.training_set import NO_ANSWER

RISK = 0.05
DISAGREEMENTS_ALLOWED_FOR = 25  # A sample is sized to hold so many, if the classifier only just meets the target.
SAMPLE_PER_LABEL = 12
FEWEST_OF_A_LABEL = 5  # With fewer in the sample, a label is left to the model.
MOST_OF_A_LABEL_LOST = 0.2


class Rule(NamedTuple):
    threshold: float
    labels: NDArray[np.bool_]  # Those that the classifier may give.

    def takes(self, predictions: Predictions) -> NDArray[np.bool_]:
        return (predictions.confidence >= self.threshold) & self.labels[predictions.labels]


class Tested(NamedTuple):
    """A rule, and how it did on the sample. The counts are by the model's label."""

    rule: Rule
    sampled: Labels
    taken: Labels
    changed: Labels  # Taken, and given another label.

    @property
    def share(self) -> float:
        return float(self.taken.sum() / max(1, self.sampled.sum()))


def sample_size(target: float, label_count: int) -> int:
    return max(round(DISAGREEMENTS_ALLOWED_FOR / (1 - target)), SAMPLE_PER_LABEL * label_count)


def training_size(label_count: int) -> int:
    """How many of the model's answers the first classifier waits for."""
    return max(300, 10 * label_count)


def risk_in(round_number: int) -> float:
    """The risk that one round of testing may take. All rounds together take at most `RISK`."""
    return RISK / (round_number * (round_number + 1))


def disagreements_allowed(size: int, rate: float, risk: float) -> int:
    """The most disagreements that keep a sample's one-sided bound within `rate`, or -1 if the sample is too small."""
    from scipy.special import bdtr  # type: ignore[import-untyped]

    return int((bdtr(np.arange(size + 1), size, min(rate, 1.0)) <= risk).sum()) - 1


def choose_rule(
    predictions: Predictions, answers: Labels, rate: float, risk: float, settled: NDArray[np.float64]
) -> Tested:
    """The loosest rule under which at most `rate` of all rows differ from the model, but for a chance of `risk`.

    `answers` are the model's, on a random sample drawn after the classifier was trained. `settled` counts the rows of
    each label that the model has answered outside the sampled population, on the scale of the sample.
    """

    def counts(among: NDArray[np.bool_] | bool) -> Labels:
        return np.bincount(answers[among & (answers != NO_ANSWER)], minlength=len(settled))

    sampled, differs = counts(True), predictions.labels != answers
    allowed = disagreements_allowed(len(answers), rate, risk)
    # Every rule stricter than one that passes also passes, so guarding the labels after looking costs no risk.
    labels = sampled >= FEWEST_OF_A_LABEL
    may_lose = np.maximum(1, MOST_OF_A_LABEL_LOST * (sampled + settled))
    threshold = 0.0 if allowed >= 0 else math.inf
    wrong = np.flatnonzero(differs)
    for count, row in enumerate(wrong[np.argsort(-predictions.confidence[wrong], kind="stable")], 1):
        answer = answers[row]
        if answer != NO_ANSWER and labels[predictions.labels[row]]:
            may_lose[answer] -= 1
        if count > allowed or may_lose.min() < 0:
            threshold = max(threshold, float(np.nextafter(predictions.confidence[row], np.float32(2))))
            break
    rule = Rule(threshold, labels)
    taken = rule.takes(predictions)
    return Tested(rule, sampled, counts(taken), counts(taken & differs))
