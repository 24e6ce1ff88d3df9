import csv
import io
import json
import os
import shutil

import pytest
from reportlab.pdfgen.canvas import Canvas

from reame.batch.stored_job import StoredJob
from reame.jobs import fit
from reame.jobs.answers import Answer
from reame.review.session import Session
from tests.batch.conftest import job  # noqa: F401

PETS = "id,text\n1,cat naps\n2,dog barks\n3,cat fetches sticks\n4,dog digs\n"
FIELDS = {
    "shop": {"type": ["string", "null"]},
    "code": {"type": ["string", "null"]},
    "day": {"type": ["string", "null"], "format": "date"},
    "total": {"type": ["number", "null"]},
    "paid": {"type": "boolean"},
    "items": {"type": "array", "items": {"type": "string"}},
}
# Each cell is one that some spreadsheet respells.
BILLS = {
    "Acme, 5 June 2018, 12.50": '"Acme", "00042", "2018-06-05", 12.50, true, ["a, b", "c"]',
    "=Bolt\r\n25.12.2019 1,234": '"=Bolt", "1234567890123456789", "2019-12-25", 1234, false, []',
    "Café <b>Core</b> 😀": '"Café  Core", "12.50", null, -0.5, true, ["é"]',
    "007": '"3-4", "+4420", "2020-01-02", 1e-7, false, []',
    "2021-03-04": '"15%", "1/2/2021", "1850-01-01", 1234567.891, false, []',
    "<r>true</r>": '"true", "18:29", null, null, true, []',
    " $5 ": '"$12.50", "1E5", null, 0, true, []',
}


def program(*names):
    if not (found := next(filter(None, map(shutil.which, names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")
    return found


def table(rows, **options):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)), **options)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def checks(job):  # noqa: F811
    path = job.folder / f"{job.output.name}.checked.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def correct(job, text, **cells):  # noqa: F811
    """As the page does it."""
    stored = StoredJob(job.output)
    [row, *_] = (row for row in stored.at_random(1000, set()) if row.text == text)
    Session(stored).accept(row.key, row.values, cells, None, replace=True)


@pytest.fixture
def pets(job):  # noqa: F811
    job.between(job.file("in.csv", PETS), "out.csv", "--labels", "cat,dog,bird", "--answer-with", "model")
    assert job.run() == 0
    return job


@pytest.fixture
def bills(job, monkeypatch):  # noqa: F811
    """Runs a record job to the output of that name. Its answers are set, since the model is not what is tested."""

    class Answering:
        def __init__(self, task, router):
            self.report = {"notes": []}

        def run(self, rows, caller, wanted, say):
            for row in wanted:
                [values] = (each for text, each in BILLS.items() if text.split() == "".join(rows[row]).split())
                record = dict(zip(FIELDS, json.loads(f"[{values}]"), strict=True))
                sure = dict.fromkeys(FIELDS, 0.95) | {"total": 0.1 * row}
                written = json.dumps(record).replace("12.5,", "12.50,")
                yield [(row, Answer(record, 0.1 * row, field_confidence=sure, written=written))]

    monkeypatch.setattr(fit, "FittedJob", Answering)

    def run(output):
        source = job.file("in.csv", table([{"id": f"{at:03}", "text": text} for at, text in enumerate(BILLS)]))
        job.between(source, output, *job.schema(type="object", properties=FIELDS, required=list(FIELDS)))
        assert job.run() == 0
        return job

    return run


ITEM = {"name": {"type": "string"}, "count": {"type": ["integer", "null"]}, "amount": {"type": "number"}}
INVOICE_FIELDS = {name: FIELDS[name] for name in ("shop", "day", "total")} | {
    "items": {"type": "array", "items": {"type": "object", "properties": ITEM, "required": list(ITEM)}}
}
ITEMS = [{"name": "Bolts", "count": 2, "amount": 9}, {"name": "Thanks", "count": None, "amount": 1}]


@pytest.fixture
def with_items(job, monkeypatch):  # noqa: F811
    """Runs a job with a list of objects. `record_of` gives a text's answer."""

    def run(source, output, record_of=lambda text: {"shop": "Acme", "day": None, "total": 12.5, "items": ITEMS}):
        class Answering:
            def __init__(self, task, router):
                self.report = {"notes": []}

            def run(self, rows, caller, wanted, say):
                return ([(row, Answer(record_of("".join(rows[row])), 0.5, answered_by="model"))] for row in wanted)

        monkeypatch.setattr(fit, "FittedJob", Answering)
        schema = job.schema(type="object", properties=INVOICE_FIELDS, required=list(INVOICE_FIELDS))
        job.between(source, output, *schema)
        assert job.run() == 0, job.said
        return job

    return run


def save_invoice(path):
    """Its pages are 400 by 200 points."""
    pdf = Canvas(str(path), (400, 200))
    pdf.drawString(20, 170, "Acme Tools Ltd")
    pdf.drawString(20, 150, "Dated 18 June 2018")
    for height, cells in (110, ("Bolts", "2", "9.00")), (90, ("Washers", "10", "3.50")):
        for left, cell in zip((20, 200, 300), cells, strict=True):
            pdf.drawString(left, height, cell)
    pdf.showPage()
    pdf.drawString(20, 170, "Total 12.50")
    pdf.save()


@pytest.fixture
def invoice(with_items, tmp_path):
    (tmp_path / "in").mkdir()
    save_invoice(tmp_path / "in/a.pdf")
    return with_items(tmp_path / "in", "out.csv")
