"""Learn how often each kind of guess is right.

The tokens guessed for one position compete in a softmax with "none of these". A token's score is the sum of
its guesses' bucket weights, so sources that agree lift it, and sources that disagree hold each other down.
"""

import math
from dataclasses import dataclass

from reame.drafting.guess import Guess

AGREEMENT_PRIOR = 0.8
FIRST_RATE = 0.35
# The rate never falls below this, so that the weights follow a job that changes.
LOWEST_RATE = 0.03


@dataclass(slots=True)
class Candidate:
    token: int
    source: str
    buckets: list[str]
    probability: float


class Calibration:
    def __init__(self) -> None:
        self.weights: dict[str, float] = {}
        self.evidence: dict[str, float] = {}

    def rank(self, guesses: list[Guess], situation: tuple[str, ...]) -> list[Candidate]:
        """The guessed tokens, likeliest first. `situation` holds buckets that apply to all of them."""
        by_token: dict[int, list[Guess]] = {}
        for guess in guesses:
            by_token.setdefault(guess.token, []).append(guess)
        candidates, total = [], 1.0
        for token, backers in by_token.items():
            best = max(backers, key=lambda guess: guess.prior)
            buckets = [*situation, "+".join(guess.source for guess in backers)]
            for guess in backers:
                buckets += guess.buckets
            score = best.prior + AGREEMENT_PRIOR * (len(backers) - 1) + sum(self.weights.get(b, 0.0) for b in buckets)
            candidates.append(Candidate(token, best.source, buckets, math.exp(min(score, 20.0))))
            total += candidates[-1].probability
        for candidate in candidates:
            candidate.probability /= total
        return sorted(candidates, key=lambda candidate: -candidate.probability)

    def learn(self, candidates: list[Candidate], token: int) -> None:
        """One step of AdaGrad, now that the real token is known."""
        for candidate in candidates:
            error = (candidate.token == token) - candidate.probability
            if abs(error) > 0.01:
                for bucket in candidate.buckets:
                    evidence = self.evidence[bucket] = self.evidence.get(bucket, 1.0) + error * error
                    rate = max(LOWEST_RATE, FIRST_RATE / math.sqrt(evidence))
                    self.weights[bucket] = self.weights.get(bucket, 0.0) + rate * error
