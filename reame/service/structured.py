"""Structured output: a request's schemas, their limits, their place in the prompt and their grammar."""

import functools
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import msgspec

from reame.errors import InvalidRequest
from reame.sampling import patterns
from reame.sampling.answer_grammar import answer_grammar, choice_rule, json_rule, regex_rule
from reame.sampling.constraint import Constraint
from reame.sampling.grammar import GrammarCompiler, GrammarError, problem_of
from reame.sampling.schema import Rewritten, SchemaError
from reame.sampling.schema_graph import Schema, levels
from reame.service import bodies
from reame.text.reply import ReplyFormat
from reame.text.vocab import Vocab

MAX_SCHEMA_BYTES = 256 << 10
SMALL_SCHEMA_BYTES = 8 << 10
MAX_SCHEMA_LEVELS = 63
ANY_OBJECT = {"type": "object"}
_DESCRIBE_ARGUMENTS = (
    "properties",
    "required",
    "propertyNames",
    "patternProperties",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
)
SEARCH_SECONDS = 1.0  # For the field that a compiler's error is about.

T = TypeVar("T")


class Limit(NamedTuple):
    """What one text must follow: the answer, or a function's arguments."""

    param: str
    subject: str  # As an error names it.
    rule: str
    schema: Rewritten | None = None

    def refusal(self, reason: object, field: str = "") -> InvalidRequest:
        return InvalidRequest(f"{self.subject} cannot be enforced{field and f' at `{field}`'}: {reason}", self.param)


class Grammars:
    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        self._compiler = GrammarCompiler(vocab)

    def of(self, body: bodies.Generation, form: ReplyFormat, must_call: bool = False) -> Constraint:
        """Compile the constraint for a body of which `constrains` holds, or whose `form` has tools."""
        answer, arguments = answer_limit(body), {name: tool_limit(name, form.tools[name]) for name in form.tools}
        rules = {name: limit.rule for name, limit in arguments.items()}
        source = answer_grammar(self._vocab, form, answer and answer.rule, rules, must_call)
        try:
            grammar = self._compiler.compile(source, writes_json=bool(arguments or (answer and answer.schema)))
        except GrammarError as error:
            limits = [*filter(None, [answer]), *arguments.values()]
            for limit in limits:
                _check(limit)
            raise (limits[0] if len(limits) == 1 else Limit("tools", "The tools", "")).refusal(error) from error
        return grammar.after(form.begun) if form.begun else grammar


def check(body: bodies.Generation) -> None:
    """Refuse what cannot be enforced, with no model at hand."""
    tools = tools_of(body) if isinstance(body, bodies.Chat) else {}
    for limit in filter(None, [answer_limit(body), *(tool_limit(*tool) for tool in tools.items())]):
        _check(limit)


@functools.lru_cache(maxsize=8)
def _check(limit: Limit) -> None:
    if problem := _problem(limit.rule):
        raise limit.refusal(problem, _faulty_field(limit.schema, problem) if limit.schema else "")


def _problem(rule: str) -> str:
    return problem_of(f"start: answer\nanswer: {rule}")


def _faulty_field(schema: Rewritten, problem: str) -> str:
    """Find the innermost field that fails in the same way on its own, since the compiler names none."""
    deadline = time.monotonic() + SEARCH_SECONDS
    for field, part in sorted(schema.fields, key=lambda each: -each[0].count(".")):
        if time.monotonic() > deadline:
            break
        if part and _problem(json_rule(schema.whole(part))).partition(":")[0] == problem.partition(":")[0]:
            return field[-200:]
    return ""


def constrains(body: bodies.Generation) -> bool:
    """Whether the body limits the answer's text."""
    return body.guided_regex is not None or body.guided_choice is not None or schema_of(body) is not None


def answer_limit(body: bodies.Generation) -> Limit | None:
    given = [name for name in ("guided_json", "guided_regex", "guided_choice") if getattr(body, name) is not None]
    given += ["response_format"] if body.response_format and body.response_format.type != "text" else []
    if len(given) > 1:
        raise InvalidRequest(f"{given[0]} does not go with {given[1]}.", given[0])
    if body.guided_choice is not None:
        return Limit("guided_choice", "guided_choice", choice_rule(_within_size(body.guided_choice, "guided_choice")))
    if body.guided_regex is not None:
        limit = Limit("guided_regex", "guided_regex", "")
        with _refusing(limit):
            patterns.check_size(_within_size(body.guided_regex, "guided_regex"))
        return limit._replace(rule=regex_rule(body.guided_regex))
    schema = schema_of(body)
    return None if schema is None else _json_limit(given[0], "The schema", msgspec.json.encode(schema))


