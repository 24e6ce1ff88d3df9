"""A schema's quoted fields, whose values are taken from the text: what they may hold, and what the model writes."""

from collections.abc import Callable, Sequence
from typing import Any

from reame.errors import OptionError
from reame.schema import json_schema
from reame.schema.json_schema import Allowed, JsonSchema

_BRANCHES = ("anyOf", "oneOf", "allOf")


def with_field(schema: JsonSchema, path: str, change: Callable[[Any], Any]) -> JsonSchema:
    """A copy in which the field at this dotted path is changed. Other users of its definitions keep theirs."""

    def changed(part: Any, rest: str, seen: tuple[int, ...]) -> Any:
        if not isinstance(part, dict) or id(part) in seen:
            return part
        new, seen = dict(part), (*seen, id(part))
        if (target := json_schema.target_of(part, schema)) is not part and (
            own := changed(target, rest, seen)
        ) != target:
            return {key: value for key, value in part.items() if key != "$ref"} | own
        for key in filter(lambda key: isinstance(part.get(key), list), _BRANCHES):
            new[key] = [changed(each, rest, seen) for each in part[key]]
        if "items" in part:
            new["items"] = changed(part["items"], rest, seen)
        for name, field in part["properties"].items() if isinstance(part.get("properties"), dict) else ():
            if rest == name or rest.startswith(f"{name}."):
                own = change(field) if rest == name else changed(field, rest[len(name) + 1 :], ())
                new["properties"] = {**new["properties"], name: own}
        return new

    result: JsonSchema = changed(schema, path, ())
    return result


def schema_at(schema: JsonSchema, path: str) -> Any:
    found: list[Any] = []

    def note(field: Any) -> Any:
        found.append(field)
        return field

    with_field(schema, path, note)
    if not found:
        names = ", ".join(json_schema.properties(schema)) or "none"
        raise OptionError(f"Cannot quote {path!r}: the schema has no such field. It has {names}.", "quote")
    return {"anyOf": found}


def kind_of(schema: JsonSchema, path: str) -> str:
    """What the field holds, within any lists: text, date, number or integer."""
    parts = list(json_schema.alternatives(schema_at(schema, path), schema, also=("items",)))
    held = Allowed({"anyOf": parts}, schema)
    types = held.types - {"null", "array"} or {"string"}
    if not held.choices and "string" in types:
        return "date" if any(part.get("format") == "date" for part in parts) else "text"
    if not held.choices and types <= {"number", "integer"}:
        return "number" if "number" in types else "integer"
    raise OptionError(f"Cannot quote {path!r}: only free text, dates, numbers and lists of them can be.", "quote")


def sharing_no_fields(schema: JsonSchema) -> JsonSchema:
    """A copy in which each reference to a field, as zod writes them, leads to a copy of it among the definitions."""
    copies: dict[str, Any] = {}

    def within(part: Any) -> Any:
        if not isinstance(part, dict):
            return list(map(within, part)) if isinstance(part, list) else part
        new = {key: within(each) for key, each in part.items()}
        if str(part.get("$ref")).startswith("#/properties/"):
            name = "field-" + part["$ref"].encode().hex()
            if name not in copies:
                copies[name] = None  # It may refer to itself.
                copies[name] = within(json_schema.target_of(part, schema))
            new["$ref"] = f"#/$defs/{name}"
        return new

    own: JsonSchema = within(schema)
    return {**own, "$defs": {**own.get("$defs", {}), **copies}} if copies else schema


def nullable(field: Any) -> Any:
    if isinstance(field, dict) and isinstance(field.get("type"), str) and not field.keys() & {"enum", "const"}:
        return {**field, "type": [field["type"], "null"]}
    return {"anyOf": [field, {"type": "null"}]}


def with_nulls(schema: JsonSchema, quoted: Sequence[str]) -> JsonSchema:
    """The schema in which each quoted field may be null, for a text that does not have it. A list may be empty."""

    def widened(field: Any) -> Any:
        types = Allowed(field, schema).types
        return field if "null" in types or not types - {"array"} else nullable(field)

    schema = sharing_no_fields(schema) if quoted else schema
    for path in quoted:
        kind_of(schema, path)
        schema = with_field(schema, path, widened)
    return schema


def as_words(schema: JsonSchema, quoted: Sequence[str]) -> JsonSchema:
    """The schema that the model follows, in which a quoted date or number is the text's own words for it."""

    def words(field: Any) -> Any:
        parts, types = list(json_schema.alternatives(field, schema)), Allowed(field, schema).types
        kept = {key: part[key] for part in parts for key in ("description", "minItems", "maxItems") if key in part}
        own = "array" if "array" in types else "string"
        items = {"items": {"type": "string"}} if own == "array" else {}
        return {"type": [own, "null"] if "null" in types else own, **items, **kept}

    for path in quoted:
        if kind_of(schema, path) != "text":
            schema = with_field(schema, path, words)
    return schema
