import os
import resource
import signal
import sqlite3
from contextlib import closing

import pytest

from reame.errors import BackendError, Unavailable
from tests.batch.fake_command import echo
from tests.harness import wait_until


def numbers(count):
    return "text\n" + "".join(f"{number}\n" for number in range(count))


def answered(count):
    return "text,answer,error\n" + "".join(f"{number},{number},\n" for number in range(count))


def failing(error, *questions):
    def before_row(question):
        if question in questions:
            raise error

    return before_row


def test_a_limit_then_the_rest_then_nothing(job):
    job.table(numbers(5))
    assert (job.run("--limit", 2), job.text) == (0, answered(2))
    assert "2 of 5 rows are answered" in job.said and "3 are left, which will take about" in job.said
    assert (job.run(), job.asked, job.text) == (0, [*"234"], answered(5))
    assert (job.run("--limit", 1), job.loaded, job.text) == (0, False, answered(5))


def test_rows_may_be_added_repeated_moved_and_saved_another_way(job):
    job.table("id,text\n1,a\n1,a\n2,b\n")
    job.run()
    job.table('id;text\r\n3;c\r\n2;"b"\r\n1;a\r\n1;a\r\n1;a\r\n')
    assert (job.run(), job.asked) == (0, ["a", "c"])
    assert job.text == 'id;text;answer;error\r\n3;c;c;\r\n2;"b";b;\r\n' + "1;a;a;\r\n" * 3


def test_failed_rows_are_tried_again_in_place(job):
    job.table(numbers(30))
    job.before_row = failing(BackendError("Out of luck."), "1", "20")
    assert job.run() == 1
    assert job.text == answered(30).replace("\n1,1,", "\n1,,Out of luck.").replace("20,20,", "20,,Out of luck.")

    before, job.before_row = job.text, failing(Unavailable("The engine has stopped."), "20")
    assert (job.run(), job.text) == (1, before)
    assert "the same command resumes" in job.said

    job.before_row = failing(None)
    assert (job.run(), job.text) == (0, answered(30))
    assert set(job.asked) <= {"1", "20"}


def test_rows_are_written_while_others_run_and_a_slow_one_holds_nobody_up(job):
    job.table("text\n" + "".join(f"{number}\n" for number in range(40)))
    job.answer = lambda prompt: "3" + " " * 1000 if echo(prompt) == "3" else echo(prompt)
    written = {}
    job.before_row = lambda question: written.update({question: job.text})
    assert (job.run("--set", "speculative.enabled=false"), job.text) == (0, answered(40))
    assert written["39"] == answered(3)


def test_an_output_cut_at_any_byte_is_made_whole(job):
    job.table('\ufefftext\r\n"é\n"\r\nb\r\n')
    job.run()
    whole = job.output.read_bytes()
    for torn in [*(whole[:length] for length in range(len(whole))), whole + b"\0\0\0"]:
        job.output.write_bytes(torn)
        assert (job.run(), job.loaded, job.output.read_bytes()) == (0, False, whole)


@pytest.mark.parametrize(
    "flags", [("--prompt", "{text}?"), ("--system", "Hi."), ("--temp", 1), ("--seed", 1), ("--best-of", 3)]
)
def test_a_changed_setting_is_named(job, flags):
    job.table(numbers(2))
    job.run("--limit", 1)
    assert f"{flags[0]} changed" in job.refuses(*flags)
    assert (job.run(), job.asked) == (0, ["1"])


def test_the_model_and_schema_are_known_by_content(job):
    job.table(numbers(2))
    job.run("--limit", 1, *job.schema(enum=[0, 1]))
    assert "--schema changed" in job.refuses(*job.schema(enum=[0, 1, 2]))
    job.model = job.model.rename(job.folder / "renamed.gguf")
    assert (job.run(*job.schema(enum=[0, 1])), job.asked) == (0, ["1"])
    job.model.write_bytes(b"GGUF another")
    assert "the model changed" in job.refuses(*job.schema(enum=[0, 1]))


