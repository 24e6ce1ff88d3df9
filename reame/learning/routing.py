"""Compare the classifier with the model on the user's examples, and choose which rows each answers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.learning.classifier import Classifier, Labels, Predictions, most_likely
from reame.learning.training_set import NO_ANSWER

# The classifier must have been tried on this many examples in the range that it takes. Else the model is asked.
MIN_EVIDENCE = 20
MOST_COMPARED = 300
ASKED_AT_ONCE = 6
# In examples answered rightly: a lead that could be luck, and a fall that will not be made up.
LUCKY_LEAD, CLEAR_FALL = 2, 6
FEW_ERRORS = 0.05  # A share that leaves the model little to win.
# Where the model cannot be tried, a classifier has a vote if it beats guessing by so many standard errors.
ERRORS_TO_VOTE = 3
ALL_ROWS, NO_ROWS = 0.0, math.inf


class Comparison(NamedTuple):
    threshold: float  # The classifier answers alone at or above this confidence.
    compared: int = 0
    model_right: int = 0
    classifier_right: int = 0
    votes: bool = False  # Below it, the classifier may overrule the model.

    @property
    def uses_classifier(self) -> bool:
        return self.votes or self.threshold != NO_ROWS

    def vote(self, logits: NDArray[np.float32], label: int, confidence: float) -> tuple[int, float]:
        """The label and confidence of a row, from the classifier's `logits` and the model's answer."""
        # The model's own confidence counts as so many examples, beside those that it was tried on.
        right = (self.model_right + MIN_EVIDENCE * min(confidence, 0.98)) / (self.compared + MIN_EVIDENCE)
        # When it is wrong, it is mostly between the same few labels as the classifier.
        rivals = min(len(logits) - 1, 2)
        joint = logits.copy()
        joint[label] += math.log(max(1.0, rivals * right / (1 - right)))
        [chosen], [sure] = most_likely(joint[None])
        return int(chosen), float(sure)


class Routing(NamedTuple):
    """All that was learnt and measured about who should answer."""

    classifier: Classifier
    comparison: Comparison
    accuracy: float  # The classifier's, cross-validated on all the examples.
    # The same on the examples that the middle layer was tried on, or 0.
    without_layer: float = 0.0
    with_layer: float = 0.0
    model_failed: int = 0  # On so many examples.
    first_error: str = ""


def compare(
    held_out: Predictions, truth: Labels, candidates: Labels, ask: Callable[[Labels], Labels], label_count: int
) -> Comparison:
    """`candidates` are the examples that are not in the model's prompt, and `ask` gives the model's labels for some.

    The model is asked first where the classifier is least sure, which is its best chance, and only while it may win.
    An example that it fails on counts for neither.
    """
    if len(candidates) < MIN_EVIDENCE:
        beyond_guessing = (held_out.labels == truth).sum() * label_count - len(truth)
        votes = beyond_guessing >= ERRORS_TO_VOTE * math.sqrt(len(truth) * (label_count - 1))
        return Comparison(NO_ROWS, votes=bool(votes))
    ranked = candidates[np.argsort(held_out.confidence[candidates], kind="stable")]
    ranked = ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), MOST_COMPARED)).round().astype(np.intp)]
    classifier_right = held_out.labels == truth
    model_right: NDArray[np.bool_] = np.empty(0, np.bool_)
    leads = np.zeros(1, np.intp)  # The model's lead, if it takes the first so many.
    while (asked := len(model_right)) < len(ranked):
        left_to_win = int((~classifier_right[ranked[asked:]]).sum())
        if leads[-1] + left_to_win <= max(leads.max(), LUCKY_LEAD) or leads.max() - leads[-1] >= CLEAR_FALL:
            break
        rows = ranked[asked : asked + ASKED_AT_ONCE]
        answers = ask(rows)
        if (failed := answers == NO_ANSWER).all():
            break
        ranked = np.delete(ranked, asked + np.flatnonzero(failed))
        model_right = np.append(model_right, (answers == truth[rows])[~failed])
        leads = np.append(0, np.cumsum(model_right.astype(np.intp) - classifier_right[ranked[: len(model_right)]]))

    for_model = int(leads.argmax()) if leads.max() > LUCKY_LEAD else 0
    threshold = float(np.append(held_out.confidence[ranked], NO_ROWS)[for_model]) if for_model else ALL_ROWS
    if leads.max() - leads[-1] < CLEAR_FALL:  # The classifier has not shown that it is better.
        threshold = max(threshold, _seldom_wrong_from(held_out, truth))
    if (held_out.confidence >= threshold).sum() < MIN_EVIDENCE:
        threshold = NO_ROWS
    rights = int(model_right.sum()), int(classifier_right[ranked[:asked]].sum())
    return Comparison(threshold, asked, *rights, votes=bool(leads[-1] <= LUCKY_LEAD))


def _seldom_wrong_from(held_out: Predictions, truth: Labels) -> float:
    surest_first = np.argsort(-held_out.confidence, kind="stable")
    errors = np.cumsum(held_out.labels[surest_first] != truth[surest_first])
    passing = np.flatnonzero(errors <= FEW_ERRORS * np.arange(1, len(truth) + 1))
    if not len(passing):
        return NO_ROWS
    return ALL_ROWS if passing[-1] == len(truth) - 1 else float(held_out.confidence[surest_first[passing[-1]]])
