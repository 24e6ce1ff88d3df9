"""Read the labels of a job: `a,b,c`, or a file with one a line and an optional description."""

import csv
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from reame.documents.lines import read_lines, warn_if_utf8
from reame.errors import InvalidRequest
from reame.schema.cell_text import plain_name
from reame.tables.readers import JSONL, OTHER_BINARY, PARQUET, WORKBOOKS

_FILE_NAME = re.compile(r"[^,]*\.(txt|csv|tsv|md|ya?ml|jsonl?|xlsx)|(\.{0,2}|~)/[^,]*", re.IGNORECASE)
_BULLET = re.compile(r"^[-*•] +")
_SEPARATOR = r"\t|:(?:\s|$)|\s[-–—=|]\s"
_QUOTED = re.compile(rf'"((?:[^"]|"")+)" *(?:(?:{_SEPARATOR}|[,;])(.*))?')
_HEADERS = ("label", "labels")


def read_labels(given: str, encoding: str = "utf-8") -> dict[str, str]:
    """Each label with its description, or ""."""
    path = Path(given)
    # Path.exists raises when a long list is taken for a file name.
    if not os.path.exists(given) or path.is_dir():  # noqa: PTH110
        if _FILE_NAME.fullmatch(given):
            raise InvalidRequest(f"--labels: there is no file {given}. A list of labels has commas, as in a,b,c.")
        return _distinct((("--labels", label, "") for label in _listed(given)), "--labels")
    if path.suffix.lower() in (*JSONL, *PARQUET, *WORKBOOKS, *OTHER_BINARY):
        raise InvalidRequest(f"{path}: a labels file is plain text, with one label a line.")
    warn_if_utf8(path, encoding)
    lines = [line.strip() for line in read_lines(path, encoding)]
    if sum(map(bool, lines)) == 1:
        lines = _listed("".join(lines))
    entries = list(_csv_entries(lines) if path.suffix.lower() in (".csv", ".tsv") else _text_entries(lines))
    # What stands above a header is a title.
    start = next((at + 1 for at, entry in enumerate(entries) if _is_header(*entry[1:], first=at == 0)), 0)
    return _distinct(((f"{path}, line {line}", label, about) for line, label, about in entries[start:]), path)


def _listed(text: str) -> list[str]:
    return [label for row in csv.reader(text.splitlines(), skipinitialspace=True) for label in row]


def _text_entries(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("# "):
            continue
        text = _BULLET.sub("", line)
        if quoted := _QUOTED.fullmatch(text):
            yield number, quoted[1].replace('""', '"'), quoted[2] or ""
        else:
            label, *about = re.split(_SEPARATOR, text, maxsplit=1)
            yield number, label, "".join(about)


def _csv_entries(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    def rows(delimiter: str) -> list[list[str]]:
        return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))

    # Descriptions hold commas more often than the others, so a comma loses a tie.
    delimiter = max("\t;|,", key=lambda each: sum(len(row) > 1 for row in rows(each)))
    if all(len(row) <= 1 for row in rows(delimiter)):
        yield from _text_entries(lines)
        return
    for number, row in enumerate(rows(delimiter), 1):
        if cells := [cell for cell in row if cell.strip()]:
            yield number, cells[0], f"{delimiter} ".join(cells[1:])


def _is_header(label: str, about: str, first: bool) -> bool:
    return plain_name(about) in ("description", "descriptions") or (first and plain_name(label) in _HEADERS)


def _distinct(entries: Iterable[tuple[str, str, str]], source: object) -> dict[str, str]:
    labels: dict[str, str] = {}
    for where, label, about in entries:
        if label.strip() in labels:
            raise InvalidRequest(
                f"{where}: the label {label.strip()!r} is there twice. Put double quotes around a label that holds "
                "a separator, such as a comma or a colon."
            )
        if label.strip():
            labels[label.strip()] = about.strip()
    if not labels:
        raise InvalidRequest(f"{source} has no labels.")
    return labels
