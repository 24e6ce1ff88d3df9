"""What a job asks of every text, and what it gets back. The command line, Python and HTTP all describe jobs so."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from reame.service.events import Usage

Answerer = Literal["model", "classifier"]
# A question in pieces: the wording around the input, and the input's own texts, in turn. It starts with wording.
Segments = list[str]


class Example(NamedTuple):
    text: str
    answer: Any  # A label, a list of labels, or a record.
    source: str  # Where a message should say that it came from, such as "examples.csv, line 4".


@dataclass(frozen=True)
class LabelTask:
    labels: Mapping[str, str] = field(default_factory=dict)  # Each with its description, or "". Default: the examples'.
    instructions: str | None = None
    examples: Sequence[Example] = ()
    multi: bool = False
    answer_with: Answerer | None = None
    shortcut: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # Fields of a chat body, such as temperature or best_of.


@dataclass(frozen=True)
class ExtractTask:
    schema: dict[str, Any]
    instructions: str | None = None
    examples: Sequence[Example] = ()
    quote: Sequence[str] = ()
    confidence: bool = False
    never_null: Sequence[str] = ()  # Of the quoted fields.
    split: bool = False
    nearest: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)


class Tokens(NamedTuple):
    prompt: int = 0
    cached: int = 0
    completion: int = 0

    @classmethod
    def of(cls, usage: Usage) -> "Tokens":
        return cls(usage.prompt, usage.cached, usage.completion)

    def plus(self, other: "Tokens") -> "Tokens":
        return Tokens(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))


@dataclass(frozen=True)
class Labelled:
    label: str | list[str]  # A list with `multi`.
    confidence: float
    answered_by: Answerer = "model"
    consensus: int | None = field(default=None, repr=False)
    tokens: Tokens = field(default=Tokens(), repr=False, compare=False)


@dataclass(frozen=True)
class Extracted:
    text: str  # The record as JSON.
    confidence: dict[str, float] | None = None
    consensus: int | None = None
    tokens: Tokens = field(default=Tokens(), repr=False, compare=False)
