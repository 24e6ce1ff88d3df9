"""Ask the language model for a record: with which examples, and about which parts of the text."""

import json
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from reame.documents import passages
from reame.errors import ContextOverflow
from reame.jobs.fitted import Conversation
from reame.jobs.host import JobHost
from reame.jobs.labels.prompt import MOST_EXAMPLE_TOKENS
from reame.jobs.prompt import Segments, cells_before_question, longest_cell, with_cell
from reame.jobs.records import line_form, mail_date, parts, quoting
from reame.jobs.records.fields import Field, fields_of, is_empty
from reame.jobs.records.forms import Form, JsonForm, Reading
from reame.jobs.records.places import places_of
from reame.jobs.records.wrapping import unwrapped
from reame.jobs.runner import Steps
from reame.jobs.schema_fields import FieldType
from reame.jobs.spec import Example, JobSpec
from reame.learning import locator
from reame.learning.examples import choose
from reame.service.events import Caller
from reame.text.template import Message

USUAL_ANSWER_TOKENS = 512
TURN_TOKENS = 18  # What a template and our wording add to each example, about.
TOO_LONG = "Have the model read only the likely parts with `passages`, or all of it in parts with `split`."


class RecordModel:
    def __init__(
        self,
        service: JobHost,
        spec: JobSpec,
        conversation: Conversation,
        scope: str,
        showable: Sequence[Example],
        copied: Sequence[str] = (),
    ) -> None:
        """`showable` may go into the prompt. The examples have shown that the `copied` fields stand in their texts."""
        self._service = service
        self._spec = spec
        self._conversation = conversation
        self._scope = scope
        self._copied = copied
        self._schema = quoting.with_nulls(spec.schema or {}, spec.quote, spec.keeps_to_schema)
        self._fields = fields_of(self._schema)
        self._form = self._form_of(self._schema)
        self._embed = passages.Memo(lambda texts: service.embedder.embed(texts))
        self._budget = min(MOST_EXAMPLE_TOKENS, service.engine.context_limit // 3)
        self.shown = [] if spec.nearest else choose(showable, self._group_of, self._cost_of, self._budget)
        self._excerpts = [*map(self._as_shown, self.shown)]

    def _form_of(self, schema: dict[str, Any]) -> Form:
        service, spec, (body, earlier) = self._service, self._spec, self._conversation
        fields = fields_of(schema)
        if not earlier and line_form.suits(spec, fields, body):
            return line_form.LineForm(service, spec, fields, body, self._copied)
        return JsonForm(service, spec, schema, fields, body)

    @cached_property
    def _form_of_parts(self) -> Form:
        """A part of a text may lack any field."""
        if self._spec.edition < 2:
            return self._form
        schema = self._schema
        for field in self._fields:
            if field.path and not field.may_be_absent:
                schema = quoting.with_field(schema, field.name, quoting.nullable)
        return self._form_of(schema)

    def read(self, row: Segments, settled: Mapping[str, Any], caller: Caller) -> Steps[Reading]:
        """The `settled` fields are filled in for the model."""
        examples = self._nearest("".join(row), caller) if self._spec.nearest else self._excerpts
        spans: list[passages.Span] = []
        if self._spec.passages:
            spans = self._passages(row, [field for field in self._fields if field.name not in settled])
            row = with_cell(row, at := longest_cell(row), passages.excerpt(row[at], spans))
        if self._spec.split and len(pieces := self._split(row, examples)) > 1:
            return (yield from self._read_parts(pieces, examples, settled, caller))
        try:
            reading = yield from self._ask(self._form, examples, row, settled, caller)
        except ContextOverflow as error:
            advice = "Lower `passages`, or raise model.context_length." if self._spec.passages else TOO_LONG
            raise ContextOverflow(error.limit, error.tokens, error.counted_all, advice) from None
        return reading._replace(passages=spans)

    def tokens_of(self, row: Segments) -> list[int]:
        return self._tokens(self._form, self._excerpts, row)

    def _tokens(self, form: Form, examples: Sequence[Example], row: Segments) -> list[int]:
        messages = self._messages(form, examples, row)
        return self._service.prompter.chat_tokens(form.body_for(messages), messages)

    def _messages(self, form: Form, examples: Sequence[Example], row: Segments) -> list[Message]:
        if self._unwraps(form):
            row = [unwrapped(piece) if at % 2 else piece for at, piece in enumerate(row)]
        return form.messages(examples, self._conversation.earlier, "".join(row), self._asked_about(row) is not None)

    def _asked_about(self, row: Segments) -> list[str] | None:
        """The row's texts without its question, if it has one and the record is one text. A model would quote it."""
        is_answer = self._spec.edition > 1 and [field.kind for field in self._fields] == ["text"]
        return cells_before_question(row) if is_answer else None

    def _unwraps(self, form: Form) -> bool:
        """Examples teach where a value ends, and a list's items may be parted by nothing but their lines."""
        spec = self._spec
        if spec.edition < 2 or spec.examples or any(field.kind in ("texts", "other") for field in self._fields):
            return False
        return bool(spec.quote) or isinstance(form, line_form.LineForm)

    def _ask(
        self, form: Form, examples: Sequence[Example], row: Segments, settled: Mapping[str, Any], caller: Caller
    ) -> Steps[Reading]:
        if self._spec.edition > 1 and not self._spec.examples and mail_date.could_mislead(self._fields):
            row = [mail_date.hidden(piece, self._spec.locale) if at % 2 else piece for at, piece in enumerate(row)]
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
    ) -> Steps[Reading]:
        readings = []
        for piece in pieces:
            readings.append((yield from self._ask(self._form_of_parts, examples, piece.row, settled, caller)))
        merged = parts.merge(pieces, readings, self._fields, self._schema)
        lacking = [each.name for each in self._fields if merged.values[each.name] is None and not each.may_be_absent]
        if lacking:  # The schema wants a value all the same.
            found = {name: value for name, value in merged.values.items() if name not in lacking}
            forced = yield from self._ask(self._form, examples, pieces[0].row, found, caller)
            merged.values.update({name: forced.values[name] for name in lacking})
            merged.probabilities.update(dict.fromkeys(lacking, 0.0))
            merged = merged._replace(tokens=merged.tokens.plus(forced.tokens))
        return merged

    def _passages(self, row: Segments, fields: Sequence[Field]) -> list[passages.Span]:
        """A question in another cell says best what to look for. Otherwise each field does."""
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

        facts = "locator", locator.VERSION, self._scope, meanings, spec.locale, [each[:2] for each in examples]
        return self._service.learnt_jobs.kept(
            self._conversation.body.cache_prompt, facts, train, locator.dump, locator.load
        )

    def _as_shown(self, example: Example) -> Example:
        if not self._spec.passages:
            return example
        return example._replace(
            text=passages.excerpt(example.text, self._passages(["", example.text, ""], self._fields))
        )

    def _group_of(self, example: Example) -> Hashable:
        """Examples are balanced over the first field that is a label, or else over which fields they leave empty."""
        for field in self._fields:
            if FieldType(field.schema, self._schema).is_label and len(field.path) < 2:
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
