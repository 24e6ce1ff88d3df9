"""What a person wrote is private, and survives runs, imports, overwriting, kills and damage."""

import random
import shlex
import shutil

import pytest

from reame.batch.stored_job import StoredJob
from reame.errors import Unavailable
from tests.review.conftest import checks, correct, table


def imports(job, rows, name="edited.csv"):
    return job.command("review", job.output, "--from", job.file(name, table(rows)))


def edited(rows, number, **cells):
    return [row | cells if at == number else row for at, row in enumerate(rows)]


def modes(job, pattern):
    return {each.name: each.stat().st_mode & 0o777 for each in job.folder.glob(pattern)}


@pytest.mark.parametrize("name", ["new.csv", "new.xlsx"])
def test_new_files_are_private_and_a_replaced_output_keeps_its_mode(pets, name):
    pets.between(pets.input, name, "--labels", "cat,dog")
    pets.run("--limit", 3)
    correct(pets, "cat naps", label="dog")
    assert list(modes(pets, "new.*").values()) == [0o600] * 3
    for each in pets.folder.glob("new.*"):
        each.chmod(0o640)
    correct(pets, "cat naps", label="cat")
    assert pets.run() == 0
    assert modes(pets, "new.*") == {name: 0o640, f"{name}.reame": 0o600, f"{name}.checked.jsonl": 0o600}


def test_a_corrected_last_line_with_no_newline_is_no_torn_line(pets):
    pets.output.write_text(pets.text.replace("digs,dog", "digs,cat").rstrip())
    assert "line 5 is not as this job wrote it" in pets.refuses()
    assert (pets.command("review", pets.output, "--from", pets.output), pets.rows[3]["label"]) == (0, "cat")


def test_a_typo_in_the_last_checked_row_is_refused(pets):
    correct(pets, "cat naps", label="dog")
    pets.run()
    path = pets.folder / "out.csv.checked.jsonl"
    path.write_text(path.read_text().replace('"dog"', '"dog').rstrip())
    assert "line 1 is not a checked row" in pets.refuses()


def test_an_unedited_old_copy_changes_nothing_and_a_true_conflict_is_shown(pets):
    unchecked = pets.rows
    assert imports(pets, edited(unchecked, 0, label="dog"), "first.csv") == 0
    old = pets.rows
    assert (imports(pets, edited(old, 0, label="bird"), "second.csv"), pets.rows[0]["label"]) == (0, "bird")
    for copy in old, unchecked, edited(unchecked, 0, label="dog"):
        assert (imports(pets, copy), pets.printed[:6], pets.rows[0]["label"]) == (0, "0 rows", "bird")
    marked = edited(edited(unchecked, 0, checked="x"), 1, label="cat")
    assert (imports(pets, marked), [row["label"] for row in pets.rows[:2]]) == (1, ["bird", "cat"])
    assert "line 2: label: 'cat' conflicts with 'bird'" in pets.said and "write force" in pets.said
    assert (imports(pets, edited(unchecked, 0, checked="Force")), pets.rows[0]["label"]) == (0, "cat")


def test_a_sheet_may_be_edited_again_and_the_output_back_to_an_earlier_correction(pets):
    sheet = pets.rows
    for label in "dog", "bird":
        assert (imports(pets, edited(sheet, 0, label=label)), pets.rows[0]["label"]) == (0, label)
    pets.output.write_text(pets.text.replace("naps,bird", "naps,dog"))
    assert (pets.command("review", pets.output, "--from", pets.output), pets.rows[0]["label"]) == (0, "dog")
    assert "replaces the earlier correction 'bird'" in pets.said


def test_a_change_that_looks_like_a_respelling_is_listed_and_can_be_forced(bills):
    job = bills("out.csv")
    copy = edited(job.rows, 0, day="05/06/2018", code="42", total="12.5")
    assert (imports(job, copy), checks(job), "cells that were not taken: 2" in job.said) == (0, [], True)
    assert "line 2: day: '05/06/2018'" in job.said and "line 2: code: '42'" in job.said
    assert imports(job, edited(copy, 0, day="6 May 2018", checked="force")) == 0
    assert (job.rows[0]["day"], job.rows[0]["code"]) == ("2018-05-06", "42")


