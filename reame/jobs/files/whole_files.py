"""Read a small file whole: a text, a JSON object or a schema."""

from pathlib import Path
from typing import Any

from reame.errors import InvalidRequest
from reame.schema.cell_text import from_json
from reame.schema.json_schema import unwrapped
from reame.service import bodies, structured

MOST_BRACKETS = bodies.MAX_DEPTH - 10  # A request puts a few of its own around a schema.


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
        if isinstance(error.__cause__, RecursionError):
            raise too_deep(path) from error
        raise InvalidRequest(f"{path} is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise InvalidRequest(f"{path} should hold a JSON object.")
    return value


def read_schema(path: Path) -> dict[str, Any]:
    return checked_size(unwrapped(read_json_object(path)), path)


def checked_size(schema: dict[str, Any], where: object) -> dict[str, Any]:
    """Refuse here what a request would, while the schema's file is still known."""
    if bodies.depth(schema) > MOST_BRACKETS:
        raise too_deep(where)
    return structured.within_limits(schema, str(where))


def too_deep(where: object) -> InvalidRequest:
    return InvalidRequest(
        f"{where} is nested too deeply: the limit is {structured.MAX_SCHEMA_LEVELS} objects and lists, one inside "
        f"another, in at most {MOST_BRACKETS} brackets."
    )
