"""What the engine needs from anything that limits an answer: a grammar, or a set of labels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from reame.arrays import Logits


class Matcher(Protocol):
    """One sequence's place in a constraint."""

    @property
    def finished(self) -> bool: ...

    @property
    def remainder(self) -> str:
        """Once finished, the rest of the answer, which needs no tokens."""

    def copy(self) -> "Matcher": ...

    def forced(self) -> int | None:
        """The next token, if there is no choice."""

    def constrain(self, logits: Logits) -> Logits:
        """A copy of the logits in which only allowed tokens can be chosen."""

    def permits(self, token: int) -> bool: ...

    def consume(self, token: int) -> None: ...

    def trying(self, tokens: Sequence[int]) -> AbstractContextManager["Lookahead"]:
        """Look ahead past `tokens`, and come back."""


class Steering(ABC):
    """A matcher that may push the choice away from one token. The reported probabilities stay the model's own."""

    @abstractmethod
    def avoided(self) -> tuple[int, float] | None:
        """The token, and what to take off its logit."""

    @abstractmethod
    def note(self, chosen: float, avoided: float) -> None:
        """After a push, and before the chosen token is consumed: the model's own probabilities of the two."""


class Lookahead:
    """A matcher that counts its steps, so that they can be undone."""

    def __init__(self, matcher: Matcher) -> None:
        self.matcher = matcher
        self.consumed = 0

    def consume(self, token: int) -> None:
        self.matcher.consume(token)
        self.consumed += 1


class Constraint(Protocol):
    @property
    def source(self) -> str:
        """Equal constraints have equal sources. It is part of a stored answer's key."""

    def matcher(self) -> Matcher: ...
