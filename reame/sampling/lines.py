"""Hold an answer to `key: value` lines. They take fewer tokens than JSON. A bare key has no value."""

import functools
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.arrays import Logits
from reame.errors import InvalidRequest
from reame.sampling.constraint import Lookahead, Steering
from reame.sampling.likeliest import rescore_likeliest
from reame.sampling.line_values import REFUSED, Value
from reame.text.vocab import Vocab, end_tokens, spelt

# What a model writes in place of nothing.
_NOTHING = frozenset([b"none", b"null", b"unknown", b"n/a"])
LOOP_BYTES, LOOP_TURNS = 48, 12


def is_loop(value: bytes) -> bool:
    """Whether the model is going round in circles. Left alone, it would do so until the context was full."""
    return value.count(value[-LOOP_BYTES:]) >= LOOP_TURNS


def _ends_a_character(written: bytes) -> bool:
    return bool(written.strip()) and not written.decode(errors="replace").endswith("\ufffd")


class Enough(NamedTuple):
    """How likely the model must find a value's first word, without being pushed."""

    probability: float = 0.0
    odds: float = 0.0  # Against having no value.

    def is_met(self, first_word: float, no_value: float) -> bool:
        return first_word >= max(self.probability, self.odds * no_value)


class Line(NamedTuple):
    key: str
    value: Value | str  # A text is written for the model.
    optional: bool = False
    eagerness: float = 0.0  # Taken off the logit of having no value.
    enough: Enough = Enough()  # A value that falls short will be dropped, so its line ends after one token.


class _Tokens(NamedTuple):
    line_break: int
    ending: NDArray[np.intp]  # Those that begin with a line break, or end the turn.
    nothing: NDArray[np.intp]
    plain: NDArray[np.bool_]  # Those that may stand within a line.


@functools.lru_cache(maxsize=2)
def _tokens_of(vocab: Vocab) -> _Tokens:
    pieces = vocab.all_pieces()
    plain = np.array([bool(piece) and b"\n" not in piece and b"\r" not in piece for piece in pieces])
    plain[[control.id for control in vocab.controls.values()]] = False
    ending = [*np.flatnonzero([piece[:1] in (b"\n", b"\r") for piece in pieces]).tolist(), *end_tokens(vocab)]
    nothing = np.flatnonzero([piece.strip().lower() in _NOTHING for piece in pieces])
    return _Tokens(spelt(vocab, "\n")[0], np.array(ending, np.intp), nothing, plain)


class _Place(NamedTuple):
    line: int
    forced: tuple[int, ...] = ()  # The tokens that come before this line goes on.
    written: bytes = b""
    first_word: float = 1.0  # Its probability so far.
    no_value: float = 0.0


