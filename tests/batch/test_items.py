"""A list of objects in a job's output: its check, its sheet and its file."""

import csv
import json

import openpyxl
import pytest

from tests.review.conftest import correct

ITEM = {"name": {"type": "string"}, "amount": {"type": "number"}}
ITEMS = {"type": "array", "items": {"type": "object", "properties": ITEM, "required": list(ITEM)}}
RECEIPTS = ["Tea  2.00\n=Bun  3.50\nTotal  5.50", "", "Soup, hot  4.00\nJam  1.00\nTotal  9.00"]
LINES = ["row,name,amount", "1,Tea,2.0", "1,'=Bun,3.5", '3,"Soup, hot",4.0', "3,Jam,1.0"]


@pytest.fixture
def run(job):
    job.table("id,text\n" + "".join(f'{at},"{text}"\n' for at, text in enumerate(RECEIPTS)))
    job.items = job.folder / "out.items.csv"
    schema = job.schema(type="object", properties={"items": ITEMS}, required=["items"])
    return lambda *flags: job.run(*schema, *flags)


def test_a_csv_output_gets_a_file_of_items_that_grows_with_it(job, run):
    assert run("--limit", 1) == 0
    assert job.items.read_text().splitlines() == LINES[:3]
    assert run() == 0
    assert job.items.read_text().splitlines() == LINES
    assert [row["items_adds_up"] for row in job.rows] == ["true", "", "false"]
    assert json.loads(job.rows[0]["items"])[0] == {"name": "Tea", "amount": 2}
    job.items.unlink()
    assert run() == 0
    assert job.items.read_text().splitlines() == LINES


def test_a_stopped_job_has_the_items_of_its_finished_rows(job, run):
    def stop(question):
        raise KeyboardInterrupt

    job.table(f'id,text\n1,"{RECEIPTS[0]}"\n2,Tea and a bun for the model to read\n')
    job.before_row = stop
    assert run() == 130
    assert job.items.read_text().splitlines() == LINES[: 1 + 2 * len(job.rows)]


def test_an_edited_file_of_items_is_never_lost(job, run):
    run()
    edited = job.items.read_text().replace("3,Jam,1.0\n", "")
    job.items.write_text(edited)
    assert run() == 2
    assert f"reame review {job.output} --from {job.items}" in job.said
    assert job.items.read_text() == edited
    assert run("--overwrite") == 0
    assert (job.folder / "out.items.csv.edited.csv").read_text() == edited
    assert job.items.read_text().splitlines() == LINES


def test_a_file_that_is_in_the_way_is_left_alone(job, run):
    job.items.write_text("text\nTea  2.00\n")
    assert run() == 2
    assert "out.items.csv, which exists" in job.said
    job.input = job.items
    assert run("--overwrite") == 2
    assert job.items.read_text() == "text\nTea  2.00\n"


def test_a_folders_items_have_their_paths_and_are_no_document_of_it(job, run):
    (folder := job.folder / "in").mkdir()
    (folder / "a.txt").write_text(RECEIPTS[0])
    job.between(folder, "in/out.csv")
    assert (run(), run()) == (0, 0)
    with (folder / "out.items.csv").open() as file:
        assert [(row["path"], row["amount"]) for row in csv.DictReader(file)] == [("a.txt", "2.0"), ("a.txt", "3.5")]
    assert len(job.rows) == 1


def test_a_workbook_gets_a_sheet_of_items(job, run):
    job.between(job.input, "out.xlsx")
    assert run() == 0
    sheet = openpyxl.load_workbook(job.output)["items"]
    assert list(sheet.values) == [
        ("row", "name", "amount"),
        (1, "Tea", 2),
        (1, "=Bun", 3.5),
        (3, "Soup, hot", 4),
        (3, "Jam", 1),
    ]
    assert sheet["B3"].data_type == "s"
    assert [sheet.cell(line, 2).fill.fill_type for line in (2, 4)] == [None, "solid"]


def test_a_checked_row_is_checked_again_and_teaches(job, run):
    texts = [f"{name}: large  4.00\nJam  1.00\nTotal  5.00" for name in ("Soup", "Bread", "Cheese")]
    job.table("id,text\n" + "".join(f'{at},"{text}"\n' for at, text in enumerate(texts)))
    run()
    correct(job, texts[0], items=json.dumps([{"name": "Soup", "amount": 4}, {"name": "Jam", "amount": 2}]))
    assert run("--relearn") == 0
    assert [(row["answered_by"], row["items_adds_up"]) for row in job.rows[:2]] == [
        ("person", "false"),
        ("extractor", "true"),
    ]
    assert job.items.read_text().splitlines()[1:4] == ["1,Soup,4", "1,Jam,2", "2,Bread,4.0"]


def test_run_reads_the_table_of_a_piped_text(job, monkeypatch):
    schema = job.schema(type="object", properties={"items": ITEMS}, required=["items"])
    with job.file("receipt.txt", RECEIPTS[0]).open() as piped:
        monkeypatch.setattr("sys.stdin", piped)
        assert job.command("run", job.model, *schema, "--json", "--set", "cache.max_size_mb=0") == 0
    assert json.loads(job.printed).items() >= {"answered_by": "extractor", "items_adds_up": True}.items()
