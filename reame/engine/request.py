"""What the engine is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from reame.sampling.grammar import Grammar
from reame.sampling.sampler import Logprob, Sampling
from reame.text.reply import ReplyFormat

FinishReason = Literal["stop", "length"]


@dataclass(frozen=True)
class Request:
    prompt: list[int]
    max_tokens: int | None = None  # None is as many as fit. 0 only reads the prompt.
    sampling: Sampling = field(default_factory=Sampling)
    n: int = 1
    vote: bool = False  # The n choices are candidates for one answer.
    vote_on: str | None = None
    min_consensus: int = 0  # Vote on past a majority, until so many agree.
    stop: tuple[str, ...] = ()
    grammar: Grammar | None = None
    form: ReplyFormat = field(default_factory=ReplyFormat)
    logprobs: int | None = None  # How many alternatives to report with each token.
    prediction: tuple[int, ...] = ()
    stream: bool = False
    use_cache: bool = True
    warm: bool = False  # Yield to every other request, and end only when the prompt is on its way to disk.
    abandoned: Callable[[], bool] = lambda: False

    @property
    def deterministic(self) -> bool:
        return self.sampling.seed is not None or (self.sampling.greedy and not self.vote)

    def answer_facts(self) -> list[object]:
        """All that decides the answer."""
        grammar = self.grammar and self.grammar.source
        facts = [self.max_tokens, self.sampling, self.n, self.vote, self.vote_on, self.stop, self.form, self.logprobs]
        return [self.prompt, grammar, repr(facts), self.min_consensus]


class Delta(NamedTuple):
    """New text of one choice."""

    choice: int
    text: str
    logprobs: list[Logprob]


class Choice(msgspec.Struct):
    text: str
    finish_reason: FinishReason
    logprobs: list[Logprob]


class Vote(msgspec.Struct):
    result: str
    candidates: list[int]


class Tally(msgspec.Struct):
    consensus: int
    best_of: int
    winner: int
    votes: list[Vote]


class Answer(msgspec.Struct):
    """The part of an outcome that is stored."""

    choices: list[Choice]
    completion_tokens: int
    tally: Tally | None = None


@dataclass
class Outcome:
    answer: Answer
    prompt_tokens: int
    cached_tokens: int
    accepted_drafts: int = 0
    rejected_drafts: int = 0
    first_token_seconds: float = 0.0
    replayed: bool = False
