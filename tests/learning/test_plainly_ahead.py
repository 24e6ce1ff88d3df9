"""The model is not tried where a learner is plainly ahead, and is still found where it is better."""

import numpy as np
import pytest

from reame.learning.classifier import Predictions
from reame.learning.field_routing import HeldOut, is_plainly_ahead
from reame.learning.routing import ALL_ROWS, compare

TRUTH = np.ones(100, np.intp)


def wrong_on_least_sure(count):
    return Predictions((np.arange(100) >= count).astype(np.intp), np.linspace(0, 1, 100, dtype=np.float32))


def test_a_favoured_classifier_keeps_a_tie_and_yields_to_a_better_model():
    held_out = wrong_on_least_sure(40)
    tie = compare(held_out, TRUTH, np.arange(100), lambda rows: held_out.labels[rows], 2, favoured=True)
    better = compare(held_out, TRUTH, np.arange(100), lambda rows: TRUTH[rows], 2, favoured=True)
    assert (tie.threshold, better.threshold) == (ALL_ROWS, pytest.approx(0.4, abs=0.01))


@pytest.mark.parametrize(
    ("examples", "right", "length", "is_ahead"),
    [(100, 80, 600, True), (20, 16, 600, False), (100, 50, 600, False), (100, 80, 100, False)],
)
def test_an_extractor_is_plainly_ahead_only_on_many_documents_that_it_gets_right(examples, right, length, is_ahead):
    cells = [HeldOut(0.5, row < right) for row in range(examples)]
    assert is_plainly_ahead(cells, ["x" * length] * examples) == is_ahead
