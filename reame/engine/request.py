"""What the engine is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from reame.sampling.constraint import Constraint
from reame.sampling.sampler import Logprob, Sampling
from reame.text.reply import ReplyFormat

# Raise this when a release answers the same request differently, so that no stored answer replays the old result.
BEHAVIOUR_VERSION = 3

FinishReason = Literal["stop", "length"]
# "prefill" reads the prompt and generates nothing. So does "warm", which also yields to every other request,
# and ends only when the prompt is on its way to disk.
Kind = Literal["generate", "prefill", "warm"]


@dataclass(frozen=True)
class Request:
    prompt: list[int]
    max_tokens: int | None = None  # None is as many as fit.
    sampling: Sampling = field(default_factory=Sampling)
    n: int = 1
    vote: bool = False  # The n choices are candidates for one answer.
    vote_on: str | None = None
    min_consensus: int = 0  # Vote on past a majority, until so many agree.
    stop: tuple[str, ...] = ()
    grammar: Constraint | None = None
    form: ReplyFormat = field(default_factory=ReplyFormat)
    logprobs: int | None = None  # How many alternatives to report with each token.
    confidence: bool = False  # Keep each chosen token's probability among the allowed ones.
    rivals: bool = False  # With `confidence`, keep that of every allowed token. For a grammar that allows few.
    prediction: tuple[int, ...] = ()
    stream: bool = False
    use_cache: bool = True
    private_scope: object = None  # Without the cache, the requests that have this one object share their KV.
    followed: bool = False  # Another of that scope comes after this one, and drops the KV when it ends.
    stores_last_message: bool = True  # Whether its KV goes to the disk, with that of the messages before it.
    scope: str = ""  # Only requests of one scope share prefixes, answers and drafts.
    kind: Kind = "generate"
    prompt_logprobs: int | None = None  # Report each prompt token's logprob, with so many alternatives.
    ignore_eos: bool = False  # Never choose an end token.
    min_tokens: int = 0  # No end token is chosen, and no stop string counts, until the answer has so many tokens.
    max_reasoning_tokens: int | None = None  # Close the model's reasoning once it has so many tokens.
    owner: object = None  # Requests with one owner, such as the prompts of one call, take their turns as one.
    account: str = ""  # Accounts take turns, however many owners each has.
    abandoned: Callable[[], bool] = lambda: False

    @property
    def generates(self) -> bool:
        return self.kind == "generate"

    @property
    def background(self) -> bool:
        return self.kind == "warm"

    @property
    def deterministic(self) -> bool:
        return self.sampling.seed is not None or (self.sampling.greedy and not self.vote)

    def answer_facts(self) -> list[object]:
        """All that decides the answer."""
        grammar = self.grammar and self.grammar.source
        facts = [self.max_tokens, self.sampling, self.n, self.vote, self.vote_on, self.stop, self.form, self.logprobs]
        facts += [self.min_consensus, self.confidence, self.rivals, self.prompt_logprobs]
        facts += [self.ignore_eos, self.min_tokens, self.max_reasoning_tokens]
        return [BEHAVIOUR_VERSION, self.scope, self.prompt, grammar, repr(facts)]


class Delta(NamedTuple):
    """New text of one choice."""

    choice: int
    text: str
    logprobs: list[Logprob]


class TokenProbability(NamedTuple):
    """A token that the model chose. Forced tokens are certain, and are left out."""

    span: tuple[int, int]  # Its bytes within the choice's text. Empty for a token that was steered away from.
    probability: float
    rivals: tuple[tuple[int, float], ...] = ()  # Each allowed token and its probability, if the request asked.


class Choice(msgspec.Struct):
    text: str
    finish_reason: FinishReason
    logprobs: list[Logprob]
    probabilities: list[TokenProbability] = []
    stop: str | None = None  # The stop string that ended it.


class Vote(msgspec.Struct):
    result: str
    candidates: list[int]


class Tally(msgspec.Struct):
    consensus: int
    best_of: int
    winner: int
    votes: list[Vote]


class Generated(msgspec.Struct):
    """The part of an outcome that is stored."""

    choices: list[Choice]
    completion_tokens: int
    tally: Tally | None = None
    prompt_logprobs: list[Logprob] = []  # Of every prompt token but the first, which has none.


@dataclass
class Outcome:
    answer: Generated
    prompt_tokens: int
    cached_tokens: int
    accepted_drafts: int = 0
    rejected_drafts: int = 0
    first_token_seconds: float = 0.0
    replayed: bool = False
