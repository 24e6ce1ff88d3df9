"""Find one's way in a JSON Schema: its properties, references and alternatives."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

JsonSchema = dict[str, Any]

# With any of these, a schema's `properties` may not be all that an answer holds.
_OPENINGS = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref")
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def unwrapped(schema: JsonSchema) -> JsonSchema:
    """Remove the wrapping of OpenAI's API, which read as a schema would allow anything."""
    for wrapper in ("json_schema", "schema"):
        if isinstance(schema.get(wrapper), dict):
            schema = schema[wrapper]
    return schema


def target_of(part: JsonSchema, root: JsonSchema) -> Any:
    """What the part's `$ref` leads to within the schema. A part with no such reference is its own target."""
    reference = unquote(str(part.get("$ref")))
    if reference.startswith("#/"):
        return _pointed_at(reference, root)
    if reference.startswith("#") and reference != "#":
        return _anchored(reference[1:], root)
    return part


def _pointed_at(pointer: str, root: JsonSchema) -> Any:
    target: Any = root
    for step in pointer.split("/")[1:]:
        within = dict(zip(map(str, range(len(target))), target, strict=True)) if isinstance(target, list) else target
        target = within.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(within, dict) else None
    return target


def _anchored(name: str, root: JsonSchema) -> JsonSchema | None:
    parts: list[Any] = [root]
    while parts:
        part = parts.pop()
        if isinstance(part, list):
            parts += part
        elif isinstance(part, dict):
            if part.get("$anchor") == name or part.get("$id") == f"#{name}":  # Draft 7 wrote it the second way.
                return part
            parts += part.values()
    return None


def _described(schema: JsonSchema) -> JsonSchema:
    described = target_of(schema, schema)
    return described if isinstance(described, dict) else {}


def properties(schema: JsonSchema) -> JsonSchema:
    found = _described(schema).get("properties")
    return found if isinstance(found, dict) else {}


def required(schema: JsonSchema) -> list[str]:
    found = _described(schema).get("required")
    return list(map(str, found)) if isinstance(found, list) else []


def has_only_properties(schema: JsonSchema) -> bool:
    names = properties(schema).keys()
    return bool(names) and names >= set(required(schema)) and not any(map(schema.get, _OPENINGS))


def alternatives(part: Any, root: JsonSchema, also: tuple[str, ...] = ()) -> Iterator[JsonSchema]:
    """The part itself, and all that it reaches through references, combinations and the keys in `also`."""
    parts, seen = [part], set()
    while parts:
        part = parts.pop()
        if id(part) not in seen and isinstance(part, dict):
            seen.add(id(part))
            parts.append(target_of(part, root))
            parts += [each for key in ("anyOf", "oneOf", "allOf", *also) for each in _listed(part.get(key))]
            yield part


def description_of(part: Any, root: JsonSchema) -> str:
    return next((str(each["description"]) for each in alternatives(part, root) if each.get("description")), "")


class Allowed:
    """The JSON types and fixed values that a part of a schema allows, through any references and alternatives."""

    def __init__(self, part: Any, root: JsonSchema) -> None:
        self.types: set[str] = set()
        self.choices: list[Any] = []
        self.is_open = False  # Whether it allows more than `choices`, true, false and null.
        for each in alternatives(part, root):
            if choices := [each["const"]] if "const" in each else _listed(each.get("enum")):
                self.choices += choices
                self.types |= {_TYPE_NAMES.get(type(choice), "null") for choice in choices}
            else:
                types = set(map(str, _listed(each.get("type"))))
                self.types |= types
                self.is_open |= bool(types - {"boolean", "null"})


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
