"""The columns that a job adds to a table, and what each answer puts in them."""

from typing import Any

import msgspec

from reame.batch.cells import one_line
from reame.jobs import schema_fields as fields
from reame.jobs.answers import Answer
from reame.jobs.labels.checks import learns
from reame.jobs.spec import JobSpec

CONFIDENCE_DIGITS = 4


class Columns:
    def __init__(self, spec: JobSpec, names_answerer: bool = False) -> None:
        """`spec` is checked. With `names_answerer`, any job says who answered each row."""
        self._spec = spec
        # Each column's name, what it holds, and of which field if it is a record's.
        held: list[tuple[str, str, str | None]] = []
        self.field_count = 0  # So many of the columns, from the first, are named after a schema's fields.
        self.counted: list[int] = []  # The columns that hold labels.
        if spec.schema is not None:
            described = fields.properties(spec.schema)
            for name, field in (described or {"answer": spec.schema}).items():
                self.counted += [len(held)] * fields.FieldType(field, spec.schema).is_label
                held.append((name, "value", name if described else None))
                held += [(f"{name}_confidence", "field_confidence", name)] * spec.confidence
                held += [(f"{name}_source", "sources", name)] * spec.sources
            self.field_count = len(held) if described else 0
            own = ["answer"] * bool(described and not fields.has_only_properties(spec.schema))
        elif spec.kind == "labels":
            own = ["label", "confidence"] + ["answered_by"] * (learns(spec) or names_answerer)
        else:
            own = ["answer"]
        # A bare count, since a spreadsheet reads 2/3 as a date.
        own += ["consensus"] * (spec.best_of is not None)
        self.yielding = 0  # So many of the columns, from the last, give their names up to a schema's fields.
        if spec.schema is not None and spec.edition > 1:
            self.yielding, own = 2, [*own, "confidence", "answered_by"]
        if names_answerer and "answered_by" not in own:
            self.yielding, own = self.yielding + 1, [*own, "answered_by"]
        if spec.docs:
            self.yielding, own = self.yielding + 1, [*own, "sources"]
        self.counted += [len(held) + at for at, name in enumerate(own) if name in ("label", "answered_by")]
        self.held = held + [(name, "value" if name in ("label", "answer") else name, None) for name in own]
        self.names = [name for name, _, _ in self.held]

    def values(self, answer: Answer) -> list[Any]:
        # Raw values keep the digits that the model wrote.
        whole = answer.value if self._spec.schema is None else msgspec.Raw(answer.text)
        record = msgspec.json.decode(answer.text, type=dict[str, msgspec.Raw]) if isinstance(answer.value, dict) else {}

        def value(holds: str, field: str | None) -> Any:
            if holds == "value":
                return whole if field is None else record.get(field)
            if holds == "sources" and field is not None and not isinstance(answer.sources, dict):
                return None
            if holds == "consensus":
                return int(not answer.cut_off) if answer.consensus is None else answer.consensus
            found = getattr(answer, holds) if field is None else (getattr(answer, holds) or {}).get(field)
            return round(found, CONFIDENCE_DIGITS) if isinstance(found, float) else found

        return [value(holds, field) for _, holds, field in self.held]

    def line(self, answer: Answer) -> str:
        """The answer alone, on one line."""
        if self._spec.kind == "text":
            return " ".join(filter(None, answer.text.splitlines()))
        return one_line(answer.text)
