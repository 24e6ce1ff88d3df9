"""What a job gives for one row."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec

from reame.jobs.runner import Finished
from reame.jobs.spec import JobSpec
from reame.service.events import Usage

ADDS_UP = "_adds_up"  # After the name of a list of objects.
OMISSION_CEILING = 0.5  # The most confidence for a document of which a part could not be read.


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
class Answer:
    value: Any = None  # A label, a list of labels, a record or a text.
    confidence: float | None = None  # The chance that all of it is right.
    answered_by: str | None = "model"  # An answerer's name, "both" for several, or "person".
    sources: Any = None  # For a record, where each field stands in the text. For a question, the passages read.
    field_confidence: dict[str, float] | None = field(default=None, repr=False)
    error: str | None = None  # Why the row failed, or why a part of its value is missing.
    consensus: int | None = field(default=None, repr=False)
    cut_off: bool = field(default=False, repr=False)
    written: str | None = field(default=None, repr=False, compare=False)  # A record as JSON, in the model's own digits.
    tokens: Tokens = field(default=Tokens(), repr=False, compare=False)
    stored_answer: bool = field(default=False, repr=False, compare=False, kw_only=True)
    warning: str | None = field(default=None, repr=False)  # What could not be read of its document.
    # For each list of objects, whether its amounts add up to one in the text. None if there is nothing to add.
    adds_up: dict[str, bool | None] | None = field(default=None, repr=False)
    # A digest of the passages that a question found, to tell whether its answer outlasts a change in the documents.
    passages_digest: str | None = field(default=None, repr=False, compare=False, kw_only=True)

    @classmethod
    def failed(cls, error: Exception) -> "Answer":
        return cls(answered_by=None, error=str(error))

    def with_omissions(self, omissions: Sequence[str]) -> "Answer":
        """Add a warning and cap the confidence, since the part that was not read may have held the right answer."""
        if not omissions or self.answered_by in (None, "person"):
            return self
        by_field = self.field_confidence
        return replace(
            self,
            warning=f"A part of the document could not be read. {' '.join(omissions)}",
            confidence=self.confidence and min(self.confidence, OMISSION_CEILING),
            field_confidence=by_field and {name: min(each, OMISSION_CEILING) for name, each in by_field.items()},
        )

    def details(self, spec: JobSpec, confidence_by_field: bool = False) -> dict[str, Any]:
        """What every front gives beside the value.

        With `confidence_by_field`, a record's `confidence` is that of each field, as in a chat that asks for it.
        """
        details: dict[str, Any] = {"confidence": self.confidence, "answered_by": self.answered_by}
        if confidence_by_field and spec.kind == "records":
            details |= {"confidence": self.field_confidence, "row_confidence": self.confidence}
        details |= {name + ADDS_UP: agrees for name, agrees in (self.adds_up or {}).items()}
        optional = {
            "field_confidence": self.field_confidence if spec.confidence else None,
            "consensus": self.consensus,
            "sources": self.sources if spec.sources or spec.docs else None,
            "error": self.error,
            "warning": self.warning,
        }
        return details | {name: value for name, value in optional.items() if value is not None}

    @property
    def label(self) -> Any:
        return self.value

    @property
    def text(self) -> str:
        """The answer alone: a bare label or text, or JSON."""
        if self.written is not None:
            return self.written
        return self.value if isinstance(self.value, str) else msgspec.json.encode(self.value).decode()


Results = Finished[int, Answer]  # Some rows' indices, each with its answer or its error.
Groups = Generator[Results, None, None]
Say = Callable[[str], None]  # Is told what is measured while a set of rows is answered.
