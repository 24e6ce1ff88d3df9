"""A fitted job's report, in lines for a person."""

from collections.abc import Mapping
from typing import Any


def lines_of(report: Mapping[str, Any]) -> list[str]:
    """They name options in backticks."""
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
