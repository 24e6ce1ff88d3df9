"""The .xlsx output, and corrections from an edited copy."""

import subprocess
from datetime import datetime

import openpyxl
import pytest

from reame.review.respelling import is_respelling
from reame.schema.spellings import CellConventions
from tests.review.conftest import checks, correct, program, table


def imports(job, content, *flags):
    return job.command("review", job.output, "--from", job.file("edited.csv", content), *flags)


def test_a_workbook_has_types_a_frozen_header_and_tints(bills):
    job = bills("out.xlsx")
    sheet = openpyxl.load_workbook(job.output).active
    header, first, second, *_ = sheet.iter_rows(values_only=True)
    assert header[:4] == ("id", "text", "shop", "code") and sheet.freeze_panes == "A2"
    assert first[:7] == ("000", "Acme, 5 June 2018, 12.50", "Acme", "00042", datetime(2018, 6, 5), 12.5, True)
    assert (second[2], sheet["C3"].data_type, sheet["B7"].value) == ("=Bolt", "s", "<r>true</r>")
    assert [cell.coordinate for cell in sheet[2] if cell.fill.patternType] == ["F2"]
    truth = job.file("truth.csv", "id,day,total\n000,5 June 2018,12.5\n001,2019-12-25,1\n")
    assert job.command("score", job.output, "--truth-file", truth, "--key", "id") == 0
    assert job.printed.startswith("Accuracy: 75.0% (3 of 4;")

    sheet["F2"], sheet["E3"], sheet["L1"], sheet["L4"] = 13, datetime(2019, 1, 2), "Checked", "x"
    sheet.parent.save(job.output)
    assert f"reame review {job.output} --from {job.output}" in job.refuses()
    assert job.command("review", job.output, "--from", job.output) == 0
    assert job.printed == "2 rows corrected, 1 marked as right\n"
    sheet = openpyxl.load_workbook(job.output).active
    assert [cell.value for cell in sheet["J"][1:5]] == ["person", "person", "person", "model"]
    assert (sheet["F2"].value, sheet["F2"].fill.patternType, sheet["E3"].value) == (13, None, datetime(2019, 1, 2))
    assert openpyxl.load_workbook(job.folder / "out.xlsx.edited.xlsx").active["L4"].value == "x"
    assert (job.run(), job.loaded) == (0, False)


def test_a_round_trip_through_libreoffice_gives_no_corrections(bills):
    soffice = program("soffice")
    job = bills("sheet.xlsx")
    bills("out.csv")

    def convert(kind, folder, *sources, reading=()):
        command = [soffice, "--headless", f"-env:UserInstallation={(job.folder / 'profile').as_uri()}", *reading]
        command += ["--convert-to", kind, "--outdir", job.folder / folder, *sources]
        subprocess.run(command, check=True, capture_output=True, timeout=300)

    # Commas and UTF-8, and dates, times and percentages are recognised.
    convert("xlsx", "typed", job.output, reading=["--infilter=CSV:44,34,76,1,,1033,false,true"])
    convert("xlsx", "typed", job.folder / "sheet.xlsx")
    convert("csv:Text - txt - csv (StarCalc):59,34,76", "shown", *(job.folder / "typed").iterdir())
    assert ";42;" in (job.folder / "shown/out.csv").read_text()
    copies = [*job.folder.glob("typed/*"), *job.folder.glob("shown/*")]
    for copy in copies:
        assert (
            job.command("review", job.folder / ("out.csv" if copy.stem == "out" else "sheet.xlsx"), "--from", copy) == 0
        )
        assert job.printed == "0 rows corrected, 0 marked as right\n", copy
    assert len(copies) == 4


