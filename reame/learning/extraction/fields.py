"""What is asked of an extractor, and what it answers."""

import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from reame.documents.values import as_number

Span = tuple[int, int]
Vectors = NDArray[np.float32]


class Field(NamedTuple):
    name: str
    kind: Literal["text", "texts", "date", "number", "label"]
    choices: tuple[Any, ...] = ()
    nullable: bool = True


class Cell(NamedTuple):
    value: Any  # None, or an empty list for "texts", is "no value".
    confidence: float
    spans: tuple[Span, ...] = ()


class Option(NamedTuple):
    """A value that a field might have. The score is a log of odds against the field's other options."""

    value: Any
    score: float
    span: Span | None = None


class Embedder(Protocol):
    def embed(self, texts: Iterable[str]) -> Vectors: ...


def same(field: Field, a: Any, b: Any) -> bool:
    """Whatever the case and spacing. Numbers go by value, and lists as sets."""
    return key_of(field, a) == key_of(field, b)


def key_of(field: Field, value: Any) -> Hashable:
    """Equal for values that are the same, and None for no value."""
    if value is None:
        return None
    if isinstance(value, list | tuple):
        return frozenset(key_of(field, item) for item in value) - {None} or None
    if field.kind == "label" and isinstance(value, str) and value in field.choices:
        # Two choices may differ in nothing but their case.
        twins = [choice for choice in field.choices if isinstance(choice, str) and _plain(choice) == _plain(value)]
        if len(twins) > 1:
            return (value,)
    numeric = field.kind == "number" or isinstance(value, int | float)
    if numeric and not isinstance(value, bool) and (number := as_number(value)) is not None:
        return number
    return _plain(str(value)) or None


def _plain(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())
