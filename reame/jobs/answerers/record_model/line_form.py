"""A record as `key: value` lines, and the prompt that Reame writes for them."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from reame.documents import values
from reame.engine.request import TokenProbability
from reame.jobs.answerers.record_model import line_prompt
from reame.jobs.answerers.record_model.forms import Form, ModelRecord, cut_off, looped
from reame.jobs.answerers.record_model.pointing import Pointed, QuotableText
from reame.jobs.answers import Tokens
from reame.jobs.host import JobHost
from reame.jobs.runner import Steps, result_of
from reame.jobs.spec import Example, JobSpec, plain_text
from reame.sampling.line_values import ITEM_MARK, REFUSED, Choices, Copied, Items, Value
from reame.sampling.lines import Enough, Line, Lines, is_loop
from reame.schema.field import Field, fields_of, is_empty
from reame.schema.json_schema import description_of
from reame.service import bodies
from reame.service.events import Caller
from reame.text.template import Message

# In logits: how much likelier other words must be than the text's own, for a field that the text may lack.
COST_OF_OTHER_WORDS = 6.0
# With no examples, a small model that has left one field empty leaves the next ones empty too. So it is pushed to try
# every field, by so many logits, and a value is kept only if its first word was likely enough without that push.
EAGERNESS, EAGERNESS_FOR_LABELS, EAGERNESS_WHEN_EXPECTED = 4.0, 2.0, 6.0
ENOUGH, ENOUGH_IN_OWN_TURN = Enough(0.2, 1.5), Enough(0.5, 2.5)  # In its own turn the model is readier to fill in.
SHORT_TEXT = 200  # Characters. In a longer text more words share the probability, so less is asked of each.
ECHO_WORDS = 3  # A shorter value may well be one that the description suggests.
_LEAP_DAY = r"(\d\d(0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00)-02-29"
_PATTERNS = {
    "date": r"\d{4}-((0[13578]|1[02])-(0[1-9]|[12]\d|3[01])|(0[469]|11)-(0[1-9]|[12]\d|30)|02-(0[1-9]|1\d|2[0-8]))|"
    + _LEAP_DAY,
    "number": r"-?(0|[1-9]\d{0,17})(\.\d{1,12})?([eE][-+]?\d{1,2})?",
    "integer": r"-?(0|[1-9]\d{0,17})",
}


def suits(spec: JobSpec, fields: Sequence[Field], body: bodies.Chat) -> bool:
    """Whether lines can hold the record. Votes, reasoning and stop strings are all defined on JSON."""
    if body.best_of > 1 or body.stop or body.reasoning_effort not in (None, "none"):
        return False
    if len({line_prompt.key_of(field.name) for field in fields}) < len(fields):
        return False
    for field in fields:
        words = [field.name, *map(line_prompt.in_words, field.choices)]
        if not (field.path and field.is_plain and field.max_items != 0) or any(
            not each or plain_text(each) != each for each in words
        ):
            return False
        if len(set(words[1:])) < len(field.choices):
            return False
        if not all(_fits_a_line(field.value_in(each.answer), each.text) for each in spec.examples):
            return False
    return True


def _fits_a_line(value: Any, text: str) -> bool:
    if isinstance(value, list):
        return all(ITEM_MARK not in item and _fits_a_line(item, text) for item in value)
    return not (isinstance(value, str) and "\n" in value) or plain_text(value) in plain_text(text)


class _Odds(NamedTuple):
    """The model's own probabilities for one line."""

    value: float
    first_word: float
    no_value: float | None  # Only if it was pushed.

    @classmethod
    def of(cls, tokens: list[TokenProbability], start: int) -> "_Odds":
        """`start` is the value's first byte."""
        chosen = [token for token in tokens if token.span[0] < token.span[1]]
        return cls(
            math.prod(token.probability for token in chosen),
            # The space before a word may be a token of its own.
            math.prod(token.probability for token in chosen if token.span[0] <= start + 1),
            next((token.probability for token in tokens if token not in chosen), None),
        )


