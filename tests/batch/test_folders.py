"""A folder may change between runs, and while a job watches it."""

import os
import signal
import time

import openpyxl
import pytest
from watchdog.observers.api import BaseObserver

from reame.batch import folder_source, watch
from tests.harness import wait_until
from tests.review.conftest import checks, correct, table


@pytest.fixture
def mail(job):
    (job.folder / "mail/old").mkdir(parents=True)
    for name, text in {"a": "cat naps", "b": "dog barks", "c": "cat fetches"}.items():
        job.file(f"mail/{name}.txt", text)
    job.between(job.folder / "mail", "out.csv", "--labels", "cat,dog", "--answer-with", "model")
    return job


def labels(job):
    return {row["path"]: row["label"] for row in job.rows} if job.output.exists() else {}


def test_changed_renamed_archived_and_new_files_in_one_run(mail):
    mail.run()
    correct(mail, "dog barks", label="cat")
    correct(mail, "cat naps", label="dog")
    mail.file("mail/a.txt", "cat sings")
    (mail.input / "b.txt").rename(mail.input / "old/z.txt")
    (mail.input / "c.txt").unlink()
    mail.file("mail/d.txt", "dog digs")
    assert mail.run() == 0
    assert {"cat sings", "dog digs"} <= mail.labelled and not {"dog barks", "cat fetches"} & mail.labelled
    assert labels(mail) == {"a.txt": "cat", "c.txt": "cat", "d.txt": "dog", "old/z.txt": "cat"}
    for said in "1 new", "1 changed", "1 renamed or moved", "1 gone", "text has changed or is gone: 1":
        assert said in mail.said
    mail.file("mail/a.txt", "cat naps")
    assert (mail.run(), mail.loaded, labels(mail)["a.txt"], len(checks(mail))) == (0, False, "dog", 2)


def test_identical_files_keep_their_own_rows_and_two_files_may_swap_names(mail):
    mail.file("mail/twin.txt", "cat naps")
    mail.run()
    copy = [row | {"label": "dog"} if row["path"] == "twin.txt" else row for row in mail.rows]
    assert mail.command("review", mail.output, "--from", mail.file("edited.csv", table(copy))) == 0
    (mail.input / "a.txt").unlink()
    mail.file("mail/b.txt", "cat fetches")
    mail.file("mail/c.txt", "dog barks")
    assert (mail.run(), mail.loaded) == (0, False)
    assert labels(mail) == {"a.txt": "cat", "b.txt": "cat", "c.txt": "dog", "twin.txt": "dog"}


def test_a_copy_is_imported_though_its_files_have_moved_or_gone(mail):
    mail.run()
    copy = [row | {"label": "dog"} for row in mail.rows]
    (mail.input / "a.txt").rename(mail.input / "old/a.txt")
    mail.run()
    (mail.input / "c.txt").unlink()
    assert mail.command("review", mail.output, "--from", mail.file("edited.csv", table(copy))) == 0
    assert labels(mail) == {"b.txt": "dog", "c.txt": "dog", "old/a.txt": "dog"}


def test_an_archived_file_keeps_its_row_when_a_later_file_takes_its_name(mail):
    mail.run()
    for text in "dog digs", "dog sits":
        (mail.input / "a.txt").unlink()
        mail.run()
        mail.file("mail/a.txt", text)
        mail.run()
    expected = {"a.txt": "dog", "a.txt (gone 1)": "cat", "a.txt (gone 2)": "dog", "b.txt": "dog", "c.txt": "cat"}
    assert labels(mail) == expected
    assert (mail.run(), mail.loaded, labels(mail)) == (0, False, expected)


def test_a_renamed_file_is_known_by_its_old_path_after_it_is_answered_again(mail):
    mail.run()
    copy = [row | {"label": "dog"} for row in mail.rows if row["path"] == "a.txt"]
    (mail.input / "a.txt").rename(mail.input / "z.txt")
    mail.run()
    correct(mail, "dog barks", label="dog")
    mail.run("--relearn")
    assert mail.command("review", mail.output, "--from", mail.file("edited.csv", table(copy))) == 0
    assert labels(mail)["z.txt"] == "dog"


def test_a_file_that_comes_back_under_another_name_is_reviewed_under_that(mail):
    mail.run()
    mail.file("mail/a.txt", "cat sings")
    mail.run()
    mail.file("mail/z.txt", "cat naps")
    mail.run()
    copy = [row | {"label": "dog"} for row in mail.rows if row["path"] == "z.txt"]
    assert mail.command("review", mail.output, "--from", mail.file("edited.csv", table(copy))) == 0
    assert (labels(mail)["a.txt"], labels(mail)["z.txt"]) == ("cat", "dog")


