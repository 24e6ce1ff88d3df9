"""The API without HTTP. The server, one-shot runs and jobs all come through here."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from reame import __version__
from reame.cache.sessions import SessionStore
from reame.config import Config
from reame.engine.engine import Engine
from reame.engine.request import BEHAVIOUR_VERSION, Request
from reame.engine.runtime import Runtime
from reame.errors import Cancelled, ContextOverflow, InvalidRequest
from reame.service import bodies, overflow
from reame.service.answer_check import AnswerCheck
from reame.service.embeddings import Embedder
from reame.service.events import Caller, WholeChoice
from reame.service.messages import plain, spoken, with_answer
from reame.service.prompter import Prompter, prefix_of, prompts_of
from reame.service.reader import Reader
from reame.service.reply import EngineReply, Reply, Review
from reame.service.sessions import SessionService
from reame.text.template import Message

LOCAL = Caller()


class Warmed(NamedTuple):
    whole: bool
    tokens: int


def _fingerprint(runtime: Runtime, config: Config) -> str:
    """A hash of everything on the server's side that may change an answer."""
    model, template = config.model, runtime.template and runtime.template.source
    facts = [__version__, BEHAVIOUR_VERSION, runtime.name, runtime.model_digest, runtime.kernels]
    facts += [template, model.template_date, model.schema_in_prompt, model.continue_assistant, config.memory]
    return f"fp_{hashlib.sha256(repr(facts).encode()).hexdigest()[:12]}"


