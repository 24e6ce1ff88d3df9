"""Accept a token that a draft model sampled, so that the result follows the target's distribution exactly.

The rule is that of Leviathan, Kalman and Matias (2023) and of Chen and others (2023).
"""

import numpy as np

from reame.arrays import Logits
from reame.sampling.sampler import Sampler, pick


def residual(target: Logits, draft: Logits) -> Logits:
    """Where the target wants more than the draft offers."""
    excess: Logits = np.maximum(target - draft, 0)
    return excess if excess.any() else target


def accept_or_resample(sampler: Sampler, scores: Logits, position: int, token: int, draft: Logits) -> int:
    target = sampler.distribution(scores)
    if sampler.draw(position, "accept") * draft[token] < target[token]:
        return token
    return pick(residual(target, draft), sampler.draw(position))
