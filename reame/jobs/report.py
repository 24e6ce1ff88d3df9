"""A fitted job's report, in lines for a person."""

from collections.abc import Mapping
from typing import Any


def lines_of(report: Mapping[str, Any]) -> list[str]:
    """They name options in backticks."""
    rows = [
        (each["field"], str(each["examples"]), _share(each["extractor"]), _share(each["model"]), _answerer(each))
        for each in report.get("fields", ())
    ]
    rows = [("field", "examples", "extractor right", "model right", "who answers"), *rows] if rows else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] + list(report["notes"])


def _share(measured: Mapping[str, int] | None) -> str:
    return f"{measured['right']} of {measured['tried']}" if measured and measured["tried"] else "-"


def _answerer(field: Mapping[str, Any]) -> str:
    if field["answered_by"] == "both":
        return f"the extractor from a confidence of {field['threshold']:.2f}, else the model"
    return f"the {field['answered_by']}"
