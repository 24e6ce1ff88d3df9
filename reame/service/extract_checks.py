"""Check an extraction task before the model loads."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from reame.errors import InvalidRequest
from reame.service import bodies, structured
from reame.service import schema_fields as fields
from reame.service.events import Json
from reame.service.tasks import Example, ExtractTask

MOST_NEAREST = 64


def body_of(task: ExtractTask) -> bodies.Chat:
    asked = {"type": "json_schema", "json_schema": {"schema": task.schema}}
    own = {"response_format": asked, "quote": list(task.quote), "confidence": task.confidence or task.split}
    return bodies.parse({"temperature": 0, **task.options, **own}, bodies.Warm)


def checked(task: ExtractTask) -> ExtractTask:
    """The task with each example's fields in the schema's order."""
    structured.check(body_of(task))
    schema = with_nulls(task.schema, task.quote, task.never_null)
    if task.nearest and not task.examples:
        raise InvalidRequest("--nearest needs --examples to choose from.", "nearest")
    if not 0 <= task.nearest <= MOST_NEAREST:
        raise InvalidRequest(f"--nearest is a number of examples, {MOST_NEAREST} at most.", "nearest")
    return replace(task, examples=list(_checked_examples(task.examples, schema)) if task.examples else ())


def records_from(given: Iterable[Any], schema: Json) -> list[Example]:
    """From pairs of a text and its record, or from records that have `text` beside their fields."""
    examples, described = [], fields.properties(schema)
    for index, each in enumerate(given):
        match each:
            case [text, answer]:
                answer = answer.model_dump(mode="json", by_alias=True) if hasattr(answer, "model_dump") else answer
            case {"text": text}:
                answer = {name: each[name] for name in described if name in each}
            case _:
                raise InvalidRequest(
                    f"examples[{index}] needs `text` and the fields, or to be such a pair.", "examples"
                )
        examples.append(Example(text, answer, f"examples[{index}]"))
    return examples


def _checked_examples(examples: Sequence[Example], schema: Json) -> Iterator[Example]:
    from jsonschema import Draft202012Validator, exceptions, validators

    validator = validators.validator_for(schema, Draft202012Validator)(schema)
    order = list(fields.properties(schema))
    for example in examples:
        if not isinstance(example.text, str) or not example.text.strip():
            raise InvalidRequest(f"{example.source}: the example has no text.", "examples")
        if error := exceptions.best_match(validator.iter_errors(answer := example.answer)):
            where = "".join(f"{key}: " for key in error.absolute_path)
            raise InvalidRequest(
                f"{example.source}: the example breaks the schema: {where}{error.message}.", "examples"
            )
        if isinstance(answer, dict):
            if fields.has_only_properties(schema) and (extra := [key for key in answer if key not in order]):
                raise InvalidRequest(f"{example.source}: the schema has no field {extra[0]!r}.", "examples")
            answer = {**{name: answer[name] for name in order if name in answer}, **answer}
        yield example._replace(answer=answer)


def with_nulls(schema: Json, quoted: Sequence[str], never_null: Sequence[str] = ()) -> Json:
    """The schema in which each quoted field may be null, for a text that does not have it. A list may be empty."""
    widened = copy.deepcopy(schema) if quoted else schema
    for path in quoted:
        holders = list(_holders(widened, widened, path))
        if not holders:
            names = ", ".join(fields.properties(schema)) or "none"
            raise InvalidRequest(f"Cannot quote {path!r}: the schema has no such field. It has {names}.", "quote")
        for holder, name in holders:
            own = fields.FieldType(field := holder[name], widened)
            innermost = fields.FieldType({"anyOf": list(_within_lists(field, widened))}, widened)
            if innermost.choices or "string" not in (innermost.types or {"string"}):
                raise InvalidRequest(f"Cannot quote {path!r}: only free text, or a list of it, can be.", "quote")
            if "string" in own.types and "null" not in own.types and path not in never_null:
                simple = field.get("type") == "string"
                holder[name] = {**field, "type": ["string", "null"]} if simple else {"anyOf": [field, {"type": "null"}]}
    return widened


def _holders(part: Any, root: Json, path: str) -> Iterator[tuple[Json, str]]:
    """Each `properties` that holds the field at this path, with the field's name."""
    for each in _within_lists(part, root):
        described = each.get("properties")
        for name, field in described.items() if isinstance(described, dict) else ():
            if path == name:
                yield each["properties"], name
            elif path.startswith(f"{name}."):
                yield from _holders(field, root, path[len(name) + 1 :])


def _within_lists(part: Any, root: Json) -> Iterator[Json]:
    return fields.alternatives(part, root, also=("items",))
