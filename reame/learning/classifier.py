"""A linear classifier on embeddings, with confidences calibrated by cross-validation."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.learning.folds import folds_of_groups
from reame.learning.optimizer import load_optimizer

Vectors = NDArray[np.float32]  # For each text, the embedder's unit vector. A middle layer's may follow it.
Labels = NDArray[np.intp]  # Indices into the job's list of labels.

INVERSE_REGULARIZATION = 20
FOLDS, FOLDS_WHEN_LARGE, LARGE = 5, 3, 1500
SCALES = np.geomspace(0.25, 4, 41)
# Each label weighs as if it had so many more examples. Among a few, the counts are mostly chance.
EXAMPLES_ASSUMED = 20
# The prior fades as the labels get examples. It goes by the count that this share of the labels does not reach.
THIN_LABELS, EXAMPLES_TO_HALVE_PRIOR = 0.25, 3
SEARCH_LIMITS = {"maxiter": 100, "ftol": 1e-4}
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


def train(
    vectors: Vectors, labels: Labels, names: Vectors, groups: Labels | None = None, prior: Classifier | None = None
) -> Trained:
    """Fit a classifier, and calibrate it by cross-validation. Rows of one of the `groups` stay in one fold.

    Columns of `vectors` beyond those of `names` are a middle layer's. See `fit` for the other arguments.
    """
    layer_width = vectors.shape[1] - names.shape[1]
    centre, factors = _standardiser(vectors, layer_width)
    vectors = (vectors - centre) * factors
    # To the middle layer a name is far from any real text, so the names get its mean, which is now 0.
    layer_columns = ((0, 0), (0, layer_width))
    names = np.pad(names, layer_columns) * factors
    if prior:
        prior = Classifier(np.pad(prior.weights, layer_columns) / factors, prior.biases)
    groups = np.arange(len(labels)) if groups is None else groups
    folds = folds_of_groups(groups, FOLDS if len(labels) < LARGE else FOLDS_WHEN_LARGE, labels)
    logits = np.zeros((len(labels), len(names)), np.float32)
    for fold in np.unique(folds):
        held = folds == fold
        logits[held] = fit(vectors[~held], labels[~held], names, prior).logits(vectors[held])
    scale = _best_scale(logits, labels)
    weights, biases = fit(vectors, labels, names, prior)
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


def fit(vectors: Vectors, labels: Labels, names: Vectors, prior: Classifier | None = None) -> Classifier:
    """A logistic regression, whose weights are drawn towards those of `prior` while some labels have few examples.

    `names` has a vector for each label's name. It serves as one more example, so no label is ever without one.
    """
    load_optimizer()
    from scipy.optimize import minimize  # type: ignore[import-untyped]

    counts = np.bincount(labels, minlength=len(names))
    labels = np.concatenate([labels, np.arange(len(names))])
    importance = (1 + EXAMPLES_ASSUMED / (counts + 1))[labels]
    importance = (importance / importance.mean()).astype(np.float32)

    prior_share, start = 0.0, Classifier(np.zeros_like(names), np.zeros(len(names), np.float32))
    if prior:
        prior_share = 1 / (1 + float(np.quantile(counts, THIN_LABELS) / EXAMPLES_TO_HALVE_PRIOR) ** 2)
        start = Classifier(prior_share * prior.weights, prior_share * prior.biases)
    # The biases are the weights of one more column. It is 0 while the prior holds in full, since a bias that is learnt
    # from a few examples only favours their labels.
    bias_column = 1 - prior_share
    inputs = np.pad(np.concatenate([vectors, names]), ((0, 0), (0, 1)), constant_values=bias_column)
    start_logits, rows = start.logits(inputs[:, :-1]), np.arange(len(labels))

    def loss_and_gradient(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = start_logits + inputs @ flat.astype(np.float32).reshape(len(names), -1).T
        logits -= logits.max(axis=1, keepdims=True)
        errors = np.exp(logits)
        totals = errors.sum(axis=1)
        loss = float(importance @ (np.log(totals) - logits[rows, labels]).astype(np.float64))
        errors /= totals[:, None]
        errors[rows, labels] -= 1
        gradient = ((errors * importance[:, None]).T @ inputs).ravel()
        return loss + float(flat @ flat) / (2 * INVERSE_REGULARIZATION), gradient + flat / INVERSE_REGULARIZATION

    with one_thread("scipy"):
        zeros = np.zeros(len(names) * inputs.shape[1])
        found = minimize(loss_and_gradient, zeros, method="L-BFGS-B", jac=True, options=SEARCH_LIMITS)
    change = found.x.astype(np.float32).reshape(len(names), -1)
    return Classifier(start.weights + change[:, :-1], start.biases + bias_column * change[:, -1])


def one_thread(library: str) -> Any:
    """Keep a library to one thread. Our products are small, and more threads would only spin against the model's."""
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
