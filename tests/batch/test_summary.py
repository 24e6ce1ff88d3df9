import logging

import pytest

from reame.batch.journal import State
from reame.batch.results import Finished
from reame.batch.summary import Summary
from reame.jobs.answers import Tokens


@pytest.mark.parametrize(("by_classifier", "estimate"), [(0, "60 s"), (30, "30 s")])
def test_the_time_left_counts_the_classifiers_rows_but_not_the_first_prefill(caplog, by_classifier, estimate):
    summary = Summary()
    summary.left = 60
    summary.start(100)
    for _ in range(by_classifier):
        summary.add(Finished(State.ANSWERED, ""), 101)
    for second in range(31):
        summary.add(Finished(State.ANSWERED, "", tokens=Tokens(50, 40, 1)), 200 + second)
    with caplog.at_level(logging.INFO, "reame"):
        summary.report("")
    assert f"will take about {estimate}" in caplog.text
