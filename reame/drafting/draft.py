"""One sequence's draft: a chain of proposed tokens, of which a step verifies the first few."""

from collections import deque
from dataclasses import dataclass

from reame.arrays import Logits
from reame.drafting.calibration import Candidate
from reame.drafting.guess import History, Source
from reame.sampling.constraint import Matcher
from reame.sampling.sampler import Sampler


@dataclass(slots=True)
class DraftToken:
    token: int
    source: str
    probability: float
    candidates: list[Candidate]  # Every guess for this position, to be scored against the token that comes.
    forced: bool = False
    last: bool = False  # Nothing can follow it, so it needs no row.
    model_token: int | None = None
    drawn_from: Logits | None = None


class Draft:
    """The chain outlives a step: while the real tokens follow it, nothing is looked up twice."""

    def __init__(self, history: History, sources: list[Source], sampler: Sampler, matcher: Matcher | None) -> None:
        self.history = history
        self.sources = sources
        self.sampler = sampler
        self.matcher = matcher
        self.proposed: deque[DraftToken] = deque()
        self.streak = 0  # How many of the latest real tokens were proposed.

    def append(self, drafted: DraftToken) -> None:
        self.proposed.append(drafted)
        self.history.push(drafted.token)

    def advance(self, token: int) -> DraftToken | None:
        """Move past a real token, and return what had been proposed for its position."""
        real = len(self.history.tokens) - len(self.proposed)
        drafted = self.proposed.popleft() if self.proposed else None
        if drafted and drafted.token == token:
            self.streak += 1
        else:
            self.streak = 0
            self.proposed.clear()
            self.history.rewind(real)
            self.history.push(token)
        return drafted
