"""The schema of a job's answers: its fields, how they make up an answer, and whether an answer is valid."""

import difflib
import re
from collections.abc import Mapping
from functools import cache, cached_property, partial
from typing import Any

from reame.errors import InvalidRequest
from reame.schema import json_schema
from reame.schema.cell_text import cell_of, plain_name
from reame.schema.field import WHOLE, Field, field_of, fields_of, is_empty
from reame.schema.json_schema import JsonSchema

Values = dict[str, Any]  # By the names of fields.
LONGEST_MESSAGE = 300


class Schema:
    def __init__(self, described: JsonSchema, whole_name: str = WHOLE) -> None:
        """`whole_name` names the one field of an answer that is not a record."""
        self.json = described
        self._whole_name = whole_name
        self.is_record = bool(json_schema.properties(described))
        # Whether a record may have keys that the schema does not name.
        self.is_open = self.is_record and not json_schema.has_only_properties(described)

    @cached_property
    def fields(self) -> list[Field]:
        """What is answered: the leaves of any nested objects."""
        return [each if each.path else each.but(name=self._whole_name) for each in fields_of(self.json)]

    @cached_property
    def lists(self) -> list[Field]:
        """The fields that are lists of objects."""
        return [field for field in self.fields if field.kind == "objects"]

    @cached_property
    def columns(self) -> dict[str, Field]:
        """What a person sees and corrects: the fields at the top level."""
        if not self.is_record:
            return {self._whole_name: field_of(self.json, self.json).but(name=self._whole_name)}
        needed = json_schema.required(self.json)
        described = json_schema.properties(self.json).items()
        return {name: field_of(part, self.json, (name,), name in needed) for name, part in described}

    def columns_of(self, answer: Any) -> Values:
        """The answer's value for each of `columns`, and any further keys that it has."""
        if not self.is_record:
            return {self._whole_name: answer}
        return dict.fromkeys(self.columns) | (answer if isinstance(answer, dict) else {})

    def from_columns(self, values: Values) -> Any:
        """The inverse of `columns_of`. An empty field that may be left out, but may not be null, is left out."""
        if not self.is_record:
            return values.get(self._whole_name)
        record = {
            name: values[name]
            for name, field in self.columns.items()
            if name in values and (values[name] is not None or field.required or field.nullable)
        }
        if self.is_open:
            record |= {name: value for name, value in values.items() if name not in self.columns}
        return record

    def from_fields(self, values: Mapping[str, Any]) -> Any:
        """The answer, from a value for each of `fields`.

        A field with no value is null, or else an empty list, or else left out. So is an object that has no values.
        """
        filled = {field.parent for field in self.fields if not is_empty(values[field.name])}
        broken = {field.parent for field in self.fields if values[field.name] is None and not field.may_be_empty}
        record: dict[str, Any] = {}
        for field in self.fields:
            path, value = field.path, values[field.name]
            if not path:
                return value
            if field.parent and field.parent not in filled - broken:
                path, value, is_written = field.parent.path, None, field.parent.nullable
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

    def allows(self, answer: Any) -> bool:
        return bool(self._validator.is_valid(answer))

    def allows_columns(self, values: Values) -> bool:
        return values.keys() >= self.columns.keys() and self.allows(self.from_columns(values))

    def allows_part(self, part: Any, value: Any, all_formats: bool = False) -> bool:
        """Whether a part of this schema allows the value.

        Of the string formats only dates are checked, unless `all_formats` asks for all that a grammar enforces.
        """
        checker = _grammar_formats() if all_formats else self._validator.format_checker
        return bool(self._validator.evolve(schema=part, format_checker=checker).is_valid(value))

    def validate(self, answer: Any) -> None:
        """Raise an error that names the field at fault. Its `param` is that field's column."""
        from jsonschema import exceptions

        if (error := exceptions.best_match(self._validator.iter_errors(answer))) is None:
            return
        path = list(map(str, error.absolute_path)) if self.is_record else [self._whole_name]
        column = path[0] if path else None
        problem = _problem(error, self.columns.get(column or ""))
        raise InvalidRequest(f"{'.'.join(path) or 'the record'}: {problem}", column)

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator, FormatChecker, validators  # It is slow to import.
        from referencing import Registry, Resource

        from reame.sampling.validation import pattern_keywords

        kind = validators.extend(validators.validator_for(self.json, Draft202012Validator), pattern_keywords())  # type: ignore[no-untyped-call]
        # By default it would open any file or address that a schema refers to.
        nothing_outside: Registry[Any] = Registry(retrieve=lambda uri: Resource.opaque(True))  # type: ignore[call-arg]
        return kind(self.json, format_checker=FormatChecker(["date"]), registry=nothing_outside)


@cache
def _grammar_formats() -> Any:
    from jsonschema import FormatChecker

    from reame.sampling.patterns import VALUE_FORMATS

    def matches(pattern: str, value: Any) -> bool:
        return not isinstance(value, str) or bool(re.fullmatch(pattern, value))

    checker = FormatChecker(["date", "ipv6"])
    for name, pattern in VALUE_FORMATS.items():
        checker.checks(name)(partial(matches, pattern))
    return checker


def _problem(error: Any, field: Field | None) -> str:
    """The validator's error, in words for the person who typed the value."""
    value, kind = error.instance, field and field.kind
    if field and value in (None, ""):
        return "it needs a value."
    if field and kind in ("choice", "choices") and isinstance(value, str):
        names = {plain_name(cell): cell for cell in map(cell_of, field.choices)}
        close = difflib.get_close_matches(plain_name(value), names, n=1)
        listed = ", ".join(names.values())[:LONGEST_MESSAGE]
        hint = f"Did you mean {names[close[0]]!r}?" if close else f"They are {listed}."
        return f"{value!r} is not one of the choices. {hint}"
    if kind == "date" and error.validator in ("format", "anyOf"):
        return f"{value!r} is not a date. Write it like 2024-12-31."
    if kind == "number" and isinstance(value, str):
        return f"{value!r} is not a number. Write it like 1250.5."
    return f"{error.message[:LONGEST_MESSAGE]}."
