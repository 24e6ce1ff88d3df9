"""Hold some strings of a JSON answer to runs of words from the input.

This narrows the schema's own grammar, which is compiled once for a whole job, while the input changes with every row.
"""

import functools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.arrays import Logits
from reame.errors import InvalidRequest
from reame.sampling.constraint import Constraint, Lookahead, Matcher
from reame.sampling.likeliest import rescore_likeliest
from reame.sampling.runs import Runs
from reame.text.reply import ReplyFormat
from reame.text.vocab import Vocab

_QUOTE, _BACKSLASH = b'"\\'
_ESCAPES = dict(zip(b'"\\/nrtf', b'"\\/\n\r\t\f', strict=True))


class _Within(Enum):
    THOUGHT = auto()
    STRUCTURE = auto()
    KEY = auto()
    STRING = auto()
    QUOTE = auto()


class _Place(NamedTuple):
    """How far the answer has come."""

    within: _Within
    keys: tuple[str | None, ...] = ()  # One for each open object, and None for each open list.
    expects_key: bool = False
    escaped: bool = False
    read: bytes = b""  # The key or the quote so far, or the end of the thought.

    @property
    def field(self) -> str:
        return ".".join(key for key in self.keys if key is not None)


@functools.lru_cache(maxsize=2)
def _with_quotation_mark(vocab: Vocab) -> NDArray[np.intp]:
    return np.flatnonzero([b'"' in piece for piece in vocab.all_pieces()])


class Quotes:
    def __init__(self, vocab: Vocab, grammar: Constraint, runs: Mapping[str, Runs], form: ReplyFormat) -> None:
        """`runs` is by field, whose keys are joined by dots. `form` tells what reasoning may come before the answer."""
        self.vocab = vocab
        self.with_mark = _with_quotation_mark(vocab)
        self._grammar = grammar
        self._runs = runs
        self._thought_start = form.reasoning.open[0] if form.thinking == "optional" else ""
        self._thought_end = (form.reasoning.answer_open or form.reasoning.close).encode()
        self._start = _Place(_Within.THOUGHT if form.thinking == "open" else _Within.STRUCTURE)
        self.source = json.dumps([grammar.source, sorted((field, each.source) for field, each in runs.items())])

    def matcher(self) -> "QuoteMatcher":
        return QuoteMatcher(self, self._grammar.matcher(), self._start)

    def after(self, place: _Place, token: int, anywhere: bool = False) -> _Place | None:
        """None if the token leaves the input. `anywhere` lets a quote end within a word, or be empty."""
        for byte in self.vocab.piece(token):
            if (following := self._step(place, byte, anywhere)) is None:
                return None
            place = following
        return place

    def _step(self, place: _Place, byte: int, anywhere: bool) -> _Place | None:
        if place.within is _Within.THOUGHT:
            read = (place.read + bytes([byte]))[-len(self._thought_end) :]
            return _Place(_Within.STRUCTURE) if read == self._thought_end else place._replace(read=read)
        if place.within is _Within.STRUCTURE:
            place = self._step_in_structure(place, chr(byte))
            return None if place.within is _Within.QUOTE and self._runs[place.field].is_empty else place
        if byte == _QUOTE and not place.escaped:
            if place.within is _Within.KEY:
                return _Place(_Within.STRUCTURE, (*place.keys[:-1], json.loads(b'"%b"' % place.read)))
            may_end = anywhere or place.within is _Within.STRING or self._runs[place.field].holds(place.read)
            return _Place(_Within.STRUCTURE, place.keys) if may_end else None
        was_escaped, place = place.escaped, place._replace(escaped=byte == _BACKSLASH and not place.escaped)
        if place.within is _Within.KEY:
            return place._replace(read=place.read + bytes([byte]))
        if place.within is _Within.STRING:
            return place
        runs = self._runs[place.field]
        if place.escaped:
            return place if any(runs.begins(place.read + bytes([each])) for each in _ESCAPES.values()) else None
        read = place.read + bytes([_ESCAPES.get(byte, 0) if was_escaped else byte])
        return place._replace(read=read) if runs.begins(read) else None

    def _step_in_structure(self, place: _Place, character: str) -> _Place:
        keys = place.keys
        if not keys and character == self._thought_start:
            return _Place(_Within.THOUGHT)
        if character in "{[":
            return _Place(_Within.STRUCTURE, (*keys, "" if character == "{" else None), character == "{")
        if character in "}]":
            return _Place(_Within.STRUCTURE, keys[:-1])
        if not keys:
            return place
        if character == ",":
            return place._replace(expects_key=keys[-1] is not None)
        if character != '"':
            return place
        if place.expects_key:
            return _Place(_Within.KEY, keys)
        return _Place(_Within.QUOTE if place.field in self._runs else _Within.STRING, keys)


class QuoteMatcher:
    remainder = ""

    def __init__(self, quotes: Quotes, grammar: Matcher, place: _Place) -> None:
        self._quotes = quotes
        self._grammar = grammar
        self._place = place

    def copy(self) -> "QuoteMatcher":
        return QuoteMatcher(self._quotes, self._grammar.copy(), self._place)

    @property
    def finished(self) -> bool:
        return self._grammar.finished

    def forced(self) -> int | None:
        token = self._grammar.forced()
        return None if token is None or self._quotes.after(self._place, token) is None else token

    def constrain(self, logits: Logits) -> Logits:
        quotes, place, by_grammar = self._quotes, self._place, self._grammar.constrain(logits)
        if place.within is _Within.THOUGHT:
            return by_grammar
        # Only a token with a quotation mark can start or end a quote.
        marks = quotes.with_mark[by_grammar[quotes.with_mark] > -np.inf].tolist()
        scores = by_grammar.copy()
        if place.within is _Within.QUOTE:
            scores[:] = -np.inf
            rescore_likeliest(by_grammar, scores, lambda token: 0.0 if quotes.after(place, token) else math.inf)
        for anywhere in False, True:
            scores[marks] = [by_grammar[token] if quotes.after(place, token, anywhere) else -np.inf for token in marks]
            if scores.max() > -np.inf:
                return scores
        raise self._impossible()

    def _impossible(self) -> InvalidRequest:
        field = self._place.field
        return InvalidRequest(f"No part of the input fits what the schema asks of the quoted field {field!r}.", "quote")

    def permits(self, token: int) -> bool:
        return self._grammar.permits(token) and self._quotes.after(self._place, token) is not None

    def consume(self, token: int) -> None:
        if (place := self._quotes.after(self._place, token, anywhere=True)) is None:
            raise self._impossible()
        self._grammar.consume(token)
        self._place = place

    @contextmanager
    def trying(self, tokens: Sequence[int]) -> Iterator[Lookahead]:
        place, ahead = self._place, Lookahead(self)
        with self._grammar.trying([]) as grammar_ahead:
            try:
                for token in tokens:
                    ahead.consume(token)
                yield ahead
            finally:
                grammar_ahead.consumed = ahead.consumed
                self._place = place
