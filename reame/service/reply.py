"""An answer on its way, read as events or as one result."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack

import msgspec

from reame.engine.request import Choice, Delta, Outcome, Request
from reame.engine.submission import Submission
from reame.sampling.sampler import Logprob
from reame.service.answer_check import AnswerCheck
from reame.service.events import (
    ChoiceEvent,
    Event,
    Finish,
    FinishReason,
    Json,
    Reasoning,
    Result,
    Text,
    TokenLogprob,
    ToolCall,
    Usage,
    WholeChoice,
)
from reame.text.reply import Parser, Parts
from reame.text.vocab import Vocab

PATIENCE_SECONDS = 1.0

# Sees a finished outcome and its extras before the client does. It may raise, add to the extras, or return another
# outcome. Text that was streamed has already gone, so a review that changes text needs a request that does not stream.
Review = Callable[[Outcome, Json], Outcome]


class Reply(ABC):
    """Read it once, then close it: that cancels what still runs, and frees its session."""

    def __init__(self, choices: int) -> None:
        self.choices = [WholeChoice() for _ in range(choices)]  # As far as they have been read.
        self.prompt_tokens = 0  # Known from the start, unlike the usage.
        self.usage = Usage()
        self.finished = False
        self.extras: Json = {}  # Our own fields, which protocols put under `reame`.
        self.notes: list[str] = []  # What the client should know. They join the extras as the reply ends.
        self.outcomes: list[Outcome] = []
        self.cleanup = ExitStack()
        # Called before a choice's finish is passed on, since a client may hang up at it.
        self.on_finish: list[Callable[[WholeChoice], None]] = []

    @abstractmethod
    def _produce(self, patience: float) -> Iterator[Event | None]: ...

    def waits(self) -> Generator[Submission, None, None]:
        """The engine's submissions, each of which must end before the reply can be read without waiting."""
        yield from ()

    def events(self, patience: float = PATIENCE_SECONDS) -> Iterator[Event | None]:
        """Yield the reply's events, and None whenever `patience` seconds pass without one."""
        for event in self._produce(patience):
            if isinstance(event, Usage):
                self.usage, self.finished = event, True
            elif event:
                self.choices[event.choice].add(event)
            if isinstance(event, Finish):
                if self.notes and event.extras:
                    self.extras = self.extras | {"notes": self.notes}
                    event = event._replace(extras=event.extras | {"notes": self.notes})
                for notify in self.on_finish:
                    notify(self.choices[event.choice])
            yield event

    def result(self) -> Result:
        for _ in self.events():
            pass
        return Result(self.choices, self.usage, self.extras)

    def close(self) -> None:
        self.cleanup.close()


class ReadyReply(Reply):
    """An answer that needed nothing of the engine, such as a classifier's."""

    def __init__(self, texts: Sequence[str], usage: Usage, extras: Json, reason: FinishReason = "stop") -> None:
        super().__init__(len(texts))
        self._reason = reason
        self._texts = texts
        self.usage = usage
        self.extras = {"stored_answer": False, **extras}

    def _produce(self, patience: float) -> Iterator[Event]:
        for choice, text in enumerate(self._texts):
            yield Text(choice, text)
            yield Finish(choice, self._reason, extras=self.extras if choice == len(self._texts) - 1 else None)
        yield self.usage


