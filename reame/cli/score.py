"""`reame score OUTPUT --truth COLUMN`: how much of a job's output is right."""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from reame.cli import exit_codes, options
from reame.cli.printer import write
from reame.score.score import score
from reame.score.truth import Truth

LONGEST_NAME = 48
# A field with more values than this is free text, where precision and recall say little.
MOST_FIELD_VALUES = 20


def run(args: argparse.Namespace) -> int:
    truth = Truth(args.truth, args.truth_prefix, args.truth_file, args.key)
    found = score(args.output, truth, options.layout(args))
    write(sys.stdout, (json.dumps(found) if args.json else "\n".join(_report(found, args.details))) + "\n")
    return exit_codes.OK


def _report(found: dict[str, Any], with_details: bool) -> Iterator[str]:
    fields = found.get("fields", {"label": found})
    yield f"Accuracy: {_accuracy(found)}"
    if len(fields) > 1:
        yield f"Rows with every field right: {_accuracy(found['whole_rows'])}"
    yield from _notes(found, list(fields.values()))
    if len(fields) > 1:
        rows = [
            (name, each["accuracy"], each["right"], each["rows"], _interval(each), each["commonest"]["accuracy"])
            for name, each in fields.items()
        ]
        yield from _table(("field", "accuracy", "right", "of", "95% interval", "commonest value"), rows, texts=1)
    elif (commonest := found["commonest"])["accuracy"] is not None:
        value = repr(_cell(commonest["value"])) if commonest["value"] else "no value"
        yield f"Always answering {value} would score {commonest['accuracy']:.1%}"
    if lists := list(_item_rows(fields)):
        yield from _table(("items of", "precision", "recall", "F1"), lists, texts=1)
    if with_details and len(fields) > 1:
        yield from _thresholds(found.get("whole_row_thresholds"), "wholly right")
    for name, field in fields.items() if with_details else ():
        if "fields" in found:
            yield f"\n== {name}: {_accuracy(field)}"
        yield from _details(field, "fields" not in found or len(field.get("labels", ())) <= MOST_FIELD_VALUES)


def _item_rows(fields: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    for name, each in fields.items():
        if "items" in each:
            yield name, *each["items"].values()
        for child, figures in each.get("item_fields", {}).items():
            yield f"{name}.{child}", *figures.values()


def _notes(found: dict[str, Any], fields: list[dict[str, Any]]) -> Iterator[str]:
    counts = {
        "Rows that failed, and count as wrong": max(each["failed"] for each in fields),
        "Rows that a person checked, which count too": max(
            each.get("answered_by", {}).get("person", {}).get("rows", 0) for each in fields
        ),
        "Rows with no truth, which are left out": fields[0]["without_truth"] + found.get("not_in_truth_file", 0),
        'Rows with no truth, where only "no value" is right (remove unlabelled ones)': found.get(
            "scored_without_truth"
        ),
        "Truths that cannot be read in just one way, which are left out": sum(each["unclear_truth"] for each in fields),
        "Rows of the truth that are not in the output": found.get("not_in_output"),
    }
    return (f"{note}: {count}" for note, count in counts.items() if count)


def _details(found: dict[str, Any], with_labels: bool) -> Iterator[str]:
    for name, share in found.get("answered_by", {}).items():
        yield f"By the {name}: {_accuracy(share)}"
    if with_labels and (labels := found.get("labels")):
        rows = [(name, each["rows"], each["given"], each["precision"], each["recall"]) for name, each in labels.items()]
        yield from _table(("label", "rows", "given", "precision", "recall"), rows, texts=1)
    if confusions := found.get("confusions"):
        yield from _table(("truth", "taken for", "rows"), [tuple(each.values()) for each in confusions], texts=2)
    yield from _thresholds(found.get("thresholds"), "accuracy")


def _thresholds(thresholds: list[dict[str, Any]] | None, measure: str) -> Iterator[str]:
    if thresholds:
        kept = [(f"{each['confidence']:.2f}", each["rows"], each["share"], each["accuracy"]) for each in thresholds]
        yield from _table(("confidence from", "rows kept", "share", measure), kept, texts=1)


def _accuracy(found: dict[str, Any]) -> str:
    if not found["rows"]:
        return "no rows to score"
    return f"{found['accuracy']:.1%} ({found['right']} of {found['rows']}; 95% interval {_interval(found)})"


def _interval(found: dict[str, Any]) -> str:
    return " to ".join(f"{end:.1%}" for end in found["interval"] or ())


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
