"""A schema as a list of fields: the leaves of its nested objects, each with the kind of value that it holds."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

from reame.jobs import schema_fields
from reame.jobs.schema_fields import FieldType, Schema

Kind = Literal["text", "texts", "date", "number", "label", "other"]
WHOLE = "answer"  # The one field of an answer that is not an object with fixed fields.
DEEPEST, MOST_FIELDS = 8, 256

_ANNOTATIONS = {"title", "description", "default", "examples", "$comment", "$schema", "$id", "$defs", "definitions"}
_OF_OBJECTS = {*_ANNOTATIONS, "type", "properties", "required", "additionalProperties", "$ref", "anyOf"}
_OF_LEAVES = {*_ANNOTATIONS, "type", "enum", "const", "$ref", "anyOf", "items", "maxItems"}


class Holder(NamedTuple):
    """An object within the record that may be null, or else left out."""

    path: tuple[str, ...]
    nullable: bool


class Field(NamedTuple):
    path: tuple[str, ...]  # Empty for the whole answer.
    kind: Kind
    schema: Any
    description: str = ""
    choices: tuple[Any, ...] = ()
    nullable: bool = False
    required: bool = True
    is_plain: bool = False  # Its kind says all that its schema does, but for `most` and `is_integer`.
    most: int | None = None  # Items of a list.
    is_integer: bool = False
    holder: Holder | None = None

    @property
    def name(self) -> str:
        return ".".join(self.path) or WHOLE

    @property
    def may_be_absent(self) -> bool:
        return self.holder is not None or self.may_be_empty

    @property
    def may_be_empty(self) -> bool:
        """In an object that is there."""
        return self.nullable or not self.required or (self.kind == "texts" and self.is_plain)

    @property
    def meaning(self) -> str:
        return f"{self.name.replace('_', ' ')}: {self.description}".removesuffix(": ")

    def value_in(self, record: Any) -> Any:
        for key in self.path:
            record = record.get(key) if isinstance(record, dict) else None
        return record


def fields_of(schema: Schema) -> list[Field]:
    """A schema that cannot be taken apart is one field."""
    fields = list(islice(_within(schema, schema, (), True, None), MOST_FIELDS + 1))
    if len(fields) > MOST_FIELDS or len({field.name for field in fields}) < len(fields):
        return [Field((), "other", schema)]
    return fields


def description_of(part: Any, root: Schema) -> str:
    return next(
        (str(each["description"]) for each in schema_fields.alternatives(part, root) if each.get("description")), ""
    )


def _within(part: Any, root: Schema, path: tuple[str, ...], required: bool, holder: Holder | None) -> Iterator[Field]:
    parts, types = list(schema_fields.alternatives(part, root)), FieldType(part, root).types
    objects = [each for each in parts if isinstance(each.get("properties"), dict)]
    closed = all(each.keys() <= _OF_OBJECTS and not each.get("additionalProperties") for each in parts)
    optional = "null" in types or not required
    if len(objects) == 1 and closed and types <= {"object", "null"} and len(path) < DEEPEST:
        described, needed = objects[0]["properties"], schema_fields.required(objects[0])
        if described and described.keys() >= set(needed) and not (optional and (holder or not path)):
            about = description_of(part, root) if path else ""
            for name, field in described.items():
                own = Holder(path, "null" in types) if optional else holder
                for leaf in _within(field, root, (*path, name), name in needed, own):
                    yield leaf._replace(description=f"{about}: {leaf.description}".strip(": "))
            return
    yield _leaf(part, parts, root, path, required)._replace(holder=holder)


def _leaf(part: Any, parts: list[Schema], root: Schema, path: tuple[str, ...], required: bool) -> Field:
    own = FieldType(part, root)
    types, choices = own.types - {"null"}, [choice for choice in own.choices if choice is not None]
    keywords = {key for each in parts for key in each}
    formats = {str(each["format"]) for each in parts if "format" in each}
    kind: Kind = "other"
    if not own.is_open and types and types <= {"string", "boolean", "integer", "number"}:
        open_boolean = any(each.get("type") and "boolean" in each["type"] and "enum" not in each for each in parts)
        kind, choices = "label", choices + [each for each in (True, False) if open_boolean and each not in choices]
    elif choices:
        choices = []
    elif types == {"string"}:
        kind, keywords = ("date", keywords - {"format"}) if formats == {"date"} else ("text", keywords)
    elif types and types <= {"integer", "number"}:
        kind = "number"
    elif types == {"array"} and len(items := [each["items"] for each in parts if "items" in each]) == 1:
        inner = list(schema_fields.alternatives(items[0], root))
        item = FieldType(items[0], root)
        if item.types == {"string"} and not item.choices:
            kind, keywords = "texts", keywords | {key for each in inner for key in each}
    description = description_of(part, root)
    most = min((each["maxItems"] for each in parts if isinstance(each.get("maxItems"), int)), default=None)
    is_plain = kind != "other" and keywords <= _OF_LEAVES and (kind != "label" or bool(choices))
    # An enum that leaves null out rules it out, whatever the type says.
    return Field(
        path,
        kind,
        part,
        description,
        tuple(choices),
        "null" in own.types,
        required,
        is_plain,
        most,
        types == {"integer"},
    )


def is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def record_of(fields: Sequence[Field], values: Mapping[str, Any]) -> Any:
    """A field with no value is null, or else an empty list, or else left out. So is an object that has none."""
    filled = {field.holder for field in fields if not is_empty(values[field.name])}
    broken = {field.holder for field in fields if values[field.name] is None and not field.may_be_empty}
    record: dict[str, Any] = {}
    for field in fields:
        path, value = field.path, values[field.name]
        if not path:
            return value
        if field.holder and field.holder not in filled - broken:
            path, value, is_written = field.holder.path, None, field.holder.nullable
        else:
            if value is None and field.kind == "texts" and field.required and not field.nullable:
                value = []
            is_written = value is not None or field.nullable or field.required
        within = record
        for key in path[:-1]:
            within = within.setdefault(key, {})
        if is_written:
            within[path[-1]] = value
    return record
