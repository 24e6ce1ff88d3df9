"""Read a small file whole: a text, a JSON object or a schema."""

from pathlib import Path
from typing import Any

from reame.errors import InvalidRequest
from reame.schema.cell_text import from_json
from reame.schema.json_schema import unwrapped


def decode(data: bytes, what: object) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"{what} is not UTF-8 text: {error}") from error


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise InvalidRequest(f"Could not read {path}: {error.strerror}.") from error


def read_json_object(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        value = from_json(text.encode())
    except ValueError as error:
        raise InvalidRequest(f"{path} is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise InvalidRequest(f"{path} should hold a JSON object.")
    return value


def read_schema(path: Path) -> dict[str, Any]:
    return unwrapped(read_json_object(path))
