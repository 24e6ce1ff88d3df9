"""Hold some strings of a JSON answer to runs of whole words from the input.

This narrows the schema's own grammar, which is compiled once for a whole job, while the input changes with every row.
"""

import functools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from reame.arrays import Logits
from reame.errors import InvalidRequest
from reame.sampling.constraint import Constraint, Lookahead, Matcher
from reame.text.reply import ReplyFormat
from reame.text.vocab import Vocab

# These scripts put no spaces between words, so a quote may start and end at any of their characters.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD_OR_GAP = regex.compile(rf"\d+|[^\W\d{_UNSPACED}]+|\s+|\X")
_QUOTE, _BACKSLASH = b'"\\'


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
    read: bytes = b""  # The key so far, or the end of the thought.
    ends: tuple[int, ...] | None = None  # Where in the input the quote so far could end. None while it is empty.


class _Pieces(NamedTuple):
    tokens: dict[bytes, list[int]]  # By their bytes. Every beginning of a token is a key too.
    with_quote: NDArray[np.intp]


@functools.lru_cache(maxsize=2)
def _pieces_of(vocab: Vocab) -> _Pieces:
    tokens: dict[bytes, list[int]] = {}
    pieces = vocab.all_pieces()
    for token, piece in enumerate(pieces):
        for length in range(1, len(piece)):
            tokens.setdefault(piece[:length], [])
        tokens.setdefault(piece, []).append(token)
    return _Pieces(tokens, np.flatnonzero([b'"' in piece for piece in pieces]))


class Quotes:
    def __init__(
        self, vocab: Vocab, grammar: Constraint, fields: Iterable[str], texts: Sequence[str], form: ReplyFormat
    ) -> None:
        """A field is its keys joined by dots. `form` tells what reasoning may come before the answer."""
        self.vocab = vocab
        self.pieces = _pieces_of(vocab)
        self._grammar = grammar
        self._fields = frozenset(fields)
        self._thought_start = form.reasoning.open[0] if form.thinking == "optional" else ""
        self._thought_end = (form.reasoning.answer_open or form.reasoning.close).encode()
        self._start = _Place(_Within.THOUGHT if form.thinking == "open" else _Within.STRUCTURE)
        self.source = json.dumps([grammar.source, sorted(self._fields), texts])
        self._starts: dict[int, list[int]] = defaultdict(list)  # Of the words, by their first byte.
        self._word_ends: set[int] = set()
        written = bytearray()  # The input as a JSON string would spell it.
        for text in texts:
            for word in _WORD_OR_GAP.findall(text):
                start = len(written)
                written += json.dumps(word, ensure_ascii=False)[1:-1].encode(errors="replace")
                if not word.isspace():
                    self._starts[written[start]].append(start)
                    self._word_ends.add(len(written))
            written.append(0)  # No string holds this byte, so no quote runs on into the next text.
        self._written = bytes(written)
        self._first_tokens = self._tokens_from(start for starts in self._starts.values() for start in starts)

    def matcher(self) -> "QuoteMatcher":
        return QuoteMatcher(self, self._grammar.matcher(), self._start)

    def continuations(self, place: _Place) -> list[int]:
        return self._first_tokens if place.ends is None else self._tokens_from(place.ends)

    def _tokens_from(self, offsets: Iterable[int]) -> list[int]:
        found: set[int] = set()
        for start in offsets:
            for stop in range(start + 1, len(self._written)):
                if (tokens := self.pieces.tokens.get(self._written[start:stop])) is None:
                    break
                found.update(tokens)
        return list(found)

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
            return self._step_in_structure(place, chr(byte))
        if byte == _QUOTE and not place.escaped:
            if place.within is _Within.KEY:
                return _Place(_Within.STRUCTURE, (*place.keys[:-1], json.loads(b'"%b"' % place.read)))
            may_end = anywhere or place.within is _Within.STRING or not self._word_ends.isdisjoint(place.ends or ())
            return _Place(_Within.STRUCTURE, place.keys) if may_end else None
        place = place._replace(escaped=byte == _BACKSLASH and not place.escaped)
        if place.within is _Within.KEY:
            return place._replace(read=place.read + bytes([byte]))
        if place.within is _Within.STRING:
            return place
        offsets = self._starts.get(byte, []) if place.ends is None else place.ends
        ends = tuple(offset + 1 for offset in offsets if self._written[offset] == byte)
        return place._replace(ends=ends) if ends else None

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
        quoted = ".".join(key for key in keys if key is not None) in self._fields
        return _Place(_Within.QUOTE if quoted else _Within.STRING, keys)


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

    def allowed(self) -> NDArray[np.bool_]:
        return self._narrowed(self._grammar.allowed())

    def constrain(self, logits: Logits) -> Logits:
        constrained = self._grammar.constrain(logits)
        return np.where(self._narrowed(constrained > -np.inf), constrained, np.float32(-np.inf))

    def _narrowed(self, by_grammar: NDArray[np.bool_]) -> NDArray[np.bool_]:
        quotes, place, mask = self._quotes, self._place, by_grammar.copy()
        if place.within is _Within.THOUGHT:
            return mask
        if place.within is _Within.QUOTE:
            going_on = quotes.continuations(place)
            mask[:] = False
            mask[going_on] = by_grammar[going_on]
        # Only a token with a quotation mark can start or end a quote.
        candidates = quotes.pieces.with_quote[by_grammar[quotes.pieces.with_quote]].tolist()
        for anywhere in False, True:
            mask[candidates] = [quotes.after(place, token, anywhere) is not None for token in candidates]
            if mask.any():
                return mask
        raise self._impossible()

    def _impossible(self) -> InvalidRequest:
        field = ".".join(filter(None, self._place.keys))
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
