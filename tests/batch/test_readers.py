"""Tables as other programs save them."""

import datetime
import json
import subprocess
import sys
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from reame.errors import InvalidRequest
from reame.tables.readers import open_table
from reame.tables.readers.number_formats import shown
from reame.tables.readers.table import Layout

TEXT = {"text": "--prompt"}
FRAME = pd.DataFrame({"id": [1, 2, 3], "text": ["a", "é", "c"]})


def cells(path, wanted=TEXT, **layout):
    return [record.cells for record in open_table(path, wanted, Layout(**layout)).records()]


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode())
    return folder / name


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("delimiter", "\t|")
@pytest.mark.parametrize(
    "texts", [['"Sold, it said.', "Fine.", 'A 4"', "Last."], ['"Good" lamp', "Fine."], ["Fine.", '"Never closed', "x"]]
)
def test_quotes_that_are_only_text_merge_no_rows(job, texts, delimiter, ending):
    lines = [f"text{delimiter}n", *(f"{text}{delimiter}1" for text in texts)]
    job.table(ending.join(lines))
    assert (job.run(), job.asked, "read as text" in job.said) == (0, sorted(texts), True)
    written = pd.read_csv(job.output, sep=delimiter)
    assert list(written.text) == list(written.answer) == texts


def test_a_quoted_file_of_tabs_stays_quoted(tmp_path):
    texts = ["two\nlines", 'a "word"', "a\tb\nc\td"]
    pd.DataFrame({"n": 1, "text": texts}).to_csv(tmp_path / "in.tsv", sep="\t", index=False)
    assert cells(tmp_path / "in.tsv") == [["1", text] for text in texts]


def test_quotes_that_open_and_close_in_two_cells_of_a_line_join_nothing(tmp_path):
    assert cells(saved(tmp_path, "in.tsv", 'text\tsize\n"Sold\t4"\n')) == [['"Sold', '4"']]


def test_a_stray_quote_among_commas_is_pointed_out(tmp_path, caplog):
    cells(saved(tmp_path, "in.csv", 'text,n\n"Sold,1\nFine,2\nA 4",3\n'))
    assert "line 2: a double quote joins" in caplog.text


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_json_as_pandas_writes_it(tmp_path, orient, indent):
    FRAME.to_json(tmp_path / "in.json", orient=orient, indent=indent, **{"index": False} if orient == "table" else {})
    assert cells(tmp_path / "in.json") == [["1", "a"], ["2", "é"], ["3", "c"]]


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("in.json", {"text": ["a", "b"]}, [["a"], ["b"]]),
        ("in.json", {"count": 1, "results": [{"text": "a"}]}, [["a"]]),
        ("in.json", {"text": {"x": "a", "y": "b"}}, [["a"], ["b"]]),
        ("in.json", {"text": "a", "data": [{"text": "b"}]}, [["a", '[{"text":"b"}]']]),
        ("in.jsonl", {"text": {"0": "a", "1": "b"}}, [["a"], ["b"]]),
        ("in.jsonl", {"text": ["a", "b"]}, [['["a","b"]']]),
    ],
)
def test_one_json_object_is_a_table_or_a_record(tmp_path, name, value, expected):
    assert cells(saved(tmp_path, name, json.dumps(value))) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [('[\n{"text": "a"},\n{"text": b}\n]', "line 3"), ('[{"text": "a"}, 2]', "row 2"), ("3", "holds no table")],
)
def test_bad_json_is_named(tmp_path, content, message):
    with pytest.raises(InvalidRequest, match=message):
        cells(saved(tmp_path, "in.json", content))


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (0.155, "0.0%", "15.5%"),
        (42, "00000", "00042"),
        (2.675, "0.00", "2.68"),
        (0.5, "#.0#", ".5"),
        (-0.001, "0.00", "0.00"),
        (0.1 + 0.2, "General", "0.3"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (-1234.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)', "($1,234.50)"),
        (0, '_-* #,##0\\ "€"_-;\\-* #,##0\\ "€"_-;_-* "-"??\\ "€"_-', "- €"),
        (3, "[$€-407]\\ #,##0.00", "€ 3.00"),
        (2125550100, "\\(000\\)\\ 000\\-0000", "(212) 555-0100"),
        (2125550100, "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(212) 555-0100"),
        (1234567, '0.0,,"M"', "1.2M"),
        (12345, "0.00E+00", "1.23E+04"),
        (7, 'General" kg"', "7 kg"),
        (1.5, "# ?/?", None),
        (datetime.date(2025, 4, 3), "dd/mm/yyyy", "03/04/2025"),
        (datetime.datetime(2025, 4, 3, 14, 5), "d\\ mmm\\ yy\\ h:mm\\ AM/PM;@", "3 Apr 25 2:05 PM"),
        (datetime.timedelta(hours=36, minutes=5), "[h]:mm", "36:05"),
        (datetime.time(0, 2, 9), "mm:ss", "02:09"),
    ],
)
def test_number_formats(value, code, expected):
    assert shown(value, code) == expected


