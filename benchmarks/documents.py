"""Write a table's texts as PDF, Word, HTML and mail files, so that one job can be scored on each format.

    python benchmarks/documents.py receipts.csv out/ --rows 100
    reame batch smollm2-360m out/pdf -o pdf.csv --schema receipts.schema.json
    reame score pdf.csv --truth-file out/pdf.csv --key path --truth-prefix true_

It also reads each file back, and prints how many gave their row's words and how long that took.
"""

import argparse
import csv
import html
import itertools
import os
from email.message import EmailMessage
from pathlib import Path

import docx
from reportlab.pdfgen.canvas import Canvas

from reame.documents import worker
from reame.documents.read import read

LINES_PER_PAGE = 55


def write_txt(path, text):
    path.write_text(text, encoding="utf-8")


def write_pdf(path, text):
    """In a built-in font, which has only the letters of Western Europe."""
    canvas, lines = Canvas(str(path)), text.splitlines()
    for start in range(0, len(lines), LINES_PER_PAGE):
        canvas.setFont("Helvetica", 10)
        for number, line in enumerate(lines[start : start + LINES_PER_PAGE]):
            canvas.drawString(50, 790 - 13 * number, line)
        canvas.showPage()
    canvas.save()


def write_docx(path, text):
    document = docx.Document()
    for line in text.splitlines():
        document.add_paragraph(line)
    document.save(path)


def write_html(path, text):
    lines = "".join(f"<div>{html.escape(line)}</div>\n" for line in text.splitlines())
    write_txt(path, f'<!doctype html>\n<meta charset="utf-8">\n<body>\n{lines}</body>\n')


def write_eml(path, text):
    """With the headers that any mail has, so its text has a date and a sender that are not the row's."""
    message = EmailMessage()
    message["From"], message["To"] = "scanner@example.com", "accounts@example.com"
    message["Date"], message["Subject"] = "Mon, 06 Jan 2025 09:30:00 +0000", "Document"
    message.set_content(text, cte="quoted-printable")
    path.write_bytes(bytes(message))


WRITERS = {"txt": write_txt, "pdf": write_pdf, "docx": write_docx, "html": write_html, "eml": write_eml}


def write_folder(rows, out, kind):
    """The files, and beside their folder a table of each one's path and its row's other columns."""
    (out / kind).mkdir(parents=True, exist_ok=True)
    paths = [out / kind / f"{number:05}.{kind}" for number in range(len(rows))]
    with (out / f"{kind}.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, ["path", *(name for name in rows[0] if name != "text")], extrasaction="ignore")
        table.writeheader()
        for path, row in zip(paths, rows, strict=True):
            WRITERS[kind](path, row["text"])
            table.writerow(row | {"path": path.name})
    return paths


def read_back(paths, rows, kind):
    """How many files give their row's words in order, and the CPU seconds, with the reading process's start."""
    before = sum(os.times()[:4])
    texts = [read(path).text for path in paths]
    worker.stop()
    seconds = sum(os.times()[:4]) - before
    bodies = [text.rpartition("\n\n")[0] if kind == "eml" else text for text in texts]
    return sum(body.split() == row["text"].split() for body, row in zip(bodies, rows, strict=True)), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path, help="a CSV file with a `text` column")
    parser.add_argument("out", type=Path, help="gets a folder and a table for each format")
    parser.add_argument("--rows", type=int, help="default: all")
    args = parser.parse_args()
    csv.field_size_limit(16 << 20)
    with args.table.open(encoding="utf-8", newline="") as file:
        rows = list(itertools.islice(csv.DictReader(file), args.rows))
    for kind in WRITERS:
        same, seconds = read_back(write_folder(rows, args.out, kind), rows, kind)
        print(f"{kind:<5} same words: {same} of {len(rows)}   CPU a file: {1000 * seconds / len(rows):.1f} ms")


if __name__ == "__main__":
    main()
