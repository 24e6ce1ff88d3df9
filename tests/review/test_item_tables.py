"""Corrections in a workbook's second sheet, and in the file of items beside a CSV output."""

import shutil

import openpyxl
import pytest

from reame.batch.stored_job import StoredJob
from reame.review.session import Session
from tests.review.conftest import checks

NAMES = ["Bolts", "007", "Nuts", "Pins"]


def record_of(text):
    """Each row has items of its own."""
    count = "abcd".index(text[0]) + 1
    items = [{"name": name, "count": count, "amount": 9.5} for name in NAMES[count - 1 : count + 1]]
    return {"shop": "00042", "day": None, "total": 19, "items": items}


@pytest.fixture
def run(job, with_items):
    def run(output, folder=False):
        source = job.file("in.csv", "text\na\n\nb\nc\n")
        if folder:
            (source := job.folder / "in").mkdir()
            for name in "abc":
                (source / f"{name}.txt").write_text(name)
        return with_items(source, output, record_of=record_of)

    return run


def imported(job, path, *flags, code=0):
    """The items of each checked row, by its text."""
    assert job.command("review", job.output, "--from", path, *flags) == code, job.said
    return {each["text"]: [tuple(item.values()) for item in each["items"]] for each in checks(job)}


def edited_workbook(job, edit):
    book = openpyxl.load_workbook(job.output)
    edit(book["Answers"], book["items"])
    book.save(job.folder / "edited.xlsx")
    return job.folder / "edited.xlsx"


def sort_backwards(sheet):
    rows = [*sheet.iter_rows(min_row=2, values_only=True)]
    sheet.delete_rows(2, len(rows))
    for row in reversed(rows):
        sheet.append(row)


@pytest.mark.parametrize("folder", [False, True])
def test_the_second_sheet_takes_changed_added_and_deleted_items_though_both_sheets_are_sorted(run, folder):
    def edit(answers, items):
        items["D2"] = 1250.5
        items.append([items["A4"].value, "Washers", None, "3,50 €"])
        items.delete_rows(6, 2)
        sort_backwards(answers)
        sort_backwards(items)

    job = run("out.xlsx", folder)
    assert imported(job, edited_workbook(job, lambda answers, items: sort_backwards(items))) == {}
    assert "WARNING" not in job.said
    copy = edited_workbook(job, edit)
    expected = {
        "a": [("Bolts", 1, 1250.5), ("007", 1, 9.5)],
        "b": [("Washers", None, 3.5), ("007", 2, 9.5), ("Nuts", 2, 9.5)],
        "c": [],
    }
    assert imported(job, copy) == expected
    assert (imported(job, copy), job.printed) == (expected, "0 rows corrected, 0 marked as right\n")
    assert openpyxl.load_workbook(job.output)["items"]["D2"].value == 1250.5


@pytest.mark.parametrize("given", ["copy.csv", "copy.items.csv"])
def test_an_old_copy_corrects_the_file_that_it_showed_though_another_has_taken_its_name(run, given):
    job = run("out.csv", folder=True)
    shutil.copy(job.output, job.folder / "copy.csv")
    job.file("copy.items.csv", (job.folder / "out.items.csv").read_text().replace("Bolts", "Screws"))
    (job.input / "a.txt").rename(job.input / "z.txt")
    job.run()
    (job.input / "a.txt").write_text("d")
    job.run()
    assert imported(job, job.folder / given) == {"a": [("Screws", 1, 9.5), ("007", 1, 9.5)]}


def test_a_list_is_edited_in_its_cell_or_in_its_sheet_but_not_in_both(run):
    def edit_cell(answers, items):
        [cell] = (cell for cell in answers[2] if "Bolts" in str(cell.value))
        cell.value = cell.value.replace("Bolts", "Screws")

    def edit_both(answers, items):
        edit_cell(answers, items)
        items["C2"] = 5

    job = run("out.xlsx")
    assert (imported(job, edited_workbook(job, edit_both), code=2), "both edited" in job.said) == ({}, True)
    assert imported(job, edited_workbook(job, edit_cell))["a"][0] == ("Screws", 1, 9.5)


@pytest.mark.parametrize("given", ["out.items.csv", "out.csv"])
def test_the_file_of_items_is_edited_in_place_and_written_anew(run, given):
    job = run("out.csv")
    file = job.folder / "out.items.csv"
    file.write_text(file.read_text().replace("3,Nuts,2,9.5", "3,Nuts,20,9.50").replace("007", "7"))
    assert imported(job, job.folder / given) == {"b": [("007", 2, 9.5), ("Nuts", 20, 9.5)]}
    assert "name: '7' is taken for '007'" in job.said
    assert ("3,007,2,9.5\n3,Nuts,20,9.5\n" in file.read_text(), job.run()) == (True, 0)


def test_an_old_file_of_items_undoes_no_correction_unless_it_is_forced(run):
    job = run("out.csv", folder=True)
    old = shutil.copy(job.folder / "out.items.csv", job.folder / "old.csv")
    session = Session(StoredJob(job.output))
    [row] = (row for row in session.job.at_random(9, set()) if row.text == "a")
    session.accept(row.key, row.values, {"items": '[["Rivets", "", "19"]]'}, None, replace=False)
    assert (imported(job, old), "held earlier" in job.said) == ({"a": [("Rivets", None, 19)]}, True)
    old.write_text(old.read_text().replace("Bolts", "Screws"))
    assert (imported(job, old, code=1), "conflicts" in job.said) == ({"a": [("Rivets", None, 19)]}, True)
    old.write_text("path;name;count;amount;checked\na.txt;7;1;9,5;force\nb.txt;;;;\n")
    assert imported(job, old) == {"a": [("7", 1, 9.5)], "b": []}
    assert ("keep theirs: 1, such as c.txt" in job.said, checks(job)[0]["shop"]) == (True, "00042")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,Tape,1,some", "line 2: items.2.amount"),
        (",Tape,1,2", "line 8: the item has no row"),
        ("9,Tape,1,2", "line 8: there is no answered row '9'"),
    ],
)
def test_a_bad_item_is_refused_with_its_line(run, line, message):
    job = run("out.csv")
    copy = job.file("copy.csv", (job.folder / "out.items.csv").read_text() + line)
    assert (imported(job, copy, code=2), message in job.said) == ({}, True), job.said


def test_items_never_go_to_another_row_after_the_input_has_changed(run):
    job = run("out.csv")
    old = (job.folder / "out.items.csv").read_text()
    job.file("in.csv", "text\nd\na\n\nb\nc\n")
    assert job.run() == 0
    assert imported(job, job.file("old.csv", old)) == {}
    assert imported(job, job.file("old.csv", old.replace("Pins", "Tacks")), code=2) == {}
    assert "belong to another row" in job.said
