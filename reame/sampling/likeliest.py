"""Find the tokens that matter, and apply to them a rule that is too slow to try on a whole vocabulary."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from reame.arrays import Logits

FIRST_TRIED = 32
NEGLIGIBLE = 7.0  # Logits this far below another are a thousandth as likely.
SAMPLE_EVERY = 16


def likeliest(logits: Logits, count: int) -> NDArray[np.intp]:
    """So many of the best tokens, in no order."""
    # The best of a sample are a floor for the best of all, which spares partitioning a whole vocabulary.
    sample = logits[::SAMPLE_EVERY]
    floor = np.partition(sample, -count)[-count] if 0 < count <= len(sample) else -np.inf
    near = np.flatnonzero(~(logits < floor))  # Not `>=`, which would drop a damaged model's NaNs.
    return near[np.argpartition(-logits[near], min(count, len(near)) - 1)[:count]]


def rescore_likeliest(
    logits: Logits, scores: Logits, cost_of: Callable[[int], float], rival: float = -math.inf
) -> bool:
    """Set `scores` to the logits less their cost, for the likeliest tokens. Returns whether any can be chosen.

    More are tried for as long as every one is refused, with an infinite cost, unless they could not come near the
    `rival` score of a token that is allowed already.
    """
    tried, count = 0, FIRST_TRIED
    while tried < len(logits):
        top = likeliest(logits, count)
        top = top[logits[top] > -np.inf].tolist()
        costs = list(map(cost_of, top))
        scores[top] = logits[top] - np.array(costs, np.float32)
        if min(costs, default=math.inf) < math.inf:
            return True
        if len(top) < count or logits[top].min() < rival - NEGLIGIBLE:
            break
        tried, count = count, 16 * count
    return False
