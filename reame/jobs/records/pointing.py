"""The model points at words of the text, and code turns them into the field's value."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from reame.documents import values
from reame.sampling.runs import BETWEEN_TEXTS, Runs, Span


class Pointed(NamedTuple):
    value: Any
    certainty: float = 1.0  # Less where the words could be read in another way, as 03/04/25 can.


class Shown:
    """The texts that the model is shown, and the runs of words that each kind of field may take from them."""

    def __init__(self, texts: Sequence[str], locale: str | None) -> None:
        self.text = BETWEEN_TEXTS.join(texts)
        self._locale = locale
        self._runs: dict[str, Runs] = {}

    @cached_property
    def _dates(self) -> dict[Span, values.Candidate]:
        return {(each.start, each.end): each for each in values.dates(self.text, self._locale)}

    @cached_property
    def _numbers(self) -> dict[Span, values.Candidate]:
        return {(each.start, each.end): each for each in values.numbers(self.text, self._locale)}

    def _candidates(self, kind: str) -> dict[Span, values.Candidate]:
        if kind == "integer":
            whole = (each for each in self._numbers.values() if float(each.value).is_integer())
            return {(each.start, each.end): each._replace(value=int(each.value)) for each in whole}
        return self._dates if kind == "date" else self._numbers

    def runs(self, kind: str) -> Runs:
        """`kind` is text, date, number or integer."""
        if kind not in self._runs:
            self._runs[kind] = Runs(self.text, None if kind == "text" else self._candidates(kind))
        return self._runs[kind]

    def has(self, kind: str, words: str) -> bool:
        """Whether a run is spelt exactly so."""
        span = self.runs(kind).locate(words)
        return span is not None and self.text[span[0] : span[1]] == words

    def pointed(self, kind: str, words: str) -> Pointed | None:
        if not (span := self.runs(kind).locate(words)):
            return None
        if kind == "text":
            return Pointed(self.text[span[0] : span[1]])
        candidate = self._candidates(kind)[span]
        return Pointed(candidate.value, candidate.certainty)
