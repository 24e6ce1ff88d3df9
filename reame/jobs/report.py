"""A fitted job's report: what was measured, as plain data and in lines for a person."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from reame.jobs.label_checks import learns
from reame.jobs.spec import Example, JobSpec
from reame.learning.routing import ALL_ROWS, MIN_EVIDENCE, NO_ROWS, Comparison, Routing

MOST_NAMED = 10


def joined(spec: JobSpec, parts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The job's report, from each answerer's part of it."""
    report: dict[str, Any] = {"kind": spec.kind, "examples": len(spec.examples), "notes": []}
    for part in parts:
        report |= {**part, "notes": [*report["notes"], *part.get("notes", ())]}
    return report


def summary(report: Mapping[str, Any]) -> dict[str, Any]:
    """Who answers, and the share of examples or cells that what was learnt got right when they were held out."""
    if fields := report.get("fields"):
        answerers = {field["answered_by"] for field in fields}
        learnt = [field["extractor"] for field in fields if field["answered_by"] != "model"]
        right, tried = sum(each["right"] for each in learnt), sum(each["tried"] for each in learnt)
        answered_by = answerers.pop() if len(answerers) == 1 else "both"
        return {"answered_by": answered_by, "accuracy": right / tried if tried else None}
    answered_by = report.get("answered_by", "model")
    accuracy = None if answered_by == "model" else report.get("classifier", {}).get("accuracy")
    return {"answered_by": answered_by, "accuracy": accuracy}


def lines_of(report: Mapping[str, Any]) -> list[str]:
    """A table of a record job's fields, and then the notes, which name options in backticks."""
    rows = [
        (each["field"], str(each["examples"]), _share(each["extractor"]), _contest(each["model"]), _answerer(each))
        for each in report.get("fields", ())
    ]
    heads = "field", "examples", "extractor right", "on the hardest: extractor, model", "who answers"
    rows = [heads, *rows] if rows else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] + list(report["notes"])


def _share(measured: Mapping[str, int]) -> str:
    return f"{measured['right']} of {measured['tried']}" if measured["tried"] else "-"


def _contest(model: Mapping[str, int]) -> str:
    return f"{model['extractor_right']} and {model['right']} of {model['tried']}" if model["tried"] else "-"


def _answerer(field: Mapping[str, Any]) -> str:
    if field["answered_by"] == "both":
        return f"the extractor from a confidence of {field['threshold']:.2f}, else the model"
    return f"the {field['answered_by']}"


def of_no_classifier(spec: JobSpec, no_embedder: str) -> dict[str, Any]:
    """`no_embedder` is why it could not be loaded, if that is the reason."""
    notes = []
    if no_embedder:
        notes.append(f"the model answers every row, since the embedder could not be loaded: {no_embedder}")
    elif learns(spec) and spec.answer_with != "model":
        notes.append(f"the model answers every row. {_too_few(spec)}")
    return {"answered_by": "model", "notes": notes}


def of_classifier(spec: JobSpec, routing: Routing, reads_layer: bool) -> dict[str, Any]:
    threshold, compared, model_right, classifier_right, _ = comparison = routing.comparison
    answered_by = "both" if comparison.uses_classifier else "model"
    return {
        "answered_by": "classifier" if threshold == ALL_ROWS else answered_by,
        "threshold": None if threshold == NO_ROWS else threshold,
        "classifier": {"accuracy": routing.accuracy, "reads_middle_layer": reads_layer},
        "comparison": {
            "examples": compared,
            "classifier_right": classifier_right,
            "model_right": model_right,
            "model_failed": routing.model_failed,
        },
        "notes": [" ".join(_sentences(spec, routing, reads_layer))],
    }


def _sentences(spec: JobSpec, routing: Routing, reads_layer: bool) -> list[str]:
    threshold, compared, model_right, classifier_right, _ = comparison = routing.comparison
    said = [f"a classifier got {routing.accuracy:.0%} of the {len(spec.examples)} examples right, cross-validated."]
    if reads_layer:
        said.append(
            f"It also reads the model's middle layer, which took it from {routing.without_layer:.0%} to "
            f"{routing.with_layer:.0%} and costs about half of the model's time."
        )
    if compared:
        said.append(
            f"The model was tried on {compared} examples, starting with those that the classifier was least sure of. "
            f"The model got {model_right} of them right, and the classifier {classifier_right}."
        )
    if routing.model_failed:
        said.append(f"The model failed on {routing.model_failed} examples, which do not count: {routing.first_error}")
    elif not compared and threshold == NO_ROWS and len(spec.examples) < 2 * MIN_EVIDENCE:
        said.append(_too_few(spec))
    said.append(_who_answers(comparison))
    counts = Counter(example.answer for example in spec.examples)
    if threshold != NO_ROWS and (thin := [repr(label) for label in spec.labels if counts[label] < 2]):
        more = f" and {len(thin) - MOST_NAMED} more" if len(thin) > MOST_NAMED else ""
        said.append(f"The classifier has under two examples of {', '.join(thin[:MOST_NAMED])}{more}, so add some.")
    return said


def _too_few(spec: JobSpec) -> str:
    counted = "1 example is" if len(spec.examples) == 1 else f"{len(spec.examples)} examples are"
    return (
        f"{counted} too few to compare a classifier with the model, "
        f"which takes {2 * MIN_EVIDENCE} different texts or more."
    )


def _who_answers(comparison: Comparison) -> str:
    if comparison.threshold == ALL_ROWS:
        return "The classifier answers every row."
    unless = ", unless the classifier is much surer of another label" if comparison.votes else ""
    if comparison.threshold == NO_ROWS:
        return f"The model answers every row{unless}."
    return (
        f"The classifier answers when its confidence is at least {comparison.threshold:.2f}. "
        f"The model answers the other rows{unless}."
    )


def of_disputes(disputes: Sequence[Sequence[Example]]) -> list[str]:
    notes = [
        f"warning: the example {textwrap.shorten(examples[0].text, 60, placeholder='...')!r} has different labels: "
        f"{' and '.join(f'{each.answer!r} ({each.source})' for each in examples)}. Keep one of them."
        for examples in disputes[:MOST_NAMED]
    ]
    if len(disputes) > MOST_NAMED:
        notes.append(f"warning: {len(disputes) - MOST_NAMED} more texts among the examples have different labels.")
    return notes