class LineForm(Form):
    def __init__(
        self, service: JobHost, spec: JobSpec, fields: Sequence[Field], body: bodies.Chat, copied: Sequence[str]
    ) -> None:
        """The `copied` fields are quoted too."""
        self._service = service
        self._spec = spec
        self._fields = fields
        self._quoted = {*spec.quote, *copied}
        # Only quoting lets these be null, and that must not cost an answer that would have been right.
        needed = (each.name for each in fields_of(spec.schema or {}) if not (each.may_be_absent or spec.split))
        self._expected = self._quoted.intersection(needed)
        describes = service.config.model.schema_in_prompt
        self._listing = line_prompt.listing(fields, describes)
        asked = body.response_format and body.response_format.json_schema
        about = [asked.description if asked else None, description_of(spec.schema, spec.schema or {})]
        paragraphs = [spec.instructions, *about] if describes else [spec.instructions]
        self._instructions = "\n\n".join(filter(None, paragraphs))
        self._written: dict[str, str] = {}
        self.body = msgspec.structs.replace(
            body, response_format=None, quote=[], confidence=True, reasoning_effort="none"
        )

    @cached_property
    def _has_room_for_lessons(self) -> bool:
        lessons = self._service.prompter.chat_tokens(self.body, line_prompt.with_lessons(None, "", ""))
        return len(lessons) <= self._service.engine.context_limit // 3

    def written(self, example: Example) -> str:
        if example.text not in self._written:
            cells = {each.name: self._spelt(each, each.value_in(example.answer), example.text) for each in self._fields}
            self._written[example.text] = line_prompt.lines_of(cells)
        return self._written[example.text]

    def messages(self, examples: Sequence[Example], earlier: Sequence[Message], text: str, asks: bool) -> list[Message]:
        if self._has_room_for_lessons and not examples:
            with_lessons = line_prompt.with_questions if asks else line_prompt.with_lessons
            return with_lessons(self._instructions, self._listing, text)
        pairs = [(each.text, self.written(each)) for each in examples]
        return line_prompt.with_examples(self._instructions, self._listing, pairs, text)

    def body_for(self, messages: list[Message]) -> bodies.Chat:
        if not _in_own_turn(messages):
            return self.body
        return msgspec.structs.replace(self.body, continue_final_message=True, add_generation_prompt=None)

    def _spelt(self, field: Field, value: Any, text: str) -> str:
        """A date or a number is spelt as the text has it, which teaches the model to point."""
        if is_empty(value):
            return ""
        if field.kind in ("date", "number") and (found := values.find(text, value, field.kind, self._spec.locale)):
            value = text[found[0][0] : found[0][1]]
        return plain_text(f" {ITEM_MARK} ".join(value) if field.kind == "texts" else line_prompt.in_words(value))

    def ask(
        self, messages: list[Message], texts: Sequence[str], settled: Mapping[str, Any], caller: Caller
    ) -> Steps[ModelRecord]:
        quotable = QuotableText(texts, self._spec.locale, self._spec.date_order)
        record = yield from self._ask(messages, quotable, settled, self._quoted, caller)
        echoed = {
            name
            for name, value in record.values.items()
            if name not in settled and len(str(value).split()) >= ECHO_WORDS and self._is_from_prompt(value, quotable)
        } - {field.name for field in self._fields if field.kind == "choice"}
        if not echoed or quotable.runs("text").is_empty:
            return record
        # It gave a field's description for its value, so it is asked again, for words of the text.
        kept = {name: value for name, value in record.values.items() if name not in echoed}
        again = yield from self._ask(messages, quotable, kept, echoed, caller)
        probabilities = record.probabilities | {name: again.probabilities[name] for name in echoed}
        return ModelRecord(again.values, probabilities, record.tokens.plus(again.tokens))

    def _ask(
        self,
        messages: list[Message],
        quotable: QuotableText,
        settled: Mapping[str, Any],
        quoted: set[str],
        caller: Caller,
    ) -> Steps[ModelRecord]:
        service = self._service
        lines = [
            Line(line_prompt.key_of(field.name), self._spelt(field, settled[field.name], quotable.text))
            if field.name in settled
            else self._open_line(field, messages, quotable, field.name in quoted)
            for field in self._fields
        ]
        request = service.prompter.chat(self.body_for(messages), messages, service.cache_scope_of(self.body, caller))
        request = replace(request, grammar=Lines(service.engine.vocab, lines), stream=False)
        # A short text's KV could serve only the same text again, and its answer is stored.
        request = replace(request, form=replace(request.form, begun=""), stores_last_message=not _in_own_turn(messages))
        reply = service.start([request], self.body, caller)
        _, usage, _ = yield from result_of(reply)
        [choice] = reply.outcomes[0].answer.choices
        if choice.finish_reason == "length":
            raise cut_off(choice.text)
        record, start = ModelRecord(dict(settled), dict.fromkeys(settled, 1.0), Tokens.of(usage)), 0
        for field, asked, line in zip(self._fields, lines, choice.text.split("\n"), strict=False):
            stop = start + len(line.encode()) + 1
            if field.name not in settled and is_loop(line.encode()):
                if field.kind != "text" or not field.may_be_absent:
                    raise looped(field.name, line[-40:])
                record.values[field.name], record.probabilities[field.name] = None, 0.0
            elif field.name not in settled:
                own = [token for token in choice.probabilities if start <= token.span[0] < stop]
                words = line[len(asked.key) + 1 :].strip()
                found = self._read(field, words, quotable, field.name in quoted)
                odds = _Odds.of(own, start + len(asked.key.encode()) + 1)
                weighed = self._weighed(field, found, bool(words), odds, asked.enough, quotable)
                record.values[field.name], record.probabilities[field.name] = weighed
            start = stop
        return record

    def _open_line(self, field: Field, messages: list[Message], quotable: QuotableText, is_quoted: bool) -> Line:
        line = Line(line_prompt.key_of(field.name), self._value(field, quotable, is_quoted), field.may_be_absent)
        if field.name in self._expected:
            return line._replace(eagerness=EAGERNESS_WHEN_EXPECTED)
        if messages[0]["content"] != line_prompt.TASK:  # Only the lessons begin so.
            return line
        if field.kind == "choice":
            return line._replace(eagerness=EAGERNESS_FOR_LABELS)
        enough = ENOUGH_IN_OWN_TURN if _in_own_turn(messages) else ENOUGH
        share = SHORT_TEXT / max(SHORT_TEXT, len(quotable.text)) if field.may_be_absent else 0.0
        return line._replace(eagerness=EAGERNESS, enough=Enough(share * enough.probability, share * enough.odds))

    def _weighed(
        self, field: Field, found: Pointed, has_words: bool, odds: _Odds, enough: Enough, quotable: QuotableText
    ) -> tuple[Any, float]:
        """The value, unless the model was only pushed to it, and its probability."""
        as_written = found.value, odds.value * found.certainty
        if odds.no_value is None or not field.may_be_absent:
            return as_written
        if not has_words:
            return found.value, odds.no_value
        if field.name in self._expected or field.kind == "choice":
            return as_written
        nothing: list[str] | None = [] if field.kind == "texts" else None
        if self._is_from_prompt(found.value, quotable):
            return nothing, max(1 - odds.first_word, 0.5)
        return as_written if enough.is_met(odds.first_word, odds.no_value) else (nothing, 1 - odds.first_word)

    def _is_from_prompt(self, value: Any, quotable: QuotableText) -> bool:
        prompt = f"{self._listing}\n{line_prompt.LESSONS_TEXT}".casefold()
        return isinstance(value, str) and value.casefold() in prompt and not quotable.pointed("text", value)

    def _value(self, field: Field, quotable: QuotableText, is_quoted: bool) -> Value:
        if field.kind == "choice":
            return Choices(list(map(line_prompt.in_words, field.choices)))
        kind = _kind(field)
        if is_quoted:
            value = Copied(quotable.runs(kind), REFUSED)
        elif kind != "text":
            cost = COST_OF_OTHER_WORDS if field.may_be_absent or kind == "date" else 0.0
            value = Copied(quotable.runs(kind), cost, _PATTERNS[kind])
        else:  # A text that must be there may as well be one to compose, such as a summary.
            value = Copied(quotable.runs(kind), COST_OF_OTHER_WORDS) if field.may_be_absent else Copied(None, 0.0)
        return Items(value, field.max_items) if field.kind == "texts" else value

    def _read(self, field: Field, words: str, quotable: QuotableText, is_quoted: bool) -> Pointed:
        if field.kind == "texts":
            items = [
                self._read(field.but(kind="text"), each.strip(), quotable, is_quoted) for each in words.split(ITEM_MARK)
            ]
            return Pointed([item.value for item in items if item.value])
        if not words:
            return Pointed(None if field.may_be_absent else "")
        if field.kind == "choice":
            choices = {line_prompt.in_words(choice): choice for choice in field.choices}
            folded = {each.lower(): choice for each, choice in choices.items()}
            return Pointed(choices[words] if words in choices else folded[words.lower()])
        if field.kind == "text":
            return (is_quoted and quotable.pointed("text", words)) or Pointed(words)
        kind = _kind(field)
        # Its own 2.5 is not the text's 25, though a quote may differ from the text in its punctuation.
        if is_quoted or quotable.has(kind, words) or not re.fullmatch(_PATTERNS[kind], words):
            return quotable.pointed(kind, words) or Pointed(None)
        return Pointed(words if kind == "date" else json.loads(words))


def _in_own_turn(messages: list[Message]) -> bool:
    return bool(messages[-1]["role"] == "assistant")


def _kind(field: Field) -> str:
    if field.is_integer:
        return "integer"
    return "text" if field.kind == "texts" else field.kind
