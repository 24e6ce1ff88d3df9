"""Choose what a classifier reads: the embedder's vectors, or with them the language model's middle layer."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reame.learning.classifier import Labels, Trained, Vectors, train

POOR = 0.8  # The layer costs twenty times what the embedder does, so it is tried only below this accuracy.
FEWEST_TRIED, MOST_TRIED = 20, 600
LEAST_GAIN = 0.03


class Chosen(NamedTuple):
    trained: Trained
    # Cross-validated on the examples that the layer was tried on, or 0 if it was not.
    without_layer: float = 0.0
    with_layer: float = 0.0


def train_on_best(
    vectors: Vectors, labels: Labels, names: Vectors, groups: Labels, layer_of: Callable[[Labels], Vectors | None]
) -> Chosen:
    """`layer_of` gives the middle layer of some rows, or None if there is none to read."""
    plain = train(vectors, labels, names, groups)
    if len(labels) < FEWEST_TRIED or (plain.held_out.labels == labels).mean() >= POOR:
        return Chosen(plain)
    tried, rest = map(np.sort, np.split(np.random.default_rng(0).permutation(len(labels)), [MOST_TRIED]))
    if (layer := layer_of(tried)) is None:
        return Chosen(plain)

    def trained_on(rows: Labels, layer: Vectors) -> Trained:
        return train(np.hstack([vectors[rows], layer]), labels[rows], names, groups[rows])

    trained = trained_on(tried, layer)
    rival = train(vectors[tried], labels[tried], names, groups[tried]) if len(rest) else plain
    before, after = (each.held_out.labels == labels[tried] for each in (rival, trained))
    # By a sign test, a gain under the root of the rows that differ could well be luck.
    if after.sum() - before.sum() <= max(LEAST_GAIN * len(tried), math.sqrt((before != after).sum())):
        trained = plain
    elif len(rest) and (others := layer_of(rest)) is not None:
        whole = np.concatenate([layer, others])[np.argsort(np.concatenate([tried, rest]))]
        trained = trained_on(np.arange(len(labels)), whole)
    return Chosen(trained, float(before.mean()), float(after.mean()))
