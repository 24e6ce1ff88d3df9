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
    if len(ranked) - for_model < MIN_EVIDENCE:
        threshold = NO_ROWS
    else:
        threshold = float(held_out.confidence[ranked[for_model]]) if for_model else ALL_ROWS
    return Comparison(threshold, asked, int(model_right.sum()), int(classifier_right[:asked].sum()))
