"""Read scans, and compare their text with a transcript.

    python benchmarks/scans.py scans.csv scans/ --values true_company true_address --texts read.csv
    reame batch smollm2-360m read.csv -o out.csv --schema receipts.schema.json --examples receipts-examples.csv
    reame score out.csv --truth-prefix true_

The table has each scan's `path` in the folder, and its transcript as `text`. A word counts if it is in the transcript
exactly, case apart, and a value if it stands in the text that was read, spacing apart.
"""

import argparse
import csv
import os
from collections import Counter
from pathlib import Path

from reame.documents import worker
from reame.documents.read import read


def words(text):
    return Counter(text.upper().split())


def unspaced(text):
    return "".join(text.upper().split())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--values", nargs="*", default=[], help="the columns whose cells should stand in the text")
    parser.add_argument("--texts", type=Path, help="gets the table again, with the text that was read")
    args = parser.parse_args()
    with args.table.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))

    before = sum(os.times()[:4])
    pairs = [(row, read(args.folder / row["path"]).text) for row in rows]
    worker.stop()  # Only then is its time counted.
    seconds = sum(os.times()[:4]) - before

    found = sum((words(row["text"]) & words(text)).total() for row, text in pairs)
    values = [unspaced(row[name]) in unspaced(text) for row, text in pairs for name in args.values]
    print(f"words found: {found / sum(words(row['text']).total() for row in rows):.1%}")
    print(f"values found: {sum(values)} of {len(values)}")
    print(f"CPU a scan: {seconds / len(rows):.2f} s")
    if args.texts:
        with args.texts.open("w", encoding="utf-8", newline="") as file:
            table = csv.DictWriter(file, rows[0])
            table.writeheader()
            table.writerows(row | {"text": text} for row, text in pairs)


if __name__ == "__main__":
    main()