@pytest.mark.parametrize(
    ("original", "cell", "same"),
    [
        ("12.50", "12.5", True),
        ("12.5", "12,5", True),
        ("00042", "42", True),
        ("42", "00042", False),
        ("1.234", "1234", False),
        ("1234", "1.234", False),
        ("1234567890123456789", "1.23457E+18", True),
        ("1234567890123456789", "1234567890123450000", True),
        ("1234567890123456789", "1234567890123456788", False),
        ("2018-06-05", "6/5/2018", True),
        ("2018-06-05", "2018-05-06", False),
        ("2018-06-05", "6/5/2019", False),
        ("3-4", "4-Mar", True),
        ("true", "TRUE", True),
        ("true", "FALSE", False),
        ("ACME", "Acme", False),
        ("NO.1", "NO. 1", False),
        ("$5", "€5", False),
        ("5", "-5", False),
        ("Café", "CafÃ©", True),
        ("Café", "Cafe\u0301", True),
        ("a" * 40_000, "a" * 32_767, True),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_respelling_is_no_correction(original, cell, same):
    assert is_respelling(cell, original, CellConventions(expects_points=True)) == same


def test_a_sorted_filtered_german_copy_is_read_as_it_spells_things(bills):
    job = bills("out.csv")
    first, second, _, fourth, *_ = job.rows
    first |= {"id": "0", "code": "42", "day": "06.05.2018", "total": "12,5", "confidence": "0,1"}
    second |= {"id": "1", "day": "25.12.2019", "total": "1.235", "confidence": "0,2"}
    fourth |= {"id": "3", "text": "7", "day": "02.01.2020", "note": "fine"}
    assert imports(job, table([fourth, second, first, {"total": "9"}], delimiter=";")) == 0
    found = [(each["code"], each["day"], each["total"]) for each in checks(job)]
    assert found == [("1234567890123456789", "2019-12-25", 1235), ("00042", "2018-05-06", 12.5)]


def test_nothing_is_imported_from_a_copy_with_a_bad_row(bills):
    job = bills("out.csv")
    rows = job.rows
    changes = {"shop": "Good"}, {"total": "lots"}, {"day": "31/02/2024"}, {"day": "03/04/2024"}, {"text": "Other"}
    rows[5]["shop"], rows[6]["total"] = "#REF!", "about 5"
    for row, change in zip(rows, changes, strict=False):
        row |= change
    assert (imports(job, table(rows)), checks(job)) == (2, [])
    for said in (
        "line 3: total: 'lots'",
        "line 5: day: '31/02/2024' is not a date",
        "line 6: day: '03/04/2024' may mean",
    ):
        assert said in job.said
    assert "line 8: shop: #REF! is a spreadsheet's error" in job.said and "line 9: total: 'about 5'" in job.said
    assert "line 7: no answered row has this text" in job.said


def test_twins_are_told_apart_and_a_wrong_label_gets_a_hint(job):
    job.table("id,text\n" + "".join(f"{number},cat naps\n" for number in range(40)))
    job.run("--labels", "cat,dog")
    rows = job.rows[::-1]
    rows[3]["label"] = "dgo"
    assert imports(job, table(rows)) == 2 and "Did you mean 'dog'?" in job.said
    rows[3]["label"] = "Dog"
    assert imports(job, table(rows)) == 0
    assert [(row["id"], row["label"]) for row in job.rows if row["answered_by"] == "person"] == [("36", "dog")]
    assert (imports(job, table(rows)), job.printed[:6]) == (0, "0 rows")


def test_an_old_copy_does_not_undo_later_answers_or_checks(pets):
    old = pets.rows
    correct(pets, "dog digs", label="bird")
    pets.answer = lambda prompt: "bird"
    assert (pets.run("--relearn"), pets.rows[0]["label"]) == (0, "bird")
    old[1]["label"] = "cat"
    assert imports(pets, table(old)) == 0
    assert [(each["text"], each["label"]) for each in checks(pets)] == [("dog digs", "bird"), ("dog barks", "cat")]
    new = pets.rows
    new[0]["label"] = "cat"
    assert (imports(pets, table(new)), pets.rows[0]["label"], len(checks(pets))) == (0, "cat", 3)


def test_only_a_yes_marks_a_row_as_right(pets):
    rows = [row | {"checked": mark} for row, mark in zip(pets.rows, ["✔️", "FALSCH", "wrong", " X"], strict=True)]
    assert (imports(pets, table(rows)), checks(pets)) == (2, [])
    assert "line 4: checked: 'wrong' is neither yes nor no" in pets.said
    rows[2]["checked"] = ""
    assert (imports(pets, table(rows)), [each["text"] for each in checks(pets)]) == (0, ["cat naps", "dog digs"])


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_overwriting_keeps_edits_that_were_not_imported_yet(pets, name):
    pets.between(pets.input, name, "--labels", "cat,dog,bird", "--answer-with", "model")
    copy = pets.folder / f"{name}.edited{pets.output.suffix}"
    assert (pets.run(), pets.run("--overwrite"), copy.exists()) == (0, 0, False)
    if name == "out.csv":
        pets.output.write_text(pets.text.replace("naps,cat", "naps,bird"))
    else:
        book = openpyxl.load_workbook(pets.output)
        book.active["C2"] = "bird"
        book.save(pets.output)
    pets.answer = lambda prompt: "dog"
    assert pets.run("--overwrite") == 0 and f"--from {copy}" in pets.said
    assert pets.command("review", pets.output, "--from", copy) == 0
    assert [(each["text"], each["label"]) for each in checks(pets)] == [("cat naps", "bird")]


def test_checks_are_saved_though_the_input_is_gone(pets):
    rows = pets.rows
    rows[0]["checked"] = "yes"
    pets.input.unlink()
    assert (imports(pets, table(rows)), len(checks(pets))) == (0, 1)
    assert "the next `reame batch` will put them in" in pets.said


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet", "out.tsv", "out.xlsx"])
def test_any_output_is_its_own_unedited_copy_and_shows_a_check(bills, name):
    job = bills(name)
    correct(job, "007", total="3")
    for _ in range(2):
        copy = job.file(f"copy{job.output.suffix}", job.output.read_bytes())
        assert (job.command("review", job.output, "--from", copy), job.printed[:6]) == (0, "0 rows")
    truth = job.file("truth.csv", "id,total\n003,3\n")
    assert job.command("score", job.output, "--truth-file", truth, "--key", "id") == 0
    assert "(1 of 1;" in job.printed and "a person checked, which count too: 1" in job.printed


def test_sets_of_labels_are_corrected_as_people_type_them(job):
    job.table("text\nboth\nnone\n")
    job.answer = lambda prompt: '["dog"]'
    job.run("--labels", "cat,dog", "--multi")
    first, second = job.rows
    assert imports(job, table([first | {"label": "Cat; dog"}, second | {"label": ""}])) == 0
    assert [row["label"] for row in job.rows] == ['["cat","dog"]', "[]"]
    assert job.run("--labels", "cat,dog", "--multi", "--relearn") == 0
