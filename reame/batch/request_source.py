"""A file of requests in, and OpenAI's batch output out."""

import copy
import json
import logging
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

import msgspec

from reame.batch.journal import Journal, State
from reame.batch.request_file import CHAT, COMPLETIONS, EMBEDDINGS, MESSAGES, RESPONSES, read_requests
from reame.batch.results import Finished
from reame.batch.source import BatchOptions, Groups, Mapped, note_lines, notes_on_rows_that_left
from reame.batch.worklist import DIGEST_BYTES, Row, Worklist
from reame.cache import keys
from reame.errors import Cancelled, InvalidRequest, ReameError, Unavailable
from reame.jobs.answerers.record_model.forms import cut_off
from reame.jobs.answers import Answer, Tokens
from reame.jobs.chat import described_job, ready_reply, with_one_question
from reame.jobs.runner import Steps, finish, sorted_windows
from reame.jobs.service import JobService
from reame.jobs.spec import REQUEST_OPTIONS
from reame.protocols import (
    anthropic,
    chat_completions,
    completions,
    embeddings,
    failures,
    responses,
    translation,
    uploads,
)
from reame.protocols.wire import Envelope
from reame.schema.cell_text import to_json
from reame.service import bodies, structured
from reame.service.events import Caller, Json
from reame.service.messages import plain
from reame.service.prompter import prompts_of
from reame.service.reply import Reply
from reame.tables.readers import PARQUET, refuse_layout
from reame.tables.readers.table import Record
from reame.tables.writers.rows import LineWriter, OutputRow
from reame.text.template import Message

log = logging.getLogger(__name__)

_HANDLERS: dict[str, Callable[[JobService, Any, Caller], Json | Envelope]] = {
    CHAT: chat_completions.create,
    COMPLETIONS: completions.create,
    RESPONSES: lambda service, body, caller: responses.create(service, body | {"store": False}, caller),
    MESSAGES: anthropic.create,
    EMBEDDINGS: embeddings.create,
}
_SYSTEM_FIELDS = {RESPONSES: "instructions", MESSAGES: "system"}
_PROMPT_FIELDS = ("system", "instructions", "messages", "prompt", "input")


class RequestSource:
    heading = ""
    unit = "line"

    def __init__(self, options: BatchOptions) -> None:
        """The options' settings and system prompt serve the bodies that have none of their own."""
        if options.relearn:
            raise InvalidRequest("--relearn is for a table or a folder, and not for a file of requests.")
        refuse_layout(options.layout, options.input)
        if options.output.suffix.lower() == ".xlsx":
            raise InvalidRequest(
                "The answers to a file of requests are JSONL, which no sheet holds. Name the output .jsonl."
            )
        if options.output.suffix.lower() in (".csv", *PARQUET):
            log.warning("%s will hold JSONL, as OpenAI's batch output does", options.output)
        self.options, spec = options, options.spec
        given = {key: getattr(spec, key) for key in REQUEST_OPTIONS if key in spec.given}
        self.facts: dict[str, Any] = {"the input's format": "jsonl"}
        self.facts |= {f"--{key}": list(value) if key == "quote" else value for key, value in given.items()}
        self._path = options.input
        self._defaults = spec.chat_fields() | given
        self._system = spec.system_messages

    @property
    def writer(self) -> LineWriter:
        return self

    def check(self, worklist: Worklist) -> None:
        worklist.fill(self._rows(), self._path)

    def match(self, worklist: Worklist, journal: Journal, starts_over: bool) -> None:
        """A request is known by its content alone."""

    def begin(self, worklist: Worklist, journal: Journal, settings: dict[str, Any], starts_over: bool) -> list[str]:
        journal.begin(settings, None, forget=starts_over)
        return notes_on_rows_that_left(note_lines(worklist, journal))

    def read(self, worklist: Worklist, wanted: Iterable[int]) -> Iterator[tuple[int, Finished | None]]:
        return ((position, None) for position in wanted)

    def _rows(self) -> Iterator[Row]:
        for line, name, url, given in read_requests(self._path, self.options.layout.encoding):
            body = self._body(url, given)
            try:
                _check(url, body)
            except InvalidRequest as error:
                raise InvalidRequest(f"{self._path}, line {line}: {error}") from error
            # The prompt goes first, so that sorting brings shared prefixes together.
            body = {field: body[field] for field in _PROMPT_FIELDS if field in body} | body
            yield Row(
                line, keys.digest([name, url, given])[:DIGEST_BYTES], json.dumps([url, body, name]), name=str(name)
            )

    def _body(self, url: str, given: Json) -> Json:
        own = {name: value for name, value in given.items() if value is not None}
        body = {**self._defaults, **own, "stream": False}
        if own.get("n", 1) != 1 and "best_of" not in own:
            body.pop("best_of", None)
        if body.get("best_of", 1) == 1 and "vote_on" not in own:
            body.pop("vote_on", None)
        messages = body.get("messages")
        if url in _SYSTEM_FIELDS and self._system:
            body.setdefault(_SYSTEM_FIELDS[url], self._system[0]["content"])
        elif isinstance(messages, list) and messages and not any(map(_is_system, messages)):
            body["messages"] = [*self._system, *messages]
        return body

    def answer(self, service: JobService, worklist: Worklist, wanted: Iterable[int]) -> Groups:
        questions = worklist.questions
        sets: dict[bytes, list[int]] = {}

        def alone() -> Iterator[int]:
            """Yield the rows that run alone.

            Those that share a shortcut are gathered, since its promise covers them all.
            """
            for row in wanted:
                if name := _shortcut_of(service, questions[row]):
                    sets.setdefault(name, []).append(row)
                else:
                    yield row

        rows = (row for window in sorted_windows(questions, alone(), len) for row in window)
        with closing(service.runner.run((row, _answer(service, question)) for question, row in rows)) as groups:
            yield from ([(row, each) for row, each in group if isinstance(each, Finished)] for group in groups)
        for together in sets.values():
            yield from _answer_set(service, questions, together)

    def labels_in(self, result: str) -> Iterator[tuple[str, str]]:
        if '"answered_by"' in result:
            for choice in json.loads(result)["response"]["body"].get("choices", []):
                yield "label", choice["message"]["content"]

    def output_row(self, copied: str, result: str | None) -> OutputRow:
        return OutputRow(copied, result)

    def copy(self, record: Record) -> str:
        """The output repeats nothing of a request but its id, which is in the result."""
        return ""

    def render(self, row: OutputRow) -> str:
        return f"{row.added}\n"


