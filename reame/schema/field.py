"""One field of an answer, and how a JSON Schema is taken apart into fields."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

from msgspec import Struct, structs

from reame.schema.json_schema import Allowed, JsonSchema, alternatives, description_of, required

# The plural kinds are lists, and "list" is one of anything else. "other" is any further JSON.
Kind = Literal["text", "date", "number", "choice", "texts", "choices", "objects", "list", "other"]
Span = tuple[int, int]

WHOLE = "answer"  # The name of the one field of an answer that is not an object with fixed fields.
DEEPEST, MOST_FIELDS = 8, 256

_ANNOTATIONS = {
    *("title", "description", "default", "examples"),
    *("$comment", "$schema", "$id", "$anchor", "$defs", "definitions"),
}
_OF_OBJECTS = {*_ANNOTATIONS, "type", "properties", "required", "additionalProperties", "$ref", "anyOf"}
_OF_LEAVES = {*_ANNOTATIONS, "type", "enum", "const", "$ref", "anyOf", "items", "maxItems"}
_SCALAR_TYPES = {"string", "boolean", "integer", "number"}


class OptionalParent(NamedTuple):
    """An object within the record that may be null, or else left out."""

    path: tuple[str, ...]
    nullable: bool


class Field(Struct, frozen=True, omit_defaults=True):
    name: str  # A nested field's is dotted, as in `buyer.city`.
    kind: Kind
    choices: tuple[Any, ...] = ()  # Of the value, or of a list's entries. Null is not among them.
    nullable: bool = True
    required: bool = True
    children: tuple[Field, ...] = ()  # The fields of each item, in a list of objects.
    path: tuple[str, ...] = ()  # The keys that lead to it in the record. There are none if it is the whole answer.
    description: str = ""
    is_integer: bool = False
    has_time: bool = False  # It is a text that holds a date and a time.
    max_items: int | None = None
    is_plain: bool = False  # The attributes above say all that its schema does.
    parent: OptionalParent | None = None
    schema: Any = None  # Its part of the JSON Schema.

    @property
    def is_list(self) -> bool:
        return self.kind in ("texts", "choices", "objects", "list")

    @property
    def is_label(self) -> bool:
        return self.kind == "choice" and len(self.choices) > 1

    @property
    def needs_json(self) -> bool:
        """Whether its value has more structure than a line of text can hold."""
        return self.kind in ("choices", "objects", "list", "other")

    @property
    def may_be_absent(self) -> bool:
        return self.parent is not None or self.may_be_empty

    @property
    def may_be_empty(self) -> bool:
        """Whether it may have no value in an object that is there."""
        return self.nullable or not self.required or (self.kind == "texts" and self.is_plain)

    @property
    def meaning(self) -> str:
        return f"{self.name.replace('_', ' ')}: {self.description}".removesuffix(": ")

    def value_in(self, record: Any) -> Any:
        for key in self.path:
            record = record.get(key) if isinstance(record, dict) else None
        return record

    def but(self, **changes: Any) -> Field:
        return structs.replace(self, **changes)


class Guess(NamedTuple):
    """One field's answer."""

    value: Any  # None, or an empty list, is "no value".
    confidence: float
    spans: tuple[Span, ...] = ()  # Where the value, or each entry of a list, stands in the row's text.
    answered_by: str = ""  # The router fills it in.
    # For a list of objects: whether its amounts add up to one in the text, and where each item's values stand.
    adds_up: bool | None = None
    item_spans: tuple[dict[str, tuple[Span, ...]], ...] = ()


def is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def fields_of(schema: JsonSchema) -> list[Field]:
    """The leaves of the schema's nested objects. A schema that cannot be taken apart is one field."""
    leaves = _limited_leaves(schema, schema) or [Field(WHOLE, "other", nullable=False, schema=schema)]
    return [_with_children(field, schema) for field in leaves]


def field_of(part: Any, root: JsonSchema, path: tuple[str, ...] = (), is_required: bool = True) -> Field:
    """A part of the schema as one field, even if it is an object."""
    return _with_children(_leaf(part, root, path, is_required), root)


def _with_children(field: Field, root: JsonSchema) -> Field:
    if field.kind != "objects":
        return field
    children = _limited_leaves(_item_schema(field.schema, root), root)
    if not (children and children[0].path):
        return field.but(kind="list")
    return field.but(children=tuple(children))


