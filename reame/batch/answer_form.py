"""The fields of an answer as a person fills them in: what each may hold, and what a typed cell means."""

import difflib
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NamedTuple

from reame.batch.cells import cell_of, plain_name
from reame.batch.label_cells import label_set
from reame.batch.spellings import Habits, day_of
from reame.errors import InvalidRequest
from reame.jobs import schema_fields as fields
from reame.jobs.records.quoting import with_nulls
from reame.jobs.spec import JobSpec

Kind = Literal["choice", "choices", "date", "moment", "number", "text", "texts", "json"]
Values = dict[str, Any]

DOUBTFUL = 0.8  # A value with a lower confidence is tinted.
_UNIT = re.compile(r"\W*([A-Z]{2,3})?\W*")
_SHEET_ERROR = re.compile(r"#(NAME\?|N/A|(VALUE|REF|NUM|NULL|DIV/0)!)|###+")
_WHOLE_DATE = re.compile(r"\d{5}$|\w+[-/., ]+\w+[-/., ]+\d+(T|$| )")


class Field(NamedTuple):
    name: str
    kind: Kind
    description: str
    type: fields.FieldType
    item: fields.FieldType  # Of a list's entries.

    @property
    def choices(self) -> list[str]:
        source = self.item if self.kind == "choices" else self.type
        values = [*source.choices, *[True, False] * ("boolean" in source.types)]
        return [*dict.fromkeys(cell_of(value) for value in values if value is not None)]


def _field(name: str, part: Any, root: fields.Schema) -> Field:
    own, parts = fields.FieldType(part, root), list(fields.alternatives(part, root))
    item = fields.FieldType({"anyOf": [each.get("items") for each in parts]}, root)
    types, formats = own.types - {"null"}, [each.get("format") for each in parts]
    kind: Kind = "json"
    if types and not own.is_open:
        kind = "choice"
    elif types == {"string"}:
        kind = "date" if "date" in formats else "moment" if "date-time" in formats else "text"
    elif types and types <= {"number", "integer"}:
        kind = "number"
    elif types == {"array"} and item.types == {"string"}:
        kind = "texts" if item.is_open else "choices"
    description = next((str(each["description"]) for each in parts if "description" in each), "")
    return Field(name, kind, description, own, item)


def _schema_of(spec: JobSpec) -> fields.Schema:
    if spec.schema is not None:
        return with_nulls(spec.schema, spec.quote)
    if spec.kind != "labels":
        return {"type": "string"}
    label = {"enum": list(spec.labels)}
    return {"type": "array", "items": label, "uniqueItems": True} if spec.multi else label


