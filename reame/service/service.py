"""The API without HTTP. The server, one-shot runs and batch jobs all come through here."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from reame import host
from reame.cache.saved_sessions import SavedSessions
from reame.cache.sessions import MAX_SESSION_BYTES, Session, Sessions, check_size
from reame.config import Config
from reame.engine.job import Job
from reame.engine.request import Outcome, Request
from reame.engine.runtime import Runtime, cache_folder, running
from reame.errors import Cancelled, InvalidRequest, ReameError
from reame.fleet.sessions import SharedSessions
from reame.service import bodies
from reame.service.call import Call
from reame.service.messages import plain
from reame.service.prompter import Prompter, prompts_of
from reame.service.replies import ChatShape, Json, TextShape

MAX_WARM_BACKLOG = 64  # Under steady load warming never gets a turn, and must not pile up.

Abandoned = Callable[[], bool]


def _never() -> bool:
    return False


@contextmanager
def open_service(config: Config, users: int = 4) -> Iterator["Service"]:
    with running(config, users) as runtime, closing(Service(runtime, config)) as service:
        yield service


class Service:
    """Each method takes a decoded JSON body. `abandoned` says whether whoever asked has gone."""

    def __init__(self, runtime: Runtime, config: Config) -> None:
        self.runtime = runtime
        self.engine = runtime.engine
        self._prompter = Prompter(self.engine.vocab, runtime.template, config.model.schema_in_prompt)
        self._saved = SavedSessions(cache_folder(config))
        room = max(4 * MAX_SESSION_BYTES, host.available_memory() // 4)
        local, remote = Sessions(self._saved, config.server.session_idle_seconds, room), self.engine.stores.remote
        self.sessions = SharedSessions(local, self._saved, remote, config.arca.autosave) if remote else local

    def chat(self, fields: Any, abandoned: Abandoned = _never) -> Call:
        body = bodies.parse(fields, bodies.Chat)
        messages = [plain(message) for message in body.messages]
        with ExitStack() as cleanup:
            session = None
            if body.session_id is not None:
                if body.n > 1:
                    raise InvalidRequest("A session has one history, so n must be 1.", "n")
                session = cleanup.enter_context(self.sessions.holding(body.session_id))
                messages = session.messages + messages
                check_size(messages)
            request = self._prompter.chat(body, messages)
            shape = ChatShape(self.engine.vocab, request.form, body.logprobs)
            call = Call(body, self.runtime.name, shape, self._submit([request], abandoned, cleanup), cleanup.pop_all())

        def keep_turn(outcome: Outcome) -> None:
            if abandoned():
                raise Cancelled
            if session:
                self.sessions.replace(session, [*messages, _spoken(shape.message(0, outcome.answer.choices[0]))])

        call.on_success = keep_turn
        return call

    def complete(self, fields: Any, abandoned: Abandoned = _never) -> Call:
        body = bodies.parse(fields, bodies.Completion)
        with ExitStack() as cleanup:
            jobs = self._submit(self._prompter.completions(body), abandoned, cleanup)
            echoes = [self._text(prompt) if body.echo else "" for prompt in prompts_of(body) for _ in range(body.n)]
            shape = TextShape(self.engine.vocab, echoes, body.logprobs is not None)
            return Call(body, self.runtime.name, shape, jobs, cleanup.pop_all())

    def _text(self, prompt: str | list[int]) -> str:
        return (
            prompt
            if isinstance(prompt, str)
            else b"".join(map(self.engine.vocab.piece, prompt)).decode(errors="replace")
        )

    def _submit(self, requests: list[Request], abandoned: Abandoned, cleanup: ExitStack) -> list[Job]:
        checked = [self.engine.check(replace(request, abandoned=abandoned)) for request in requests]
        jobs = []
        for request in checked:
            jobs.append(self.engine.submit(request))
            cleanup.callback(jobs[-1].cancel)
        return jobs

    def warm(self, fields: Any, abandoned: Abandoned = _never) -> Json:
        body = bodies.parse(fields, bodies.Warm)
        if (body.prompt is None) == (not body.messages):
            raise InvalidRequest("Give either prompt or messages.", "prompt")
        stores = self.engine.stores
        if not (stores.blocks and body.cache_prompt):
            raise InvalidRequest("Nothing can be warmed while the prefix cache is off.", code="cache_disabled")
        if body.prompt is None:
            tokens = self._prompter.chat_prefix(body, [plain(message) for message in body.messages])
        else:
            tokens = self._prompter.raw(body.prompt)
        with ExitStack() as cleanup:
            self._submit([Request(tokens, max_tokens=0, warm=True)], abandoned, cleanup)[0].result()
        stores.blocks.worker.flush()
        stored = stores.blocks.locate(tokens).length
        return {"warmed": stored == len(tokens), "tokens": stored}

    def tokenize(self, fields: Any) -> Json:
        body = bodies.parse(fields, bodies.Tokenize)
        text = body.content if body.prompt is None else body.prompt
        if text is None and not body.messages:
            raise InvalidRequest("Give prompt or messages.", "prompt")
        if text is None:
            tokens = self._prompter.chat_tokens(bodies.parse(fields, bodies.Chat), [*map(plain, body.messages)])
        else:
            tokens = self._prompter.raw(text)
        return {"tokens": tokens, "count": len(tokens), "max_model_len": self.engine.context_limit}

    def create_session(self, fields: Any) -> Session:
        return self.sessions.create([plain(message) for message in bodies.parse(fields, bodies.NewSession).messages])

    def save_session(self, session_id: str) -> Session:
        session = self.sessions.save(session_id)
        # The history is what must be durable. Its KV follows in the background, and can be computed again.
        backlog = len(self.engine.scheduler.roster.warming) + len(self.engine.scheduler.ring)
        if self.engine.stores.blocks and backlog < MAX_WARM_BACKLOG and (messages := session.messages):
            with suppress(ReameError):
                tokens = self._prompter.chat_prefix(bodies.Warm(), messages)
                self.engine.submit(Request(tokens, max_tokens=0, warm=True))
        return session

    def delete_session(self, session_id: str) -> Json:
        reply = {"id": session_id, "object": "session", "deleted": True}
        if isinstance(self.sessions, SharedSessions):
            return {**reply, "shared": self.sessions.delete(session_id)}
        self.sessions.delete(session_id)
        return reply

    def close(self) -> None:
        self._saved.close()


def _spoken(message: Json) -> Json:
    return {**message, "content": message["content"] or ""}
