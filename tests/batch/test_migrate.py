"""Jobs that earlier releases began. Those releases wrote the archives here, so never make them anew.

In each job the first two of four rows are answered. In version 3, "dog barks" is corrected to `cat`.
"""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest

from reame.batch import folder_source, migrate
from reame.batch.stored_job import StoredJob
from reame.documents.document import Document
from tests.review.conftest import checks, correct

LABELS = "--labels", "cat,dog"


@pytest.fixture
def unpack(job, monkeypatch):
    def unpacked(version):
        shutil.unpack_archive(Path(__file__).with_name(f"version_{version}.zip"), job.folder)
        monkeypatch.chdir(job.folder)

    return unpacked


def asked(job):
    """The rows that went to the model, without the sentences that measure its bias."""
    return {text for text in job.labelled if text.startswith(("cat", "dog"))}


def answers(job):
    return [(row["label"], row.get("answered_by", "model")) for row in job.rows]


def test_version_1_wrote_csv_under_any_name(job, unpack):
    unpack(1)
    for name in "out.csv", "out.parquet":
        job.between(job.folder / "in.csv", name, "--prompt", "{text}")
        for expected in [*"cd"], []:
            assert (job.run(), job.asked) == (0, expected)
            assert [row["answer"] for row in job.rows] == [*"abcd"]
    job.between(job.folder / "in.jsonl", "out.jsonl")
    assert (job.run(), job.asked, [row["custom_id"] for row in job.results]) == (0, [*"cd"], [*"abcd"])


def test_a_refused_job_keeps_its_old_journal_and_then_goes_on_with_todays_columns(job, unpack):
    unpack(1)
    job.between(job.folder / "in.csv", "records.csv", "--prompt", "{text}", "--schema", job.folder / "schema.json")
    job.answer = lambda prompt: "n: 1\n"
    journal = job.journal.read_bytes()
    assert "--prompt changed" in job.refuses("--prompt", "{text}?")
    assert job.command("review", job.output) == 2 and "Run its `reame batch` command once more" in job.said
    assert job.journal.read_bytes() == journal

    # The texts have no number, which the finished rows were not checked for.
    assert (job.run(), job.asked, [row["n"] for row in job.rows]) == (1, [*"cd"], ["0", "0", "", ""])
    assert list(job.rows[0])[-4:] == ["n", "confidence", "answered_by", "error"]
    with closing(sqlite3.connect(job.journal)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (4,)
    assert StoredJob(job.output).most_doubtful(9, set())[0].values == {"n": 0}
    correct(job, "a", n="7")
    assert (job.run("--relearn"), job.rows[0]["n"]) == (1, "7")


def test_edits_to_an_old_output_can_be_imported_as_its_refusal_advises(job, unpack):
    unpack(2)
    job.between(job.folder / "in.csv", "labels.csv", *LABELS)
    job.output.write_text(job.text.replace("naps,cat", "naps,dog"))
    assert "--from" in job.refuses()
    assert job.command("review", job.output, "--from", job.output) == 0
    assert (job.run(), asked(job), answers(job)[0]) == (0, {"cat fetches", "dog digs"}, ("dog", "person"))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    ("source", "output"), [("in.csv", "labels.csv"), ("book.xlsx", "book.csv"), ("mail", "mail.csv")]
)
def test_tables_workbooks_and_folders_keep_their_finished_and_checked_rows(job, unpack, version, source, output):
    unpack(version)
    job.between(job.folder / source, output, *LABELS)
    second = ("cat", "person") if checks(job) else (job.rows[1]["label"], "model")
    assert (job.run(), asked(job)) == (0, {"cat fetches", "dog digs"})
    assert answers(job) == [("cat", "model"), second, ("cat", "model"), ("dog", "model")]
    assert (job.run(), job.loaded, StoredJob(job.output).row_count) == (0, False, 4)


