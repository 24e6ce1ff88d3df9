"""How right a record job is, how far its confidence can be trusted, and what it costs.

python -m benchmarks.extraction MODEL NAME.csv[:EXAMPLES][:KEY=VALUE...] ... [--rows N] [--set SECTION.KEY=VALUE]

NAME.csv has `text`, and the right values as `true_FIELD`. Beside it are NAME.schema.json and NAME-examples.csv, of
which the first EXAMPLES are used. Each KEY=VALUE is an option of the job. Case and spacing do not count.
"""

import argparse
import csv
import json
import sys
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import reame
from reame.jobs.files.spec_files import load_spec

BANDS = ((0.0, 0.5), (0.5, 0.8), (0.8, 0.95), (0.95, 1.01))


class Cell(NamedTuple):
    right: bool
    present: bool
    confidence: float
    field: str
    value: Any
    truth: str


def rows_of(table: Path, count: int | None) -> list[dict[str, str]]:
    csv.field_size_limit(sys.maxsize)
    with table.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))[:count]


def is_right(value: Any, truth: str) -> bool:
    def plain(each: Any) -> str:
        return "".join(str("" if each is None else each).casefold().split())

    if isinstance(value, list):
        return set(map(plain, value)) == set(map(plain, json.loads(truth or "[]")))
    return (bool(truth) and value == float(truth)) if isinstance(value, int | float) else plain(value) == plain(truth)


def share(results: Iterable[bool]) -> str:
    counts = Counter(results)
    return f"{counts[True] / counts.total():.1%} of {counts.total()}" if counts else "none"


def measure(model: reame.Model, run: str, count: int | None, cells_file: Path | None) -> None:
    name, *words = run.split(":")
    table, options = Path(name), dict(word.split("=", 1) for word in words if "=" in word)
    given: dict[str, Any] = {"schema": table.with_suffix(".schema.json"), **options}
    if first := next((int(word) for word in words if word.isdigit()), 0):
        examples = table.with_name(f"{table.stem}-examples.csv")
        given["examples"] = load_spec(given | {"examples": examples}).examples[:first]
    rows, began = rows_of(table, count), time.process_time()
    job = model.job(**given)
    fitted = time.process_time()
    answers = job.run(rows, errors="keep")
    each_row = (time.process_time() - fitted) / len(rows)

    def cell(answer: reame.Answer, field: str, truth: str) -> Cell:
        value, sure = (answer.value or {}).get(field), (answer.field_confidence or {}).get(field, 0.0)
        return Cell(not answer.error and is_right(value, truth), truth not in ("", "[]"), sure, field, value, truth)

    by_row = [
        [cell(answer, key.removeprefix("true_"), truth) for key, truth in row.items() if key.startswith("true_")]
        for row, answer in zip(rows, answers, strict=True)
    ]
    cells = [each for row in by_row for each in row]
    surer = sorted(zip(answers, by_row, strict=True), key=lambda pair: -(pair[0].confidence or 0))[: len(rows) // 2]
    by_field = {
        field: share(c.right for c in cells if c.field == field) for field in dict.fromkeys(c.field for c in cells)
    }
    bands = {f"from {low}": share(c.right for c in cells if low <= c.confidence < high) for low, high in BANDS}
    print(f"{Path(run).name}: fields right {share(each.right for each in cells)}")
    print(f"  of the values that are there {share(each.right for each in cells if each.present)}; {by_field}")
    print(f"  in the surer half of the rows {share(each.right for _, row in surer for each in row)}; {bands}")
    print(f"  answered by {dict(Counter(each.answered_by or 'failed' for each in answers))}")
    print(f"  CPU seconds: {fitted - began:.1f} to fit, then {each_row:.3f} a row", flush=True)
    if cells_file:
        with cells_file.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps({"run": run, **each._asdict()}) + "\n" for each in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--rows", type=int, help="default: all")
    parser.add_argument("--set", action="append", default=[], help="default: the cache is off")
    parser.add_argument("--cells", type=Path, help="add a line of JSON for each cell to this file")
    args = parser.parse_args()
    with reame.load(args.model, settings=["cache.max_size_mb=0", *args.set]) as model:
        for run in args.runs:
            measure(model, run, args.rows, args.cells)


if __name__ == "__main__":
    main()
