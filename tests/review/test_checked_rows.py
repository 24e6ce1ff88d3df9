"""A person's word is final, and the job learns from it."""

import json
import os

import pytest

from reame.batch.checked import Check, CheckedRows
from reame.batch.stored_job import StoredJob
from reame.errors import Conflict, StorageError, Unavailable
from reame.jobs.files.examples import read_examples
from reame.review.session import Session
from tests.review.conftest import FIELDS, PETS, checks, correct


def answers(job):
    return [(row["label"], row["answered_by"]) for row in job.rows]


CORRECTED = [("cat", "model"), ("dog", "model"), ("dog", "person"), ("dog", "model")]


def test_a_correction_outlasts_overwriting_another_model_and_a_changed_table(pets):
    correct(pets, "cat fetches sticks", label="dog")
    assert (pets.run(), pets.loaded, answers(pets)) == (0, False, CORRECTED)
    pets.model.write_bytes(b"GGUF two")
    assert (pets.run("--overwrite", "--prompt", "{text}."), answers(pets)) == (0, CORRECTED)
    assert not any("fetches" in text for text in pets.labelled)
    pets.input.write_text(PETS.replace("\n", ",x\n"))
    pets.output.unlink()
    pets.journal.unlink()
    assert (pets.run(), answers(pets), len(checks(pets))) == (0, CORRECTED, 1)


def test_a_check_that_no_longer_fits_is_kept_and_named(pets):
    correct(pets, "dog digs", label="bird")
    assert pets.run("--overwrite", "--labels", "cat,dog") == 0
    assert "do not fit this job's labels or schema: 1" in pets.said and pets.rows[3]["label"] == "dog"
    assert Session(StoredJob(pets.output)).view()["checked"] == 0
    assert (pets.run("--overwrite"), pets.rows[3]["label"]) == (0, "bird")


def test_a_plain_job_shows_checks_and_cannot_relearn(job):
    job.table("text\na\nb\n")
    job.run()
    correct(job, "b", answer="=c")
    assert (job.run(), job.text) == (0, "text,answer,answered_by,error\na,a,model,\nb,'=c,person,\n")
    assert "no other learns" in job.refuses("--relearn")


def test_relearning_teaches_the_checked_rows_counts_changes_and_resumes(pets):
    assert "--relearn needs checked rows" in pets.refuses("--relearn")
    correct(pets, "cat fetches sticks", label="dog")
    pets.run()
    before, pets.answer = pets.text, lambda prompt: "dog"

    def stop(question):
        raise Unavailable("The engine has stopped.")

    pets.before_row = stop
    assert (pets.run("--relearn"), pets.text) == (1, before)
    pets.before_row = lambda question: None
    assert pets.run("--relearn", "--limit", 1) == 0
    assert 'Text: "cat fetches sticks"' in [message["content"] for message in pets.bodies[-1]["messages"]]
    assert pets.run("--relearn") == 0
    assert "cat naps" not in pets.labelled and "1 of the other 3 rows changed" in pets.said
    assert answers(pets) == [("dog", "model"), *CORRECTED[1:]]
    for flags in [], ["--relearn"]:
        assert (pets.run(*flags), pets.loaded) == (0, False)
    pets.input.write_text(PETS + "5,cat sings\n")
    assert pets.run() == 0
    assert 'Text: "cat fetches sticks"' in [message["content"] for message in pets.bodies[-1]["messages"]]


def test_relearning_reuses_the_stored_answers_while_the_prompt_is_the_same(pets):
    too_long_to_show = "dog " + "howls " * 300
    pets.input.write_text(f"{PETS}5,{too_long_to_show}\n")
    flags = "--set", "cache.max_size_mb=64", "--relearn"
    pets.run()
    correct(pets, "cat fetches sticks", label="dog")
    assert pets.run(*flags) == 0

    pets.answer = lambda prompt: "bird"  # Which shows wherever the model is really asked.
    correct(pets, too_long_to_show, label="dog")
    assert (pets.run(*flags), answers(pets)) == (0, [*CORRECTED, ("dog", "person")])
    assert "dog digs" in pets.labelled and "0 of the other 3 rows changed" in pets.said
    correct(pets, "cat naps", label="cat")
    assert pets.run(*flags) == 0
    assert [row["label"] for row in pets.rows] == ["cat", "bird", "dog", "bird", "dog"]


def test_the_file_is_examples_for_another_job(pets):
    correct(pets, "cat fetches sticks", label="dog")
    correct(pets, "dog digs", label="bird")
    correct(pets, "dog digs", label="cat")
    examples = pets.folder / "out.csv.checked.jsonl"
    pets.between(pets.file("new.csv", "text\ndog digs\n"), "other.csv", "--examples", examples)
    assert (pets.run(), pets.rows[0]["label"]) == (0, "cat")


def test_records_are_examples_too(bills):
    job = bills("out.csv")
    correct(job, "007", day="3 March 2021", total="EUR 1,200.50", items="a, b\nc\n")
    [example] = read_examples(job.folder / "out.csv.checked.jsonl", schema={"properties": FIELDS})
    wanted = {
        "shop": "3-4",
        "code": "+4420",
        "day": "2021-03-03",
        "total": 1200.5,
        "paid": False,
        "items": ["a, b", "c"],
    }
    assert example[:2] == ("007", wanted)


