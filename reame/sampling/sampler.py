"""Choose the next token from a row of logits."""

import hashlib
import math
import secrets
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reame.arrays import Logits
from reame.errors import BackendError
from reame.sampling.likeliest import likeliest

REPEAT_WINDOW = 64
WEIGHTLESS = 20.0  # A whole vocabulary this far below the best logit adds under a thousandth to the sum.
COLDEST = 1e-4  # Below this temperature, sampling is greedy.


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0
    repeat_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: tuple[tuple[int, float], ...] = ()
    seed: int | None = None

    @property
    def greedy(self) -> bool:
        return self.temperature < COLDEST


class Logprob(NamedTuple):
    token: int
    logprob: float
    top: list[tuple[int, float]]


def logprob_of(logits: Logits, token: int, alternatives: int) -> Logprob:
    """The model's own values, before temperature, penalties and grammar."""
    shifted = logits - logits.max()
    shifted -= np.log(np.exp(shifted).sum())
    top = likeliest(shifted, alternatives).tolist() if alternatives else []
    ranked = sorted(((other, float(shifted[other])) for other in top), key=lambda pair: -pair[1])
    return Logprob(token, float(shifted[token]), ranked)


def probabilities_of(logits: Logits, *tokens: int) -> list[float]:
    best = logits.max()
    total = np.exp(logits[logits > best - WEIGHTLESS] - best).sum(dtype=np.float64)
    return [float(np.exp(logits[token] - best) / total) for token in tokens]


def pick(weights: Logits, draw: float) -> int:
    """The token at `draw`, in [0, 1), along the cumulative weights."""
    tokens = np.flatnonzero(weights > 0)
    cumulative = np.cumsum(weights[tokens], dtype=np.float64)
    return int(tokens[np.searchsorted(cumulative, draw * cumulative[-1])])


class Sampler:
    def __init__(self, settings: Sampling, choice: int = 0) -> None:
        self.settings = settings
        self._key = f"{secrets.randbits(64) if settings.seed is None else settings.seed} {choice}"
        self._counts: Counter[int] = Counter()
        self._biased = np.array([token for token, _ in settings.logit_bias], np.intp)
        self._bias = np.array([bias for _, bias in settings.logit_bias], np.float32)

    def draw(self, position: int, purpose: str = "token") -> float:
        """Uniform in [0, 1). Keyed by position, so batching, preemption and drafts cannot change it."""
        digest = hashlib.blake2b(f"{self._key} {position} {purpose}".encode(), digest_size=6).digest()
        return int.from_bytes(digest, "little") / 2**48

    def note(self, token: int) -> None:
        self._counts[token] += 1

    def scores(self, logits: Logits, history: list[int]) -> Logits:
        """The logits after bias and penalties."""
        settings = self.settings
        counted = self._counts and (settings.presence_penalty or settings.frequency_penalty)
        if counted or settings.logit_bias or settings.repeat_penalty != 1:
            logits = logits.copy()
        if settings.repeat_penalty != 1:
            recent = np.unique(history[-REPEAT_WINDOW:])
            logits[recent] *= np.where(logits[recent] > 0, 1 / settings.repeat_penalty, settings.repeat_penalty)
        if counted:
            counts = np.array(list(self._counts.values()), np.float32)
            logits[list(self._counts)] -= settings.presence_penalty + settings.frequency_penalty * counts
        if settings.logit_bias:
            logits[self._biased] += self._bias
        return logits

    def choose(self, scores: Logits, position: int) -> int:
        return _best(scores) if self.settings.greedy else pick(self.distribution(scores), self.draw(position))

    def distribution(self, scores: Logits) -> Logits:
        """Probabilities after temperature, top-k, top-p and min-p, in that order."""
        settings = self.settings
        weights: Logits = np.exp((scores - scores[_best(scores)]) / np.float32(settings.temperature))
        if 0 < settings.top_k < len(weights):
            kept = np.zeros(len(weights), np.bool_)
            kept[likeliest(scores, settings.top_k)] = True
            weights *= kept
        if settings.top_p < 1:
            total = float(weights.sum())
            # Lighter tokens cannot reach the nucleus even together, so most need no sorting.
            heavy = np.sort(weights[weights >= (1 - settings.top_p) * total / len(weights) / 2])[::-1]
            last = np.searchsorted(np.cumsum(heavy, dtype=np.float64), settings.top_p * total)
            weights *= weights >= heavy[min(int(last), len(heavy) - 1)]
        if settings.min_p > 0:
            weights *= weights >= settings.min_p
        weights /= weights.sum()
        return weights


def _best(scores: Logits) -> int:
    token = int(scores.argmax())
    if not math.isfinite(scores[token]):
        raise BackendError("The model gave no usable logits. Its file may be damaged.")
    return token
