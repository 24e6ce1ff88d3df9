import datetime
import json
import os
import signal
import sqlite3
import sys
from contextlib import closing

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.harness import wait_until

LABELS = "--labels", "cat,dog"


def save(folder, kind, records):
    path = folder / f"in.{kind}"
    if kind == "csv":
        path.write_text("id,text\n" + "".join(f"{each['id']},{each['text']}\n" for each in records))
    elif kind == "jsonl":
        path.write_text("".join(json.dumps(each) + "\n" for each in records))
    elif kind == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for row in [list(records[0]), *(list(each.values()) for each in records)]:
            book.active.append(row)
        book.save(path)
    else:
        path.mkdir()
        for each in records:
            (path / f"{each['id']:04}.txt").write_text(each["text"] + "\n")
    return path


def read(job):
    suffix = job.output.suffix
    return (
        pq.read_table(job.output).to_pylist()
        if suffix == ".parquet"
        else job.results
        if suffix == ".jsonl"
        else job.rows
    )


def animals(count):
    return [{"id": number, "text": f"{['cat', 'dog'][number % 3 > 0]} {number}"} for number in range(count)]


@pytest.mark.parametrize("output", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet", "xlsx", "folder"])
def test_every_input_gives_every_output_and_resumes(job, kind, output):
    job.between(save(job.folder, kind, animals(4)), f"out.{output}", *LABELS)
    assert (job.run("--limit", 3), len(read(job))) == (0, 3)
    assert (job.run(), [row["text"] for row in animals(4) if row["text"] in job.labelled]) == (0, ["cat 3"])
    rows = read(job)
    assert list(rows[0]) == [*(["path"] if kind == "folder" else ["id", "text"]), "label", "confidence", "error"]
    assert [row["label"] for row in rows] == ["cat", "dog", "dog", "cat"]
    if output != "csv":
        assert (rows[0]["confidence"], rows[0]["error"]) == (1.0, None)
        assert kind in ("csv", "folder") or rows[1]["id"] == 1


@pytest.mark.parametrize(
    ("kind", "output"), [("jsonl", "jsonl"), ("parquet", "parquet"), ("xlsx", "csv"), ("folder", "jsonl")]
)
def test_a_killed_job_loses_no_row(job, kind, output):
    job.between(save(job.folder, kind, animals(300)), f"out.{output}", "--prompt", "{text}")
    with job.start() as process:
        try:
            wait_until(lambda: job.journal.exists() and job.journal.stat().st_size > 90_000)
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    with closing(sqlite3.connect(job.journal)) as db:
        [kept] = db.execute("SELECT count(*) FROM results").fetchone()
    assert (job.run(), len(job.asked)) == (0, 300 - kept)
    assert kept and [row["answer"] for row in read(job)] == [each["text"] for each in animals(300)]


def test_parquet_keeps_its_types_and_is_guarded_like_any_output(job):
    table = pa.table({"text": ["a 2", None], "day": [datetime.date(2024, 1, 2)] * 2, "n": pa.array([1, 2], pa.int8())})
    pq.write_table(table, job.folder / "in.parquet")
    job.between(job.folder / "in.parquet", "out.parquet")
    job.answer = lambda prompt: '{"price": 2, "tags": ["x"], "more": {"a": 1}}'
    schema = job.schema(properties={"price": {"type": "number"}, "tags": {}, "more": {}})
    assert job.run(*schema) == 0
    written = pq.read_table(job.output)
    assert written.select(table.column_names).equals(table)
    assert [written[name].to_pylist() for name in ("price", "tags")] == [[2, None], [["x"], None]]
    assert json.loads(written["more"][0].as_py()) == {"a": 1}
    pq.write_table(table, job.output)
    assert "left alone" in job.refuses(*schema)


def test_a_workbook_as_people_keep_it(job):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this file"])
    sheet = book.create_sheet("Tickets")
    for row in [["Tickets of May"], [], [None, "No", " TEXT "], [None, 1, "café"], [], [None, 2.5, "=1+1"]]:
        sheet.append(row)
    sheet["C6"].data_type = "s"
    book.save(job.folder / "in.xlsx")
    job.between(job.folder / "in.xlsx", "out.csv", "--prompt", "{text}")
    assert job.run() == 0
    assert job.text == "\ufeffNo, TEXT ,answer,error\n1,café,café,\n,,,\n2.5,'=1+1,'=1+1,\n"
    assert "Its sheets are 'Sheet', 'Tickets'" in job.refuses("--sheet", "June")


def test_records_keep_their_own_keys_and_new_ones_may_come(job):
    job.between(job.file("in.jsonl", '{"body": "a", "n": 1.50}\n\n{"body": null}\n'), "out.jsonl", "--prompt", "{body}")
    assert job.run() == 0
    assert job.text == '{"body": "a", "n": 1.50,"answer":"a","error":null}\n{"body": null,"answer":null,"error":null}\n'
    job.file("in.jsonl", '{"body": "a", "n": 1.50}\n{"body": "b", "new": true}\n')
    assert (job.run(), job.asked) == (0, ["b"])


def test_a_folder_skips_clutter_and_its_own_output(job):
    documents = save(job.folder, "folder", animals(2))
    (documents / ".DS_Store").write_bytes(b"\xff")
    job.between(documents, "in.folder/out.csv", "--prompt", "{path}: {text}")
    for expected in ["0000.txt: cat 0", "0001.txt: dog 1"], []:
        assert (job.run(), job.asked) == (0, expected)


@pytest.mark.parametrize(
    ("name", "content", "output", "message"),
    [
        ("in.csv", "text\na\n", "out.ods", "cannot write .ods"),
        ("in.csv", "text\na\n", "out.csv.gz", "cannot write .gz"),
        ("in.parquet", "text\na\n", "out.csv", "as Parquet"),
        ("in.xlsx", "text\na\n", "out.csv", "as a workbook"),
        ("in.jsonl", '{"text": "a"}\n["b"]\n', "out.csv", "line 2: it is not a JSON object"),
        ("in.jsonl", '{"txt": "a"}\n', "out.csv", "Did you mean {txt}?"),
    ],
)
def test_what_cannot_be_read_or_written_is_named(job, name, content, output, message):
    job.between(job.file(name, content), output, *LABELS)
    assert message in job.refuses()


def test_a_missing_extra_is_named(job, monkeypatch):
    job.between(job.file("in.csv", "text\na\n"), "out.parquet", *LABELS)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "`tables` extra" in job.refuses()


def test_stdin_is_answered_as_it_comes(job):
    job.between("-", "unused", *LABELS)
    reading, writing = os.pipe()
    with job.start("-o", "-", stdin=reading) as process, os.fdopen(writing, "wb", buffering=0) as lines:
        os.close(reading)
        for line, answer in (b"dog barks\r\n", "dog\n"), (b"\n", "\n"), (b"\xff\n", "\n"), (b"cat\n", "cat\n"):
            lines.write(line)
            assert process.stdout.readline() == answer
        lines.close()
        assert "line 3 failed" in process.communicate(timeout=30)[1]
    assert process.returncode == 1


@pytest.mark.parametrize("output", ["-", "out.csv", "out.parquet"])
def test_stdin_keeps_its_order(job, monkeypatch, output):
    texts = [each["text"] for each in animals(60)]
    job.between("-", output, *LABELS)
    with job.file("lines.txt", "\n".join(texts)).open() as lines:
        monkeypatch.setattr(sys, "stdin", lines)
        assert job.run(*["-o", "-", "--json"] * (output == "-")) == 0
    rows = list(map(json.loads, job.printed.splitlines())) if output == "-" else read(job)
    assert [(row["text"], row["label"]) for row in rows] == [(text, text[:3]) for text in texts]
