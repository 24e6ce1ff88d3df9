"""A chat request with `labels`: the system messages are the instructions, and the last message is the text."""

from typing import TYPE_CHECKING

from reame.errors import InvalidRequest
from reame.service import bodies
from reame.service.events import Caller, Usage
from reame.service.label_model import LabelModel
from reame.service.label_shortcut import StreamRow
from reame.service.labels import checked, described
from reame.service.reply import ReadyReply, Reply
from reame.service.tasks import LabelTask
from reame.text.template import Message

if TYPE_CHECKING:
    from reame.service.service import Service


def asks_for_labels(body: bodies.Chat) -> bool:
    if body.labels is None and (body.multi or body.shortcut is not None):
        raise InvalidRequest(f"`{'multi' if body.multi else 'shortcut'}` needs `labels`.", "labels")
    return body.labels is not None


def model_for(service: "Service", body: bodies.Chat, messages: list[Message], caller: Caller) -> LabelModel:
    """`messages` are those before the text."""
    instructions = "\n\n".join(message["content"] for message in messages if message["role"] == "system")
    task = LabelTask(
        described(body.labels),
        instructions,
        multi=body.multi,
        shortcut=body.shortcut,
        options={"best_of": body.best_of},
    )
    return LabelModel(service, checked(task), body, caller, [each for each in messages if each["role"] != "system"])


def _split(messages: list[Message]) -> tuple[list[Message], str]:
    if messages[-1]["role"] != "user":
        raise InvalidRequest("With `labels`, the last message is the user's text to label.", "messages")
    return messages[:-1], messages[-1]["content"]


def prompt(service: "Service", body: bodies.Chat, messages: list[Message], caller: Caller) -> list[int]:
    before, text = _split(messages)
    return model_for(service, body, before, caller).request(text).prompt


def answer(service: "Service", body: bodies.Chat, messages: list[Message], caller: Caller) -> Reply:
    before, text = _split(messages)
    model, row = model_for(service, body, before, caller), None
    if body.shortcut is not None:
        for name, is_set in (("n", body.n > 1), ("logprobs", body.logprobs), ("session_id", body.session_id)):
            if is_set:
                raise InvalidRequest(f"The shortcut does not go with `{name}`.", "shortcut")
        row = StreamRow(model, body.shortcut, text)
        if found := row.answer:
            service.rows_answered.update(["classifier"])
            return ReadyReply(
                [str(found.label)], Usage(), {"answered_by": "classifier", "confidence": found.confidence}
            )
    reply = model.start(text)
    reply.on_finish.append(lambda _: service.rows_answered.update(["model"]))
    if row:
        reply.on_finish.append(lambda choice: row.learn(choice.text))
    return reply
