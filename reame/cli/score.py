"""`reame score OUTPUT --truth COLUMN`: how much of a job's output is right."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from reame.batch.score import score
from reame.cli import exit_codes, options
from reame.cli.printer import write

LONGEST_NAME = 48
# A field with more values than this is free text, where precision and recall say little.
MOST_FIELD_VALUES = 20


def run(args: argparse.Namespace) -> int:
    found = score(args.output, args.truth, options.layout(args))
    write(sys.stdout, (json.dumps(found) if args.json else "\n".join(_report(found))) + "\n")
    return exit_codes.OK


def _report(found: dict[str, Any]) -> Iterator[str]:
    yield f"Accuracy: {_accuracy(found)}"
    if "fields" not in found:
        yield from _details(found, with_labels=True)
        return
    if len(found["fields"]) > 1:
        yield f"Rows with every field right: {_accuracy(found['whole_rows'])}"
    for name, field in found["fields"].items():
        yield f"\n== {name}: {_accuracy(field)}"
        yield from _details(field, with_labels=len(field.get("labels", ())) <= MOST_FIELD_VALUES)


def _details(found: dict[str, Any], with_labels: bool) -> Iterator[str]:
    if found["failed"]:
        yield f"Rows that failed, and count as wrong: {found['failed']}"
    if found["without_truth"]:
        yield f"Rows with no truth, which are left out: {found['without_truth']}"
    for name, share in found.get("answered_by", {}).items():
        yield f"By the {name}: {_accuracy(share)}"
    if with_labels and (labels := found.get("labels")):
        rows = [(name, each["rows"], each["given"], each["precision"], each["recall"]) for name, each in labels.items()]
        yield from _table(("label", "rows", "given", "precision", "recall"), rows, texts=1)
    if confusions := found.get("confusions"):
        yield from _table(("truth", "taken for", "rows"), [tuple(each.values()) for each in confusions], texts=2)
    if thresholds := found.get("thresholds"):
        kept = [(f"{each['confidence']:.2f}", each["rows"], each["share"], each["accuracy"]) for each in thresholds]
        yield from _table(("confidence from", "rows kept", "share", "accuracy"), kept, texts=1)


def _accuracy(found: dict[str, Any]) -> str:
    if not found["rows"]:
        return "no rows to score"
    low, high = found["interval"]
    return f"{found['accuracy']:.1%} ({found['right']} of {found['rows']}; 95% interval {low:.1%} to {high:.1%})"


def _table(heads: Sequence[str], rows: Sequence[Sequence[Any]], texts: int) -> Iterator[str]:
    """The first `texts` columns are aligned left."""
    cells = [list(heads), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    yield ""
    for row in cells:
        yield "  ".join(cell.ljust(widths[at]) if at < texts else cell.rjust(widths[at]) for at, cell in enumerate(row))


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.1%}" if isinstance(value, float) else " ".join(str(value).split())[:LONGEST_NAME]
