"""Have the model write a record as JSON, with quotes and each field's probability."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from reame.engine.request import Choice, Outcome
from reame.errors import InvalidRequest
from reame.jobs.answerers.record_model.pointing import QuotableText, pointed_at
from reame.jobs.answerers.record_model.probabilities import field_probabilities
from reame.sampling.quotes import Quotes
from reame.schema import quoted
from reame.schema.json_schema import JsonSchema
from reame.schema.validate import Schema
from reame.service import bodies, structured
from reame.service.events import Caller, Json
from reame.service.reply import Reply
from reame.service.service import Service
from reame.text.template import Message


def following(body: bodies.Chat, schema: JsonSchema) -> bodies.Chat:
    asked = body.response_format
    described = bodies.JsonSchema(schema, asked.json_schema.description if asked and asked.json_schema else None)
    return msgspec.structs.replace(body, response_format=bodies.ResponseFormat("json_schema", described))


class JsonRecords:
    def __init__(self, body: bodies.Chat, locale: str | None = None, date_order: str | None = None) -> None:
        name = "quote" if body.quote else "confidence"
        if (schema := structured.schema_of(body)) is None or not body.response_format:
            needed = "a schema in response_format" if body.quote else "a schema in response_format, or labels"
            raise InvalidRequest(f"`{name}` needs {needed}.", name)
        if body.tools and body.tool_choice != "none":
            raise InvalidRequest(f"`{name}` does not go with `tools`.", name)
        self._schema = quoted.with_nulls(schema, body.quote)
        self._in_words = quoted.as_words(self._schema, body.quote)
        self._kinds = {path: quoted.kind_of(schema, path) for path in body.quote}
        self._locale = locale
        self._date_order = date_order
        self._final = following(body, self._schema) if body.quote else body
        self.body = following(body, self._in_words) if body.quote else body  # As the model is asked.

    def start(
        self,
        service: Service,
        messages: list[Message],
        caller: Caller,
        texts: Sequence[str] | None = None,
        settled: Mapping[str, Any] = {},
    ) -> Reply:
        """Quotes come from `texts`, or else from all since the last answer. `settled` fields are filled in."""
        body = self.body
        quotable = QuotableText(_latest_input(messages) if texts is None else texts, self._locale, self._date_order)
        request = service.prompter.chat(body, messages, service.cache_scope_of(body, caller))
        if request.form.begun:
            message = "`quote` and `confidence` do not go with a continued message."
            raise InvalidRequest(message, "continue_final_message")
        grammar, final = request.grammar, self._schema
        if settled:
            grammar = service.prompter.grammars.of(
                following(body, _with_constants(self._in_words, settled)), request.form
            )
        assert grammar
        if runs := {path: quotable.runs(kind) for path, kind in self._kinds.items() if not _is_within(path, settled)}:
            grammar = Quotes(service.engine.vocab, grammar, runs, request.form)

        def review(outcome: Outcome, extras: Json) -> Outcome:
            found = [field_probabilities(choice, request.form, final) for choice in outcome.answer.choices]
            if body.confidence:
                extras["confidence"] = found if len(found) > 1 else found[0]
            choices = list(map(as_in_text, outcome.answer.choices, found))
            return replace(outcome, answer=msgspec.structs.replace(outcome.answer, choices=choices))

        def as_in_text(choice: Choice, probabilities: dict[str, float]) -> Choice:
            if not runs or choice.finish_reason != "stop" or choice.stop:
                return choice
            before, written, _ = choice.text.rpartition(request.form.parse(choice.text).content.strip())
            record, certainty = pointed_at(json.loads(written), Schema(final), list(runs), quotable)
            for path, sure in certainty.items():
                if (name := path if path in probabilities else path.partition(".")[0]) in probabilities:
                    probabilities[name] *= sure
            if record == json.loads(written):
                return choice
            return msgspec.structs.replace(choice, text=before + json.dumps(record, ensure_ascii=False))

        ready = replace(request, grammar=grammar, stream=request.stream and not runs)
        return service.start([ready], self._final, caller, review)


def _is_within(path: str, names: Iterable[str]) -> bool:
    return any(f"{path}.".startswith(f"{name}.") for name in names)


def _with_constants(schema: JsonSchema, settled: Mapping[str, Any]) -> JsonSchema:
    for path, value in settled.items():
        schema = quoted.with_field(schema, path, lambda field, value=value: {"const": value})  # type: ignore[misc]
    return schema


def _latest_input(messages: list[Message]) -> list[str]:
    answered = max((at for at, message in enumerate(messages) if message["role"] == "assistant"), default=-1)
    return [message["content"] for message in messages[answered + 1 :] if message["role"] != "system"]
