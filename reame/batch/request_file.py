"""Read requests in OpenAI's batch format: one JSON object a line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from reame.errors import InvalidRequest

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
EXAMPLE = f'{{"custom_id": "a", "method": "POST", "url": "{CHAT}", "body": {{"messages": [...]}}}}'


class BatchRequest(NamedTuple):
    line: int
    custom_id: str
    url: str  # CHAT or COMPLETIONS.
    body: dict[str, Any]


class _Line(msgspec.Struct):
    custom_id: str
    body: dict[str, Any]
    url: str = CHAT
    method: str = "POST"


def read_lines(path: Path, encoding: str) -> Iterator[str]:
    """A text file's lines with their endings, and without a byte order mark."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            if first := file.readline().removeprefix("\ufeff"):
                yield first
            yield from file
    except OSError as error:
        raise InvalidRequest(f"Could not read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InvalidRequest(
            f"{path} is not {encoding} text ({getattr(error, 'reason', error)}). Save it as UTF-8, or name its "
            "encoding with --encoding, such as cp1252 or utf-16."
        ) from error


def read_requests(path: Path, encoding: str = "utf-8") -> Iterator[BatchRequest]:
    """Holds one line at a time. The bodies are not checked, nor whether an id repeats."""
    for number, text in enumerate(read_lines(path, encoding), 1):
        if not text.strip():
            continue
        where = f"{path}, line {number}"
        try:
            line = msgspec.json.decode(text, type=_Line)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InvalidRequest(f"{where}: {error}. Each line should be like {EXAMPLE}") from error
        if line.method.upper() != "POST":
            raise InvalidRequest(f"{where}: the method is {line.method!r}, and should be POST.")
        if line.url not in (CHAT, COMPLETIONS):
            raise InvalidRequest(f"{where}: the url is {line.url!r}, and should be {CHAT} or {COMPLETIONS}.")
        yield BatchRequest(number, line.custom_id, line.url, line.body)
