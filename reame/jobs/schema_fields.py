"""A schema's fields: which there are, and what they may hold."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any
from urllib.parse import unquote

import msgspec

Schema = dict[str, Any]

# With any of these, a schema's `properties` may not be all that an answer holds.
_OPENINGS = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref")
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def unwrapped(schema: Schema) -> Schema:
    """Without the wrapping of OpenAI's API, which read as a schema would allow anything."""
    for wrapper in ("json_schema", "schema"):
        if isinstance(schema.get(wrapper), dict):
            schema = schema[wrapper]
    return schema


def target_of(part: Schema, root: Schema) -> Any:
    reference = str(part.get("$ref"))
    if not reference.startswith("#/"):
        return part
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        within = dict(zip(map(str, range(len(target))), target, strict=True)) if isinstance(target, list) else target
        target = within.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(within, dict) else None
    return target


def _described(schema: Schema) -> Schema:
    described = target_of(schema, schema)
    return described if isinstance(described, dict) else {}


def properties(schema: Schema) -> Schema:
    found = _described(schema).get("properties")
    return found if isinstance(found, dict) else {}


def required(schema: Schema) -> list[str]:
    found = _described(schema).get("required")
    return list(map(str, found)) if isinstance(found, list) else []


def has_only_properties(schema: Schema) -> bool:
    names = properties(schema).keys()
    return bool(names) and names >= set(required(schema)) and not any(map(schema.get, _OPENINGS))


def alternatives(field: Any, root: Schema, also: tuple[str, ...] = ()) -> Iterator[Schema]:
    """The field's own schema, and all that it reaches through references, combinations and the keys in `also`."""
    parts, seen = [field], set()
    while parts:
        part = parts.pop()
        if id(part) not in seen and isinstance(part, dict):
            seen.add(id(part))
            parts.append(target_of(part, root))
            parts += [each for key in ("anyOf", "oneOf", "allOf", *also) for each in _listed(part.get(key))]
            yield part


def validator_of(schema: Schema) -> Any:
    from jsonschema import Draft202012Validator, FormatChecker, validators  # It is slow to import.
    from referencing import Registry, Resource

    from reame.sampling.validation import pattern_keywords

    kind = validators.extend(validators.validator_for(schema, Draft202012Validator), pattern_keywords())  # type: ignore[no-untyped-call]
    # By default it would open any file or address that a request's schema refers to.
    nothing_outside: Registry[Any] = Registry(retrieve=lambda uri: Resource.opaque(True))  # type: ignore[call-arg]
    return kind(schema, format_checker=FormatChecker(["date"]), registry=nothing_outside)


def fits(value: Any, field: Any, root: Schema, formats: bool = False) -> bool:
    """With `formats`, it checks those that a grammar would hold the model to, and not just dates."""
    more = {"format_checker": _format_checker()} if formats else {}
    return bool(validator_of(root).evolve(schema=field, **more).is_valid(value))


@cache
def _format_checker() -> Any:
    from jsonschema import FormatChecker

    from reame.sampling.patterns import VALUE_FORMATS

    def matches(pattern: str, value: Any) -> bool:
        return not isinstance(value, str) or bool(re.fullmatch(pattern, value))

    checker = FormatChecker(["date", "ipv6"])
    for name, pattern in VALUE_FORMATS.items():
        checker.checks(name)(partial(matches, pattern))
    return checker


class FieldType:
    """The JSON types and fixed values that a field allows, through any references and alternatives."""

    def __init__(self, field: Any, root: Schema) -> None:
        self.types: set[str] = set()
        self.choices: list[Any] = []
        self.is_open = False  # Whether it allows more than `choices`, true, false and null.
        for part in alternatives(field, root):
            if choices := [part["const"]] if "const" in part else _listed(part.get("enum")):
                self.choices += choices
                self.types |= {_TYPE_NAMES.get(type(choice), "null") for choice in choices}
            else:
                types = set(map(str, _listed(part.get("type"))))
                self.types |= types
                self.is_open |= bool(types - {"boolean", "null"})

    @property
    def is_label(self) -> bool:
        return not self.is_open and (len(self.choices) > 1 or "boolean" in self.types)

    def value_of(self, cell: str) -> Any:
        """What someone who typed this cell meant. A cell that fits no type stays text, for the schema to refuse."""
        if not cell and (not self.types or "null" in self.types):
            return None
        texts = [choice for choice in self.choices if isinstance(choice, str)]
        if alike := [text for text in texts if text == cell] or [
            text for text in texts if text.lower() == cell.lower()
        ]:
            return alike[0]
        if "string" in self.types and self.types <= {"string", "null"}:
            return cell
        if "boolean" in self.types and cell.lower() in ("true", "false", "yes", "no"):
            return cell.lower() in ("true", "yes")
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(cell)
            whole = isinstance(value, float) and value.is_integer() and "number" not in self.types
            return int(value) if whole else value
        return [] if "array" in self.types and not cell else cell


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
