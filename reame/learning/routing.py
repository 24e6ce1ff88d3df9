"""Compare the classifier with the model on the user's examples, and choose which rows each answers."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.learning.classifier import Labels, Predictions

# The classifier must have been tried on this many examples in the range that it takes. Else the model is trusted.
MIN_EVIDENCE = 20
MOST_COMPARED = 300
ASKED_AT_ONCE = 12
# In examples answered rightly: a lead that could be luck, and a fall that will not be made up.
LUCKY_LEAD, CLEAR_FALL = 2, 6
FEW_ERRORS = 0.05  # A share that leaves the model little to win.
ALL_ROWS, NO_ROWS = 0.0, math.inf


class Comparison(NamedTuple):
    threshold: float  # The classifier answers at or above this confidence.
    compared: int
    model_right: int
    classifier_right: int


def compare(held_out: Predictions, truth: Labels, candidates: Labels, ask: Callable[[Labels], Labels]) -> Comparison:
    """`candidates` are the examples that are not in the model's prompt, and `ask` gives the model's labels for some.

    The model is asked first where the classifier is least sure, which is its best chance, and only while it may win.
    """
    if len(candidates) < MIN_EVIDENCE:
        return Comparison(NO_ROWS, 0, 0, 0)
    ranked = candidates[np.argsort(held_out.confidence[candidates], kind="stable")]
    ranked = ranked[np.linspace(0, len(ranked) - 1, min(len(ranked), MOST_COMPARED)).round().astype(np.intp)]
    classifier_right = held_out.labels[ranked] == truth[ranked]
    model_right: NDArray[np.bool_] = np.empty(0, np.bool_)
    leads = np.zeros(1, np.intp)  # The model's lead, if it takes the first so many.
    while (asked := len(model_right)) < len(ranked):
        left_to_win = int((~classifier_right[asked:]).sum())
        if leads[-1] + left_to_win <= max(leads.max(), LUCKY_LEAD) or leads.max() - leads[-1] >= CLEAR_FALL:
            break
        rows = ranked[asked : asked + ASKED_AT_ONCE]
        model_right = np.append(model_right, ask(rows) == truth[rows])
        leads = np.append(0, np.cumsum(model_right.astype(np.intp) - classifier_right[: len(model_right)]))

    for_model = int(leads.argmax()) if leads.max() > LUCKY_LEAD else 0
    threshold = float(np.append(held_out.confidence[ranked], NO_ROWS)[for_model]) if for_model else ALL_ROWS
    if leads.max() - leads[-1] < CLEAR_FALL:  # The classifier has not shown that it is better.
        threshold = max(threshold, _seldom_wrong_from(held_out, truth))
    if (held_out.confidence >= threshold).sum() < MIN_EVIDENCE:
        threshold = NO_ROWS
    return Comparison(threshold, asked, int(model_right.sum()), int(classifier_right[:asked].sum()))


def _seldom_wrong_from(held_out: Predictions, truth: Labels) -> float:
    surest_first = np.argsort(-held_out.confidence, kind="stable")
    errors = np.cumsum(held_out.labels[surest_first] != truth[surest_first])
    passing = np.flatnonzero(errors <= FEW_ERRORS * np.arange(1, len(truth) + 1))
    if not len(passing):
        return NO_ROWS
    return ALL_ROWS if passing[-1] == len(truth) - 1 else float(held_out.confidence[surest_first[passing[-1]]])
