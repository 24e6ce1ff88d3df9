"""Tables of examples, as people and programs save them."""

import csv
import datetime
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from reame.errors import InvalidRequest
from reame.jobs.files.examples import read_examples
from reame.schema.label_cells import label_set

SAMPLES = Path(__file__).parents[2] / "samples"
DATE, NUMBER = {"type": ["string", "null"], "format": "date"}, {"type": "number"}
AWKWARD = ["late, again", "it's broken", "é"]


@pytest.fixture
def answers(tmp_path):
    def read(*rows, **options):
        with (tmp_path / "examples.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return [example.answer for example in read_examples(tmp_path / "examples.csv", **options)]

    return read


@pytest.mark.parametrize("labels", [AWKWARD, AWKWARD * 9, ["a"], []])
@pytest.mark.parametrize("show", [str, repr])
@pytest.mark.parametrize(
    "make",
    [list, tuple, np.array, lambda x: list(np.array(x)), lambda x: np.array(x, object)],
)
def test_lists_as_python_prints_them(labels, show, make):
    assert label_set(show(make(labels))) == labels


def test_other_cells_are_parted_as_typed():
    assert label_set(str(pd.array(["a", "b, c"], "string"))) == ["a", "b, c"]
    assert [label_set(cell) for cell in ("a; b", "[a, b]", "(none)", "[1 2]")] == [["a", "b"]] * 2 + [
        ["(none)"],
        ["1", "2"],
    ]


def test_a_shortened_list_is_refused(answers):
    with pytest.raises(InvalidRequest, match="line 2: this list was shortened"):
        answers(["text", "label"], ["x", "['a' 'b' ... 'z']"], multi=True)


def test_a_column_for_each_label(answers):
    header, options = ["id", "text", "Late", "lost"], {"labels": ["late", "lost"], "multi": True}
    rows = [1, "a", 1, 0], [2, "b", "TRUE", "x"], [3, "c", "", "0.0"]
    assert answers(header, *rows, **options) == [["late"], ["late", "lost"], []]
    with pytest.raises(InvalidRequest, match="line 2: the column 'lost' holds '2'"):
        answers(header, [1, "a", 1, 2], **options)


def test_utf8_read_as_another_encoding_is_pointed_out(answers, caplog):
    answers(["text", "label"], ["a", "cafe"], encoding="cp1252")
    assert not caplog.text
    answers(["text", "label"], ["a", "café"], encoding="cp1252")
    assert "is read as cp1252, but is valid UTF-8" in caplog.text


def test_examples_may_be_documents():
    schema = json.loads((SAMPLES / "invoice.schema.json").read_text())
    examples = read_examples(SAMPLES / "examples.csv", schema=schema, prompt="Invoice: {text}")
    assert len(examples) == 24
    assert all(each.text.startswith("Invoice: ") and each.answer["supplier"] in each.text for each in examples)


def test_a_path_starts_from_the_table(answers, tmp_path):
    (tmp_path / "mails").mkdir()
    (tmp_path / "mails/a.txt").write_text("Hello")
    assert answers(["Path", "label"], ["mails\\a.txt", "kind"]) == ["kind"]
    for rows, message in [
        ([["path", "label"], ["b.txt", "kind"]], "line 2: there is no file"),
        ([["path", "kind"], ["mails/a.txt", "kind"]], "no column 'label'"),
        ([["body", "label"], ["Hello", "kind"]], "no column 'text'"),
    ]:
        with pytest.raises(InvalidRequest, match=message):
            answers(*rows)


@pytest.mark.parametrize(
    ("field", "cells", "text", "locale", "expected"),
    [
        (DATE, ["3 April 2025", "2025-04-04 00:00:00", "05.04.2025", ""], "", None, [3, 4, 5, None]),
        (DATE, ["03/04/2025", "25/04/2025"], "", "en_US", [3, 25]),
        (DATE, ["4/3/25"], "", "en_US", [3]),
        (DATE, ["04/03/2025"], "Sent on 3 April 2025", None, [3]),
        (DATE, ["31/02/2024"], "", None, ["31/02/2024"]),
        (NUMBER, ["$1,250.50", "1,250", "-3 EUR", "(4.50)", "1e3"], "", None, [1250.5, 1250, -3, -4.5, 1000]),
        (NUMBER, ["47,90 €", "1.250"], "", None, [47.9, 1250]),
        (NUMBER, ["1.250"], "", "de_DE", [1250]),
        (NUMBER, ["1.250"], "", None, [1.25]),
        (NUMBER, ["15%", "about 12"], "VAT is 15%", None, [15, "about 12"]),
    ],
)
def test_dates_and_amounts_as_spreadsheets_show_them(answers, field, cells, text, locale, expected):
    schema = {"properties": {"value": field}, "required": ["value"]}
    found = answers(["text", "value"], *([text or "x", cell] for cell in cells), schema=schema, locale=locale)
    wanted = [f"2025-04-{each:02}" if field is DATE and isinstance(each, int) else each for each in expected]
    assert [answer["value"] for answer in found] == wanted


@pytest.mark.parametrize(("field", "cell"), [(DATE, "03/04/2025"), (NUMBER, "1,250")])
def test_a_value_with_two_readings_is_refused(answers, field, cell):
    with pytest.raises(InvalidRequest, match=r"line 2: .* may mean .*--locale"):
        answers(["text", "value"], ["x", cell], schema={"properties": {"value": field}})


def test_a_workbook_gives_its_stored_dates_and_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["text", "day", "total", "code"])
    book.active.append(["x", datetime.date(2025, 4, 3), 1250.125, 42])
    for cell, code in zip(book.active[2][1:], ["mm/dd/yy", "#,##0", "0000"], strict=True):
        cell.number_format = code
    book.save(tmp_path / "examples.xlsx")
    schema = {"properties": {"day": DATE, "total": NUMBER, "code": {"type": "string"}}}
    [example] = read_examples(tmp_path / "examples.xlsx", schema=schema)
    assert example.answer == {"day": "2025-04-03", "total": 1250.125, "code": "0042"}


def test_nested_fields_have_dotted_columns(answers):
    buyer = {"type": "object", "properties": {"city": {"type": "string"}, "since": DATE}, "required": ["city", "since"]}
    schema = {
        "properties": {"buyer": {"anyOf": [{"$ref": "#/$defs/buyer"}, {"type": "null"}]}},
        "required": ["buyer"],
        "$defs": {"buyer": buyer},
    }
    found = answers(["text", "buyer.city", "Buyer.Since"], ["a", "Oslo", ""], ["b", "", ""], schema=schema)
    assert found == [{"buyer": {"city": "Oslo", "since": None}}, {"buyer": None}]
    with pytest.raises(InvalidRequest, match=r"no column 'buyer\.since'"):
        answers(["text", "buyer.city"], ["a", "Oslo"], schema=schema)