class Lines:
    def __init__(self, vocab: Vocab, lines: Sequence[Line]) -> None:
        """The answer ends with the last value that the model chooses."""
        last = max(at for at, line in enumerate(lines) if not isinstance(line.value, str))
        self.vocab = vocab
        self.tokens = _tokens_of(vocab)
        self.lines = lines[: last + 1]
        values = [line.value if isinstance(line.value, str) else [line.value.source] for line in self.lines]
        self.source = json.dumps([line._replace(value=value) for line, value in zip(self.lines, values, strict=True)])  # type: ignore[arg-type]
        self._spelt = functools.cache(lambda text: tuple(spelt(vocab, text)))
        self.start = self._opening(0, "")

    def matcher(self) -> "LineMatcher":
        return LineMatcher(self, self.start)

    def _opening(self, at: int, before: str) -> _Place:
        """At the first value from this line on that the model chooses."""
        for index, line in enumerate(self.lines[at:], at):
            if not isinstance(line.value, str):
                return _Place(index, self._spelt(f"{before}{line.key}:"))
            before += f"{line.key}: {line.value}".rstrip() + "\n"
        return _Place(len(self.lines), written=before.encode())

    def _value(self, place: _Place) -> Value:
        value = self.lines[place.line].value
        assert not isinstance(value, str)
        return value

    def cost(self, place: _Place, token: int) -> float:
        """What is taken off its logit."""
        if place.forced:
            return 0.0 if token == place.forced[0] else REFUSED
        piece, value = self.vocab.piece(token), self._value(place)
        ends = piece.endswith(b"\n") and not self.vocab.is_control(token) and piece.count(b"\n") == 1
        if not (ends or self.tokens.plain[token]):
            return REFUSED
        written = (place.written + piece).removeprefix(b" ")
        if ends and not written.strip():
            return 0.0 if self.lines[place.line].optional else REFUSED
        if written[:1].isspace():
            return REFUSED
        return value.cost(written.rstrip() if ends else written, ends) - self.spent(place)

    def is_at_hand(self, place: _Place, token: int) -> bool:
        """Whether it begins a choice, or words of the text."""
        return self._value(place).highest_cost > 0 and self.cost(place, token) == 0

    def spent(self, place: _Place) -> float:
        return self._value(place).cost(place.written.removeprefix(b" "), False)

    def elsewhere(self, place: _Place) -> float:
        """The cost of a token that is too unlikely to be looked at."""
        return self._value(place).highest_cost - self.spent(place)

    def after(self, place: _Place, token: int) -> _Place:
        if place.forced and not place.written:
            return place._replace(forced=place.forced[1:])
        piece = self.vocab.piece(token)
        if piece.endswith(b"\n"):
            return self._opening(place.line + 1, "")
        written = place.written + piece
        if is_loop(written):
            return self._opening(place.line + 1, "\n")
        if (rest := self._value(place).rest(written.removeprefix(b" "))) is not None:
            return self._opening(place.line + 1, f"{rest}\n")
        if self.lines[place.line].enough.is_met(place.first_word, place.no_value) or not _ends_a_character(written):
            return place._replace(written=written)
        # The line break is a token of its own, as in a draft that did not foresee this.
        return place._replace(written=written, forced=(self.tokens.line_break,))


class LineMatcher(Steering):
    def __init__(self, lines: Lines, place: _Place) -> None:
        self._lines = lines
        self._place = place

    def copy(self) -> "LineMatcher":
        return LineMatcher(self._lines, self._place)

    @property
    def finished(self) -> bool:
        return self._place.line == len(self._lines.lines)

    @property
    def remainder(self) -> str:
        return self._place.written.decode()

    def forced(self) -> int | None:
        return self._place.forced[0] if self._place.forced else None

    def constrain(self, logits: Logits) -> Logits:
        lines, place, tokens = self._lines, self._place, self._lines.tokens
        if place.forced:
            return np.where(np.arange(len(logits)) == place.forced[0], logits, np.float32(-np.inf))
        # Every way to end the line counts for one token.
        ending = tokens.ending.tolist()
        if not place.written and lines.lines[place.line].optional:
            ending += [token for token in tokens.nothing.tolist() if not lines.is_at_hand(place, token)]
        others, line_break = logits.copy(), np.logaddexp.reduce(logits[ending])
        others[ending] = -np.inf
        scores: Logits = np.where(tokens.plain, others - np.float32(lines.elsewhere(place)), np.float32(-np.inf))
        end_cost = lines.cost(place, tokens.line_break)
        going_on = rescore_likeliest(others, scores, functools.partial(lines.cost, place), line_break - end_cost)
        scores[tokens.line_break] = line_break - end_cost
        if not going_on and end_cost == REFUSED:
            key = lines.lines[place.line].key
            raise InvalidRequest(f"No part of the text fits the quoted field {key!r}, which may not be null.", "quote")
        return scores

    def avoided(self) -> tuple[int, float] | None:
        eagerness = self._lines.lines[self._place.line].eagerness
        at_start = not (self._place.forced or self._place.written.strip())
        return (self._lines.tokens.line_break, eagerness) if at_start and eagerness else None

    def note(self, chosen: float, avoided: float) -> None:
        place = self._place
        no_value = place.no_value if place.written else avoided
        self._place = place._replace(first_word=place.first_word * chosen, no_value=no_value)

    def permits(self, token: int) -> bool:
        return not self.finished and self._lines.cost(self._place, token) < math.inf

    def consume(self, token: int) -> None:
        self._place = self._lines.after(self._place, token)

    @contextmanager
    def trying(self, tokens: Sequence[int]) -> Iterator[Lookahead]:
        place, ahead = self._place, Lookahead(self)
        try:
            for token in tokens:
                ahead.consume(token)
            yield ahead
        finally:
            self._place = place
