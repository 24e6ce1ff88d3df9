import json
import shutil

import pytest

from reame.batch.stored_job import StoredJob
from reame.review.session import Session
from tests.review.conftest import correct

SOURCE = {"path": "lease.txt", "page": 1, "text": "The rent is 900.", "quote": "The rent is 900."}


@pytest.fixture
def docs(job):
    (job.folder / "docs").mkdir()
    job.file("docs/lease.txt", SOURCE["text"])
    job.table("text\nWhat is the rent?\nWho wrote Hamlet Macbeth Othello and King Lear?\n")
    return "--docs", job.folder / "docs"


def test_a_row_that_is_too_long_is_told_of_passages(job):
    job.table("text\n" + "The rent is 900. " * 300 + "\n", "What is the rent? {text}")
    job.answer = lambda prompt: "900"
    assert job.run() == 1 and "add --passages 3" in job.rows[0]["error"]
    assert (job.run("--passages", 3), job.rows[0]["answer"]) == (0, "900")


def test_each_row_has_its_answer_and_sources(job, docs):
    job.answer = lambda prompt: "900"
    assert job.run(*docs) == 0
    assert [(row["answer"], json.loads(row["sources"])) for row in job.rows] == [
        ("900", [SOURCE]),
        ("The documents do not tell.", []),
    ]
    assert [(0 < float(row["confidence"]) < 1, row["answered_by"]) for row in job.rows] == [(True, "model"), (True, "")]


def test_questions_are_answered_again_when_their_documents_change(job, docs):
    job.answer = lambda prompt: "900"
    for _ in range(2):
        assert (job.run(*docs), "has changed" in job.said) == (0, False)
    (job.folder / "docs/lease.txt").rename(job.folder / "docs/new.txt")
    assert (job.run(*docs), "--docs has changed" in job.said, "new.txt" in job.text) == (0, True, True)
    assert (job.run(*docs), "has changed" in job.said, job.loaded) == (0, False, False)


def test_a_question_whose_passages_are_the_same_keeps_its_answer(job, docs):
    job.answer = lambda prompt: "900"
    job.run(*docs, "--passages", 1)
    (job.folder / "docs/pets.txt").write_text("No cats.")
    shutil.rmtree(job.folder / "cache")
    job.answer = lambda prompt: "The rent is 900."
    assert (job.run(*docs, "--passages", 1), job.rows[0]["answer"]) == (0, "900")


def test_the_review_page_shows_the_passages(job, docs):
    job.answer = lambda prompt: "900"
    job.run(*docs, "--limit", 1)
    pieces = Session(StoredJob(job.output)).view()["row"]["pieces"]
    assert pieces[:2] == [("What is the rent?\n\nFrom lease.txt, page 1:\nThe rent is ", None), ("900", "answer")]


@pytest.mark.parametrize(("checked", "sources"), [("900", [SOURCE]), ("950", None)])
def test_a_checked_answer_keeps_its_sources_unless_it_was_changed(job, docs, checked, sources):
    job.answer = lambda prompt: "900"
    job.run(*docs)
    correct(job, "What is the rent?", answer=checked)
    assert (job.run(*docs), job.rows[0]["answered_by"]) == (0, "person")
    assert json.loads(job.rows[0]["sources"] or "null") == sources


@pytest.mark.parametrize("column", ["label", "rent"])
def test_what_the_documents_do_not_tell_is_an_empty_cell(job, docs, column):
    job.answer = lambda prompt: "900" if column == "label" else '{"rent": 900}'
    schema = job.schema(type="object", properties={"rent": {"type": "integer"}}, required=["rent"])
    assert job.run(*docs, *(("--labels", "800,900") if column == "label" else schema)) == 0
    assert [(row[column], json.loads(row["sources"])) for row in job.rows] == [("900", [SOURCE]), ("", [])]
