"""OpenAI's batch format in, and OpenAI's batch output out."""

import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from reame.batch.formats import Row, check_schema
from reame.batch.request_file import CHAT, read_requests
from reame.errors import InvalidRequest
from reame.service import bodies
from reame.service.messages import plain
from reame.service.prompter import prompts_of, schema_of
from reame.service.replies import Json


class JsonlFormat:
    heading = ""

    def __init__(self, path: Path, encoding: str, defaults: Json, opening: list[Json]) -> None:
        """`defaults` and the `opening` messages serve the bodies that have none of their own."""
        self.facts: dict[str, Any] = {"the input's format": "jsonl"}
        self._path = path
        self._encoding = encoding
        self._defaults = defaults
        self._opening = opening

    def rows(self) -> Iterator[Row]:
        for request in read_requests(self._path, self._encoding):
            row = Row(request.line, [request.custom_id, request.url, request.body], request.custom_id)
            try:
                _check(*self.request(row))
            except InvalidRequest as error:
                raise InvalidRequest(f"{self._path}, line {row.line}: {error}") from error
            yield row

    def request(self, row: Row) -> tuple[str, Json]:
        _, url, given = row.content
        own = {name: value for name, value in given.items() if value is not None}
        body = {**self._defaults, **own, "stream": False}
        if own.get("n", 1) != 1 and "best_of" not in own:
            body.pop("best_of", None)
        if body.get("best_of", 1) == 1 and "vote_on" not in own:
            body.pop("vote_on", None)
        messages = body.get("messages")
        if isinstance(messages, list) and messages and not any(map(_is_system, messages)):
            body["messages"] = [*self._opening, *messages]
        return url, body

    def success(self, row: Row, reply: Json) -> str:
        return _result(row, 200, reply, None)

    def failure(self, row: Row, status: int, body: Json) -> str:
        error = body["error"]
        return _result(row, status, body, {"code": error["code"] or error["type"], "message": error["message"]})

    def render(self, row: Row, result: str | None) -> str:
        return f"{result}\n"


def _is_system(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") in ("system", "developer")


def _check(url: str, fields: Json) -> None:
    body: bodies.Generation
    if url == CHAT:
        body = bodies.parse(fields, bodies.Chat)
        for message in body.messages:
            plain(message)
    else:
        body = bodies.parse(fields, bodies.Completion)
        prompts_of(body)
    if body.session_id is not None:
        raise InvalidRequest("The rows of a batch stand alone, so none can have a session_id.")
    if (schema := schema_of(body)) is not None:
        check_schema(schema)


def _result(row: Row, status: int, body: Json, error: Json | None) -> str:
    token = secrets.token_hex(12)
    response = {"status_code": status, "request_id": f"req_{token}", "body": body}
    line = {"id": f"batch_req_{token}", "custom_id": row.name, "response": response, "error": error}
    # Some readers end a line at these too.
    return msgspec.json.encode(line).decode().translate({code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)})