def _limited_leaves(part: Any, root: JsonSchema) -> list[Field]:
    """The leaves of a part of the schema. None at all if there are too many, or if two have one name."""
    leaves = list(islice(_leaves(part, root, (), True, None), MOST_FIELDS + 1))
    if len(leaves) > MOST_FIELDS or len({field.name for field in leaves}) < len(leaves):
        return []
    return leaves


def _leaves(
    part: Any, root: JsonSchema, path: tuple[str, ...], is_required: bool, parent: OptionalParent | None
) -> Iterator[Field]:
    types = Allowed(part, root).types
    described = _closed_object(part, root) if types <= {"object", "null"} and len(path) < DEEPEST else None
    is_optional = "null" in types or not is_required
    # A field has one optional parent at most, and the record itself is none.
    if described is None or (is_optional and (parent or not path)):
        yield _leaf(part, root, path, is_required).but(parent=parent)
        return
    if is_optional:
        parent = OptionalParent(path, "null" in types)
    about, needed = description_of(part, root) if path else "", required(described)
    for name, child in described["properties"].items():
        for leaf in _leaves(child, root, (*path, name), name in needed, parent):
            yield leaf.but(description=f"{about}: {leaf.description}".strip(": "))


def _closed_object(part: Any, root: JsonSchema) -> JsonSchema | None:
    """The alternative that lists the part's properties, if there is just one and they are all that it may hold."""
    parts = list(alternatives(part, root))
    objects = [each for each in parts if isinstance(each.get("properties"), dict)]
    if len(objects) != 1 or any(each.keys() - _OF_OBJECTS or each.get("additionalProperties") for each in parts):
        return None
    names = objects[0]["properties"].keys()
    return objects[0] if names and names >= set(required(objects[0])) else None


def _item_schema(part: Any, root: JsonSchema) -> Any:
    items = [each["items"] for each in alternatives(part, root) if "items" in each]
    return items[0] if len(items) == 1 else None


def _leaf(part: Any, root: JsonSchema, path: tuple[str, ...], is_required: bool) -> Field:
    parts, allowed = list(alternatives(part, root)), Allowed(part, root)
    formats = {str(each["format"]) for each in parts if "format" in each}
    keywords = {key for each in parts for key in each}
    kind, choices = _scalar_kind(part, root)
    if kind == "text" and formats == {"date"}:
        kind = "date"
        keywords.remove("format")
    elif allowed.types - {"null"} == {"array"} and not choices:
        item = _item_schema(part, root)
        kind, choices = _list_kind(item, root)
        keywords |= {key for each in alternatives(item, root) for key in each}
    field = Field(
        name=".".join(path) or WHOLE,
        kind=kind,
        choices=tuple(choices),
        nullable="null" in allowed.types,  # An enum that leaves null out rules it out, whatever the type says.
        required=is_required,
        path=path,
        description=description_of(part, root),
        is_integer=allowed.types - {"null"} == {"integer"},
        has_time=kind == "text" and "date-time" in formats,
        max_items=min((each["maxItems"] for each in parts if isinstance(each.get("maxItems"), int)), default=None),
        schema=part,
    )
    lacks_choices = kind == "choice" and not choices
    return field.but(is_plain=keywords <= _OF_LEAVES and not field.needs_json and not lacks_choices)


def _scalar_kind(part: Any, root: JsonSchema) -> tuple[Kind, list[Any]]:
    allowed = Allowed(part, root)
    types, choices = allowed.types - {"null"}, [choice for choice in allowed.choices if choice is not None]
    if types and types <= _SCALAR_TYPES and not allowed.is_open:
        if any("boolean" in (each.get("type") or "") and "enum" not in each for each in alternatives(part, root)):
            choices += [each for each in (True, False) if each not in choices]
        return "choice", choices
    if choices:
        return "other", choices
    if types == {"string"}:
        return "text", []
    if types and types <= {"integer", "number"}:
        return "number", []
    return "other", []


def _list_kind(item: Any, root: JsonSchema) -> tuple[Kind, list[Any]]:
    types = Allowed(item, root).types
    kind, choices = _scalar_kind(item, root)
    if types == {"string"} and kind == "text":
        return "texts", []
    if types == {"string"} and kind == "choice":
        return "choices", choices
    if types <= {"object"} and _closed_object(item, root):
        return "objects", []
    return "list", []
