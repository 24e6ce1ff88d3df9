"""What a kind of input file must provide, and what all kinds ask of a row."""

import functools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from reame.errors import InvalidRequest
from reame.service.replies import Json


class Row(NamedTuple):
    line: int
    content: Any  # Plain data: all that makes this row what it is. None for a row that asks nothing.
    name: str | None = None  # An id that may not repeat.
    text: str = ""  # What the output repeats of the row.


class Format(Protocol):
    """A result is the text that the journal keeps for a row."""

    heading: str  # What the output begins with.
    facts: dict[str, Any]  # What finished rows depend on, by the name that the user knows it by.

    def rows(self) -> Iterator[Row]: ...

    def request(self, row: Row) -> tuple[str, Json]:
        """The url and the body."""

    def success(self, row: Row, reply: Json) -> str: ...

    def failure(self, row: Row, status: int, body: Json) -> str: ...

    def render(self, row: Row, result: str | None) -> str: ...


def check_schema(schema: Json) -> None:
    """Without this, a schema that cannot be enforced would load the model and then fail every row."""
    if problem := _problem(json.dumps({**schema, "x-guidance": {}})):
        raise InvalidRequest(f"The schema cannot be compiled: {problem}", "response_format")


@functools.lru_cache(maxsize=32)
def _problem(schema: str) -> str:
    from llguidance import LLMatcher

    return LLMatcher.validate_grammar(LLMatcher.grammar_from_json_schema(schema))
