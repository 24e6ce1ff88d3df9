"""Choose what a classifier reads: the embedder's vectors, or with them the language model's middle layer."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reame.learning.classifier import Classifier, Labels, Trained, Vectors, train

POOR = 0.8  # The layer costs twenty times what the embedder does, so it is tried only below this accuracy.
FEWEST_TRIED, MOST_TRIED = 20, 600
LEAST_GAIN = 0.03


class Chosen(NamedTuple):
    trained: Trained
    # The cross-validated accuracies on the examples that the layer was tried on, or 0 if it was not tried.
    without_layer: float = 0.0
    with_layer: float = 0.0


def train_on_best(
    vectors: Vectors,
    labels: Labels,
    names: Vectors,
    groups: Labels,
    layer_of: Callable[[Labels], Vectors | None],
    prior: Classifier | None = None,
) -> Chosen:
    """`layer_of` gives the middle layer of some rows, or None if there is none to read."""
    plain = train(vectors, labels, names, groups, prior)
    if len(labels) < FEWEST_TRIED or (plain.held_out.labels == labels).mean() >= POOR:
        return Chosen(plain)
    shuffled = np.random.default_rng(0).permutation(len(labels))
    tried, rest = np.sort(shuffled[:MOST_TRIED]), np.sort(shuffled[MOST_TRIED:])
    layer = layer_of(tried)
    if layer is None:
        return Chosen(plain)

    layered = train(np.hstack([vectors[tried], layer]), labels[tried], names, groups[tried], prior)
    rival = train(vectors[tried], labels[tried], names, groups[tried], prior) if len(rest) else plain
    right_without = rival.held_out.labels == labels[tried]
    right_with = layered.held_out.labels == labels[tried]
    accuracies = float(right_without.mean()), float(right_with.mean())
    # By a sign test, a gain under the root of the rows that differ could well be luck.
    by_luck = math.sqrt((right_without != right_with).sum())
    if right_with.sum() - right_without.sum() <= max(LEAST_GAIN * len(tried), by_luck):
        return Chosen(plain, *accuracies)
    if len(rest) and (layer_of_rest := layer_of(rest)) is not None:
        in_order = np.argsort(np.concatenate([tried, rest]))
        whole_layer = np.concatenate([layer, layer_of_rest])[in_order]
        layered = train(np.hstack([vectors, whole_layer]), labels, names, groups, prior)
    return Chosen(layered, *accuracies)
