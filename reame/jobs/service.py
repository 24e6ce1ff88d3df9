"""The service that the fronts open: chats that ask for a job get one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from reame.config import Config
from reame.engine.runtime import running
from reame.jobs import chat
from reame.jobs.host import JobHost
from reame.jobs.records import chat as record_chat
from reame.service import bodies
from reame.service.events import Caller
from reame.service.reply import Reply
from reame.text.template import Message


@contextmanager
def open_service(config: Config, users: int = 4) -> Iterator["JobService"]:
    with running(config, users) as runtime, closing(JobService(runtime, config)) as service:
        yield service


class JobService(JobHost):
    def answer(self, body: bodies.Chat, messages: list[Message], caller: Caller) -> Reply:
        if chat.asks_for_labels(body):
            return chat.answer(self, body, messages, caller)
        if body.quote or body.confidence:
            with self.advising(body):
                return record_chat.answer(self, record_chat.widened(body), messages, caller)
        return super().answer(body, messages, caller)

    def prompt_of(
        self, body: bodies.Chat, messages: list[Message], caller: Caller, limit: int | None = None
    ) -> list[int]:
        if chat.asks_for_labels(body):
            return chat.prompt(self, body, messages, caller)
        return super().prompt_of(record_chat.widened(body) if body.quote else body, messages, caller, limit)
