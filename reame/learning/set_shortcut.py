"""The shortcut on a file or a list, where any row can be drawn, so that the promise holds however they are sorted."""

from collections.abc import Callable, Generator, Iterator
from itertools import count
from typing import Generic, NamedTuple, Protocol, TypeVar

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
# A row's middle layer costs this share of the model's answer, so it must spare the model more than that.
LAYER_COST = 0.45
LAYER_TRIED_FROM = 8  # In rows, as a multiple of those that the first classifier learns from.


class Rows(Protocol[T_co]):
    """The job's rows by index. What `ask` and `take` produce is passed on to the caller."""

    def keys(self, rows: Indices) -> NDArray[np.uint64]: ...

    def ask(self, rows: Indices) -> Generator[T_co, None, Labels]:
        """Have the model answer these rows, and return its labels."""

    def take(self, rows: Indices, predictions: Predictions) -> T_co:
        """Answer these rows with the classifier's predictions."""

    def report(self, tested: Tested | None) -> None:
        """Hear the result of the test. `tested` is None if the rows are too few to test."""


class Features(NamedTuple):
    """One way to read the rows, and the model's answers that were collected with it."""

    embed: Callable[[Indices], Vectors]
    training: TrainingSet


class SetShortcut(Generic[T]):
    def __init__(
        self,
        rows: Rows[T],
        wanted: Indices,
        target: float,
        features: Features,
        seed: int,
        with_layer: Callable[[], Features | None] = lambda: None,
    ) -> None:
        """`with_layer` gives slower features, if there are any. They replace `features` if that saves time."""
        self._rows = rows
        self._target = target
        self._embed, self.training = features
        self._with_layer = with_layer
        self._rng = np.random.default_rng(seed)
        self._budget = (1 - target) * len(wanted)  # In rows. Those that the model answers use none of it.
        self._left = self._rng.permutation(wanted)
        self._answered = np.zeros(len(features.training.names))  # By the model's label.
        self._embedded: dict[int, Vectors] = {}

    def run(self) -> Iterator[T]:
        label_count = len(self.training.names)
        yield from self._begin(agreement.training_size(label_count))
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
            if size * (1 + 2 ** (round_number + 1)) > ROUND_COST * for_model or len(self.training) == MOST_ROWS:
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

    def _begin(self, size: int) -> Iterator[T]:
        """Collect the answers for a first classifier, and choose the features."""
        sample, rate = self._left[:size].copy(), USABLE_BUDGET * (1 - self._target)
        answers = yield from self._ask_first(size - len(self.training))
        if len(self._left) < LAYER_TRIED_FROM * size or not len(self.training):
            return
        to_beat = self.training.share_taken(rate) + LAYER_COST
        if to_beat >= 1 or not (other := self._with_layer()):
            return
        answers += yield from self._ask_first(size - len(answers))
        other.training.add(self._rows.keys(sample), other.embed(sample), np.array(answers))
        if len(other.training) and other.training.share_taken(rate) > to_beat:
            self._embed, self.training = other

    def _learn(self, most: int) -> Generator[T, None, Classifier]:
        """Train on the model's answers to the least sure rows. It must answer those anyway, and they teach the most."""
        classifier = self.training.train()
        while True:
            pool = self._left[:POOL]
            confidence = classifier.predict(self._vectors(pool, keep=True)).confidence
            surest_first = np.argsort(-confidence, kind="stable")
            expected = np.cumsum(np.minimum(1, 1 - confidence[surest_first]))
            unsure = int((expected > USABLE_BUDGET * self._budget * len(pool) / len(self._left)).sum())
            asked = min(unsure // 3, most, len(self.training))
            if asked < FEWEST_TO_ASK:
                return classifier
            self._left[: len(pool)] = pool[surest_first[::-1]]
            yield from self._ask_first(asked)
            most -= asked
            classifier = self.training.train()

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

    def _ask_first(self, size: int) -> Generator[T, None, list[int]]:
        answers: list[int] = []
        for start in range(0, min(size, len(self._left)), CHUNK):
            rows = self._draw(min(CHUNK, size - start))
            answers += (yield from self._ask(rows, self._vectors(rows))).tolist()
        return answers

    def _ask(self, rows: Indices, vectors: Vectors) -> Generator[T, None, Labels]:
        answers = yield from self._rows.ask(rows)
        self.training.add(self._rows.keys(rows), vectors, answers)
        self._answered += np.bincount(answers[answers != NO_ANSWER], minlength=len(self._answered))
        return answers

    def _vectors(self, rows: Indices, keep: bool = False) -> Vectors:
        """A row's embedding is dropped once it is used, unless `keep` is set."""
        known, indices = self._embedded, rows.tolist()
        missing = [row for row in indices if row not in known]
        known.update(zip(missing, self._embed(np.array(missing, np.int32)), strict=True))
        vectors = np.stack([known[row] if keep else known.pop(row) for row in indices])
        if keep:
            self._embedded = dict(zip(indices, vectors, strict=True))
        return vectors