def formatted_workbook(path):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (
        ["region", "code", "share", "text"],
        ["North", 42, 0.15, "a"],
        [None, 7, 0.05, "b"],
        ["South", 1, 1, "c"],
    ):
        sheet.append(row)
    for row in 2, 3, 4:
        sheet.cell(row, 2).number_format, sheet.cell(row, 3).number_format = "00000", "0%"
    sheet.merge_cells("A2:A3")
    sheet["D4"] = '=UPPER("c")'
    book.save(path)
    return path


def test_a_sheet_is_asked_as_shown_and_typed_outputs_keep_its_numbers(job):
    source, prompt = formatted_workbook(job.folder / "in.xlsx"), ["--prompt", "{region} {code} {share}"]
    job.between(source, "out.csv", *prompt)
    assert (job.run(), job.asked) == (0, ["North 00007 5%", "North 00042 15%", "South 00001 100%"])
    assert (job.rows[0]["code"], "row 4: the column 'text' holds a formula" in job.said) == ("00042", True)
    job.between(source, "out.jsonl", *prompt)
    assert (job.run(), [job.results[1][name] for name in ("region", "code", "share")]) == (0, ["North", 7, 0.05])


@pytest.mark.parametrize("name", ["formatted.ods", "formatted.xls"])
def test_other_workbooks_are_read_as_shown_too(name):
    """These are `formatted_workbook`, as LibreOffice saves it."""
    expected = [["North", "00042", "15%", "a"], ["North", "00007", "5%", "b"], ["South", "00001", "100%", "C"]]
    assert cells(Path(__file__).with_name(name)) == expected


@pytest.mark.parametrize(("result", "cell", "fails"), [(0, "", True), ("x", "x", False), ("#N/A", "#N/A", False)])
def test_a_formula_with_no_result_fails_its_row(tmp_path, result, cell, fails):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["text", "a"])
        sheet.write_formula(2, 0, "=A2", None, result)
    first, second = open_table(tmp_path / "in.xlsx", TEXT, Layout()).records()
    assert (first.error, second.cells, "never computed" in second.error) == ("", [cell], fails)


def test_a_folder_of_parquet_parts_is_one_table(job):
    folder = job.folder / "table"
    for name, text in ("code=007/part-10", "b"), ("code=007/part-2", "a"), ("code=x%20y/part-0", "c"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table({"text": [text], "n": pa.array([1], pa.int8())}), folder / f"{name}.parquet")
    (folder / "_SUCCESS").touch()
    job.between(folder, "table/out.parquet", "--prompt", "{text} {code}")
    for asked in ["a 007", "b 007", "c x y"], []:
        assert (job.run(), job.asked) == (0, asked)
    written = pq.read_table(job.output)
    assert (written["text"].to_pylist(), written["n"].type) == (["a", "b", "c"], pa.int8())


def test_csv_parts_are_said_to_be_texts(tmp_path, caplog):
    saved(tmp_path, "part-0.csv", "text\na\n")
    assert cells(tmp_path) == [["part-0.csv", ""]]
    assert "is one text, and so are tables such as part-0.csv" in caplog.text


def test_views_are_written_back(job):
    views = {"text": pa.array(["a", "b", "c"], pa.string_view()), "raw": pa.array([b"x"] * 3, pa.binary_view())}
    pq.write_table(table := pa.table(views), job.folder / "in.parquet")
    job.between(job.folder / "in.parquet", "out.parquet", "--prompt", "{text}{raw}")
    for limit in 2, 3:
        assert job.run("--limit", limit) == 0
        assert pq.read_table(job.output).select([0, 1]).equals(table.slice(0, limit))
    assert job.asked == ["cx"]


def test_nanoseconds_are_read_without_pandas(tmp_path):
    kinds = pa.duration("ns"), pa.time64("ns"), pa.timestamp("ns")
    columns = [pa.array([10**9 + 1], kind) for kind in kinds]
    nested = pa.array([[{"at": 10**9 + 1}]], pa.list_(pa.struct({"at": kinds[0]})))
    pq.write_table(pa.table([*columns, nested], names=list("abcd")), tmp_path / "in.parquet")
    program = """
import pathlib, sys
class NoPandas:
    def find_spec(name, *rest):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, NoPandas)
from reame.tables.readers import Layout, open_table
print(*next(open_table(pathlib.Path(sys.argv[1]), {}, Layout()).records()).cells)
"""
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "in.parquet"], text=True)
    assert printed.split() == ["PT1S", "00:00:01", "1970-01-01T00:00:01", '[{"at":"PT1S"}]']


def test_a_file_that_cannot_be_read_fails_alone_until_it_is_mended(job):
    (folder := job.folder / "pages").mkdir()
    saved(folder, "a.html", "<p>One")
    saved(folder, "b.pdf", "%PDF-1.4")
    job.between(folder, "out.csv", "--prompt", "{text}")
    assert (job.run(), job.asked, "b.pdf is damaged" in job.rows[1]["error"]) == (1, ["One"], True)
    (folder / "b.pdf").unlink()
    saved(folder, "b.html", "<p>Two")
    assert (job.run(), job.asked) == (0, ["Two"])


def test_one_document_is_a_table_of_one_row(job):
    job.between(saved(job.folder, "a.html", "<p>One"), "out.csv", "--prompt", "{text}")
    assert (job.run(), job.rows) == (0, [{"path": "a.html", "answer": "One", "error": ""}])
