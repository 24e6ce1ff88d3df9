"""Limit the confidence of a text that is unlike the examples, since no label may fit it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.learning.classifier import Labels, Vectors, one_thread

FEWEST_EXAMPLES = 10  # With fewer, their nearness to each other says nothing.
MOST_KEPT, MOST_TRIED = 8192, 512
NEIGHBOURS = 3
# About this share of a job's own texts is less near to the examples than `usual`.
UNUSUAL_SHARE = 0.1


class Familiarity(NamedTuple):
    examples: Vectors
    chance: float  # The mean cosine of two examples.
    usual: float  # The nearness to the examples that most of a job's own texts reach.

    def ceilings(self, vectors: Vectors) -> NDArray[np.float32]:
        """The most confidence that each text may get: 1 from the usual nearness up, and 0 at that of chance."""
        with one_thread("numpy"):
            nearness = _nearness(vectors[:, : self.examples.shape[1]] @ self.examples.T)
        return np.square(np.interp(nearness, (self.chance, self.usual), (0, 1)), dtype=np.float32)


def familiarity(vectors: Vectors, groups: Labels) -> Familiarity | None:
    """Measure how near the examples are to each other. Each of the `groups` of near copies counts once."""
    distinct = np.random.default_rng(0).permutation(np.unique(groups, return_index=True)[1])
    examples = vectors[distinct[:MOST_KEPT]].astype(np.float16).astype(np.float32)  # As they are stored.
    if len(examples) < FEWEST_EXAMPLES:
        return None
    with one_thread("numpy"):
        cosines = examples[:MOST_TRIED] @ examples.T
    to_others = cosines[~np.eye(*cosines.shape, dtype=np.bool_)].reshape(len(cosines), -1)
    chance, usual = float(to_others.mean()), float(np.quantile(_nearness(to_others), UNUSUAL_SHARE))
    # If many examples are like no other, `usual` is as low as chance. The ceiling still needs a range to fall over.
    return Familiarity(examples, min(chance, usual - 0.05), usual)


def _nearness(cosines: NDArray[np.float32]) -> NDArray[np.float32]:
    """Each row's mean cosine with its nearest examples."""
    nearness: NDArray[np.float32] = np.partition(cosines, -NEIGHBOURS, axis=1)[:, -NEIGHBOURS:].mean(axis=1)
    return nearness