class Service:
    """Whatever needs the language model is made at its first use, so that the rest works without it."""

    def __init__(self, runtime: Runtime, config: Config) -> None:
        self.runtime = runtime
        self.config = config
        self.started = int(time.time())
        self.embedder = Embedder(runtime, config)
        self.reader = Reader(runtime, config)
        self._resources = ExitStack()

    @property
    def engine(self) -> Engine:
        return self.runtime.engine

    @cached_property
    def prompter(self) -> Prompter:
        engine, model = self.engine, self.config.model
        return Prompter(
            engine.vocab, self.runtime.template, model.schema_in_prompt, model.continue_assistant, engine.context_limit
        )

    @cached_property
    def fingerprint(self) -> str:
        return _fingerprint(self.runtime, self.config)

    @cached_property
    def session_service(self) -> SessionService:
        return self._resources.enter_context(closing(SessionService(self.engine, self.prompter, self.config)))

    @property
    def sessions(self) -> SessionStore:
        return self.session_service.store

    def load(self) -> None:
        """Make all of those now, so that a server's first requests neither wait for them nor race to make them."""
        _ = self.fingerprint, self.session_service

    def scope_of(self, body: bodies.Generation, caller: Caller) -> str:
        """Requests share what is cached only within a scope. The salt is hashed, since it may be a secret."""
        if not body.cache_salt:
            return caller.scope
        return f"{caller.scope}\n{hashlib.sha256(body.cache_salt.encode()).hexdigest()}"

    def cache_scope_of(self, body: bodies.Generation, caller: Caller) -> str | None:
        """The request's scope, or None if it may not use the cache."""
        return self.scope_of(body, caller) if body.cache_prompt else None

    def start(
        self,
        requests: Sequence[Request],
        body: bodies.Generation,
        caller: Caller,
        review: Review | None = None,
        echoes: Sequence[str] = (),
    ) -> EngineReply:
        """Submit the requests in the caller's scope: all of them, or none."""
        scope, check, submissions = self.scope_of(body, caller), AnswerCheck(body, requests[0]), []
        owner = caller.owner or object()
        with ExitStack() as on_failure, self.advising(body):
            for request in requests:
                stream = request.stream and not check.may_change_text
                ready = replace(request, scope=scope, owner=owner, account=caller.scope, abandoned=caller.abandoned)
                submissions.append(self.engine.submit(replace(ready, stream=stream)))
                on_failure.callback(submissions[-1].cancel)
            on_failure.pop_all()
        return EngineReply(self.engine.vocab, submissions, check, review, echoes)

    @contextmanager
    def advising(self, body: bodies.Generation) -> Iterator[None]:
        """Add to an overflow what can be done about it."""
        try:
            yield
        except ContextOverflow as error:
            advice = overflow.advice(error, body, self.runtime, self.config)
            raise ContextOverflow(error.limit, error.tokens, error.counted_all, advice) from None

    def chat(self, body: bodies.Chat, caller: Caller = LOCAL) -> Reply:
        messages = [plain(message) for message in body.messages]
        if body.session_id is None:
            reply = self.answer(body, messages, caller)
        else:
            reply = self._session_turn(body.session_id, body, messages, caller)
        reply.notes += body.attachments.notes
        return reply

    def _session_turn(self, session_id: str, body: bodies.Chat, messages: list[Message], caller: Caller) -> Reply:
        if body.n > 1:
            raise InvalidRequest("A session has one history, so n must be 1.", "n")
        with ExitStack() as holding:
            cache_scope = self.cache_scope_of(body, caller)
            turn = holding.enter_context(self.session_service.turn(session_id, messages, caller, cache_scope))
            reply = self.answer(body, turn.messages, caller)
            reply.cleanup.push(holding.pop_all())

        def keep_turn(choice: WholeChoice) -> None:
            if caller.abandoned():
                raise Cancelled
            turn.keep(with_answer(turn.messages, spoken(choice), self.prompter.continues(body, turn.messages)))

        reply.on_finish.append(keep_turn)
        return reply

    def answer(self, body: bodies.Chat, messages: list[Message], caller: Caller) -> Reply:
        """The next turn after `messages`, which stand in for the body's own."""
        with self.advising(body):
            request = self.prompter.chat(body, messages, self.cache_scope_of(body, caller))
        return self.start([request], body, caller)

    def complete(self, body: bodies.Completion, caller: Caller = LOCAL) -> Reply:
        with self.advising(body):
            requests = self.prompter.completions(body)
        echoes = [self.text_of(prompt) for prompt in prompts_of(body)] if body.echo else []
        return self.start(requests, body, caller, echoes=echoes)

    def text_of(self, prompt: str | list[int]) -> str:
        if isinstance(prompt, str):
            return prompt
        return b"".join(map(self.engine.vocab.piece, prompt)).decode(errors="replace")

    def prompt_of(
        self, body: bodies.Chat, messages: list[Message], caller: Caller, limit: int | None = None
    ) -> list[int]:
        """The tokens that `answer` would give the model."""
        return self.prompter.chat_tokens(body, messages, limit)

    def warm_prefix(self, body: bodies.Warm, caller: Caller = LOCAL) -> Warmed:
        if (body.prompt is None) == (not (body.messages or body.labels)):
            raise InvalidRequest("Give either prompt or messages.", "prompt")
        blocks = self.engine.stores.blocks
        if not (blocks and body.cache_prompt):
            raise InvalidRequest("Nothing can be warmed while the prefix cache is off.", code="cache_disabled")
        scope = self.scope_of(body, caller)
        with self.advising(body):
            if body.prompt is None:
                messages, limit = [plain(message) for message in body.messages], self.engine.context_limit
                tokens = prefix_of(messages, lambda chat: self.prompt_of(body, chat, caller, limit))
            else:
                tokens = self.prompter.raw(body.prompt, self.engine.context_limit)
            submission = self.engine.submit(Request(tokens, kind="warm", scope=scope, abandoned=caller.abandoned))
        try:
            submission.result()
        finally:
            submission.cancel()
        blocks.worker.flush()
        stored = blocks.locate(tokens, scope=scope).length
        return Warmed(stored == len(tokens), stored)

    def close(self) -> None:
        self._resources.close()
        self.embedder.close()
        self.reader.close()
