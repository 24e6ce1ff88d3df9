"""What the router asks of everything that answers: the language model, the classifier, the extractor and others."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from reame.jobs.answers import Tokens
from reame.jobs.prompt import Segments
from reame.jobs.runner import Steps
from reame.schema.field import Guess, Span
from reame.service.events import Caller

Guesses = dict[str, Guess]  # By the names of fields.


@dataclass
class OpenRow:
    """A row on its way through the answerers."""

    segments: Segments
    settled: Guesses = field(default_factory=dict)  # The router adds each answerer's sure guesses in its turn.

    @property
    def text(self) -> str:
        return "".join(self.segments)


@dataclass
class Proposal:
    """What one answerer makes of one row."""

    guesses: Guesses
    # Is given the row's guesses once all have had their turn, and may vote on them or lower their confidence.
    revise: Callable[[Guesses], Guesses] | None = None

    # Only the language model has these.
    tokens: Tokens = field(default_factory=Tokens)
    consensus: int | None = None
    cut_off: bool = False
    stored_answer: bool = False  # It came from the cache.
    error: str | None = None  # Why a field is missing.
    written: str | None = None  # The record, if it was written as JSON.
    key_confidence: dict[str, float] = field(default_factory=dict)  # For a record that is one field.
    passages: Sequence[Span] = ()  # What was read of the row's longest cell, if not all of it.


class Answerer(Protocol):
    """Once fitted, it serves any thread. `answerers.ANSWERERS` says how each is fitted."""

    @property
    def name(self) -> str:
        """The name that `answered_by` shows."""

    @property
    def thresholds(self) -> Mapping[str, float]:
        """For each field that it answers, the confidence from which its guess is taken, and nobody else is asked."""

    @property
    def report(self) -> Mapping[str, Any]:
        """Its part of the job's report, as plain data. `notes` are sentences, which name an option in backticks."""

    def answer(self, rows: Sequence[OpenRow], caller: Caller) -> Iterable[Steps[Proposal]]:
        """The steps of each row, in order.

        Do here what is cheaper for many rows at once, such as embedding, and give `ready(proposal)`. Or give
        generators: each starts in its row's turn, when `settled` is filled in, and only if a field is still open.
        """


class ModelAnswerer(Answerer, Protocol):
    """The language model, which answers every field."""

    def tokens_of(self, row: Segments, caller: Caller) -> list[int]:
        """The prompt that the row would get."""
