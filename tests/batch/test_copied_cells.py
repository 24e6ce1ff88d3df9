"""The input's own columns come out as they went in."""

import datetime
import json
import struct
import zipfile
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.comments import Comment

from reame.tables.readers.full_digits import in_full
from tests.review.conftest import checks

MOMENT = datetime.datetime(2025, 3, 3, 14, 30, 15)
COLUMNS = {
    "text": ("cat naps", "General"),
    "rate": (1234.5678, "#,##0.0"),
    "code": (42, "00000"),
    "share": (0.15, "0%"),
    "when": (MOMENT, "mmm\\ yy"),
    "took": (datetime.timedelta(hours=30), "[h]:mm:ss"),
    "price": ("#N/A", "General"),
    "site": ("Invoice", "General"),
    "day": ("2024-01-02", "@"),
    "salary": (61000, "General"),
}


def workbook(job, kind):
    """A table that starts at B2, with a hidden row and a hidden column. LibreOffice saved it in the other formats."""
    if kind != "xlsx":
        return Path(__file__).with_name(f"hidden.{kind}")
    book = openpyxl.Workbook()
    sheet = book.active
    for column, (name, (value, number_format)) in enumerate(COLUMNS.items(), 2):
        sheet.cell(2, column, name)
        sheet.cell(3, column, value).number_format = number_format
    sheet["B4"], sheet["B5"] = "dog digs", "dog barks"
    sheet["I3"].hyperlink = "https://example.test/a?b=1"
    sheet["B3"].comment = Comment("Ask again", "")
    sheet.row_dimensions[4].hidden = sheet.column_dimensions["K"].hidden = True
    book.save(job.folder / "hidden.xlsx")
    return job.folder / "hidden.xlsx"


def run(job, source, output, *flags):
    job.between(source, output, "--labels", "cat,dog", *flags)
    assert job.run() == 0, job.said
    return job.output


@pytest.mark.parametrize("kind", ["xlsx", "ods", "xls"])
def test_a_workbook_keeps_its_cells_and_hides_what_was_hidden(job, kind):
    sheet = openpyxl.load_workbook(run(job, workbook(job, kind), "out.xlsx")).active
    cells = dict(zip(COLUMNS, sheet[2], strict=False))
    assert [cell.value for cell in cells.values()] == [value for value, _ in COLUMNS.values()]
    assert [cells[name].number_format for name in ("rate", "code", "share")] == ["#,##0.0", "00000", "0%"]
    assert (cells["price"].data_type, cells["text"].comment.text) == ("e", "Ask again")
    assert cells["site"].hyperlink.target == "https://example.test/a?b=1"
    assert [row for row in range(1, 5) if sheet.row_dimensions[row].hidden] == [3]
    assert [name for name, column in sheet.column_dimensions.items() if column.hidden] == ["J"]


@pytest.mark.parametrize("kind", ["xlsx", "ods", "xls"])
def test_a_copy_in_csv_loses_no_digits(job, kind):
    run(job, workbook(job, kind), "out.csv")
    expected = "cat naps,1234.5678,00042,15%,2025-03-03T14:30:15,30:00:00,#N/A,Invoice,2024-01-02,61000,cat,"
    assert job.text.splitlines()[1].startswith(expected)
    assert "hides: the column 'salary', 1 of its rows" in job.said


def test_typed_outputs_keep_errors_and_durations(job):
    run(job, workbook(job, "xlsx"), "out.jsonl")
    parquet = pq.read_table(run(job, workbook(job, "xlsx"), "out.parquet")).to_pylist()
    for row in json.loads((job.folder / "out.jsonl").read_text().splitlines()[0]), parquet[0]:
        assert [row[name] for name in ("rate", "price", "took")] == [1234.5678, "#N/A", "30:00:00"]


@pytest.mark.parametrize("output", ["out.csv", "out.xlsx"])
def test_a_row_that_was_asked_with_a_rounded_cell_takes_a_correction(job, output):
    run(job, workbook(job, "xlsx"), output, "--prompt", "{text} {rate} {when}")
    assert "cat naps 1,234.6 Mar 25" in job.labelled
    copy = job.folder / f"edited{job.output.suffix}"
    if output == "out.csv":
        copy.write_text(job.text.replace(",cat,", ",dog,"))
    else:
        book = openpyxl.load_workbook(job.output)
        book.active["K2"] = "dog"
        book.save(copy)
    assert job.command("review", job.output, "--from", copy) == 0, job.said
    assert [each["label"] for each in checks(job)] == ["dog"]