def test_an_edited_row_is_a_new_row_and_the_old_one_leaves_the_output(job):
    job.table("id,text\n1,a\n2,b\n3,c\n")
    job.run("--limit", 2)
    job.table("text,id\n1,a\n2,b\n3,c\n")
    assert "the input's columns changed" in job.refuses()
    job.table("id,text\n1,a\n2,e\n3,d\n")
    assert (job.run(), job.asked, [row["answer"] for row in job.rows]) == (0, [*"de"], [*"aed"])
    assert "and have left the output: 1" in job.said
    assert (job.run(), "have left" in job.said) == (0, False)
    job.table("id,text\n1,a\n2,b\n")
    assert (job.run(), job.loaded, [row["answer"] for row in job.rows]) == (0, False, [*"ab"])


def test_a_deleted_output_is_restored_unless_the_job_has_changed(job):
    job.table(numbers(2))
    job.run()
    job.output.unlink()
    assert (job.run(), job.loaded, job.text) == (0, False, answered(2))
    job.output.unlink()
    assert (job.run("--prompt", "{text}!"), job.rows[1]["answer"]) == (0, "1!")


def test_files_of_others_are_left_alone(job):
    job.table(numbers(2))
    assert "is the input" in job.refuses("-o", job.input)
    assert "must be a file" in job.refuses("-o", job.folder)
    job.output.write_text("mine")
    assert "no job's journal" in job.refuses()
    job.output.unlink()
    job.journal.write_text("mine too" * 100)
    assert "not the journal" in job.refuses()
    assert job.journal.read_text() == "mine too" * 100
    job.journal.unlink()

    job.run("--limit", 1)
    job.output.write_text(answered(1).replace("0,0", "0,corrected"))
    assert "line 2 is not as this job wrote it" in job.refuses()


def test_an_output_replaced_during_the_job_is_left_alone(job):
    job.table(numbers(1))
    (job.folder / "saved").write_text("mine")
    job.before_row = lambda question: (job.folder / "saved").replace(job.output)
    assert (job.run(), job.text) == (1, "mine")
    assert "Another program" in job.said


def test_overwrite_starts_again_but_only_on_a_good_input(job):
    job.table(numbers(2))
    job.output.write_text("mine")
    job.refuses("--overwrite", "--prompt", "{nothing}")
    assert (job.run("--overwrite"), job.text) == (0, answered(2))
    assert (job.run("--overwrite", "--prompt", "{text}!", "--limit", 1), job.asked) == (0, ["0!"])
    assert job.text == "text,answer,error\n0,0!,\n"


def test_a_later_journal_is_refused(job):
    job.table(numbers(1))
    job.run()
    with closing(sqlite3.connect(job.journal)) as db:
        db.execute("PRAGMA user_version = 5")
    assert "has version 5" in job.refuses()


def test_signals_and_a_second_job(job):
    job.table(numbers(500))
    for number, code in (signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGHUP, -1):
        size = job.output.stat().st_size if job.output.exists() else 0
        with job.start(preexec_fn=default_signals) as process:
            try:
                wait_until(lambda size=size: job.output.exists() and job.output.stat().st_size > size + 100)
                process.send_signal(signal.SIGSTOP)
                os.waitpid(process.pid, os.WUNTRACED)
                assert "Another job" in job.refuses()
            finally:
                process.send_signal(number)
                process.send_signal(signal.SIGCONT)
            assert process.wait(30) == code
        assert answered(500).startswith(job.text)
    written = job.text.count("\n") - 1
    assert (job.run(), job.text) == (0, answered(500))
    assert 0 < len(job.asked) <= 500 - written


def default_signals():
    """Under nohup, or in the background, they would be ignored."""
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.parametrize(("padding", "limit", "full"), [(0, 70_000, "out.csv.reame"), (400_000, 300_000, "out.csv")])
def test_a_full_disk(job, padding, limit, full):
    title = "x" * padding + "\n"
    job.table(title + numbers(300))
    with job.start(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))) as process:
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert f"{full}: " in said and "the same command resumes" in said
    assert (job.run(), job.text) == (0, title + answered(300))


def test_an_embedder_is_known_by_its_content(job):
    job.table("text\ncat naps\ndog barks\n")
    embedder, examples = job.file("embedder.gguf", "one"), job.file("examples.csv", "text,label\npurr,cat\nwoof,dog\n")
    flags = "--examples", examples, "--set", f"embeddings.model={embedder}"
    assert job.run(*flags, "--limit", 1) == 0
    embedder.write_text("another")
    assert "embeddings.model changed" in job.refuses(*flags)
