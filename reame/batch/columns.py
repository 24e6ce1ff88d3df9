"""The columns that a job adds to a table, and what each answer puts in them."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from reame.batch import results
from reame.jobs.answers import ADDS_UP, Answer
from reame.jobs.label_checks import learns, names_often_answer
from reame.jobs.spec import LABEL, JobSpec
from reame.schema.cell_text import cell_of, plain_name, to_json
from reame.schema.field import WHOLE, Field
from reame.schema.validate import Schema
from reame.tables.cells import PREFIX
from reame.tables.writers.rows import AddedColumn, OutputRow

log = logging.getLogger(__name__)

DOUBTFUL = 0.8  # A value with a lower confidence is tinted.

_RAW_RECORD = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Column(NamedTuple):
    name: str
    holds: str  # An attribute of `Answer`.
    field: str | None = None  # For a column about one field of a record.


def wanted_columns(spec: JobSpec, schema: Schema, has_checked_rows: bool = False) -> list[Column]:
    """The columns that a job adds, under the names that they get if the input has not taken those."""
    if spec.kind == "records":
        columns = []
        for name in schema.columns:
            columns.append(Column(name, "value", name if schema.is_record else None))
            columns += [Column(each.name + ADDS_UP, "adds_up", each.name) for each in _lists_in(schema, name)]
            if spec.confidence:
                columns.append(Column(f"{name}_confidence", "field_confidence", name))
            if spec.sources:
                columns.append(Column(f"{name}_source", "sources", name))
        if schema.is_open:
            columns.append(Column(WHOLE, "value"))
    else:
        columns = [Column(LABEL if spec.kind == "labels" else WHOLE, "value")]
    # A label's confidence stands next to it, and a record's after the consensus.
    details = ["confidence", "answered_by", "consensus"]
    if spec.kind != "labels":
        details = ["consensus", "confidence", "answered_by"]
    has_several_answerers = spec.kind == "records" or bool(spec.docs) or learns(spec) or names_often_answer(spec)
    is_wanted = {
        "confidence": spec.kind != "text" or bool(spec.docs),
        "answered_by": has_several_answerers or has_checked_rows,
        "consensus": spec.best_of is not None,
        "sources": bool(spec.docs),
        "error": True,
    }
    return columns + [Column(name, name) for name in (*details, "sources", "error") if is_wanted[name]]


def _lists_in(schema: Schema, column: str) -> list[Field]:
    return [field for field in schema.lists if not field.path or field.path[0] == column]


def with_free_names(columns: list[Column], existing: Iterable[str]) -> list[Column]:
    """Prefix each name that is taken. A schema's fields give way only to `answer`, `consensus` and `error`."""
    taken, renamed = set(map(plain_name, existing)), {}

    def goes_first(column: Column) -> bool:
        return column.field is None and column.holds in ("value", "consensus", "error")

    for column in sorted(columns, key=goes_first, reverse=True):
        name = column.name
        while plain_name(name) in taken:
            name = PREFIX + name
        taken.add(plain_name(name))
        if name != column.name:
            log.info("there is a column %r already, so the new one is %r", column.name, name)
        renamed[column] = column._replace(name=name)
    return [renamed[column] for column in columns]


class Columns:
    def __init__(self, columns: Sequence[Column], schema: Schema) -> None:
        self.all = list(columns)
        self.names = [column.name for column in columns]
        values = {column.field: at for at, column in enumerate(columns) if column.holds == "value"}
        # Where each of the schema's columns is.
        self.places = {name: values[name if schema.is_record else None] for name in schema.columns}
        self.whole_answer = values.get(None) if schema.is_record else None
        self.answered_by = next((at for at, column in enumerate(columns) if column.holds == "answered_by"), None)
        self._fields = {at: schema.columns[name] for name, at in self.places.items()}
        self._lists = {at: _lists_in(schema, name) for name, at in self.places.items()}
        self._counted = [at for at, field in self._fields.items() if _holds_labels(field)]
        if self.answered_by is not None:
            self._counted.append(self.answered_by)

    @property
    def for_writer(self) -> list[AddedColumn]:
        return [AddedColumn(name, self._fields.get(at), self._lists.get(at, ())) for at, name in enumerate(self.names)]

    def values(self, answer: Answer) -> list[Any]:
        """A value for each column. Some are raw JSON, which keeps the digits that the model wrote."""
        record = _RAW_RECORD.decode(answer.text) if isinstance(answer.value, dict) else {}
        return [_value(column, answer, record) for column in self.all]

    def cells(self, answer: Answer) -> list[str]:
        return list(map(cell_of, self.values(answer)))

    def output_row(self, copied: str, result: str | None) -> OutputRow:
        """Join what the writer copied of an input row with the result that the journal has for it."""
        if not result:
            return OutputRow(copied)
        answer = results.load(result)
        by_field = answer.field_confidence or {}
        overall = 0.0 if answer.answered_by is None and answer.error else answer.confidence
        confidences = {at: by_field.get(field.name, overall) for at, field in self._fields.items()}
        doubtful = [at for at, each in confidences.items() if each is not None and each < DOUBTFUL]
        return OutputRow(copied, to_json(self.values(answer)), doubtful)

    def labels_in(self, result: str) -> Iterator[tuple[str, str]]:
        """Each label that the row was given, after its column's name."""
        if not self._counted:
            return
        answer = results.load(result)
        record = answer.value if isinstance(answer.value, dict) else {}
        for column in (self.all[at] for at in self._counted):
            value = record.get(column.field) if column.field else getattr(answer, column.holds)
            for label in value if isinstance(value, list) else [value]:
                yield column.name, cell_of(label) or "(none)"


def _holds_labels(field: Field) -> bool:
    return field.is_label or (field.name == LABEL and not field.path)


def _value(column: Column, answer: Answer, record: dict[str, msgspec.Raw]) -> Any:
    match column.holds, column.field:
        case "value", None:
            return msgspec.Raw(answer.written) if answer.written else answer.value
        case "value", str(field):
            return record.get(field)
        case "error", _:
            return " ".join(filter(None, [answer.error, answer.warning])) or None
        case "consensus", _ if answer.consensus is None and answer.answered_by not in (None, "person"):
            return int(not answer.cut_off)  # A bare count, since a spreadsheet reads 2/3 as a date.
        case holds, None:
            return getattr(answer, holds)
    by_field = getattr(answer, column.holds)
    return by_field.get(column.field) if isinstance(by_field, dict) else None
