"""Check an extraction task before the model loads."""

import copy
from collections.abc import Iterator, Sequence
from typing import Any

from reame.errors import OptionError
from reame.jobs import schema_fields as fields
from reame.jobs.spec import Example, JobSpec
from reame.service.events import Json


def checked(spec: JobSpec) -> JobSpec:
    """The spec with each example's fields in the schema's order."""
    assert spec.schema is not None
    schema = with_nulls(spec.schema, spec.quote, spec.quote * spec.keeps_to_schema)
    names, voted = fields.properties(schema).keys(), spec.vote_on
    if voted and fields.has_only_properties(schema) and not {voted, voted.partition(".")[0]} & names:
        raise OptionError(f"`vote_on` {voted}: the schema's fields are {', '.join(names)}.", "vote_on")
    return spec.but(examples=tuple(_checked_examples(spec.examples, schema))) if spec.examples else spec


def _checked_examples(examples: Sequence[Example], schema: Json) -> Iterator[Example]:
    from jsonschema import Draft202012Validator, exceptions, validators

    validator = validators.validator_for(schema, Draft202012Validator)(schema)
    order = list(fields.properties(schema))
    for example in examples:
        if error := exceptions.best_match(validator.iter_errors(answer := example.answer)):
            where = "".join(f"{key}: " for key in error.absolute_path)
            raise OptionError(f"{example.source}: the example breaks the schema: {where}{error.message}.", "examples")
        if isinstance(answer, dict):
            if fields.has_only_properties(schema) and (extra := [key for key in answer if key not in order]):
                raise OptionError(f"{example.source}: the schema has no field {extra[0]!r}.", "examples")
            answer = {**{name: answer[name] for name in order if name in answer}, **answer}
        yield example._replace(answer=answer)


def with_nulls(schema: Json, quoted: Sequence[str], never_null: Sequence[str] = ()) -> Json:
    """The schema in which each quoted field may be null, for a text that does not have it. A list may be empty."""
    widened = copy.deepcopy(schema) if quoted else schema
    for path in quoted:
        holders = list(_holders(widened, widened, path))
        if not holders:
            names = ", ".join(fields.properties(schema)) or "none"
            raise OptionError(f"Cannot quote {path!r}: the schema has no such field. It has {names}.", "quote")
        for holder, name in holders:
            own = fields.FieldType(field := holder[name], widened)
            innermost = fields.FieldType({"anyOf": list(_within_lists(field, widened))}, widened)
            if innermost.choices or "string" not in (innermost.types or {"string"}):
                raise OptionError(f"Cannot quote {path!r}: only free text, or a list of it, can be.", "quote")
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
