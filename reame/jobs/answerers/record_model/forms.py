"""The forms in which a model writes a record. Code turns each into the same JSON."""

import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from reame.documents.passages import Span
from reame.errors import OptionError
from reame.jobs.answerers.record_model.json_records import JsonRecords, following
from reame.jobs.answers import Tokens
from reame.jobs.host import JobHost
from reame.jobs.runner import Steps, result_of
from reame.jobs.spec import Example, JobSpec
from reame.schema.field import Field
from reame.schema.validate import Schema
from reame.service import bodies
from reame.service.events import Caller
from reame.text.template import Message

_LOOP = re.compile(r"(.{1,200}?)\1{3,}.{0,200}\Z", re.DOTALL)
_KEY = re.compile(r'"([^"\\]+)": |^([^:\n"{]+):', re.MULTILINE)
SHORTEST_LOOP = 40  # Characters.


class ModelRecord(NamedTuple):
    """What the model made of one text. The dictionaries are by field."""

    values: dict[str, Any]
    probabilities: dict[str, float]
    tokens: Tokens = Tokens()
    consensus: int | None = None
    written: str | None = None  # The record, if the model wrote it as JSON.
    passages: Sequence[Span] = ()  # What it read of the row's longest cell, if not all.

    def probability_of(self, field: Field) -> float:
        return self.probabilities[field.name] if field.path else math.prod(self.probabilities.values())


class Form(ABC):
    body: bodies.Chat  # As the model is asked.

    @abstractmethod
    def written(self, example: Example) -> str:
        """The example's answer, as the model should write it."""

    @abstractmethod
    def messages(self, examples: Sequence[Example], earlier: Sequence[Message], text: str, asks: bool) -> list[Message]:
        """The chat that asks for a text's record. With `asks`, the text ends with a question for the only field."""

    def body_for(self, messages: list[Message]) -> bodies.Chat:
        return self.body

    @abstractmethod
    def ask(
        self, messages: list[Message], texts: Sequence[str], settled: Mapping[str, Any], caller: Caller
    ) -> Steps[ModelRecord]:
        """`texts` are the row's own, within the last message. `settled` fields are written for the model."""


class JsonForm(Form):
    """The form in which the model writes JSON itself, which works for any schema."""

    def __init__(self, service: JobHost, spec: JobSpec, schema: Schema, body: bodies.Chat) -> None:
        self._service = service
        self._spec = spec
        self._fields = schema.fields
        asked = msgspec.structs.replace(following(body, schema.json), quote=list(spec.quote), confidence=True)
        self._records = JsonRecords(asked, spec.locale, spec.date_order)
        self.body = self._records.body

    def written(self, example: Example) -> str:
        return json.dumps(example.answer, ensure_ascii=False)

    def messages(self, examples: Sequence[Example], earlier: Sequence[Message], text: str, asks: bool) -> list[Message]:
        turns = [pair for each in examples for pair in (("user", each.text), ("assistant", self.written(each)))]
        shown = [{"role": role, "content": content} for role, content in turns]
        return [*self._spec.system_messages, *shown, *earlier, {"role": "user", "content": text}]

    def ask(
        self, messages: list[Message], texts: Sequence[str], settled: Mapping[str, Any], caller: Caller
    ) -> Steps[ModelRecord]:
        filled = {each.name: settled[each.name] for each in self._fields if _can_be_written(each, settled)}
        [choice], usage, extras = yield from result_of(
            self._records.start(self._service, messages, caller, texts, filled)
        )
        if choice.finish_reason == "length":
            raise cut_off(choice.text)
        if choice.stop:
            raise OptionError(f"The stop string {choice.stop!r} cut the record off. Leave it out.", "stop")
        record, found = json.loads(written := choice.text.strip()), extras["confidence"]
        # An object's probability is shared out among its leaves.
        tops = [field.path[0] for field in self._fields if field.path]
        leaves = {
            each.name: found.get(each.path[0], 0.0) ** (1 / tops.count(each.path[0]))
            for each in self._fields
            if each.path[1:]
        }
        values = {field.name: field.value_in(record) for field in self._fields}
        return ModelRecord(values, found | leaves, Tokens.of(usage), extras.get("consensus"), written)


def _can_be_written(field: Field, settled: Mapping[str, Any]) -> bool:
    return field.name in settled and field.required and (settled[field.name] is not None or field.nullable)


def cut_off(text: str = "") -> OptionError:
    loop = _LOOP.search(text[-2000:])
    if loop and len(loop[0]) >= SHORTEST_LOOP and loop[0].startswith(loop[1] * (SHORTEST_LOOP // len(loop[1]))):
        keys = ["".join(key) for key in _KEY.findall(text[: len(text) - len(loop[0])])]
        return looped(keys[-1] if keys else "", loop[1][:40])
    message = (
        "The answer was cut off at the token limit, so it is not whole JSON. Raise the limit, or bound the "
        "schema's strings and lists with maxLength and maxItems."
    )
    return OptionError(message, "max_tokens", "answer_cut_off")


def looped(field: str, words: str) -> OptionError:
    message = (
        f"The model looped{f' at the field {field!r}' if field else ''}: it kept repeating {words!r}. "
        "Bound it with maxLength or maxItems in the schema, or take it from the text with `quote`."
    )
    return OptionError(message, "max_tokens", "answer_cut_off")
