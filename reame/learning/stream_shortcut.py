"""The shortcut on a stream. Later rows need not be like earlier ones, so it can be monitored but not promised."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from reame.learning import agreement
from reame.learning.agreement import Rule, Tested
from reame.learning.classifier import Classifier, Predictions, Vectors
from reame.learning.training_set import TrainingSet

AUDIT_SHARE = 0.02
# The audit is a CUSUM test between these two rates of disagreement, as multiples of the rate that is allowed.
USUAL_RATE, DRIFTED_RATE = 0.75, 3.0
ALARM = 5.0


@dataclass
class StreamState:
    """A stream's shortcut so far. With a classifier but no rule, it is under test; with neither, untrained."""

    train_at: int  # When the training set has seen so many rows.
    round_number: int = 0
    classifier: Classifier | None = None
    rule: Rule | None = None
    # The classifier's label and confidence, and the model's label.
    sample: list[tuple[int, float, int]] = field(default_factory=list)
    drift_evidence: float = 0.0


class Verdict(NamedTuple):
    """Who answers one row, and what is needed to learn from it."""

    taken: bool = False  # The classifier answers.
    label: int = 0
    confidence: float = 0.0
    classifier: Classifier | None = None
    sampled: bool = False  # The row is in the test's sample, or in the audit.
    would_take: bool = False


class Listener(Protocol):
    def in_background(self, work: Callable[[], None]) -> None: ...

    def tested(self, tested: Tested) -> None: ...

    def drifted(self) -> None: ...


class StreamShortcut:
    def __init__(
        self,
        target: float,
        training: TrainingSet,
        listener: Listener,
        state: StreamState | None = None,
        seed: int | None = None,
    ) -> None:
        self._target = target
        self._training = training
        self._listener = listener
        self._label_count = len(training.names)
        self._rng = np.random.default_rng(seed)
        self._lock = threading.Lock()
        self._is_training = False
        self.state = state or self._untrained()

    def _untrained(self) -> StreamState:
        lacking = agreement.training_size(self._label_count) - len(self._training)
        return StreamState(self._training.answers.seen + lacking)

    def dumped(self, dump: Callable[[StreamState], bytes]) -> bytes:
        with self._lock:
            return dump(self.state)

    def consult(self, vector: Vectors) -> Verdict:
        """`vector` has one row. Unless the verdict is `taken`, pass the model's answer to `record`."""
        with self._lock:
            classifier, rule = self.state.classifier, self.state.rule
            # Drawn for every row, since the bound is over all rows and not over the classifier's.
            sampled = rule is None or self._rng.random() < AUDIT_SHARE
        if classifier is None:
            return Verdict()
        predictions = classifier.predict(vector)
        sure = rule is not None and bool(rule.takes(predictions)[0])
        label, confidence = int(predictions.labels[0]), float(predictions.confidence[0])
        return Verdict(sure and not sampled, label, confidence, classifier, sampled, sure)

    def record(self, verdict: Verdict, key: int, vector: Vectors, answer: int) -> None:
        self._training.add(np.array([key], np.uint64), vector, np.array([answer], np.intp))
        with self._lock:
            state = self.state
            if verdict.sampled and verdict.classifier is state.classifier:
                if state.rule is None:
                    self._add_to_sample(verdict, answer)
                else:
                    self._audit(verdict.would_take and verdict.label != answer)
            state = self.state
            under_test = state.classifier is not None and state.rule is None
            due = not (under_test or self._is_training) and self._training.answers.seen >= state.train_at
            self._is_training |= due
        if due:
            self._listener.in_background(self._train)

    def _train(self) -> None:
        before = self.state
        try:
            classifier = self._training.train()
            with self._lock:
                if self.state is before:  # Otherwise it has learnt what the stream has drifted from.
                    # Each round waits twice as long, so that testing takes an ever smaller share of the rows.
                    wait = agreement.sample_size(self._target, self._label_count) * 2 ** (before.round_number + 2)
                    self.state = StreamState(self._training.answers.seen + wait, before.round_number + 1, classifier)
        finally:
            self._is_training = False

    def _add_to_sample(self, verdict: Verdict, answer: int) -> None:
        state = self.state
        state.sample.append((verdict.label, verdict.confidence, answer))
        if len(state.sample) < agreement.sample_size(self._target, self._label_count):
            return
        labels, confidence, answers = zip(*state.sample, strict=True)
        predictions = Predictions(np.array(labels), np.array(confidence, np.float32))
        risk, settled = agreement.risk_in(state.round_number), np.zeros(self._label_count)
        tested = agreement.choose_rule(predictions, np.array(answers), 1 - self._target, risk, settled)
        state.rule, state.sample = tested.rule, []
        self._listener.tested(tested)

    def _audit(self, disagrees: bool) -> None:
        allowed = 1 - self._target
        usual, drifted = USUAL_RATE * allowed, min(DRIFTED_RATE * allowed, (1 + allowed) / 2)
        ratio = drifted / usual if disagrees else (1 - drifted) / (1 - usual)
        self.state.drift_evidence = max(0.0, self.state.drift_evidence + math.log(ratio))
        if self.state.drift_evidence >= ALARM:
            self._training.clear()
            self.state = self._untrained()
            self._listener.drifted()
