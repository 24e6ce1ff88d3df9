"""Structured output: a request's schemas, their limits, their place in the prompt and their grammar."""

import json
from typing import Any

import msgspec

from reame.engine.request import Request
from reame.errors import InvalidRequest
from reame.sampling.answer_grammar import answer_grammar
from reame.sampling.constraint import Constraint
from reame.sampling.grammar import GrammarCompiler
from reame.service import bodies
from reame.service.reply import Review
from reame.text.reply import ReplyFormat
from reame.text.template import Message
from reame.text.vocab import Vocab

MAX_SCHEMA_BYTES = 256 << 10
MAX_SCHEMA_DEPTH = 64
ANY_OBJECT = {"type": "object"}


class Grammars:
    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        self._compiler = GrammarCompiler(vocab)

    def of(self, body: bodies.Generation, messages: list[Message], form: ReplyFormat, must_call: bool) -> Constraint:
        """For a body of which `constrains` holds, or whose `form` has tools."""
        return self._compiler.compile(answer_grammar(self._vocab, form, schema_of(body), must_call))


def constrains(body: bodies.Generation) -> bool:
    """Whether the body limits the answer's text."""
    return schema_of(body) is not None


def review_of(body: bodies.Generation, request: Request) -> Review | None:
    """What is checked on the finished answer, or added to it."""
    return None


def schema_of(body: bodies.Generation) -> dict[str, Any] | None:
    asked = body.response_format
    if not asked or asked.type == "text":
        return None
    schema = asked.json_schema.schema if asked.json_schema else asked.schema
    if schema is None and asked.type == "json_schema":
        raise InvalidRequest("response_format of type json_schema needs json_schema.schema.", "response_format")
    return ANY_OBJECT if schema is None else within_limits(schema, "response_format")


def within_limits(schema: dict[str, Any], param: str) -> dict[str, Any]:
    if bodies.depth(schema) > MAX_SCHEMA_DEPTH:
        raise InvalidRequest(f"The schema in {param} is nested more than {MAX_SCHEMA_DEPTH} levels deep.", param)
    if len(msgspec.json.encode(schema)) > MAX_SCHEMA_BYTES:
        raise InvalidRequest(f"The schema in {param} is larger than {MAX_SCHEMA_BYTES >> 10} KiB.", param)
    return schema


def schema_instructions(body: bodies.Chat) -> list[str]:
    """A grammar holds the form, but only the prompt can tell the model what a field means."""
    schema, asked = schema_of(body), body.response_format
    if schema is None or schema is ANY_OBJECT or not asked:
        return []
    purpose = [asked.json_schema.description] if asked.json_schema and asked.json_schema.description else []
    return [*purpose, f"Answer with JSON that follows this schema:\n{json.dumps(schema, ensure_ascii=False)}"]
