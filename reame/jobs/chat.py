"""A chat request with `labels`: the system messages are the instructions, and the last message is the text."""

from reame.errors import InvalidRequest
from reame.jobs.checks import checked
from reame.jobs.fitted import Conversation
from reame.jobs.host import JobHost
from reame.jobs.labels.job import LabelJob
from reame.jobs.parsing import spec_of
from reame.service import bodies
from reame.service.events import Caller
from reame.service.reply import Reply
from reame.text.template import Message


def asks_for_labels(body: bodies.Chat) -> bool:
    if body.labels is None and (body.multi or body.shortcut is not None):
        raise InvalidRequest(f"`{'multi' if body.multi else 'shortcut'}` needs `labels`.", "labels")
    return body.labels is not None


def _job(service: JobHost, body: bodies.Chat, messages: list[Message], caller: Caller) -> LabelJob:
    if messages[-1]["role"] != "user":
        raise InvalidRequest("With `labels`, the last message is the user's text to label.", "messages")
    instructions = "\n\n".join(message["content"] for message in messages if message["role"] == "system")
    given = {key: getattr(body, key) for key in ("labels", "multi", "shortcut", "best_of")}
    spec = checked(spec_of(given | {"instructions": instructions}))
    earlier = [each for each in messages[:-1] if each["role"] != "system"]
    return LabelJob(service, spec, caller, Conversation(body, earlier))


def prompt(service: JobHost, body: bodies.Chat, messages: list[Message], caller: Caller) -> list[int]:
    return _job(service, body, messages, caller).model.request(messages[-1]["content"]).prompt


def answer(service: JobHost, body: bodies.Chat, messages: list[Message], caller: Caller) -> Reply:
    return _job(service, body, messages, caller).reply(messages[-1]["content"], caller)