@pytest.mark.parametrize("version", [2, 3])
def test_a_record_job_with_examples_keeps_its_values_and_confidences(job, unpack, version):
    unpack(version)
    flags = "--schema", "schema.json", "--examples", "examples.csv", "--confidence"
    job.between(job.folder / "in.csv", "records.jsonl", *flags)
    before = job.results
    assert (job.run(), len(job.asked), "do not read as they did" in job.said) == (0, 2, False)
    assert all(old.items() <= new.items() for old, new in zip(before, job.results, strict=False))


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_changed_examples_are_named_only_if_the_finished_rows_stay(job, unpack, flags):
    unpack(3)
    job.between(job.folder / "in.csv", "records.jsonl", "--schema", "schema.json", "--examples", "examples.csv")
    Path("examples.csv").write_text(Path("examples.csv").read_text().replace("\n", "\nthe ", 1))
    assert (job.run("--confidence", *flags), "finished rows are kept" in job.said) == (0, not flags)


def test_a_workbook_that_was_read_otherwise_keeps_its_checked_row_though_its_rows_have_moved(job, unpack):
    unpack(3)
    book = openpyxl.load_workbook("book.xlsx")
    book.active.move_range("A4:D5", rows=1)
    book.active["D4"] = "dog sings"
    book.save("book.xlsx")
    job.between(job.folder / "book.xlsx", "begun-by-2.csv", *LABELS)
    assert (job.run(), asked(job)) == (0, {"dog sings", "dog digs"})
    assert (job.rows[1]["code"], answers(job)[1], len(checks(job))) == ("0007", ("cat", "person"), 1)


def test_version_3_is_reviewed_without_running_its_job(job, unpack):
    unpack(3)
    job.between(job.folder / "book.xlsx", "sheet.xlsx", *LABELS)
    shutil.copy("sheet.xlsx", "copy.xlsx")
    assert job.command("review", "sheet.xlsx", "--from", "copy.xlsx") == 0
    assert [cell.value for cell in openpyxl.load_workbook("sheet.xlsx").active["E"]] == ["label", "cat", "cat"]
    assert (job.run(), asked(job)) == (0, {"cat fetches", "dog digs"})


def test_an_old_folder_job_follows_its_files_from_then_on(job, unpack):
    unpack(3)
    job.between(job.folder / "mail", "mail.csv", *LABELS)
    job.file("mail/a.txt", "dog naps")
    assert (job.run(), "dog naps" in asked(job)) == (0, True)
    Path("mail/b.html").rename("mail/z.html")
    assert (job.run(), job.loaded, job.rows[-1]["path"], answers(job)[-1]) == (0, False, "z.html", ("cat", "person"))
    assert {each.stat().st_mode & 0o777 for each in job.folder.glob("mail.csv.*")} == {0o600}


@pytest.mark.parametrize(
    ("page", "is_newer", "answer"),
    [
        ("<p>dog barks</p><p>Page 1</p>", True, ("cat", "person")),
        ("<p>hound howls</p>", False, ("cat", "person")),
        ("<p>dogs dig up the garden</p>", True, ("dog", "model")),
    ],
)
def test_a_document_that_was_replaced_before_the_upgrade_is_answered_again(job, unpack, page, is_newer, answer):
    unpack(3)
    job.between(job.folder / "mail", "mail.csv", *LABELS)
    changed_at = job.output.stat().st_mtime + (60 if is_newer else -60)
    os.utime(job.file("mail/b.html", page), (changed_at, changed_at))
    assert (job.run(), answers(job)[1]) == (0, answer)


def test_another_reading_may_add_or_drop_digits_but_not_replace_them():
    old = "Tarn Tools Ltd\nTotal due: 47.90 47.90"
    assert migrate._could_be_one_document(old, "Total due: 47.90\nTarn Tools Ltd")
    assert not migrate._could_be_one_document(old, "Tarn Tools Ltd\nTotal due: 52.10")


def test_a_checked_document_is_known_without_its_old_journal_though_it_reads_differently(job, unpack, monkeypatch):
    unpack(3)
    job.between(job.folder / "mail", "mail.csv", *LABELS)
    job.journal.unlink()
    monkeypatch.setattr(folder_source, "read", lambda path, *rest: Document([f"dog in {path.name}"]))
    assert (job.run("--overwrite"), job.rows[1]["path"], answers(job)[1]) == (0, "b.html", ("cat", "person"))
