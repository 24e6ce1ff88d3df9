"""Who asks, and what an answer is made of, in no protocol's terms."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from reame.engine.request import Outcome

Json = dict[str, Any]
FinishReason = Literal["stop", "length", "tool_calls"]


@dataclass(frozen=True)
class Caller:
    scope: str = ""  # The name of its API key's scope.
    abandoned: Callable[[], bool] = lambda: False  # Whether it has gone.
    owner: object = None  # Its requests take their turns as one. By default, those of each call do.


class TokenLogprob(NamedTuple):
    piece: bytes
    logprob: float | None  # None for a prompt's first token, which nothing predicts.
    top: list[tuple[bytes, float]]


class Text(NamedTuple):
    """A piece of an answer. It is empty if it carries only the logprobs of reasoning, a call or half a character."""

    choice: int
    text: str
    logprobs: tuple[TokenLogprob, ...] = ()


class Reasoning(NamedTuple):
    choice: int
    text: str


class ToolCall(NamedTuple):
    choice: int
    id: str
    name: str
    arguments: str  # A whole JSON object.


class Finish(NamedTuple):
    choice: int
    reason: FinishReason
    stop: str | None = None  # The stop string that ended it.
    extras: Json | None = None  # On the last choice of each prompt: that prompt's share of `Reply.extras`.


class Usage(NamedTuple):
    """Every reply's last event."""

    prompt: int = 0
    cached: int = 0
    completion: int = 0
    accepted_drafts: int = 0
    rejected_drafts: int = 0
    reasoning: int = 0  # The part of `completion` that is reasoning.

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> "Usage":
        return cls(
            sum(outcome.prompt_tokens for outcome in outcomes),
            sum(outcome.cached_tokens for outcome in outcomes),
            sum(outcome.answer.completion_tokens for outcome in outcomes),
            sum(outcome.accepted_drafts for outcome in outcomes),
            sum(outcome.rejected_drafts for outcome in outcomes),
        )


ChoiceEvent = Text | Reasoning | ToolCall | Finish
Event = ChoiceEvent | Usage


@dataclass
class WholeChoice:
    """One choice's events, added up."""

    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    logprobs: list[TokenLogprob] = field(default_factory=list)
    finish_reason: FinishReason = "stop"
    stop: str | None = None

    def add(self, event: ChoiceEvent) -> None:
        if isinstance(event, Text):
            self.text += event.text
            self.logprobs += event.logprobs
        elif isinstance(event, Reasoning):
            self.reasoning += event.text
        elif isinstance(event, ToolCall):
            self.calls.append(event)
        else:
            self.finish_reason, self.stop = event.reason, event.stop


class Result(NamedTuple):
    choices: list[WholeChoice]
    usage: Usage
    extras: Json
