"""An answer on its way, read as events or as one result."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import msgspec

from reame.engine.job import Job
from reame.engine.request import Delta, Outcome
from reame.sampling.sampler import Logprob
from reame.service.events import (
    ChoiceEvent,
    Event,
    Finish,
    Json,
    Reasoning,
    Result,
    Text,
    TokenLogprob,
    ToolCall,
    Usage,
    WholeChoice,
)
from reame.text.reply import Parts, ReplyParser
from reame.text.vocab import Vocab

PATIENCE_SECONDS = 1.0

# Sees a finished outcome and its extras before the client does. It may raise, add to the extras, or return another
# outcome. Text that was streamed has already gone, so a review that changes text needs a request that does not stream.
Review = Callable[[Outcome, Json], Outcome]


class Reply(ABC):
    """Read it once, then close it: that cancels what still runs, and frees its session."""

    def __init__(self, choices: int) -> None:
        self.choices = [WholeChoice() for _ in range(choices)]  # As far as they have been read.
        self.usage = Usage()
        self.finished = False
        self.extras: Json = {}  # Our own fields, which protocols put under `reame`.
        self.outcomes: list[Outcome] = []
        self.cleanup = ExitStack()
        # Called before a choice's finish is passed on, since a client may hang up at it.
        self.on_finish: list[Callable[[WholeChoice], None]] = []

    @abstractmethod
    def _produce(self, patience: float) -> Iterator[Event | None]: ...

    def events(self, patience: float = PATIENCE_SECONDS) -> Iterator[Event | None]:
        """None whenever `patience` seconds pass with nothing to say."""
        for event in self._produce(patience):
            if isinstance(event, Usage):
                self.usage, self.finished = event, True
            elif event:
                self.choices[event.choice].add(event)
            if isinstance(event, Finish):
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
    """An answer that needed no job, such as a classifier's."""

    def __init__(self, texts: Sequence[str], usage: Usage, extras: Json) -> None:
        super().__init__(len(texts))
        self._texts = texts
        self.usage = usage
        self.extras = {"stored_answer": False, **extras}

    def _produce(self, patience: float) -> Iterator[Event]:
        for choice, text in enumerate(self._texts):
            yield Text(choice, text)
            yield Finish(choice, "stop", extras=self.extras if choice == len(self._texts) - 1 else None)
        yield self.usage


class JobReply(Reply):
    """The answers to one or more prompts, whose choices are numbered on from prompt to prompt."""

    def __init__(self, vocab: Vocab, jobs: list[Job], review: Review | None = None, echoes: Sequence[str] = ()) -> None:
        """`echoes` holds, for each prompt, the text that goes before its choices."""
        self._each = 1 if jobs[0].request.vote else jobs[0].request.n
        super().__init__(len(jobs) * self._each)
        self._vocab = vocab
        self._jobs = jobs
        self._review = review
        self._echoes = echoes
        for job in jobs:
            self.cleanup.callback(job.cancel)

    def _produce(self, patience: float) -> Iterator[Event | None]:
        for number, job in enumerate(self._jobs):
            first = number * self._each
            if self._echoes:
                yield from (Text(first + index, self._echoes[number]) for index in range(self._each))
            parsers = [ReplyParser(job.request.form) for _ in range(self._each)]
            for event in job.events(patience):
                if isinstance(event, Delta):
                    yield from self._said(first + event.choice, parsers[event.choice].feed(event.text), event.logprobs)
                elif event is None:
                    yield None
                else:
                    yield from self._ending(event, first, parsers, job.request.stream)
        yield Usage.of(self.outcomes)

    def _ending(self, outcome: Outcome, first: int, parsers: list[ReplyParser], streamed: bool) -> Iterator[Event]:
        extras = _extras_of([outcome])
        added: Json = {}
        if self._review:
            outcome = self._review(outcome, added)
        self.outcomes.append(outcome)
        self.extras = _extras_of(self.outcomes) | added
        for index, (choice, parser) in enumerate(zip(outcome.answer.choices, parsers, strict=True)):
            parts = parser.feed("" if streamed else choice.text, last=True)
            yield from self._said(first + index, parts, [] if streamed else choice.logprobs)
            yield Finish(
                first + index,
                "tool_calls" if parts.calls and choice.finish_reason == "stop" else choice.finish_reason,
                extras=extras | added if index == self._each - 1 else None,
            )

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
    """With several prompts, each has its own tally."""
    tallies = [msgspec.to_builtins(outcome.answer.tally) for outcome in outcomes if outcome.answer.tally]
    fields: Json = {"stored_answer": all(outcome.replayed for outcome in outcomes)}
    return fields | (tallies[0] if len(tallies) == 1 else {"tallies": tallies} if tallies else {})