def test_a_check_of_a_file_that_cannot_be_read_is_shown_and_is_no_example(job):
    (job.folder / "mail").mkdir()
    job.file("mail/a.txt", "cat naps")
    job.file("mail/b.pdf", "")
    job.between(job.folder / "mail", "out.csv", "--labels", "cat,dog")
    assert job.run() == 1
    correct(job, "", label="dog")
    correct(job, "cat naps", label="cat")
    assert (job.run("--relearn"), answers(job)) == (0, [("cat", "person"), ("dog", "person")])
    assert [each.text for each in read_examples(job.folder / "out.csv.checked.jsonl")] == ["cat naps"]
    job.file("mail/a.txt", "cat sings")
    assert (job.run(), answers(job)[0][1], len(checks(job))) == (0, "model", 2)
    assert "checked rows whose text has changed or is gone: 1" in job.said


@pytest.mark.parametrize("option", ["--docs", "--passages"])
def test_a_job_that_cannot_relearn_says_so_and_is_not_told_to(pets, option):
    (pets.folder / "docs").mkdir()
    flags = option, pets.folder / "docs" if option == "--docs" else 1
    assert pets.run("--overwrite", *flags) == 0
    correct(pets, "cat naps", label="dog")
    assert f"--relearn does not go with {option}" in pets.refuses(*flags, "--relearn")
    assert "--relearn" not in StoredJob(pets.output).next_command


def test_what_lies_beside_an_output_is_no_document(job):
    (folder := job.folder / "mail").mkdir()
    (folder / "a.txt").write_text("cat naps")
    job.between(folder, "mail/out.csv", "--labels", "cat,dog")
    job.run()
    job.output.write_text(job.text.replace(",cat,", ",dog,"))
    assert job.command("review", job.output, "--from", job.output) == 0
    assert (job.run(), [(row["path"], row["label"]) for row in job.rows]) == (0, [("a.txt", "dog")])
    assert (folder / "out.csv.edited.csv").exists()


def test_the_file_survives_a_lost_newline_a_full_disk_and_names_that_clash(tmp_path, monkeypatch):
    first = Check(b"1", {"body": "b"}, "Say: b", {"text": 1, "reame_text": 2, "body": None, "reame_x": 3}, True, "r")
    rows = CheckedRows(tmp_path / "out.csv")
    with rows.locked():
        rows.save([first])
    whole = rows.path.read_bytes()
    rows.path.write_bytes(whole.rstrip())
    with rows.locked():
        rows.save([first._replace(key=b"2")])
    assert list(CheckedRows(tmp_path / "out.csv").by_key.values()) == [first, first._replace(key=b"2")]

    def full(file):
        raise OSError(28, "No space left on device")

    whole = rows.path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    for key in b"1", b"3":
        with pytest.raises(StorageError, match="No space"), rows.locked():
            rows.save([first._replace(key=key, changed=False)])
    assert (rows.path.read_bytes(), len(list(tmp_path.iterdir()))) == (whole, 1)
    for damaged, message in (
        (whole.replace(b'"version":1', b'"version":2'), "version 2"),
        (b"{}\n", "line 1 is not"),
        (whole.rstrip()[:-1], "line 2 is not"),
    ):
        rows.path.write_bytes(damaged)
        with pytest.raises(Conflict, match=message):
            CheckedRows(tmp_path / "out.csv")


def test_a_journal_that_is_cut_short_gets_a_message(pets):
    whole = pets.journal.read_bytes()
    for length in 0, 1, 50, 4096, len(whole) // 2, len(whole) - 4096, len(whole) - 1:
        pets.journal.write_bytes(whole[:length])
        assert "is damaged" in pets.refuses(), length
        assert pets.command("review", pets.output) == 2
        assert pets.journal.read_bytes() == whole[:length]


def test_a_jobs_own_files_may_not_lie_among_its_docs(job):
    job.table("text\nWho?\n")
    assert "is inside --docs" in job.refuses("--docs", job.folder)


def test_a_checked_value_has_its_source(bills):
    job = bills("out.csv")
    correct(job, "Acme, 5 June 2018, 12.50", code="June")
    assert job.run("--overwrite", "--sources", "--confidence") == 0
    source = json.loads(job.rows[0]["code_source"])
    assert (source["start"], source["end"], job.rows[0]["code_confidence"]) == (8, 12, "1.0")


def test_options_that_need_examples_make_do_with_checked_rows(pets):
    correct(pets, "cat naps", label="cat")
    correct(pets, "dog barks", label="dog")
    assert "needs --examples" in pets.refuses("--overwrite", "--answer-with", "classifier")
    assert pets.run("--overwrite", "--relearn", "--answer-with", "classifier") == 0
    assert [row["answered_by"] for row in pets.rows] == ["person", "person", "classifier", "classifier"]
    assert (pets.run("--answer-with", "classifier"), pets.loaded) == (0, False)
