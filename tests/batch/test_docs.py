import json

import pytest

SOURCE = {"path": "lease.txt", "page": 1, "text": "The rent is 900."}


@pytest.fixture
def docs(job):
    (job.folder / "docs").mkdir()
    job.file("docs/lease.txt", SOURCE["text"])
    job.table("text\nWhat is the rent?\nWho wrote Hamlet Macbeth Othello and King Lear?\n")
    return "--docs", job.folder / "docs"


def test_each_row_has_its_answer_and_sources(job, docs):
    job.answer = lambda prompt: "900"
    assert job.run(*docs) == 0
    assert [(row["answer"], json.loads(row["sources"])) for row in job.rows] == [
        ("900", [SOURCE]),
        ("The documents do not tell.", []),
    ]


@pytest.mark.parametrize("column", ["label", "rent"])
def test_what_the_documents_do_not_tell_is_an_empty_cell(job, docs, column):
    job.answer = lambda prompt: "900" if column == "label" else '{"rent": 900}'
    schema = job.schema(type="object", properties={"rent": {"type": "integer"}}, required=["rent"])
    assert job.run(*docs, *(("--labels", "800,900") if column == "label" else schema)) == 0
    assert [(row[column], json.loads(row["sources"])) for row in job.rows] == [("900", [SOURCE]), ("", [])]
