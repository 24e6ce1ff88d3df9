"""A linear classifier on embeddings, with confidences calibrated by cross-validation."""

import functools
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]  # One unit row for each text, or zeros for a text too long to embed.
Labels = NDArray[np.intp]  # Places in the job's list of labels.

INVERSE_REGULARIZATION = 20
FOLDS, FOLDS_WHEN_LARGE, LARGE = 5, 3, 1500
SCALES = np.geomspace(0.25, 4, 41)


class Predictions(NamedTuple):
    labels: Labels
    confidence: NDArray[np.float32]  # Negative for a text with no embedding, so that no threshold passes it.

    def among(self, rows: NDArray[np.bool_]) -> "Predictions":
        return Predictions(self.labels[rows], self.confidence[rows])


class Classifier(NamedTuple):
    weights: NDArray[np.float32]
    biases: NDArray[np.float32]

    def logits(self, vectors: Vectors) -> NDArray[np.float32]:
        return vectors @ self.weights.T + self.biases

    def probability(self, vector: Vectors, label: int) -> float:
        logits = self.logits(vector)
        return float(np.exp(logits[label] - np.logaddexp.reduce(logits)))

    def predict(self, vectors: Vectors) -> Predictions:
        labels, confidence = _most_likely(self.logits(vectors))
        return Predictions(labels, np.where(vectors.any(axis=1), confidence, np.float32(-1)))


class Trained(NamedTuple):
    classifier: Classifier
    held_out: Predictions  # For each training row, from a fit that had not seen it.


def train(vectors: Vectors, labels: Labels, names: Vectors) -> Trained:
    """`names` has each label's own name and description: a free example, which also puts every label in every fold."""
    count = min(len(labels), FOLDS if len(labels) < LARGE else FOLDS_WHEN_LARGE)
    folds = np.empty(len(labels), np.intp)
    folds[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % max(1, count)
    logits = np.zeros((len(labels), len(names)), np.float32)
    for fold in range(count):
        held = folds == fold
        logits[held] = _fit(vectors[~held], labels[~held], names).logits(vectors[held])
    scale = _best_scale(logits, labels)
    weights, biases = _fit(vectors, labels, names)
    return Trained(Classifier(weights * scale, biases * scale), _most_likely(logits * scale))


def _fit(vectors: Vectors, labels: Labels, names: Vectors) -> Classifier:
    from sklearn.exceptions import ConvergenceWarning  # type: ignore[import-untyped]
    from sklearn.linear_model import LogisticRegression  # type: ignore[import-untyped]

    # These products are too small for threads, which would only spin against the model's.
    with warnings.catch_warnings(), _thread_pools().limit(limits=1):
        warnings.simplefilter("ignore", ConvergenceWarning)  # Whatever was fitted is measured before it is trusted.
        warnings.filterwarnings("ignore", "The number of unique classes")
        fitted = LogisticRegression(C=INVERSE_REGULARIZATION).fit(
            np.concatenate([vectors, names]), np.concatenate([labels, np.arange(len(names))])
        )
    # With two labels, only the second has weights.
    missing = len(names) - len(fitted.coef_)
    weights, biases = np.pad(fitted.coef_, ((missing, 0), (0, 0))), np.pad(fitted.intercept_, (missing, 0))
    return Classifier(weights.astype(np.float32), biases.astype(np.float32))


@functools.cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return ThreadpoolController()


def _most_likely(logits: NDArray[np.float32]) -> Predictions:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return Predictions(logits.argmax(axis=1), 1 / odds.sum(axis=1))


def _best_scale(logits: NDArray[np.float32], labels: Labels) -> np.float32:
    """Temperature scaling, so that of the rows given 0.9, about 90% are right."""
    # Platt's targets: a few rows that all came out right do not prove certainty.
    smoothing = 1 / (len(labels) + 2)
    right = np.where(logits.argmax(axis=1) == labels, 1 - smoothing, smoothing)

    def loss(scale: float) -> float:
        confidence = _most_likely(logits * np.float32(scale)).confidence.astype(np.float64).clip(1e-6, 1 - 1e-6)
        return -float(right @ np.log(confidence) + (1 - right) @ np.log1p(-confidence))

    return np.float32(min(SCALES, key=loss))
