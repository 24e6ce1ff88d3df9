"""Read JSONL a line at a time, so that a fault can be named with its line."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reame.documents.lines import read_lines
from reame.errors import InvalidRequest
from reame.schema.cell_text import from_json


def fault_in(data: bytes, error: ValueError) -> str:
    """Why this is not JSON. Python's own `json` writes NaN and Infinity, so those are named."""
    at = re.search(r"\(byte (\d+)\)", str(error))
    if at and (word := re.match(rb"NaN|Infinity", data[int(at[1]) :])):
        return f"JSON has no {word[0].decode()}, so write null for it"
    return str(error)


def read_objects(path: Path, encoding: str, example: str) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """The number, text and value of each line of a JSONL file. `example` shows the user a good line."""
    for number, line in enumerate(read_lines(path, encoding), 1):
        if not (text := line.strip()):
            continue
        try:
            value = from_json(text.encode())
            problem = "it is not a JSON object"
        except ValueError as error:
            value, problem = None, fault_in(text.encode(), error)
        if not isinstance(value, dict):
            raise InvalidRequest(f"{path}, line {number}: {problem}. Each line should be one object, like {example}")
        yield number, text, value
