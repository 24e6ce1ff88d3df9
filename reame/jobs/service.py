"""The service that the fronts open: a chat that asks for a job gets one."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from reame.config import Config
from reame.engine.runtime import Runtime, running
from reame.errors import InvalidRequest
from reame.jobs import chat
from reame.jobs.answerers.label_model.model import LabelModel
from reame.jobs.answerers.record_model.json_records import JsonRecords
from reame.jobs.host import JobHost
from reame.jobs.named import NamedJobs
from reame.service import bodies
from reame.service.events import Caller
from reame.service.reply import Reply
from reame.service.service import LOCAL
from reame.text.template import Message


@contextmanager
def open_service(config: Config, users: int = 4, *, lazy: bool = False) -> Iterator["JobService"]:
    """Start the service. With `lazy`, the language model is downloaded and loaded only if something asks it."""
    with running(config, users, lazy=lazy) as runtime, closing(JobService(runtime, config)) as service:
        yield service


class JobService(JobHost):
    def __init__(self, runtime: Runtime, config: Config) -> None:
        super().__init__(runtime, config)
        self.named = NamedJobs(self)

    def _job_named(self, model: object) -> str | None:
        """`model` if it means a job, or a job misspelt, for which the bare model must not answer."""
        if not isinstance(model, str) or not model:
            return None
        if model == self.runtime.name:
            return model if model in self.named.folder.names() else None
        return model if self.named.folder.means_a_job(model) else None

    def complete(self, body: bodies.Completion, caller: Caller = LOCAL) -> Reply:
        if name := self._job_named(body.model):
            self.named.spec(name)  # It raises for a misspelt name.
            raise InvalidRequest(f"{name!r} is a job. Send it a chat request, or POST /v1/jobs/NAME.", "model")
        return super().complete(body, caller)

    def answer(self, body: bodies.Chat, messages: list[Message], caller: Caller) -> Reply:
        if name := self._job_named(body.others.get("model")):
            job = self.named.job(name, body, caller)
            return chat.RowReply(job, chat.row_for(job, body, messages), body, caller)
        if chat.asks_for_job(body):
            messages = chat.with_one_question(messages)
            job, text = chat.described_job(self, body, messages, caller), messages[-1]["content"]
            if isinstance(job.router.model, LabelModel) and chat.follows_model(job):
                return chat.label_reply(job, job.router.model, text, caller)
            return chat.RowReply(job, ["", text, ""], body, caller)
        if body.quote or body.confidence:
            with self.advising(body):
                return JsonRecords(body, locale=chat.locale_of(body)).start(self, messages, caller)
        return super().answer(body, messages, caller)

    def prompt_of(
        self, body: bodies.Chat, messages: list[Message], caller: Caller, limit: int | None = None
    ) -> list[int]:
        if name := self._job_named(body.others.get("model")):
            job, text = self.named.job(name, body, caller), chat.with_one_question(messages)[-1]["content"]
            row = job.prompt.around([text for _ in job.prompt.columns])
        elif chat.asks_for_job(body):
            messages = chat.with_one_question(messages)
            job, row = chat.described_job(self, body, messages, caller), ["", messages[-1]["content"], ""]
        else:
            return super().prompt_of(JsonRecords(body).body if body.quote else body, messages, caller, limit)
        if (tokens := job.tokens_of(row, caller)) is None:
            raise InvalidRequest("This job has no one prompt for a text, so none can be counted or warmed.", "messages")
        return tokens

    def close(self) -> None:
        self.named.close()
        super().close()