class EngineReply(Reply):
    """The answers to one or more prompts, whose choices are numbered on from prompt to prompt."""

    def __init__(
        self,
        vocab: Vocab,
        submissions: list[Submission],
        check: AnswerCheck,
        review: Review | None,
        echoes: Sequence[str],
    ) -> None:
        """`echoes` holds, for each prompt, the text that goes before its choices."""
        self._each = 1 if submissions[0].request.vote else submissions[0].request.n
        super().__init__(len(submissions) * self._each)
        self.prompt_tokens = sum(len(submission.request.prompt) for submission in submissions)
        self._vocab = vocab
        self._submissions = submissions
        self._check = check
        self._review = review
        self._echoes = echoes
        for submission in submissions:
            self.cleanup.callback(submission.cancel)

    def waits(self) -> Generator[Submission, None, None]:
        yield from self._submissions

    def _produce(self, patience: float) -> Iterator[Event | None]:
        for number, submission in enumerate(self._submissions):
            first, request = number * self._each, submission.request
            echo = self._echoes[number] if self._echoes else None
            if echo is not None and request.prompt_logprobs is None:
                yield from (Text(first + index, echo) for index in range(self._each))
            parsers = [request.form.parser() for _ in range(self._each)]
            for event in submission.events(patience):
                if isinstance(event, Delta):
                    yield from self._said(first + event.choice, parsers[event.choice].feed(event.text), event.logprobs)
                elif event is None:
                    yield None
                else:
                    if echo is not None and request.prompt_logprobs is not None:
                        scored = self._scored(request, event, echo)
                        yield from (Text(first + index, echo, scored) for index in range(self._each))
                    yield from self._ending(event, first, parsers, request)
        usage = Usage.of(self.outcomes)
        thought = sum(len(self._vocab.tokenize(choice.reasoning)) for choice in self.choices if choice.reasoning)
        yield usage._replace(reasoning=min(thought, usage.completion))

    def _scored(self, request: Request, outcome: Outcome, echo: str) -> tuple[TokenLogprob, ...]:
        first = self._vocab.piece(request.prompt[0])
        if request.prompt[0] == self._vocab.bos and not echo.encode(errors="replace").startswith(first):
            first = b""  # We added it, so it takes up none of the text.
        return TokenLogprob(first, None, []), *map(self._spelt, outcome.answer.prompt_logprobs)

    def _ending(self, outcome: Outcome, first: int, parsers: list[Parser], request: Request) -> Iterator[Event]:
        extras = _extras_of([outcome])
        added: Json = {}
        if self._review:
            outcome = self._review(outcome, added)
        self.outcomes.append(outcome)
        self.extras = _extras_of(self.outcomes) | added
        for index, (choice, parser) in enumerate(zip(outcome.answer.choices, parsers, strict=True)):
            parts = self._rest(choice, parser, request.stream, self.choices[first + index].text)
            yield from self._said(first + index, parts, [] if request.stream else choice.logprobs)
            reason: FinishReason = choice.finish_reason
            reason = "tool_calls" if parts.calls and reason == "stop" else reason
            yield Finish(first + index, reason, choice.stop, extras | added if index == self._each - 1 else None)

    def _rest(self, choice: Choice, parser: Parser, streamed: bool, sent: str) -> Parts:
        """What has not been passed on yet, once the answer has been checked."""
        parts = parser.feed("" if streamed else choice.text, last=True)
        parts.calls = [self._check.call(call) for call in parts.calls]
        if choice.finish_reason == "stop" and not parts.calls:
            if streamed:
                self._check.content(choice.text if self._echoes else sent + parts.content)
            else:
                parts.content = self._check.content(parts.content)
        return parts

    def _said(self, choice: int, parts: Parts, logprobs: list[Logprob]) -> Iterator[ChoiceEvent]:
        if parts.reasoning:
            yield Reasoning(choice, parts.reasoning)
        if parts.content or logprobs:
            yield Text(choice, parts.content, tuple(map(self._spelt, logprobs)))
        for call in parts.calls:
            yield ToolCall(choice, f"call_{secrets.token_hex(12)}", call.name, call.arguments)

    def _spelt(self, one: Logprob) -> TokenLogprob:
        piece = self._vocab.piece
        return TokenLogprob(piece(one.token), one.logprob, [(piece(token), value) for token, value in one.top])


def _extras_of(outcomes: list[Outcome]) -> Json:
    """The fields of the reply's `reame` object. With several prompts, each has its own tally."""
    tallies = [msgspec.to_builtins(outcome.answer.tally) for outcome in outcomes if outcome.answer.tally]
    fields: Json = {"stored_answer": all(outcome.replayed for outcome in outcomes)}
    if len(tallies) == 1:
        fields |= tallies[0]
    elif tallies:
        fields["tallies"] = tallies
    return fields
