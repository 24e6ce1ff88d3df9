"""What a job gives for one row."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from reame.service.events import Usage

Answerer = Literal["model", "classifier", "extractor", "both", "person"]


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
    answered_by: Answerer | None = "model"
    sources: Any = None  # For a record, where each field stands in the text. For a question, the passages read.
    field_confidence: dict[str, float] | None = field(default=None, repr=False)
    error: str | None = None  # Only where a caller keeps failed rows.
    consensus: int | None = field(default=None, repr=False)
    cut_off: bool = field(default=False, repr=False)
    written: str | None = field(default=None, repr=False, compare=False)  # A record as JSON, in the model's own digits.
    tokens: Tokens = field(default=Tokens(), repr=False, compare=False)

    @classmethod
    def failed(cls, error: Exception) -> "Answer":
        return cls(answered_by=None, error=str(error))

    def details(self, by_field: bool, with_sources: bool) -> dict[str, Any]:
        """What a front says of it beside its value."""
        details = {"confidence": self.confidence, "answered_by": self.answered_by}
        optional: dict[str, Any] = {
            "field_confidence": self.field_confidence if by_field else None,
            "consensus": self.consensus,
        }
        optional |= {"sources": self.sources if with_sources else None, "error": self.error}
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
