"""A chat request with a schema, and with `quote` or `confidence`."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from reame.engine.request import Outcome
from reame.errors import InvalidRequest
from reame.jobs.records.checks import with_nulls
from reame.jobs.records.confidence import field_confidence
from reame.sampling.quotes import Quotes
from reame.service import bodies, structured
from reame.service.events import Caller, Json
from reame.service.reply import Reply
from reame.service.service import Service
from reame.text.template import Message


def widened(body: bodies.Chat, never_null: Sequence[str] = ()) -> bodies.Chat:
    """The body whose schema lets the quoted fields be null."""
    name, asked = "quote" if body.quote else "confidence", body.response_format
    if (schema := structured.schema_of(body)) is None or not asked:
        raise InvalidRequest(f"`{name}` needs a schema in response_format{', or labels' * (not body.quote)}.", name)
    if body.tools and body.tool_choice != "none":
        raise InvalidRequest(f"`{name}` does not go with `tools`.", name)
    if not body.quote:
        return body
    description = asked.json_schema.description if asked.json_schema else None
    described = bodies.JsonSchema(with_nulls(schema, body.quote, never_null), description)
    return msgspec.structs.replace(body, response_format=bodies.ResponseFormat("json_schema", described))


def answer(
    service: Service, body: bodies.Chat, messages: list[Message], caller: Caller, sources: Sequence[str] | None = None
) -> Reply:
    """`body` is already widened. Quotes come from `sources`, or else from what was said since the last answer."""
    request = service.prompter.chat(body, messages, service.cache_scope_of(body, caller))
    if request.form.begun:
        raise InvalidRequest("`quote` and `confidence` do not go with a continued message.", "continue_final_message")
    if body.quote:
        assert request.grammar
        texts = _latest_input(messages) if sources is None else sources
        request = replace(
            request, grammar=Quotes(service.engine.vocab, request.grammar, body.quote, texts, request.form)
        )

    def review(outcome: Outcome, extras: Json) -> Outcome:
        if body.confidence:
            found = [
                field_confidence(choice, request.form, structured.schema_of(body)) for choice in outcome.answer.choices
            ]
            extras["confidence"] = found if len(found) > 1 else found[0]
        return outcome

    return service.start([request], body, caller, review)


def _latest_input(messages: list[Message]) -> list[str]:
    answered = max((at for at, message in enumerate(messages) if message["role"] == "assistant"), default=-1)
    return [message["content"] for message in messages[answered + 1 :] if message["role"] != "system"]