def test_a_binary_workbook_hides_what_was_hidden(job):
    def record(kind, data=b""):
        return (bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7])) + bytes([len(data)]) + data

    def text(words):
        return struct.pack("<I", len(words)) + words.encode("utf-16-le")

    def row(number, flags, *cells):
        start = record(0, struct.pack("<IIHBBBI", number, 0, 300, 0, flags, 0, 0))
        return start + b"".join(record(6, struct.pack("<II", at, 0) + text(cell)) for at, cell in enumerate(cells))

    sheet = record(129) + record(148, struct.pack("<4I", 0, 2, 0, 1))
    sheet += record(390) + record(60, struct.pack("<4IH", 1, 1, 2000, 0, 1)) + record(391) + record(145)
    sheet += row(0, 0, "text", "salary") + row(1, 0x10, "cat", "1") + row(2, 0, "dog", "2") + record(146) + record(130)
    entry = record(156, struct.pack("<II", 0, 1) + text("rId1") + text("Sheet1"))
    link = '<Relationships><Relationship Id="{}" Type="{}" Target="{}"/></Relationships>'
    part = "worksheets/sheet1.bin"
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(job.folder / "in.xlsb", "w") as package:
        package.writestr("_rels/.rels", link.format("rId1", f"{kinds}/officeDocument", "xl/workbook.bin"))
        package.writestr("xl/workbook.bin", record(131) + record(143) + entry + record(144) + record(132))
        package.writestr("xl/_rels/workbook.bin.rels", link.format("rId1", f"{kinds}/worksheet", part))
        package.writestr(f"xl/{part}", sheet)
    written = openpyxl.load_workbook(run(job, job.folder / "in.xlsb", "out.xlsx")).active
    hidden = written.row_dimensions[2].hidden, written.row_dimensions[3].hidden, written.column_dimensions["B"].hidden
    assert hidden == (True, False, True)


@pytest.mark.parametrize(
    ("shown", "value", "expected"),
    [
        ("0.3", 0.1 + 0.2, "0.3"),
        ("0.333333333333333", 1 / 3, "0.3333333333333333"),
        ("15%", 0.1549, "15.49%"),
        ("$1,234.50", 1234.5, "$1,234.50"),
        ("($1,234.57)", -1234.5678, "($1234.5678)"),
        ("1.234,57 €", 1234.5678, "1234,5678 €"),
        ("1,235", 1234.5, "1234.5"),
        ("0.00", -0.001, "-0.001"),
        ("1,200", 1_200_000, "1200000"),
        ("1.23E+04", 12345, "12345"),
        ("1234567890123460", 1234567890123456, "1234567890123456"),
        ("(212) 555-0100", 2125550100, "(212) 555-0100"),
        ("- €", 0, "- €"),
        ("03/04/2025", datetime.date(2025, 4, 3), "03/04/2025"),
        ("3-Apr-25", datetime.date(1925, 4, 3), "1925-04-03"),
        ("03/03/2025 14:30", MOMENT, "2025-03-03T14:30:15"),
        ("3 Mar 2025 2:30:15 PM", MOMENT, "3 Mar 2025 2:30:15 PM"),
        ("36:05", datetime.timedelta(hours=36, minutes=5), "36:05"),
        ("12:05", datetime.timedelta(hours=36, minutes=5), "36:05:00"),
    ],
)
def test_a_cell_is_copied_as_shown_unless_that_hides_a_part(shown, value, expected):
    assert in_full(shown, value) == expected


@pytest.mark.parametrize("wrapping", ["{}\n{}\n", "[{}, {}]"])
def test_json_numbers_keep_their_digits(job, wrapping):
    first = '{"text": "cat", "long": 0.12345678901234567890123, "id": 9007199254740993, "price": 1.50}'
    source = job.file("in.json", wrapping.format(first, '{"text": "dog", "id": 0.5, "price": 0.30000000000000004}'))
    exact = ["0.12345678901234567890123", "9007199254740993"]
    run(job, source, "out.csv")
    assert [job.rows[0][name] for name in ("long", "id", "price")] == [*exact, "1.50"]
    assert exact[0] in run(job, source, "out.jsonl").read_text()
    row = pq.read_table(run(job, source, "out.parquet")).to_pylist()[0]
    assert [row["long"], row["id"], row["price"]] == [*exact, 1.5]
    sheet = openpyxl.load_workbook(run(job, source, "out.xlsx")).active
    assert [sheet[name].value for name in ("B2", "C2", "D2", "D3")] == [*exact, 1.5, 0.1 + 0.2]


def test_parquet_values_keep_their_digits(job):
    columns = {
        "text": ["cat"],
        "small": pa.array([0.1], pa.float32()),
        "at": pa.array([1_000_000_123], pa.timestamp("ns")),
        "raw": [b"\xff\x00"],
        "took": [datetime.timedelta(hours=30)],
        "money": [Decimal("12.50")],
        "day": ["2024-01-02"],
        "most": [float("inf")],
    }
    pq.write_table(pa.table(columns), job.folder / "in.parquet")
    run(job, job.folder / "in.parquet", "out.csv")
    assert "\ncat,0.1,1970-01-01T00:00:01.000000123,/wA=,30:00:00,12.50,2024-01-02,inf,cat," in job.text
    sheet = openpyxl.load_workbook(run(job, job.folder / "in.parquet", "out.xlsx")).active
    assert [cell.value for cell in sheet[2][4:7]] == [datetime.timedelta(hours=30), 12.5, "2024-01-02"]


def test_a_cell_that_a_workbook_would_cut_is_refused(job):
    job.between(job.file("in.csv", f"text,body\ncat,{'x' * 40_000}\n"), "out.xlsx", "--labels", "cat,dog")
    assert "line 2: the column 'body' has 40,000 characters" in job.refuses()
