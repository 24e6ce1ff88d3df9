"""The model points at words of the text, and code turns them into the field's value."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from reame.documents import values
from reame.errors import OptionError
from reame.sampling.runs import BETWEEN_TEXTS, Runs, Span
from reame.schema.quoted import kind_of, schema_at
from reame.schema.validate import Schema


class Pointed(NamedTuple):
    value: Any
    certainty: float = 1.0  # Less where the words could be read in another way, as 03/04/25 can.


class QuotableText:
    """The texts that the model is shown, and the runs of words that each kind of field may take from them."""

    def __init__(self, texts: Sequence[str], locale: str | None, date_order: str | None = None) -> None:
        self.text = BETWEEN_TEXTS.join(texts)
        self._locale = locale
        self._date_order = date_order
        self._runs: dict[str, Runs] = {}

    @cached_property
    def _dates(self) -> dict[Span, values.Candidate]:
        return {(each.start, each.end): each for each in values.dates(self.text, self._locale, self._date_order)}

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


def pointed_at(
    record: Any, schema: Schema, quoted: Sequence[str], quotable: QuotableText
) -> tuple[Any, dict[str, float]]:
    """The record with each quote as the text spells it, or converted, and each field's least certainty of that."""
    certainty = dict.fromkeys(quoted, 1.0)

    def within(value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {key: within(each, f"{path}.{key}" if path else key) for key, each in value.items()}
        if isinstance(value, list):
            return [within(each, path) for each in value]
        if not (isinstance(value, str) and path in certainty):
            return value
        kind, field = kind_of(schema.json, path), schema_at(schema.json, path)
        found = quotable.pointed(kind, value)
        if found and any(schema.allows_part(field, each) for each in (found.value, [found.value])):
            certainty[path] = min(certainty[path], found.certainty)
            return found.value
        if kind == "text":  # A pattern or a length may rule out the text's own spelling.
            return value
        if not schema.allows_part(field, None):
            raise OptionError(f"The model quoted {value!r} for {path!r}, which the schema does not allow.", "quote")
        return None

    return within(record, ""), certainty
