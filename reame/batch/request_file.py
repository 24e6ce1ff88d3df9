"""Read a file of requests, one JSON object a line: OpenAI's batch format, or another provider's version of it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from reame.errors import InvalidRequest
from reame.tables.json_objects import read_objects

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
RESPONSES, MESSAGES, EMBEDDINGS = "/v1/responses", "/v1/messages", "/v1/embeddings"
URLS = (CHAT, COMPLETIONS, RESPONSES, MESSAGES, EMBEDDINGS)
EXAMPLE = f'{{"custom_id": "a", "method": "POST", "url": "{CHAT}", "body": {{"messages": [...]}}}}'


class BatchRequest(NamedTuple):
    line: int
    custom_id: str | int
    url: str  # One of URLS.
    body: dict[str, Any]


class _Line(msgspec.Struct):
    custom_id: str | int
    body: dict[str, Any] | None = None
    params: dict[str, Any] | None = None  # Anthropic's name for the body.
    url: str | None = None
    method: str | None = None


def holds_requests(path: Path, encoding: str) -> bool:
    with suppress(InvalidRequest):
        if first_line := next(read_objects(path, encoding, EXAMPLE), None):
            _, _, first = first_line
            return "custom_id" in first and isinstance(first.get("body", first.get("params")), dict)
    return False


def read_requests(path: Path, encoding: str = "utf-8") -> Iterator[BatchRequest]:
    """Yield the file's requests, a line at a time. The bodies are not checked, nor whether an id repeats."""
    for number, _, value in read_objects(path, encoding, EXAMPLE):
        where = f"{path}, line {number}"
        try:
            line = msgspec.convert(value, _Line)
        except msgspec.ValidationError as error:
            raise InvalidRequest(f"{where}: {error}. Each line should be like {EXAMPLE}") from error
        if (body := line.params if line.body is None else line.body) is None:
            raise InvalidRequest(f"{where}: there is no `body`. Each line should be like {EXAMPLE}")
        if (line.method or "POST").upper() != "POST":
            raise InvalidRequest(f"{where}: the method is {line.method!r}, and should be POST.")
        yield BatchRequest(number, line.custom_id, _route(line, body, where), body)


def _route(line: _Line, body: dict[str, Any], where: str) -> str:
    """The request's route. Some providers leave the url out, and others put another version or a host before it."""
    if line.url is None:
        if line.body is None:
            return MESSAGES
        if "messages" in body:
            return CHAT
        if "prompt" in body:
            return COMPLETIONS
        return EMBEDDINGS if "input" in body else CHAT
    path = "/" + line.url.partition("?")[0].strip("/")
    for url in URLS:
        if path.endswith(url.removeprefix("/v1")):
            return url
    raise InvalidRequest(f"{where}: the url is {line.url!r}, and should be one of {', '.join(URLS)}.")
