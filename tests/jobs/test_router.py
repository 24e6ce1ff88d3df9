"""The router, with answerers of the tests' own."""

import re
from collections import deque

import pytest

from reame.jobs import answerers
from reame.jobs.answerer import Proposal
from reame.jobs.fit import fit
from reame.jobs.parsing import spec_of
from reame.jobs.runner import ready
from reame.schema.field import Guess
from reame.service.events import Caller
from tests.fakes import replying

SCHEMA = {"properties": {"code": {"type": "string"}, "big": {"type": "boolean"}}, "required": ["code", "big"]}


class Hashtags:
    """All that a new answerer takes: it answers one field with the text's #word."""

    name = "hashtags"

    def __init__(self, task, model):
        self._field = task.schema.fields[0].name
        self.thresholds = {self._field: 0.5}
        self.report = {"notes": ["hashtags are read."]}

    def answer(self, rows, caller):
        for row in rows:
            found = re.search(r"#(\w+)(\??)", row.text)
            guess = found and Guess(found[1], 0.2 if found[2] else 0.9, (found.span(1),))
            yield ready(Proposal({self._field: guess} if guess else {}))


@pytest.fixture
def job_of(open_fake, monkeypatch):
    def fitted(reply, **options):
        service = open_fake(replying(lambda prompt: reply))
        return fit(service, spec_of(options), Caller())

    monkeypatch.setattr("reame.jobs.fit.ANSWERERS", [Hashtags, *answerers.ANSWERERS])
    return fitted


def answer(job, text):
    return job.one(["", text, ""], Caller())


def test_a_sure_guess_is_taken_and_the_model_gets_the_other_rows(job_of):
    job = job_of("dog", labels=["cat", "dog"], answer_with="model")
    sure = answer(job, "a #cat")
    assert (sure.label, sure.confidence, sure.answered_by, job.service.backend.batches) == (
        "cat",
        0.9,
        "hashtags",
        deque(),
    )
    assert [(each.label, each.answered_by) for each in (answer(job, "a #cat?"), answer(job, "a"))] == [
        ("dog", "model")
    ] * 2
    assert job.report["notes"][0] == "hashtags are read."


def test_the_same_answerer_serves_a_record_and_the_model_gets_the_other_fields(job_of):
    found = answer(job_of("code: x7\nbig: yes\n", schema=SCHEMA, sources=True, answer_with="model"), "x7 or #x7")
    assert (found.value, found.answered_by, found.field_confidence["code"]) == (
        {"code": "x7", "big": True},
        "both",
        0.9,
    )
    assert found.sources["code"]["start"] == 7


def test_an_unsure_guess_serves_where_the_text_is_too_long_for_the_model(job_of):
    found = answer(job_of("dog", labels=["cat", "dog"], answer_with="model"), "#cat? " + "long " * 9000)
    assert (found.label, found.confidence, found.answered_by) == ("cat", 0.2, "hashtags")
