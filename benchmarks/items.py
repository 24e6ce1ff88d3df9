"""Measures the table finder: its items' F1 with and without examples, its time a row, and how that grows.

    python -m benchmarks.items SCHEMA.json TEST.csv [EXAMPLES.csv]

The tables have a column `text` or `path`, and the list as JSON in a column named as its field, or `true_` and that.
"""

import argparse
import csv
import json
import time
from pathlib import Path

from reame.documents.read import read
from reame.learning.items.conventions import Conventions
from reame.learning.items.finder import find_items
from reame.learning.items.scoring import Item, identifying, tally, total
from reame.learning.items.training import learn
from reame.schema.field import Field, fields_of

Row = tuple[str, list[Item]]


def rows_of(path: Path, name: str) -> list[Row]:
    with path.open(newline="", encoding="utf-8") as file:
        return [
            (row.get("text") or read(path.parent / row["path"]).text, json.loads(row.get(name) or row[f"true_{name}"]))
            for row in csv.DictReader(file)
        ]


def measure(rows: list[Row], field: Field, examples: list[Row]) -> str:
    start = time.process_time()
    conventions = learn(examples, field.children) if examples else Conventions()
    learnt = time.process_time()
    found = [find_items(text, field.children, conventions) for text, _ in rows]
    milliseconds = 1000 * (time.process_time() - learnt) / len(rows)
    lists = [(each.items if each else [], true) for each, (_, true) in zip(found, rows, strict=True)]
    tallies = [tally(items, true, identifying(field.children)) for items, true in lists]
    shares = [
        total(tallies).precision,
        total(tallies).recall,
        total(tallies).f1,
        sum(each.is_perfect for each in tallies) / len(rows),
        sum(bool(each and each.adds_up) for each in found) / len(rows),
    ]
    cells = [len(examples), *(f"{share:.1%}" for share in shares), f"{learnt - start:.1f} s", f"{milliseconds:.1f} ms"]
    return f"| {' | '.join(map(str, cells))} |"


def long_invoice(count: int, separator: str) -> str:
    prices = [(at % 7 + 1, (at * 37 % 900 + 100) / 100) for at in range(count)]
    lines = [["Description".ljust(20), "Qty", "Price", "Amount"]]
    for at, (quantity, price) in enumerate(prices):
        lines.append([f"Spare part {at}".ljust(20), f"{quantity:3}", f"{price:5.2f}", f"{quantity * price:6.2f}"])
    lines.append(["Total".ljust(20), "   ", "     ", f"{sum(quantity * price for quantity, price in prices):.2f}"])
    return "\n".join(separator.join(line) for line in lines)


def seconds_for(count: int, separator: str, field: Field) -> float:
    text, times = long_invoice(count, separator), []
    for _ in range(3):
        start = time.process_time()
        find_items(text, field.children)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schema", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("examples", type=Path, nargs="?")
    arguments = parser.parse_args()
    field = next(each for each in fields_of(json.loads(arguments.schema.read_text())) if each.kind == "objects")
    rows = rows_of(arguments.test, field.name)
    examples = rows_of(arguments.examples, field.name) if arguments.examples else []
    print("| Examples | Precision | Recall | F1 | Lists wholly right | Add up | Learning | A row |")
    print("|--:|--:|--:|--:|--:|--:|--:|--:|")
    for count in sorted({0, min(20, len(examples)), len(examples)}):
        print(measure(rows, field, examples[:count]))
    for name, separator in {"tabs": "\t", "spaces": "   "}.items():
        short, long = seconds_for(100, separator, field), seconds_for(1000, separator, field)
        print(f"With {name}, 100 items take {1000 * short:.0f} ms, and 1,000 take {long / short:.1f} times as long.")


if __name__ == "__main__":
    main()
