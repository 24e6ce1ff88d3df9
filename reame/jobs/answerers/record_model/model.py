"""Ask the language model for a record: with which examples, and about which parts of the text."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from reame.documents import passages, values
from reame.errors import ContextOverflow
from reame.jobs.answerer import OpenRow, Proposal
from reame.jobs.answerers.label_model.prompt import MOST_EXAMPLE_TOKENS, TURN_TOKENS
from reame.jobs.answerers.record_model import confidence, line_form, parts, text_cleanup
from reame.jobs.answerers.record_model.forms import Form, JsonForm, ModelRecord
from reame.jobs.answerers.record_model.line_prompt import LESSONS_TEXT
from reame.jobs.prompt import Segments, cells_before_question, longest_cell, with_cell, with_each_cell
from reame.jobs.runner import Steps
from reame.jobs.sources import places_of
from reame.jobs.spec import Example
from reame.jobs.task import Task
from reame.learning import locator
from reame.learning.examples import choose
from reame.learning.extraction.captions import Captions
from reame.learning.extraction.confidence import DOUBTED
from reame.learning.extraction.page import pages_of
from reame.schema import quoted
from reame.schema.field import Field, Guess, is_empty
from reame.schema.validate import Schema
from reame.service.events import Caller
from reame.text.template import Message

MOST_SHOWN = 12  # The first so many, so that the model's prompt and its stored answers hold as examples are added.
MOST_READ_FOR_CAPTIONS = 50
USUAL_ANSWER_TOKENS = 512
TOO_LONG = "Have the model read only the likely parts with `passages`, or all of it in parts with `split`."


class RecordModel:
    name = "model"

    def __init__(self, task: Task) -> None:
        self._task = task
        self._service = service = task.service
        self._spec = task.spec
        self._conversation = task.conversation
        self._schema = task.schema
        self._fields = task.schema.fields
        self._showable: Sequence[Example] = task.spec.examples
        self._copied: Sequence[str] = ()
        self._form = self._form_of(self._schema)
        self._embed = passages.Memo(lambda texts: service.embedder.embed(texts))
        self.thresholds = {field.name: 0.0 for field in self._fields}
        self.report: dict[str, Any] = {"notes": []}
        self.shifts: dict[str, float] = {}  # Of each field's confidence in log odds, as measured on the examples.

    def hold_back_examples(self, copied: Sequence[str]) -> None:
        """Keep most examples out of the prompt, to test the model on. Call this before anything is asked.

        The examples have shown that the `copied` fields stand in their texts.
        """
        examples = self._spec.examples
        self._showable, self._copied = examples[: min(len(examples) // 2, MOST_SHOWN)], copied
        self._form = self._form_of(self._schema)

    @property
    def _budget(self) -> int:
        return min(MOST_EXAMPLE_TOKENS, self._service.engine.context_limit // 3)

    @cached_property
    def shown(self) -> list[Example]:
        """The examples in every row's prompt."""
        return [] if self._spec.nearest else choose(self._showable, self._group_of, self._cost_of, self._budget)

    @cached_property
    def _excerpts(self) -> list[Example]:
        return list(map(self._as_shown, self.shown))

    @cached_property
    def _prompt_text(self) -> str:
        """All in the prompt that the model could copy, and pass off as a value."""
        shown = self._spec.examples if self._spec.nearest else self.shown
        text = json.dumps([self._schema.json, *(each.answer for each in shown)], ensure_ascii=False)
        return text if shown else text + LESSONS_TEXT

    def _form_of(self, schema: Schema) -> Form:
        service, spec, (body, earlier) = self._service, self._spec, self._conversation
        if not earlier and line_form.suits(spec, schema.fields, body):
            return line_form.LineForm(service, spec, schema.fields, body, self._copied)
        return JsonForm(service, spec, schema, body)

    @cached_property
    def _form_of_parts(self) -> Form:
        """The form for one part of a split text, in which every field may be null."""
        described = self._schema.json
        for field in self._fields:
            if field.path and not field.may_be_absent:
                described = quoted.with_field(described, field.name, quoted.nullable)
        return self._form_of(Schema(described))

    def answer(self, rows: Sequence[OpenRow], caller: Caller) -> Iterable[Steps[Proposal]]:
        return (self._propose(row, caller) for row in rows)

    def _propose(self, row: OpenRow, caller: Caller) -> Steps[Proposal]:
        settled = {name: guess.value for name, guess in row.settled.items()}
        record = self._with_settled_dates((yield from self._read(row.segments, settled, caller)), row.text)
        return Proposal(
            {field.name: self._guess(field, record, row.text) for field in self._fields if field.name not in settled},
            tokens=record.tokens,
            consensus=record.consensus,
            written=record.written,
            key_confidence=record.probabilities,
            passages=record.passages,
        )

    def _with_settled_dates(self, record: ModelRecord, text: str) -> ModelRecord:
        """Correct the order of day and month. The model converts 03/04/25 without the locale or the other rows."""
        changed = {}
        for field in self._fields:
            if field.kind == "date" and isinstance(date := record.values[field.name], str):
                settled = values.as_settled(text, date, self._spec.locale, self._spec.date_order)
                if settled != date:
                    changed[field.name] = settled
        return record._replace(values=record.values | changed, written=None) if changed else record

    def _guess(self, field: Field, record: ModelRecord, text: str) -> Guess:
        value, probability, shift = (
            record.values[field.name],
            record.probability_of(field),
            self.shifts.get(field.name, 0.0),
        )
        sure = confidence.of_value(field, value, probability, text, self._prompt_text, self._spec.locale, shift)
        if not self._spec.examples and [each for each in self._fields if each.kind == "date"] == [field]:
            sure = max(sure, confidence.of_only_date(value, text, self._spec.locale))
        return Guess(value, DOUBTED if sure > DOUBTED and self._is_doubted(field, value, text) else sure)

    def _is_doubted(self, field: Field, value: Any, text: str) -> bool:
        """Whether the examples' values follow a caption that this text has, and this value does not."""
        if not (self._spec.examples and self._captions[field.name].own):
            return False
        return self._captions[field.name].doubt(next(pages_of(text)), value, self._spec.locale)

    @cached_property
    def _captions(self) -> dict[str, Captions]:
        examples, locale = self._spec.examples[-MOST_READ_FOR_CAPTIONS:], self._spec.locale
        pages = [next(pages_of(example.text)) for example in examples]
        return {
            field.name: Captions.learn(field, pages, [field.value_in(each.answer) for each in examples], locale)
            for field in self._fields
        }

    def _read(self, row: Segments, settled: Mapping[str, Any], caller: Caller) -> Steps[ModelRecord]:
        """The `settled` fields are filled in for the model."""
        examples = self._nearest("".join(row), caller) if self._spec.nearest else self._excerpts
        spans: list[passages.Span] = []
        if self._spec.passages:
            spans = self._passages(row, [field for field in self._fields if field.name not in settled])
            row = with_cell(row, at := longest_cell(row), passages.excerpt(row[at], spans))
        if self._spec.split and len(pieces := self._split(row, examples)) > 1:
            return (yield from self._read_parts(pieces, examples, settled, caller))
        try:
            record = yield from self._ask(self._form, examples, row, settled, caller)
        except ContextOverflow as error:
            advice = "Lower `passages`, or raise model.context_length." if self._spec.passages else TOO_LONG
            raise ContextOverflow(error.limit, error.tokens, error.counted_all, advice) from None
        return record._replace(passages=spans)

    def tokens_of(self, row: Segments, caller: Caller) -> list[int]:
        return self._tokens(self._form, self._excerpts, row)

    def _tokens(self, form: Form, examples: Sequence[Example], row: Segments) -> list[int]:
        messages = self._messages(form, examples, row)
        return self._service.prompter.chat_tokens(form.body_for(messages), messages)

    def _messages(self, form: Form, examples: Sequence[Example], row: Segments) -> list[Message]:
        if self._unwraps(form):
            row = with_each_cell(row, text_cleanup.unwrapped)
        return form.messages(examples, self._conversation.earlier, "".join(row), self._asked_about(row) is not None)

    def _asked_about(self, row: Segments) -> list[str] | None:
        """The row's texts without its question, if it has one and the record is one text. A model would quote it."""
        is_answer = [field.kind for field in self._fields] == ["text"]
        return cells_before_question(row) if is_answer else None

    def _unwraps(self, form: Form) -> bool:
        """Examples teach where a value ends, and a list's items may be parted by nothing but their lines."""
        spec = self._spec
        if spec.examples or any(field.kind == "texts" or field.needs_json for field in self._fields):
            return False
        return bool(spec.quote) or isinstance(form, line_form.LineForm)

    def _ask(
        self, form: Form, examples: Sequence[Example], row: Segments, settled: Mapping[str, Any], caller: Caller
    ) -> Steps[ModelRecord]:
        if not self._spec.examples and text_cleanup.date_header_could_mislead(self._fields):
            row = with_each_cell(row, lambda cell: text_cleanup.without_date_header(cell, self._spec.locale))
        return form.ask(self._messages(form, examples, row), self._asked_about(row) or row[1::2], settled, caller)

    def _split(self, row: Segments, examples: Sequence[Example]) -> list[parts.Part]:
        service, form = self._service, self._form_of_parts
        limit = service.engine.context_limit

        def room_beside(others: Segments) -> int:
            used = self._tokens(form, examples, others)
            return limit - len(used) - (form.body.max_tokens or min(USUAL_ANSWER_TOKENS, limit // 4))

        return list(parts.split(row, service.engine.vocab, room_beside))

    def _read_parts(
        self, pieces: list[parts.Part], examples: Sequence[Example], settled: Mapping[str, Any], caller: Caller
    ) -> Steps[ModelRecord]:
        records = []
        for piece in pieces:
            records.append((yield from self._ask(self._form_of_parts, examples, piece.row, settled, caller)))
        merged = parts.merge(pieces, records, self._fields, self._schema.json)
        lacking = [each.name for each in self._fields if merged.values[each.name] is None and not each.may_be_absent]
        if lacking:  # The schema wants a value all the same.
            found = {name: value for name, value in merged.values.items() if name not in lacking}
            forced = yield from self._ask(self._form, examples, pieces[0].row, found, caller)
            merged.values.update({name: forced.values[name] for name in lacking})
            merged.probabilities.update(dict.fromkeys(lacking, 0.0))
            merged = merged._replace(tokens=merged.tokens.plus(forced.tokens))
        return merged

    def _passages(self, row: Segments, fields: Sequence[Field]) -> list[passages.Span]:
        """Choose the passages to read: by a question in another cell if there is one, and otherwise by each field."""
        at, count = longest_cell(row), self._spec.passages or 0
        others = with_cell(row, at, "")
        if question := " ".join(others[1::2]).strip():
            return passages.best(row[at], [question], count, self._embed)[0]
        if self._spec.examples:
            found = [*self._locator.best(row[at], [field.name for field in fields], count, self._embed).values()]
        else:
            found = passages.best(row[at], [f"{each.meaning} {''.join(others)}" for each in fields], count, self._embed)
        return [span for spans in found for span in spans]

    @cached_property
    def _locator(self) -> locator.Locator:
        spec, examples = self._spec, self._spec.examples[: locator.MAX_EXAMPLES]
        meanings = {field.name: field.meaning for field in self._fields}

        def train() -> locator.Locator:
            spans = {
                field.name: [places_of(field.value_in(each.answer), each.text, spec.locale) for each in examples]
                for field in self._fields
            }
            return locator.train([each.text for each in examples], spans, meanings)

        facts = "locator", locator.VERSION, meanings, spec.locale, [(each.text, each.answer) for each in examples]
        return self._task.remembered(locator.Locator, facts, train)

    def _as_shown(self, example: Example) -> Example:
        if not self._spec.passages:
            return example
        return example._replace(
            text=passages.excerpt(example.text, self._passages(["", example.text, ""], self._fields))
        )

    def _group_of(self, example: Example) -> Hashable:
        """Examples are balanced over the first field that is a label, or else over which fields they leave empty."""
        for field in self._fields:
            if field.is_label and len(field.path) < 2:
                return json.dumps(field.value_in(example.answer))
        answer = example.answer if isinstance(example.answer, dict) else {}
        return tuple(name for name, value in answer.items() if is_empty(value))

    def _cost_of(self, example: Example) -> int:
        shown = self._as_shown(example)
        return len(self._service.engine.vocab.tokenize(shown.text + self._form.written(shown))) + TURN_TOKENS

    @cached_property
    def _vectors(self) -> Any:
        return self._service.embedder.embed([example.text for example in self._spec.examples])

    def _nearest(self, text: str, caller: Caller) -> list[Example]:
        """The most similar comes last, next to the text. An example that is being tested is not shown its answer."""
        [vector], chosen, budget = self._service.embedder.embed([text], caller.abandoned), [], self._budget
        ranked = (self._spec.examples[row] for row in np.argsort(-(self._vectors @ vector), kind="stable").tolist())
        for example in islice((each for each in ranked if each.text != text), self._spec.nearest):
            if (cost := self._cost_of(example)) <= budget:
                chosen.append(self._as_shown(example))
                budget -= cost
        return chosen[::-1]
