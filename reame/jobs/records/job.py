"""Fill a schema from each text: the extractor gives the fields that it is sure of, and the model the rest."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from reame.errors import ContextOverflow
from reame.jobs import schema_fields
from reame.jobs.answers import Answer, Answerer
from reame.jobs.fitted import Conversation, FittedJob
from reame.jobs.host import JobHost
from reame.jobs.prompt import Segments, cell_holding
from reame.jobs.records import confidence
from reame.jobs.records.fields import Field, fields_of, is_empty, record_of
from reame.jobs.records.forms import Reading
from reame.jobs.records.learning import FEWEST_EXAMPLES, MOST_SHOWN, Learner, Verdict
from reame.jobs.records.line_prompt import LESSONS_TEXT
from reame.jobs.records.model import RecordModel
from reame.jobs.records.places import Sources
from reame.jobs.records.quoting import with_nulls
from reame.jobs.runner import Steps
from reame.jobs.spec import JobSpec
from reame.learning.extraction import Cell
from reame.service.events import Caller

PREDICTED_AT_ONCE = 16
# Where the extractor is sure of no field, the text is unlike the examples. The model may be only so much surer.
MOST_ABOVE_EXTRACTOR = 0.4


class RecordJob(FittedJob):
    def __init__(self, service: JobHost, spec: JobSpec, caller: Caller, conversation: Conversation) -> None:
        super().__init__(service, spec)
        self._schema = with_nulls(spec.schema or {}, spec.quote, spec.keeps_to_schema)
        self._fields = fields_of(self._schema)
        self._verdicts: dict[str, Verdict] = {}
        scope, examples = service.scope_of(conversation.body, caller), spec.examples
        self._learner = learner = Learner(service, spec, self._fields, conversation, caller) if self._learns() else None
        # The others are held back, to compare the model with the extractor.
        showable = examples[: min(len(examples) // 2, MOST_SHOWN)] if learner else examples
        self._model = RecordModel(service, spec, conversation, scope, showable, learner.copied if learner else ())
        shown = examples if spec.nearest else self._model.shown
        self._prompt_text = json.dumps([self._schema, *(each.answer for each in shown)], ensure_ascii=False)
        self._prompt_text += LESSONS_TEXT * (not shown)
        if learner:
            self._verdicts, failure = learner.verdicts(self._model, self._model_confidence, caller)
            self.report["fields"] = learner.report(self._verdicts)
            self.report["notes"] += learner.warnings()
            if failure:
                self.report["notes"].append(f"The model could not be tried on some of the examples. {failure}")

    def _learns(self) -> bool:
        spec = self.spec
        if not spec.examples or spec.edition < 2 or spec.answer_with == "model":
            return False
        if all(field.kind == "other" for field in self._fields):
            reason = "No field of this schema is a text, a list of texts, a date, a number or a choice"
        elif len(spec.examples) < FEWEST_EXAMPLES and not spec.answer_with:
            reason = f"It takes {FEWEST_EXAMPLES} examples to test an extractor, and there are {len(spec.examples)}"
        else:
            return True
        self.report["notes"].append(f"{reason}, so the model answers every field.")
        return False

    def tokens_of(self, row: Segments, caller: Caller) -> list[int]:
        return self._model.tokens_of(row)

    def _begin(self, rows: Sequence[Segments], caller: Caller) -> Iterator[Steps[Answer]]:
        for start in range(0, len(rows), PREDICTED_AT_ONCE):
            some = rows[start : start + PREDICTED_AT_ONCE]
            found: list[dict[str, Cell]] = [{}] * len(some)
            if self._learner:
                found = self._learner.trained.extractor.predict(["".join(row) for row in some], self.service.embedder)
            yield from (self._answer(row, cells, caller) for row, cells in zip(some, found, strict=True))

    def _answer(self, row: Segments, found: dict[str, Cell], caller: Caller) -> Steps[Answer]:
        text = "".join(row)
        usable = {each.name: cell for each in self._fields if (cell := self._usable(each, found.get(each.name), row))}
        settled = {name: cell for name, cell in usable.items() if cell.confidence >= self._verdicts[name].threshold}
        if len(settled) == len(self._fields):
            return self._assembled(row, settled, "extractor")
        try:
            reading = yield from self._model.read(row, {name: cell.value for name, cell in settled.items()}, caller)
        except ContextOverflow:
            if len(usable) < len(self._fields):
                raise
            return self._assembled(row, usable, "extractor")
        most = MOST_ABOVE_EXTRACTOR + max((cell.confidence for cell in found.values()), default=1.0)
        cells = {
            each.name: settled.get(each.name)
            or Cell(reading.values[each.name], min(most, self._model_confidence(reading, text, each)))
            for each in self._fields
        }
        return self._assembled(row, cells, "both" if settled else "model", reading)

    def _usable(self, field: Field, cell: Cell | None, row: Segments) -> Cell | None:
        """The extractor's cell as the schema wants it, if it can be."""
        if cell is None:
            return None
        if is_empty(cell.value):
            if self._learner and field.name in self._learner.blankable:
                return cell._replace(value="")
            allowed = field.is_plain or schema_fields.fits(cell.value, field.schema, self._schema)
            if allowed and cell.value is not None:
                return cell
            return cell._replace(value=None) if field.may_be_absent else None
        value = cell.value[: field.most] if field.kind == "texts" else cell.value
        if field.is_integer and field.kind == "number":
            if not float(value).is_integer():
                return None
            value = int(value)
        if field.name in self.spec.quote:
            if not (cell.spans and all(cell_holding(row, *span) for span in cell.spans)):
                return None
            words = ["".join(row)[start:end] for start, end in cell.spans]
            value = {"text": words[0], "texts": words[: field.most]}.get(field.kind, value)
        fits = field.is_plain or schema_fields.fits(value, field.schema, self._schema, formats=True)
        return cell._replace(value=value) if fits else None

    def _model_confidence(self, reading: Reading, text: str, field: Field) -> float:
        probability = reading.probability_of(field)
        if self.spec.edition < 2:
            return probability
        shift = self._verdicts.get(field.name, Verdict()).shift
        value = reading.values[field.name]
        return confidence.of_value(field, value, probability, text, self._prompt_text, self.spec.locale, shift)

    def _assembled(
        self, row: Segments, cells: dict[str, Cell], who: Answerer, reading: Reading | None = None
    ) -> Answer:
        reading = reading or Reading({}, {})
        if who == "model" and reading.written:
            record, written = json.loads(reading.written), reading.written
        else:
            record = record_of(self._fields, {name: cell.value for name, cell in cells.items()})
            written = json.dumps(record, ensure_ascii=False)
        # A schema that is not taken apart into fields still has a probability for each of its keys.
        by_field = {} if self._fields[0].path else dict(reading.probabilities)
        for field in self._fields:
            if field.path or not isinstance(record, dict):
                name = field.path[0] if field.path else field.name
                by_field[name] = (by_field.get(name, 1.0) if field.path else 1.0) * cells[field.name].confidence
        sources = self._sources(row, record, cells, reading) if self.spec.sources else None
        sure = math.prod(cell.confidence for cell in cells.values())
        return Answer(record, sure, who, sources, by_field, None, reading.consensus, False, written, reading.tokens)

    def _sources(self, row: Segments, record: Any, cells: dict[str, Cell], reading: Reading) -> dict[str, Any]:
        places = Sources(row, self.prompt.columns, self.spec.locale, reading.passages)
        named = record if isinstance(record, dict) else {self._fields[0].name: record}
        return {name: places.of(value, cells[name].spans if name in cells else ()) for name, value in named.items()}

    def _as_given(self, row: Segments, value: Any) -> Answer:
        names = [*schema_fields.properties(self._schema)] or [self._fields[0].name]
        sources = self._sources(row, value, {}, Reading({}, {})) if self.spec.sources else None
        return Answer(
            value, 1.0, "person", sources, dict.fromkeys(names, 1.0), written=json.dumps(value, ensure_ascii=False)
        )
