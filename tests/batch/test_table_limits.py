"""A small table cannot take gigabytes, and a refusal names the file and the true limit."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from reame.tables.readers import open_table
from reame.tables.readers.table import Layout

# Reads each file in one process, under caps on its memory and its CPU time.
CAPPED_READER = """
import json, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from reame.errors import InvalidRequest
from reame.tables.readers import open_table
from reame.tables.readers.table import Layout
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        said = f"{sum(1 for _ in open_table(path, {'text': 'the test'}, Layout()).records())} rows"
    except InvalidRequest as error:
        said = str(error)
    print(json.dumps([path.name, said]))
"""
REFUSALS = {
    "low.xlsx": "sheet 'Sheet': the cell Z1048576 lies far from the others",
    "right.xlsx": "the cell XFD5000 lies far from the others",
    "far.ods": "the cell B1000001 lies far from the others",
    "repeated.ods": "it spans 100,000,100 cells, from A1 to CV1000001, and the limit is 20,000,000",
    "packed.xlsx": "unpacks to 120 MB or more. The limit is 100 MB, or 100 times the file's size",
    "shared.xlsx": "The limit is 100 MB",
    "packed.parquet": "The limit is 100 MB",
    "dictionary.parquet": "The limit is 100 MB",
    "parts": "The limit is 100 MB",
    "long.csv": "line 3: a cell is longer than the limit of 16,777,216 characters",
    "lines.tsv": "line 2: a cell is longer than the limit of 16,777,216 characters",
    "unclosed.csv": "A cell that starts with a double quote must end with one",
}


def workbook_with(path, far_cell):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active[far_cell] = "text", "cat", "x"
    book.save(path)


def ods_with(path, rows):
    spaces = (
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    cell = '<table:table-cell office:value-type="string" table:number-columns-repeated="{}"><text:p>text</text:p></table:table-cell>'  # noqa: E501
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'
    body = "".join(row.format(count, cell.format(width) if width else "") for count, width in rows)
    with zipfile.ZipFile(path, "w") as package:
        package.writestr("content.xml", f'<a {" ".join(spaces)}><table:table table:name="S">{body}</table:table></a>')


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    workbook_with(folder / "low.xlsx", "Z1048576")
    workbook_with(folder / "right.xlsx", "XFD5000")
    ods_with(folder / "far.ods", [(1, 1), (999_999, 0), (1, 2)])
    ods_with(folder / "repeated.ods", [(1, 1), (1_000_000, 100)])
    workbook_with(folder / "packed.xlsx", "B2")
    with zipfile.ZipFile(folder / "packed.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
        package.writestr("xl/worksheets/sheet2.xml", b" " * 120_000_000)
    with xlsxwriter.Workbook(folder / "shared.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["text", *["x" * 30_000] * 4000])
    pq.write_table(pa.table({"text": ["x" * 110_000_000]}), folder / "packed.parquet", compression="zstd")
    repeated = pa.table({"text": pa.DictionaryArray.from_arrays(pa.array([0] * 5000), ["x" * 1_000_000])})
    pq.write_table(repeated, folder / "dictionary.parquet", store_schema=False)
    (folder / "parts").mkdir()
    pq.write_table(repeated, folder / "parts/part-0.parquet")
    (folder / "long.csv").write_text(f'text,n\ncat,1\n"{"x" * 17_000_000}",2\n')
    (folder / "lines.tsv").write_text('text\tn\n"' + f"{'x' * 1000}\n" * 17_000 + '"\t2\n')
    (folder / "unclosed.csv").write_text('text,n\n"' + f"{'x' * 1000},1\n" * 17_000)
    command = [sys.executable, "-c", CAPPED_READER, folder]
    printed = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert printed.returncode == 0, printed.stderr
    return dict(map(json.loads, printed.stdout.splitlines()))


@pytest.mark.parametrize("name", REFUSALS)
def test_a_refusal_names_the_file_and_the_limit(said, name):
    assert name in said[name]
    assert REFUSALS[name] in said[name]


def test_a_note_beside_the_table_and_a_stray_cell_on_a_later_sheet_do_no_harm(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["XFD2"] = "text", "cat", "a note"
    book.active["C900000"].number_format = "0.0"
    book.create_sheet("Notes")["Z1048576"] = "x"
    book.save(tmp_path / "in.xlsx")
    table = open_table(tmp_path / "in.xlsx", {"text": "the test"}, Layout())
    assert [record.cells for record in table.records()] == [["cat", "a note"]]


@pytest.mark.parametrize("depth", [70, 100, 2000])
@pytest.mark.parametrize(("option", "wrapping"), [("--schema", "%s"), ("--job", '{"schema": %s}')])
def test_a_deep_schema_is_refused_by_its_file(job, depth, option, wrapping):
    job.table("text\ncat\n")
    schema = job.file("deep.json", wrapping % ('{"type": "object", "properties": {"a": ' * depth + "{}" + "}}" * depth))
    message = job.refuses(option, schema)
    assert "deep.json" in message and "the limit is 63" in message and "body" not in message


@pytest.mark.parametrize("wrapping", ['{"text": "a"}\n%s', "[\n%s]"])
@pytest.mark.parametrize("number", ["NaN", "-Infinity"])
def test_a_number_that_json_lacks_is_named(job, wrapping, number):
    job.between(job.file("in.json", wrapping % f'{{"text": "b", "n": {number}}}'), "out.csv", "--prompt", "{text}")
    assert f"line 2: JSON has no {number.lstrip('-')}" in job.refuses()
