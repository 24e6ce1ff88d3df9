"""Play the person at the review page: check some rows, relearn, and score the rows that are still unchecked.

python -m benchmarks.review MODEL TABLE.csv [--schema FILE] [-- more options of reame batch]

The table has `text`, and either `label` or a `true_FIELD` for each of the schema's fields. The job starts with no
examples. It is checked once in the page's order and once in a random one, from the same first answers. Which rows
are checked moves the result by several points, so compare the orders on several `--samples`.
"""

import argparse
import csv
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from reame.batch.stored_job import StoredJob
from reame.review.session import Session
from reame.score.score import score
from reame.score.truth import Truth
from reame.tables.readers.table import Layout

ORDERS = ("The page's order", "Random order")


def read(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def check(output: Path, count: int, order: str) -> None:
    session = Session(job := StoredJob(output))
    for _ in range(count):
        row, is_drawn = session.next_row()
        if order != ORDERS[0]:
            [row], is_drawn = job.at_random(1, set(session.checked.by_key)), True
        truth = {name: row.others.get(f"true_{name}", "") for name in job.form.fields}
        session.accept(row.key, row.values, truth, job.round if is_drawn else None, replace=False)


def unchecked_score(output: Path) -> float:
    rest = output.with_name("unchecked.csv")
    write(rest, [row for row in read(output) if row.get("answered_by") != "person"])
    return float(score(rest, Truth(prefix="true_"), Layout())["accuracy"])


def curves(
    args: argparse.Namespace, job: list[str], rows: list[dict[str, str]], folder: Path
) -> Iterator[tuple[str, int, float]]:
    folder.mkdir(parents=True, exist_ok=True)
    write(source := folder / "input.csv", rows)

    def batch(output: Path, *flags: object) -> None:
        words = ["batch", args.model, source, "-o", output, *job, "--cache-dir", folder / "cache", *flags, *args.more]
        # A row that fails is scored as wrong.
        if subprocess.run([sys.executable, "-m", "reame", *map(str, words)]).returncode > 1:
            sys.exit(1)

    (first := folder / "first").mkdir(exist_ok=True)
    batch(first / "out.csv", *["--limit", args.first] * bool(args.first))
    for number, order in enumerate(ORDERS):
        shutil.rmtree(own := folder / f"order-{number}", ignore_errors=True)
        output = shutil.copytree(first, own) / "out.csv"
        yield order, 0, unchecked_score(output)
        for done in range(1, args.rounds + 1):
            check(output, args.each, order)
            batch(output, "--relearn", *["--overwrite", "--answer-with", args.answer_with] * bool(args.answer_with))
            yield order, done * args.each, unchecked_score(output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("table", type=Path)
    parser.add_argument("more", nargs="*")
    parser.add_argument("--schema", type=Path)
    parser.add_argument("--rows", type=int, help="in each sample (default: an equal share of the table)")
    parser.add_argument("--samples", type=int, default=1, help="jobs to play, each on the table's next rows")
    parser.add_argument("--first", type=int, help="answer only so many rows before the first round")
    parser.add_argument("--answer-with", help="when relearning, so that the model is not tested in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--each", type=int, default=20, help="rows checked in a round")
    parser.add_argument("--folder", type=Path, help="keeps the outputs and the cache (default: a temporary one)")
    args = parser.parse_intermixed_args()
    rows = [{"true_label" if name == "label" else name: cell for name, cell in row.items()} for row in read(args.table)]
    size = args.rows or len(rows) // args.samples
    if len(rows) < args.samples * size:
        sys.exit(f"{args.table} has {len(rows)} rows, too few for {args.samples} samples of {size}.")
    job = ["--schema", args.schema] if args.schema else ["--labels", ",".join(sorted({r["true_label"] for r in rows}))]
    found = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for sample in range(args.samples):
            folder = (args.folder or Path(scratch)) / f"sample-{sample}"
            for order, checked, right in curves(args, job, rows[sample * size : (sample + 1) * size], folder):
                found[order, checked].append(right)
    print("| Order | Checked | Right, of the unchecked | In each sample |\n|---|--:|--:|---|")
    for (order, checked), rights in found.items():
        print(f"| {order} | {checked} | {mean(rights):.1%} | {', '.join(f'{each:.1%}' for each in rights)} |")


if __name__ == "__main__":
    main()
