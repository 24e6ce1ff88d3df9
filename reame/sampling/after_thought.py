"""Leave a model's reasoning free, and hold what follows it to a constraint."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from reame.arrays import Logits
from reame.sampling.constraint import Constraint, Lookahead, Matcher
from reame.text.vocab import Vocab, end_tokens


class AfterThought:
    def __init__(self, vocab: Vocab, answer: Constraint, close: str, bridge: str) -> None:
        """The prompt has opened the reasoning. After `close`, the `bridge` is written for the model."""
        self.source = json.dumps([answer.source, close, bridge])
        self.vocab = vocab
        self.close = close.encode()
        self.bridge = vocab.tokenize(bridge, parse_special=True)
        self.in_thought = np.ones(vocab.size, np.bool_)
        self.in_thought[end_tokens(vocab)] = False
        self._answer = answer

    def matcher(self) -> "AfterThoughtMatcher":
        return AfterThoughtMatcher(self, self._answer.matcher(), b"", None)


class AfterThoughtMatcher:
    def __init__(self, rule: AfterThought, answer: Matcher, tail: bytes, bridged: int | None) -> None:
        self._rule = rule
        self._answer = answer
        self._tail = tail  # The end of the thought so far.
        self._bridged = bridged  # How much of the bridge is written. None within the thought.

    def copy(self) -> "AfterThoughtMatcher":
        return AfterThoughtMatcher(self._rule, self._answer.copy(), self._tail, self._bridged)

    @property
    def _answering(self) -> bool:
        return self._bridged == len(self._rule.bridge)

    @property
    def finished(self) -> bool:
        return self._answering and self._answer.finished

    @property
    def remainder(self) -> str:
        return self._answer.remainder

    def forced(self) -> int | None:
        if self._bridged is None:
            return None
        return self._answer.forced() if self._answering else self._rule.bridge[self._bridged]

    def _allowed(self) -> NDArray[np.bool_]:
        """Before the answer."""
        return self._rule.in_thought if self._bridged is None else np.arange(self._rule.vocab.size) == self.forced()

    def constrain(self, logits: Logits) -> Logits:
        if self._answering:
            return self._answer.constrain(logits)
        return np.where(self._allowed(), logits, np.float32(-np.inf))

    def permits(self, token: int) -> bool:
        return self._answer.permits(token) if self._answering else bool(self._allowed()[token])

    def consume(self, token: int) -> None:
        if self._answering:
            self._answer.consume(token)
        elif self._bridged is not None:
            self._bridged += 1
        else:
            read = self._tail + self._rule.vocab.piece(token)
            self._tail, self._bridged = read[-len(self._rule.close) :], 0 if self._rule.close in read else None

    @contextmanager
    def trying(self, tokens: Sequence[int]) -> Iterator[Lookahead]:
        before, ahead = (self._answer.copy(), self._tail, self._bridged), Lookahead(self)
        try:
            for token in tokens:
                ahead.consume(token)
            yield ahead
        finally:
            self._answer, self._tail, self._bridged = before