class AnswerForm:
    def __init__(self, spec: JobSpec) -> None:
        """`spec` is checked. An answer that is no record has one field, named as its column is."""
        self._schema = schema = _schema_of(spec)
        self.locale = spec.locale
        only = "label" if spec.kind == "labels" else "answer"
        self.is_record = bool(fields.properties(schema))
        described = fields.properties(schema) or {only: schema}
        self._required = fields.required(schema) if self.is_record else [only]
        self.fields = {name: _field(name, part, schema) for name, part in described.items()}

    def answer(self, values: Values) -> Any:
        """As an example has it. A field that may be left out, but may not be null, is left out."""
        if not self.is_record:
            return values.get(next(iter(self.fields)))
        others = {} if fields.has_only_properties(self._schema) else values
        return {
            name: values[name]
            for name, field in self.fields.items()
            if name in values and (values[name] is not None or name in self._required or "null" in field.type.types)
        } | {name: value for name, value in others.items() if name not in self.fields}

    def corrected(self, values: Values, cells: Mapping[str, str], habits: Habits | None = None) -> Values:
        """`values` with these cells typed over them. Refuses what the job could not have answered."""
        missing = {name: "" for name in self.fields if values.get(name) is None}
        found = values | {name: self.typed(name, cell, habits) for name, cell in {**missing, **cells}.items()}
        self.check(found)
        return found

    def fits(self, values: Values) -> bool:
        return values.keys() >= self.fields.keys() and self.allows(self.answer(values))

    def allows(self, answer: Any) -> bool:
        return bool(self._validator.is_valid(answer))

    def check(self, values: Values) -> None:
        from jsonschema import exceptions

        if (error := exceptions.best_match(self._validator.iter_errors(self.answer(values)))) is None:
            return
        path = list(error.absolute_path)
        name = str(path[0]) if self.is_record and path else None if self.is_record else next(iter(self.fields))
        raise InvalidRequest(f"{name or 'the record'}: {_problem(error, self.fields.get(name or ''))}", name)

    @cached_property
    def _validator(self) -> Any:
        from jsonschema import Draft202012Validator, FormatChecker, validators

        kind = validators.validator_for(self._schema, Draft202012Validator)
        return kind(self._schema, format_checker=FormatChecker(["date"]))

    def typed(self, name: str, cell: str, habits: Habits | None = None) -> Any:
        """What someone who typed or selected this meant. A cell that fits no type stays text, for `check` to refuse."""
        field, cell = self.fields[name], cell.strip()
        if not cell:
            return field.type.value_of("") if name in self._required else None
        if habits and _SHEET_ERROR.fullmatch(cell):
            raise InvalidRequest(f"{name}: {cell} is a spreadsheet's error, and no value.", name)
        if field.kind in ("choices", "texts"):
            items = label_set(cell, field.choices) if field.kind == "choices" or cell[0] == "[" else _entries(cell)
            return [field.item.value_of(item) for item in items]
        if field.kind in ("date", "moment", "number"):
            meanings = self._meanings(field, cell, habits)
            if len(meanings) > 1:
                listed = " or ".join(sorted(map(cell_of, meanings)))
                raise InvalidRequest(f"{name}: {cell!r} may mean {listed}. Write whichever is right.", name)
            if meanings:
                return meanings.pop()
        return field.type.value_of(cell)

    def _meanings(self, field: Field, cell: str, habits: Habits | None) -> set[Any]:
        """A spreadsheet's cell is read as that file spells things, and else as the job reads its documents."""
        from reame.documents import values

        if field.kind == "moment":
            moments = (habits or Habits()).values(cell) if not re.match(r"\d{4}-\d\d-\d\dT.*[Z+-]", cell) else ()
            return {each.isoformat() + "Z" for each in moments if isinstance(each, datetime)}
        is_whole = field.kind == "number" or _WHOLE_DATE.match(cell)
        exact = _exact(field, habits.values(cell)) if habits and is_whole else set()
        if len(exact) == 1 or (exact and not self.locale):
            return exact
        if field.kind == "number" and re.fullmatch(r"-?\d+(\.\d+)?([eE][-+]?\d{1,2})?", cell) and not self.locale:
            return _exact(field, [Decimal(cell)])
        found = (values.dates if field.kind == "date" else values.numbers)(cell, self.locale)
        # A selection may catch a few more words, and the page shows what it made of them. A sheet shows nothing.
        if habits and not all(_UNIT.fullmatch(cell[: each.start] + cell[each.end :]) for each in found):
            return set()
        if field.kind == "date" and len(found) == 1 and not self.locale:
            ways = _exact(field, Habits().values(cell[found[0].start : found[0].end]))
            if len(ways) > 1:
                return ways
        return {_whole(each.value) for each in found}


def _exact(field: Field, meanings: Iterable[Decimal | datetime]) -> set[Any]:
    if field.kind == "number":
        numbers = (each for each in meanings if isinstance(each, Decimal) and each.adjusted() < 300)
        return {int(each) if each == int(each) else float(each) for each in numbers}
    return set(filter(None, map(day_of, meanings)))


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _entries(cell: str) -> list[str]:
    """Free text may hold commas, so they part nothing."""
    return [entry for part in re.split("\n" if "\n" in cell else ";", cell) if (entry := part.strip())]


def _problem(error: Any, field: Field | None) -> str:
    value = error.instance
    if value in (None, "") and field:
        return "it needs a value."
    if field and field.kind in ("choice", "choices") and isinstance(value, str):
        names = {plain_name(choice): choice for choice in field.choices}
        close = difflib.get_close_matches(plain_name(value), names, n=1)
        hint = f"Did you mean {names[close[0]]!r}?" if close else f"They are {', '.join(field.choices)[:300]}."
        return f"{value!r} is not one of the choices. {hint}"
    if field and field.kind == "date" and error.validator in ("format", "anyOf"):
        return f"{value!r} is not a date. Write it like 2024-12-31."
    if field and field.kind == "number" and isinstance(value, str):
        return f"{value!r} is not a number. Write it like 1250.5."
    return f"{error.message[:300]}."
