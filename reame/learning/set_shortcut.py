"""The shortcut on a file or a list, where any row can be drawn, so that the promise holds however they are sorted."""

from collections.abc import Generator, Iterator
from itertools import count
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from reame.learning import agreement
from reame.learning.agreement import Tested
from reame.learning.classifier import Classifier, Labels, Predictions, Vectors
from reame.learning.training_set import MOST_ROWS, NO_ANSWER, TrainingSet

Indices = NDArray[np.int32]
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

CHUNK = 256
POOL = 8192  # The rows whose embeddings are kept, to choose training rows from.
FEWEST_TO_ASK = 40
# The test is passed at about this share of the disagreements that the promise allows.
USABLE_BUDGET = 0.6
# Another round must cost less than this share of the rows that the model would otherwise answer.
ROUND_COST = 0.15


class Rows(Protocol[T_co]):
    """The job's rows by index. What `ask` and `take` produce is passed on to the caller."""

    def keys(self, rows: Indices) -> NDArray[np.uint64]: ...

    def embed(self, rows: Indices) -> Vectors: ...

    def ask(self, rows: Indices) -> Generator[T_co, None, Labels]:
        """Have the model answer these rows, and return its labels."""

    def take(self, rows: Indices, predictions: Predictions) -> T_co:
        """Answer these rows with the classifier's predictions."""

    def report(self, tested: Tested | None) -> None:
        """None if the rows are too few to test."""


class SetShortcut(Generic[T]):
    def __init__(self, rows: Rows[T], wanted: Indices, target: float, training: TrainingSet, seed: int) -> None:
        self._rows = rows
        self._target = target
        self._training = training
        self._rng = np.random.default_rng(seed)
        self._budget = (1 - target) * len(wanted)  # In rows. Those that the model answers use none of it.
        self._left = self._rng.permutation(wanted)
        self._answered = np.zeros(len(training.names))  # By the model's label.
        self._embedded: dict[int, Vectors] = {}

    def run(self) -> Iterator[T]:
        label_count = len(self._training.names)
        yield from self._ask_first(agreement.training_size(label_count) - len(self._training))
        for round_number in count(1):
            size = min(agreement.sample_size(self._target, label_count), len(self._left) // 3)
            risk = agreement.risk_in(round_number)
            if not size or agreement.disagreements_allowed(size, self._budget / len(self._left), risk) < 0:
                self._rows.report(None)
                yield from self._ask_first(len(self._left))
                return
            classifier = yield from self._learn(most=size * 2**round_number)
            tested = yield from self._test(classifier, min(size, len(self._left)), risk)
            for_model = (1 - tested.share) * len(self._left)
            if size * (1 + 2 ** (round_number + 1)) > ROUND_COST * for_model or len(self._training) == MOST_ROWS:
                break
        self._rows.report(tested)
        # Still in random order: a job that is stopped has then used only its rows' share of the budget.
        while len(self._left):
            rows = self._draw(CHUNK)
            vectors = self._vectors(rows)
            predictions = classifier.predict(vectors)
            taken = tested.rule.takes(predictions)
            yield self._rows.take(rows[taken], predictions.among(taken))
            yield from self._ask(rows[~taken], vectors[~taken])

    def _learn(self, most: int) -> Generator[T, None, Classifier]:
        """The model must answer the rows that the classifier is least sure of anyway, and they teach the most."""
        classifier = self._training.train()
        while True:
            pool = self._left[:POOL]
            confidence = classifier.predict(self._vectors(pool, keep=True)).confidence
            surest_first = np.argsort(-confidence, kind="stable")
            expected = np.cumsum(np.minimum(1, 1 - confidence[surest_first]))
            unsure = int((expected > USABLE_BUDGET * self._budget * len(pool) / len(self._left)).sum())
            asked = min(unsure // 3, most, len(self._training))
            if asked < FEWEST_TO_ASK:
                return classifier
            self._left[: len(pool)] = pool[surest_first[::-1]]
            yield from self._ask_first(asked)
            most -= asked
            classifier = self._training.train()

    def _test(self, classifier: Classifier, size: int, risk: float) -> Generator[T, None, Tested]:
        self._rng.shuffle(self._left)
        population, settled = len(self._left), self._answered.copy()
        rows = self._draw(size)
        vectors = self._vectors(rows)
        answers = yield from self._ask(rows, vectors)
        rate = self._budget / population
        return agreement.choose_rule(classifier.predict(vectors), answers, rate, risk, settled * size / population)

    def _draw(self, size: int) -> Indices:
        rows, self._left = self._left[:size], self._left[size:]
        return rows

    def _ask_first(self, size: int) -> Iterator[T]:
        for start in range(0, min(size, len(self._left)), CHUNK):
            rows = self._draw(min(CHUNK, size - start))
            yield from self._ask(rows, self._vectors(rows))

    def _ask(self, rows: Indices, vectors: Vectors) -> Generator[T, None, Labels]:
        answers = yield from self._rows.ask(rows)
        self._training.add(self._rows.keys(rows), vectors, answers)
        self._answered += np.bincount(answers[answers != NO_ANSWER], minlength=len(self._answered))
        return answers

    def _vectors(self, rows: Indices, keep: bool = False) -> Vectors:
        """A row's embedding is dropped once it is used, unless `keep` is set."""
        known, indices = self._embedded, rows.tolist()
        missing = [row for row in indices if row not in known]
        known.update(zip(missing, self._rows.embed(np.array(missing, np.int32)), strict=True))
        vectors = np.stack([known[row] if keep else known.pop(row) for row in indices])
        if keep:
            self._embedded = dict(zip(indices, vectors, strict=True))
        return vectors