def test_relearning_answers_a_gone_file_from_the_journal(mail):
    mail.run()
    correct(mail, "dog barks", label="dog")
    (mail.input / "c.txt").unlink()
    assert (mail.run("--relearn"), "cat fetches" in mail.labelled, len(labels(mail))) == (0, True, 3)


def test_only_the_files_that_are_answered_are_read(mail, monkeypatch):
    read, reader = [], folder_source.read
    monkeypatch.setattr(folder_source, "read", lambda path, *rest: read.append(path.name) or reader(path, *rest))
    mail.file("mail/empty.txt", " ")
    assert (mail.run("--limit", 1), read) == (0, ["a.txt"])
    assert (mail.run(), mail.run(), sorted(read)) == (0, 0, ["a.txt", "b.txt", "c.txt", "empty.txt"])
    assert labels(mail)["empty.txt"] == "" and "3 of 3 rows are answered" in mail.said


def test_a_part_that_cannot_be_read_shows_in_its_row_and_lowers_its_confidence(mail):
    parts = "--b\n\ndog howls\n--b\nContent-Type: application/pdf; name=bill.pdf\n\n%PDF-1.4 torn\n--b--\n"
    mail.file("mail/e.eml", f"Content-Type: multipart/mixed; boundary=b\n\n{parts}")
    assert mail.run() == 0
    assert "bill.pdf" in mail.rows[-1]["error"] and float(mail.rows[-1]["confidence"]) <= 0.5


def test_a_link_out_of_the_folder_is_followed_only_when_asked(mail):
    (mail.input / "link.txt").symlink_to(mail.file("secret.txt", "dog hides"))
    assert (mail.run(), "link.txt" in labels(mail), b"hides" in mail.journal.read_bytes()) == (0, False, False)
    assert (mail.run("--follow-links"), labels(mail)["link.txt"]) == (0, "dog")


def test_what_watching_does_not_go_with_is_named(mail):
    assert "does not go with --limit" in mail.refuses("--watch", "--limit", 1)
    mail.table("text\na\n")
    assert "--watch needs a folder" in mail.refuses("--watch")


def test_a_watched_folder(mail):
    with mail.start("--watch") as process:
        try:
            wait_until(lambda: len(labels(mail)) == 3)
            with (mail.input / "slow.txt").open("w") as slow:
                print("cat", end="", file=slow, flush=True)
                mail.file("mail/bad.pdf", "no PDF")
                correct(mail, "dog barks", label="cat")
                wait_until(lambda: "bad.pdf" in labels(mail) and labels(mail)["b.txt"] == "cat")
                assert "slow.txt" not in labels(mail)
                slow.seek(0)
                slow.write("dog howls")
            mail.file("mail/taught.txt", "dog  barks")
            wait_until(lambda: {"slow.txt", "taught.txt"} <= labels(mail).keys())
            assert "Another job" in mail.refuses()
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 0
    assert (labels(mail)["slow.txt"], labels(mail)["taught.txt"]) == ("dog", "cat")
    assert [row["answered_by"] for row in mail.rows if row["path"] == "a.txt"] == ["model"]


def test_where_the_system_reports_nothing_polling_finds_a_file_and_a_workbook_is_refreshed(mail, monkeypatch):
    class Deaf(BaseObserver):
        def __init__(self):
            super().__init__(None)

        def schedule(self, *arguments, **options):
            """As on a network share."""

    def settled(changes, real=watch._Changes.settled, deadline=time.monotonic() + 60):  # noqa: B008
        assert time.monotonic() < deadline
        if openpyxl.load_workbook(mail.output).active.max_row == 5:
            raise KeyboardInterrupt
        if not (mail.input / "d.txt").exists():
            mail.file("mail/d.txt", "dog digs")
        return real(changes)

    for name, value in {"Observer": Deaf, "POLL_SECONDS": 0.05, "QUIET_SECONDS_POLLED": 0.1}.items():
        monkeypatch.setattr(watch, name, value)
    monkeypatch.setattr(watch._Changes, "settled", settled)
    monkeypatch.setattr(signal, "signal", lambda *handler: None)
    mail.output = mail.folder / "out.xlsx"
    assert mail.run("--watch") == 128 + signal.SIGINT
    assert not [name for name in os.listdir(mail.folder) if name.endswith("-lock")]  # noqa: PTH208


def test_an_edited_last_row_is_no_sign_of_a_lost_journal_when_a_new_file_sorts_first(mail):
    mail.run()
    mail.output.write_text(mail.text.replace("c.txt,cat", "c.txt,dog"))
    mail.file("mail/0.txt", "dog digs")
    assert "To keep your corrections" in mail.refuses()
