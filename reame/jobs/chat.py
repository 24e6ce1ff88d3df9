"""A chat request that is a row of a job: the job is named by `model`, or described by the request's fields."""

from collections.abc import Generator, Iterator
from typing import Any

from reame.documents.values import check_locale
from reame.engine.submission import Submission
from reame.errors import InvalidRequest
from reame.jobs.answerers.label_model.model import LabelModel
from reame.jobs.answerers.names import NamesAnswerer
from reame.jobs.answerers.shortcut import Shortcut
from reame.jobs.answers import Answer
from reame.jobs.fit import fit
from reame.jobs.host import JobHost
from reame.jobs.job import FittedJob
from reame.jobs.parsing import request_spec
from reame.jobs.prompt import Segments
from reame.jobs.spec import LABEL, JobSpec
from reame.jobs.task import Conversation
from reame.schema.field import Guess
from reame.schema.json_schema import properties
from reame.service import bodies, structured
from reame.service.events import Caller, Event, Usage, WholeChoice
from reame.service.reply import ReadyReply, Reply
from reame.text.template import Message

# Any of these makes a chat with a schema a record job. `examples` alone makes a label job.
_JOB_FIELDS = ("examples", "nearest", "answer_with", "passages", "split", "sources")
_BODY_FIELDS = ("labels", "multi", "shortcut", "best_of", "cache_prompt", "cache_salt")


def asks_for_job(body: bodies.Chat) -> bool:
    if body.labels is not None or body.others.get("examples"):
        return True
    if body.multi or body.shortcut is not None:
        raise InvalidRequest(f"`{'multi' if body.multi else 'shortcut'}` needs `labels`.", "labels")
    if body.others.get("nearest"):
        raise InvalidRequest("`nearest` needs `examples` to choose from.", "nearest")
    return (
        any(map(body.others.get, _JOB_FIELDS)) and bool(body.response_format) and structured.schema_of(body) is not None
    )


def locale_of(body: bodies.Chat) -> str | None:
    """The request's locale, checked. It is ignored unless the request has quotes."""
    if locale := body.quote and request_spec({"locale": body.others.get("locale")}).locale:
        check_locale(locale)
    return locale or None


def described_job(service: JobHost, body: bodies.Chat, messages: list[Message], caller: Caller) -> FittedJob:
    """Fit the job that a chat request describes. The messages come from `with_one_question`.

    System messages are the instructions, and earlier turns serve as examples.
    """
    given = {key: getattr(body, key) for key in _BODY_FIELDS}
    given |= {key: body.others.get(key) for key in (*_JOB_FIELDS, "docs")}
    given["instructions"] = "\n\n".join(message["content"] for message in messages if message["role"] == "system")
    if body.labels is None and body.response_format and (schema := structured.schema_of(body)) is not None:
        given |= {
            "schema": schema,
            "quote": body.quote,
            "confidence": body.confidence,
            "locale": body.others.get("locale"),
        }
    earlier = [each for each in messages[:-1] if each["role"] != "system"]
    spec = request_spec(given)
    return fit(service, spec if "schema" in given else labelling(spec), caller, Conversation(body, earlier))


def labelling(spec: JobSpec) -> JobSpec:
    if spec.kind != "labels":
        raise InvalidRequest("Give at least two labels, or examples of at least two, and no schema.", "labels")
    return spec


def row_for(job: FittedJob, body: bodies.Chat, messages: list[Message]) -> Segments:
    """A named job's row: the attached file, or else the user's text, which is a JSON object for several columns."""
    own = [name for name in ("labels", "multi", "shortcut", "quote", "guided_json") if getattr(body, name)]
    own += [name for name in ("guided_regex", "guided_choice") if getattr(body, name)]
    # A client's own class for the record may be described otherwise, but must have the same fields.
    asked = structured.schema_of(body)
    if asked is not None and (job.spec.schema is None or properties(asked).keys() - properties(job.spec.schema).keys()):
        own.append("response_format")
    if own := [*own, *filter(body.others.get, (*_JOB_FIELDS, "docs"))]:
        raise InvalidRequest(f"`{own[0]}` does not go with a named job, whose file says how it answers.", own[0])
    row: Any = with_one_question(messages)[-1]["content"]
    # Words beside a file only ask for it to be answered, unless the job has no task but to reply to them.
    if (files := body.attachments.unanswered) and (job.spec.kind != "text" or job.spec.prompt):
        if len(files) > 1:
            raise InvalidRequest("A chat with a job answers one file. Send several to POST /v1/jobs/NAME.", "messages")
        return job.row_of({"path": files[0].name, "text": files[0].text}, "The file", "messages")
    if len(set(job.prompt.columns)) > 1 and row.lstrip().startswith("{"):
        row = bodies.decode(row.encode(errors="replace"))
    return job.row_of(row, "The last message", "messages")