def test_checked_rows_go_on_teaching_after_overwriting(pets):
    correct(pets, "cat fetches sticks", label="dog")
    pets.run("--relearn")
    assert pets.run("--overwrite") == 0
    assert 'Text: "cat fetches sticks"' in [message["content"] for message in pets.bodies[-1]["messages"]]


def test_a_changed_result_and_every_zeroed_page_are_refused_as_damage_or_do_no_harm(pets):
    whole, output = pets.journal.read_bytes(), pets.text
    pets.journal.write_bytes(whole.replace(b'"value":"cat"', b'"value":"dog"', 1))
    assert "is damaged: a result does not match its checksum" in pets.refuses()
    for start in range(0, len(whole), 4096):
        pets.journal.write_bytes(whole[:start] + bytes(4096) + whole[start + 4096 :])
        assert "is damaged" in pets.refuses(), start
    assert pets.text == output


def test_a_journal_that_is_older_than_its_output_is_named_and_the_advice_works(pets):
    pets.between(pets.input, "new.csv", "--labels", "cat,dog")
    pets.run("--limit", 2)
    older = pets.journal.read_bytes()
    pets.run()
    correct(pets, "dog digs", label="cat")
    pets.journal.write_bytes(older)
    assert "is an older copy" in pets.refuses()
    assert (pets.run("--overwrite"), pets.rows[3]["label"], "is kept as" in pets.said) == (0, "cat", True)


def test_review_counts_the_unanswered_rows_and_gives_a_command_that_works_after_a_rename(pets):
    pets.run("--overwrite", "--limit=1")
    correct(pets, "cat naps", label="dog")
    for path in list(pets.folder.glob("out.csv*")):
        shutil.move(path, path.with_name(path.name.replace("out", "my result")))
    pets.output = pets.folder / "my result.csv"
    stored = StoredJob(pets.output)
    assert (stored.unanswered, pets.command(*shlex.split(stored.next_command)[1:]), len(pets.rows)) == (3, 0, 4)


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_runs_edits_imports_and_kills_leaves_each_row_with_its_latest_correction(job, seed):
    rng, latest, copies = random.Random(seed), {}, []
    texts = [f"row {number}" for number in range(5)]
    schema = job.schema(properties={"code": {"type": "string"}}, required=["code"])
    job.between(job.file("in.csv", "\n".join(["text", *texts, ""])), "out.csv", *schema, "--answer-with", "model")
    job.answer = lambda prompt: f"code: {rng.choice('ab')}\n"
    job.run()

    def die_in_a_row(question):
        if rng.random() < 0.5:
            raise Unavailable("The engine has stopped.")

    for step in range(24):
        number, value, action = (
            rng.randrange(5),
            f"v{step}",
            rng.choice(["page", "fresh", "place", "old", "run", "kill", "tear"]),
        )
        flags = rng.choice([[], ["--overwrite"], ["--relearn"] if latest else []])
        if action == "page":
            correct(job, texts[number], code=value)
        elif action in ("fresh", "place"):
            assert job.run() == 0
            copies.append(rows := edited(job.rows, number, code=value))
            assert imports(job, rows, "out.csv" if action == "place" else f"copy-{step}.csv") == 0
        elif action == "old" and copies:
            assert imports(job, rng.choice(copies), f"copy-{step}.csv") == 0
        elif action == "kill":
            job.before_row = die_in_a_row
            job.run(*flags)
            job.before_row = lambda question: None
            assert job.run() == 0
        elif action == "tear":
            assert job.run() == 0
            job.output.write_bytes(job.output.read_bytes()[: -rng.randrange(1, 30)])
        else:
            assert job.run(*flags) == 0
            copies.append(job.rows)
        if action in ("page", "fresh", "place"):
            latest[texts[number]] = value
        assert {each["text"]: each["code"] for each in checks(job)} == latest, (step, action)
    assert job.run() == 0
    assert {row["text"]: row["code"] for row in job.rows if row["answered_by"] == "person"} == latest
