"""A linear classifier on embeddings, with confidences calibrated by cross-validation."""

import functools
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.learning.folds import folds_of_groups

Vectors = NDArray[np.float32]  # For each text, the embedder's unit vector. A middle layer's may follow it.
Labels = NDArray[np.intp]  # Places in the job's list of labels.

INVERSE_REGULARIZATION = 20
FOLDS, FOLDS_WHEN_LARGE, LARGE = 5, 3, 1500
SCALES = np.geomspace(0.25, 4, 41)
# Each label weighs as if it had so many more examples. Among a few, the counts are mostly chance.
EXAMPLES_ASSUMED = 20
# The length of each part of a vector that has both, once the layer's columns are standardised.
EMBEDDER_LENGTH, LAYER_LENGTH = 0.2, 0.35


class Predictions(NamedTuple):
    labels: Labels
    confidence: NDArray[np.float32]

    def among(self, rows: NDArray[np.bool_]) -> "Predictions":
        return Predictions(self.labels[rows], self.confidence[rows])


class Classifier(NamedTuple):
    weights: NDArray[np.float32]
    biases: NDArray[np.float32]

    def logits(self, vectors: Vectors) -> NDArray[np.float32]:
        return vectors @ self.weights.T + self.biases

    def predict(self, vectors: Vectors) -> Predictions:
        return most_likely(self.logits(vectors))


class Trained(NamedTuple):
    classifier: Classifier
    held_out_logits: NDArray[np.float32]  # For each training row, from a fit that had not seen it.

    @property
    def held_out(self) -> Predictions:
        return most_likely(self.held_out_logits)


def train(vectors: Vectors, labels: Labels, names: Vectors, groups: Labels | None = None) -> Trained:
    """`names` has each label's own name and description: a free example, which also puts every label in every fold.

    Rows of one of the `groups` stay in one fold. Columns beyond those of `names` are a middle layer's.
    """
    layer_width = vectors.shape[1] - names.shape[1]
    centre, factors = _standardiser(vectors, layer_width)
    # To that layer a name is far from any real text, so it gets the mean.
    vectors, names = (vectors - centre) * factors, np.pad(names, ((0, 0), (0, layer_width))) * factors
    groups = np.arange(len(labels)) if groups is None else groups
    folds = folds_of_groups(groups, FOLDS if len(labels) < LARGE else FOLDS_WHEN_LARGE, labels)
    logits = np.zeros((len(labels), len(names)), np.float32)
    for fold in np.unique(folds):
        held = folds == fold
        logits[held] = _fit(vectors[~held], labels[~held], names).logits(vectors[held])
    scale = _best_scale(logits, labels)
    weights, biases = _fit(vectors, labels, names)
    weights *= factors
    return Trained(Classifier(weights * scale, (biases - weights @ centre) * scale), logits * scale)


def _standardiser(vectors: Vectors, layer_width: int) -> tuple[Vectors, Vectors]:
    """What to take from each column, and what to multiply it by. A layer's columns differ widely in both."""
    centre, factors = np.zeros(vectors.shape[1], np.float32), np.ones(vectors.shape[1], np.float32)
    if layer_width:
        layer = vectors[:, -layer_width:]
        centre[-layer_width:] = layer.mean(axis=0)
        factors[:-layer_width] = EMBEDDER_LENGTH
        factors[-layer_width:] = LAYER_LENGTH / np.sqrt(layer_width * layer.var(axis=0) + 1e-4)
    return centre, factors


def _fit(vectors: Vectors, labels: Labels, names: Vectors) -> Classifier:
    from sklearn.exceptions import ConvergenceWarning  # type: ignore[import-untyped]
    from sklearn.linear_model import LogisticRegression  # type: ignore[import-untyped]

    labels = np.concatenate([labels, np.arange(len(names))])
    importance = (1 + EXAMPLES_ASSUMED / np.bincount(labels))[labels]
    with warnings.catch_warnings(), one_thread("sklearn"):
        warnings.simplefilter("ignore", ConvergenceWarning)  # Whatever was fitted is measured before it is trusted.
        warnings.filterwarnings("ignore", "The number of unique classes")
        fitted = LogisticRegression(C=INVERSE_REGULARIZATION).fit(
            np.concatenate([vectors, names]), labels, importance / importance.mean()
        )
    # With two labels, only the second has weights.
    missing = len(names) - len(fitted.coef_)
    weights, biases = np.pad(fitted.coef_, ((missing, 0), (0, 0))), np.pad(fitted.intercept_, (missing, 0))
    return Classifier(weights.astype(np.float32), biases.astype(np.float32))


def one_thread(library: str) -> Any:
    """These products are too small for threads, which would only spin against the model's."""
    return _thread_pools(library).limit(limits=1)


@functools.cache
def _thread_pools(_library: str) -> Any:
    """A controller knows only the libraries that were loaded before it, so each gets its own."""
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return ThreadpoolController()


def most_likely(logits: NDArray[np.float32]) -> Predictions:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return Predictions(logits.argmax(axis=1), 1 / odds.sum(axis=1))


def _best_scale(logits: NDArray[np.float32], labels: Labels) -> np.float32:
    """Temperature scaling, so that of the rows given 0.9, about 90% are right."""
    # Platt's targets: a few rows that all came out right do not prove certainty.
    smoothing = 1 / (len(labels) + 2)
    right = np.where(logits.argmax(axis=1) == labels, 1 - smoothing, smoothing)

    def loss(scale: float) -> float:
        confidence = most_likely(logits * np.float32(scale)).confidence.astype(np.float64).clip(1e-6, 1 - 1e-6)
        return -float(right @ np.log(confidence) + (1 - right) @ np.log1p(-confidence))

    return np.float32(min(SCALES, key=loss))