def with_one_question(messages: list[Message]) -> list[Message]:
    """Join the user's messages since the last answer into one last message, which is the text that a job answers."""
    if not messages or messages[-1]["role"] != "user":
        raise InvalidRequest("In a job, the last message is the user's text to answer.", "messages")
    start = max((at + 1 for at, message in enumerate(messages) if message["role"] == "assistant"), default=0)
    texts = [message["content"] for message in messages[start:] if message["role"] == "user" and message["content"]]
    others = [message for message in messages[start:] if message["role"] != "user"]
    return [*messages[:start], *others, {**messages[-1], "content": "\n\n".join(texts)}]


def follows_model(job: FittedJob) -> bool:
    """Whether a label job has the model's own answers, or its shortcut's."""
    has_names = any(isinstance(answerer, NamesAnswerer) for answerer in job.router.answerers)
    return not (has_names or job.spec.examples or job.spec.passages)


def label_reply(job: FittedJob, model: LabelModel, text: str, caller: Caller) -> Reply:
    """Start the reply of a label job that `follows_model`. Its chat may ask for several choices or their logprobs."""
    learn = None
    if isinstance(shortcut := job.router.answerers[0], Shortcut):
        body = model.body
        for name, is_set in (("n", body.n > 1), ("logprobs", body.logprobs), ("session_id", body.session_id)):
            if is_set:
                raise InvalidRequest(f"The shortcut does not go with `{name}`.", "shortcut")
        proposal = shortcut.propose(text, model.embed([text], caller), caller)
        if guess := proposal.guesses.get(LABEL):
            answer = Answer(guess.value, guess.confidence, shortcut.name)
            job.count([answer])
            return ready_reply(answer, job.spec)
        learn = proposal.revise

    def on_finish(choice: WholeChoice) -> None:
        job.count([Answer(choice.text)])
        if learn:
            learn({LABEL: Guess(choice.text, 1.0)})

    reply = model.start(text, caller)
    reply.on_finish.append(on_finish)
    return reply


def ready_reply(answer: Answer, spec: JobSpec, confidence_by_field: bool = False) -> ReadyReply:
    extras = answer.details(spec, confidence_by_field) | {"stored_answer": answer.stored_answer}
    return ReadyReply([answer.text], Usage(*answer.tokens), extras, "length" if answer.cut_off else "stop")


class RowReply(Reply):
    """One row's answer. A stream sends it whole."""

    def __init__(self, job: FittedJob, row: Segments, body: bodies.Chat, caller: Caller) -> None:
        tools = body.tools and body.tool_choice != "none"
        for name, is_set in (("n", body.n > 1), ("logprobs", body.logprobs), ("tools", tools)):
            if is_set:
                raise InvalidRequest(f"`{name}` does not go with a job that is named, or has examples.", name)
        super().__init__(1)
        self._job = job
        self._by_field = body.confidence
        self._omissions = [omission for file in body.attachments.unanswered for omission in file.omissions]
        self._answer: Answer | None = None
        [self._steps] = job.begin([row], caller)
        self.cleanup.callback(self._steps.close)
        self._awaited = self._advance()  # So that a text that is too long is refused before a stream begins.

    def _advance(self) -> Submission | None:
        try:
            return next(self._steps)
        except StopIteration as finished:
            self._answer = finished.value
            return None

    def waits(self) -> Generator[Submission, None, None]:
        while self._awaited:
            yield self._awaited
            self._awaited = self._advance()

    def _produce(self, patience: float) -> Iterator[Event | None]:
        for submission in self.waits():
            while not submission.wait(patience):
                yield None
        assert self._answer
        ready = ready_reply(self._answer.with_omissions(self._omissions), self._job.spec, self._by_field)
        self.extras = ready.extras
        yield from ready.events()