def tool_limit(name: str, parameters: Schema) -> Limit:
    """A function takes the arguments that it names, unless its schema says otherwise."""
    if not any(map(parameters.get, _DESCRIBE_ARGUMENTS)):
        parameters = {"additionalProperties": False, **parameters}
    return _json_limit("tools", f"The schema of the tool {name!r}", msgspec.json.encode({**parameters, **ANY_OBJECT}))


def _json_limit(param: str, subject: str, schema: bytes) -> Limit:
    return (_rewrite_small if len(schema) < SMALL_SCHEMA_BYTES else _rewrite_large)(param, subject, schema)


def _rewrite(param: str, subject: str, schema: bytes) -> Limit:
    with _refusing(Limit(param, subject, "")):
        rewritten = Rewritten(json.loads(schema))
    return Limit(param, subject, json_rule(rewritten.schema), rewritten)


_rewrite_small, _rewrite_large = (functools.lru_cache(kept)(_rewrite) for kept in (2 * bodies.MAX_TOOLS, 4))


@contextmanager
def _refusing(limit: Limit) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise limit.refusal(f"{error}.", error.field if isinstance(error, SchemaError) else "") from error


def schema_of(body: bodies.Generation) -> Schema | None:
    asked = body.response_format
    if not asked or asked.type == "text":
        return None if body.guided_json is None else within_limits(_guided_schema(body.guided_json), "guided_json")
    schema = asked.json_schema.schema if asked.json_schema else asked.schema
    if schema is None and asked.type == "json_schema":
        raise InvalidRequest("response_format of type json_schema needs json_schema.schema.", "response_format")
    return ANY_OBJECT if schema is None else within_limits(schema, "response_format")


def _guided_schema(given: Schema | str) -> Schema:
    try:
        schema = bodies.decode(given.encode()) if isinstance(given, str) else given
    except InvalidRequest:
        schema = None
    if not isinstance(schema, dict) or bodies.depth(schema) > bodies.MAX_DEPTH:
        raise InvalidRequest("guided_json must be a JSON Schema, as an object or as its text.", "guided_json")
    return schema


def tools_of(body: bodies.Chat) -> dict[str, Schema]:
    """Each function's parameters."""
    tools = {tool.function.name: tool.function.parameters or {} for tool in body.tools}
    if len(tools) < len(body.tools):
        raise InvalidRequest("Two tools have the same name.", "tools")
    for name, parameters in _within_size(tools, "tools").items():
        _within_levels(parameters, f"The schema of the tool {name!r}", "tools")
    return tools


def within_limits(schema: Schema, param: str) -> Schema:
    _within_levels(schema, f"The schema in {param}", param)
    return _within_size(schema, param)


def _within_levels(schema: Schema, subject: str, param: str) -> None:
    if (found := levels(schema)) > MAX_SCHEMA_LEVELS:
        message = f"{subject} nests objects and lists {found} deep, and the limit is {MAX_SCHEMA_LEVELS}."
        raise InvalidRequest(message, param)


def _within_size(value: T, param: str) -> T:
    if len(msgspec.json.encode(value)) > MAX_SCHEMA_BYTES:
        raise InvalidRequest(f"The schema in {param} is larger than {MAX_SCHEMA_BYTES >> 10} KiB.", param)
    return value


def schema_instructions(body: bodies.Chat) -> list[str]:
    """The prompt's lines on the schema. A grammar holds the form, but cannot tell the model what a field means."""
    schema, asked = schema_of(body), body.response_format
    if schema is None or schema is ANY_OBJECT or not asked or asked.type == "text":
        return []
    purpose = [asked.json_schema.description] if asked.json_schema and asked.json_schema.description else []
    return [*purpose, f"Answer with JSON that follows this schema:\n{json.dumps(schema, ensure_ascii=False)}"]
