"""Read an answer and its truth as values. An output may come without its schema, so the answers tell their kind."""

import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from reame.schema.cells import CellReader
from reame.schema.field import Field, Kind
from reame.schema.label_cells import label_set
from reame.schema.spellings import CURRENCY, CellConventions, leading_zeros, number_readings

_DATE = re.compile(r"\d{4}-\d\d-\d\d(T00:00:00)?")
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ?")


class ColumnValues:
    def __init__(self, name: str) -> None:
        self._name = name
        self._conventions = CellConventions(expects_points=True)
        self._truths = CellReader(conventions=self._conventions)
        self._answers = CellReader(conventions=CellConventions(expects_points=True))
        self._fields = Counter[Field]()

    def note(self, truth: str, answer: str) -> None:
        """Call this for every row before the first `read`."""
        self._conventions.note(truth)
        if answer:
            self._fields[self._field_of(answer)] += 1

    def read(self, truth: str, answer: str, text: str) -> tuple[Field, list[Any], list[Any]]:
        """The field, its true values and its given ones: a list's entries, or one value, or none.

        Raises InvalidRequest for a truth that cannot be read, such as a date that nothing settles.
        """
        field = self._field_of(answer) if answer or not self._fields else self._fields.most_common(1)[0][0]
        if field.is_list:
            return field, _entries(truth), _entries(answer)
        is_code = leading_zeros(truth) != leading_zeros(answer)
        if field.kind == "number" and (is_code or len({*CURRENCY.findall(truth + answer)}) > 1):
            field = field.but(kind="text")
        true = [self._truths.read(field, truth, text)] if truth else []
        return field, true, [self._answers.read(field, answer)] if answer else []

    def _field_of(self, answer: str) -> Field:
        if answer.lower() in ("true", "false"):
            return Field(self._name, "choice", (True, False))
        if _DATE_AND_TIME.fullmatch(answer) and not _DATE.fullmatch(answer):
            return Field(self._name, "text", has_time=True)
        kind: Kind = "text"
        if answer.startswith(("[", "{")):
            kind = "list" if answer.startswith("[") else "other"
        elif _DATE.fullmatch(answer):
            kind = "date"
        elif number_readings(answer):
            kind = "number"
        return Field(self._name, kind)


def _entries(cell: str) -> list[Any]:
    """`5` in a typed list is the same as 5 in a JSON one."""
    return list(map(_json_or_text, label_set(cell)))


def _json_or_text(entry: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(entry)
    return entry
