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
PLAINLY_AHEAD_IF_FAVOURED = 0.8  # From this accuracy, the model is not tried against a favoured classifier.
# Where the model cannot be tried, a classifier has a vote if it beats guessing by so many standard errors.
# With fewer, a lucky fold now and then lets it overrule a far better model.
ERRORS_TO_VOTE = 3.5
ALL_ROWS, NO_ROWS = 0.0, math.inf

Flags = NDArray[np.bool_]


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


def is_plainly_ahead(accuracy: float, favoured: bool) -> bool:
    """Whether a classifier with this cross-validated accuracy need not be compared with the model."""
    return accuracy >= (PLAINLY_AHEAD_IF_FAVOURED if favoured else 1 - FEW_ERRORS)


def compare(
    held_out: Predictions,
    truth: Labels,
    candidates: Labels,
    ask: Callable[[Labels], Labels],
    label_count: int,
    favoured: bool = False,
) -> Comparison:
    """`candidates` are the examples that are not in the model's prompt, and `ask` gives the model's labels for some.

    A `favoured` classifier is expected to win, so it answers every row that the model does not clearly do better on.
    """
    classifier_right = held_out.labels == truth
    if len(candidates) < MIN_EVIDENCE:
        return Comparison(NO_ROWS, votes=_beats_guessing(classifier_right, label_count))
    ranked = candidates[np.argsort(held_out.confidence[candidates], kind="stable")]
    evenly_spaced = np.linspace(0, len(ranked) - 1, min(len(ranked), MOST_COMPARED)).round().astype(np.intp)
    ranked, model_right = _try_model(ranked[evenly_spaced], truth, classifier_right, ask)
    compared = ranked[: len(model_right)]
    leads = _leads(model_right, classifier_right[compared])

    threshold = ALL_ROWS
    if leads.max() > LUCKY_LEAD:
        threshold = float(np.append(held_out.confidence[ranked], NO_ROWS)[leads.argmax()])
    classifier_is_better = favoured or leads.max() - leads[-1] >= CLEAR_FALL
    if not classifier_is_better:
        threshold = max(threshold, _seldom_wrong_from(held_out, truth))
    if (held_out.confidence >= threshold).sum() < MIN_EVIDENCE:
        threshold = NO_ROWS
    return Comparison(
        threshold,
        len(compared),
        int(model_right.sum()),
        int(classifier_right[compared].sum()),
        votes=bool(leads[-1] <= LUCKY_LEAD),
    )


def _try_model(
    ranked: Labels, truth: Labels, classifier_right: Flags, ask: Callable[[Labels], Labels]
) -> tuple[Labels, Flags]:
    """Ask the model where the classifier is least sure, which is its best chance, and only while it may win.

    Returns `ranked` without the examples that the model failed on, and whether it got the first of those right.
    """
    model_right: Flags = np.empty(0, np.bool_)
    while (asked := len(model_right)) < len(ranked):
        leads = _leads(model_right, classifier_right[ranked[:asked]])
        left_to_win = int((~classifier_right[ranked[asked:]]).sum())
        if leads[-1] + left_to_win <= max(leads.max(), LUCKY_LEAD) or leads.max() - leads[-1] >= CLEAR_FALL:
            break
        rows = ranked[asked : asked + ASKED_AT_ONCE]
        answers = ask(rows)
        failed = answers == NO_ANSWER
        if failed.all():
            break
        ranked = np.delete(ranked, asked + np.flatnonzero(failed))
        model_right = np.append(model_right, (answers == truth[rows])[~failed])
    return ranked, model_right


def _leads(model_right: Flags, classifier_right: Flags) -> Labels:
    """The model's lead in examples, if it took none of them, the first, the first two, and so on."""
    return np.append(0, np.cumsum(model_right.astype(np.intp) - classifier_right))


def _beats_guessing(right: Flags, label_count: int) -> bool:
    beyond_guessing = right.sum() * label_count - len(right)
    return bool(beyond_guessing >= ERRORS_TO_VOTE * math.sqrt(len(right) * (label_count - 1)))


def _seldom_wrong_from(held_out: Predictions, truth: Labels) -> float:
    """The lowest confidence from which the classifier makes few errors."""
    surest_first = np.argsort(-held_out.confidence, kind="stable")
    errors = np.cumsum(held_out.labels[surest_first] != truth[surest_first])
    passing = np.flatnonzero(errors <= FEW_ERRORS * np.arange(1, len(truth) + 1))
    if not len(passing):
        return NO_ROWS
    return ALL_ROWS if passing[-1] == len(truth) - 1 else float(held_out.confidence[surest_first[passing[-1]]])