def _is_system(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") in ("system", "developer")


def _check(url: str, fields: Json) -> None:
    if fields.get("session_id") is not None or fields.get("previous_response_id") is not None:
        raise InvalidRequest("The rows of a batch stand alone, so none can have a session_id or continue a response.")
    fields = uploads.without_files(fields)
    if url == CHAT:
        structured.check(chat := bodies.parse(fields, bodies.Chat))
        for message in chat.messages:
            plain(message)
    elif url == COMPLETIONS:
        structured.check(completion := bodies.parse(fields, bodies.Completion))
        prompts_of(completion)
    elif url == MESSAGES:
        structured.check(anthropic.chat_of(fields))
    elif url == RESPONSES:
        translation.read(fields, responses.Body)
    else:
        bodies.parse(fields, embeddings.Body)


def _replying(service: JobService, answer: Callable[[bodies.Chat, list[Message], Caller], Reply]) -> JobService:
    """The service, with another answer to every chat. So each protocol still reads and writes its own form."""
    stand_in = copy.copy(service)
    stand_in.answer = answer  # type: ignore[method-assign, assignment]
    return stand_in


def _chat_in(service: JobService, question: str) -> tuple[bodies.Chat, list[Message]] | None:
    seen = []

    def note(body: bodies.Chat, messages: list[Message], caller: Caller) -> Reply:
        seen.append((body, with_one_question(messages)))
        raise InvalidRequest("It is only looked at.")

    finish(_answer(_replying(service, note), question))
    return seen[0] if seen else None


def _shortcut_of(service: JobService, question: str) -> bytes | None:
    """Equal for the rows of one label job with a shortcut."""
    if '"shortcut"' not in question:
        return None
    url, fields, _ = json.loads(question)
    if not (url in (CHAT, RESPONSES, MESSAGES) and fields.get("shortcut") and (chat := _chat_in(service, question))):
        return None
    body, messages = chat
    if body.n > 1 or body.logprobs:
        return None  # It fails by itself.
    return keys.digest(repr(msgspec.structs.replace(body, messages=[])), messages[:-1])


def _answer_set(service: JobService, questions: Sequence[str], rows: list[int]) -> Groups:
    def chat_of(question: str) -> tuple[bodies.Chat, list[Message]]:
        chat = _chat_in(service, question)
        assert chat
        return chat

    def finished(row: int, answer: Answer | ReameError) -> Finished:
        def reply(*asked: object) -> Reply:
            if isinstance(answer, ReameError):
                raise answer
            return ready_reply(answer, job.spec)

        return finish(_answer(_replying(service, reply), questions[row]))

    try:
        job = described_job(service, *chat_of(questions[rows[0]]), Caller())
        texts = Mapped(questions, lambda question: ["", chat_of(question)[1][-1]["content"], ""])
        groups = job.run(texts, Caller(), rows)
        first = next(groups, [])
    except InvalidRequest as error:
        yield [(row, finished(row, error)) for row in rows]
        return
    with closing(groups):
        yield from ([(row, finished(row, answer)) for row, answer in group] for group in chain([first], groups))


def _answer(service: JobService, question: str) -> Steps[Finished]:
    url, body, name = json.loads(question)
    try:
        answer = _HANDLERS[url](service, body, Caller())
        if not isinstance(answer, Envelope):
            return Finished(State.ANSWERED, _result(name, 200, answer), Tokens(answer["usage"]["prompt_tokens"]))
        with closing(answer.reply) as reply:
            yield from reply.waits()
            whole = answer.whole()
        is_whole = all(choice.finish_reason != "length" for choice in reply.choices)
        if not is_whole and _asks_for_json(body):
            raise cut_off(reply.choices[0].text)
        return Finished(
            State.ANSWERED if is_whole else State.CUT_OFF, _result(name, 200, whole), Tokens.of(reply.usage)
        )
    except (Cancelled, Unavailable):
        raise  # No fault of the row's.
    except Exception as failure:
        status, described = failures.describe(failure)
        error = described["error"]
        summary = {"code": error["code"] or error["type"], "message": error["message"]}
        return Finished(State.FAILED, _result(name, status, described, summary), error=error["message"])


def _asks_for_json(body: Json) -> bool:
    holders = (body.get(name) for name in ("text", "output_config"))
    formats = [body.get("response_format"), *(each.get("format") for each in holders if isinstance(each, dict))]
    return any(each and each.get("type") != "text" for each in formats)


def _result(name: str | int, status: int, body: Json, error: Json | None = None) -> str:
    token = secrets.token_hex(12)
    response = {"status_code": status, "request_id": f"req_{token}", "body": body}
    return to_json({"id": f"batch_req_{token}", "custom_id": name, "response": response, "error": error})
