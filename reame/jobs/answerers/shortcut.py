"""The shortcut: a classifier that learns from the model's own answers, and takes the rows where it agrees."""

import logging
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reame.cache import keys
from reame.errors import InvalidRequest
from reame.jobs.answerer import Answerer, Guesses, OpenRow, Proposal
from reame.jobs.answerers.label_model.model import LabelModel
from reame.jobs.answers import Answer, Groups, Results, Say
from reame.jobs.prompt import Segments
from reame.jobs.router import Router
from reame.jobs.runner import Steps, ready
from reame.jobs.spec import LABEL
from reame.jobs.task import Task
from reame.learning import calibration, codec
from reame.learning.agreement import Tested
from reame.learning.classifier import Labels, Predictions, Vectors
from reame.learning.set_shortcut import Features, Indices, SetShortcut
from reame.learning.stream_shortcut import StreamShortcut, StreamState
from reame.learning.training_set import NO_ANSWER, Answers, TrainingSet, key_of
from reame.schema.field import Guess
from reame.service.events import Caller

log = logging.getLogger(__name__)

MOST_AGREEMENT = 0.98  # To be sure of the model's label is not to know that the model is sure of it.
SAVE_EVERY = 64  # Of the model's answers. A killed process has only so many to ask for again.


def fit(task: Task, model: Answerer) -> "Shortcut | None":
    if isinstance(model, LabelModel) and task.spec.shortcut is not None:
        return Shortcut(task, model, task.spec.shortcut)
    return None


class Shortcut:
    name = "classifier"

    def __init__(self, task: Task, model: LabelModel, target: float) -> None:
        self._model = model
        self._model_alone = Router(task, [], model)
        self._target = target
        self.thresholds = {LABEL: 0.0}  # It guesses only where its tested rule allows.
        self.report: dict[str, Any] = {}

    def answer(self, rows: Sequence[OpenRow], caller: Caller) -> Iterable[Steps[Proposal]]:
        """Propose a label for each row of a stream, from what has been learnt by the time of its turn."""

        def steps(text: str, vector: Vectors) -> Steps[Proposal]:
            # A generator, so that the row gains from all that is learnt before its turn.
            return (yield from ready(self.propose(text, vector[None], caller)))

        texts = [row.text for row in rows]
        return map(steps, texts, self._model.embed(texts, caller))

    def propose(self, text: str, vector: Vectors, caller: Caller) -> Proposal:
        """`vector` has the text's row alone. Without a guess, the proposal's `revise` learns the model's label."""
        memory, labels = ShortcutMemory.of(self._model, caller), self._model.labels
        stream = memory.stream(self._target)
        verdict = stream.consult(vector)
        if verdict.taken:
            return Proposal({LABEL: Guess(labels[verdict.label], _chance_right(verdict.confidence, labels))})

        def learn(guesses: Guesses) -> Guesses:
            stream.record(verdict, key_of(text), vector, labels.index(guesses[LABEL].value))
            memory.save_if_due()
            return guesses

        return Proposal({}, learn)

    def answer_set(self, rows: Sequence[Segments], wanted: Iterable[int], caller: Caller, say: Say) -> Groups:
        """The promise holds for the `wanted` rows, however they are sorted."""
        row_set = RowSet(self._model, self._model_alone, rows, caller, say)
        return row_set.with_shortcut(np.fromiter(wanted, np.int32), self._target)


class ShortcutMemory:
    """What one job's shortcut has learnt, for every request of that job."""

    def __init__(self, model: LabelModel, caller: Caller) -> None:
        self._jobs, self._labels, self._scope = model.service.learnt_jobs, model.labels, model.scope
        self._name = keys.digest("shortcut", model.identity)
        self._layered_name = keys.digest("shortcut with layer", model.identity)
        self.training = TrainingSet(model.embed_names(caller).vectors, self._jobs.load(self._name, Answers))
        self.layered: TrainingSet | None = None  # Where a set of rows has chosen to read the middle layer.
        if (answers := self._jobs.load(self._layered_name, Answers)) and model.layer_width:
            self.layered = TrainingSet(self.training.names, answers, model.layer_width)
        self._saved_at = self._seen()
        self._streams: dict[float, StreamShortcut] = {}
        self._lock = threading.Lock()

    @classmethod
    def of(cls, model: LabelModel, caller: Caller) -> "ShortcutMemory":
        if not model.body.cache_prompt:
            raise InvalidRequest("The shortcut keeps what it learns, so `cache_prompt` cannot be false.", "shortcut")
        name = keys.digest("shortcut", model.identity)
        return model.service.learnt_jobs.shared(name, lambda: cls(model, caller), cls.save)

    def stream(self, target: float) -> StreamShortcut:
        with self._lock:
            if target not in self._streams:
                state = self._jobs.load(self._stream_name(target), StreamState)
                self._streams[target] = StreamShortcut(target, self.training, self, state)
            return self._streams[target]

    def _stream_name(self, target: float) -> bytes:
        return keys.digest("stream", self._name.hex(), target)

    def _seen(self) -> tuple[int, int]:
        return self.training.answers.seen, 0 if self.layered is None else self.layered.answers.seen

    def save_if_due(self) -> None:
        if sum(self._seen()) - sum(self._saved_at) >= SAVE_EVERY:
            self.save()

    def save(self) -> None:
        with self._lock:
            before, self._saved_at = self._saved_at, self._seen()
            kept = zip((self._name, self._layered_name), (self.training, self.layered), before, strict=True)
            for name, training, seen in kept:
                if training is not None and training.answers.seen != seen:
                    self._jobs.save(name, training.answers, self._scope)
            for target, stream in self._streams.items():
                if self._jobs.store:
                    self._jobs.store.put(self._stream_name(target), stream.dumped(codec.dump), self._scope)

    def in_background(self, work: Callable[[], None]) -> None:
        self._jobs.in_background(work)

    def tested(self, tested: Tested) -> None:
        log.info("%s", describe(tested, self._labels))
        self.in_background(self.save)

    def drifted(self) -> None:
        log.warning("the shortcut has stopped: its audit no longer agrees with the model. It is learning again.")
        self.in_background(self.save)


def _chance_right(confidence: float, labels: Sequence[str]) -> float:
    """The classifier foretells the model's label, so it is right no more often than the model is."""
    return calibration.of_model(min(confidence, MOST_AGREEMENT), len(labels))


def describe(tested: Tested, labels: Sequence[str]) -> str:
    size = int(tested.sampled.sum())
    if not tested.taken.any():
        return f"the shortcut did not pass its test on {size} random rows, so the model goes on answering."
    by_label = ", ".join(
        f"{label!r} {1 - changed / sampled:.0%} of {sampled}"
        for label, sampled, changed in zip(labels, tested.sampled, tested.changed, strict=True)
        if sampled
    )
    thin = ", ".join(repr(label) for label, allowed in zip(labels, tested.rule.labels, strict=True) if not allowed)
    return (
        f"the shortcut passed its test on {size} random rows. The classifier answers when its confidence is at least "
        f"{tested.rule.threshold:.2f}, as it was for {tested.share:.0%} of those rows, and "
        f"{1 - tested.changed.sum() / size:.1%} of the rows then agreed with the model. By label: {by_label}."
        f"{thin and f' Only the model gives {thin}, since the test had too few such rows.'}"
    )


class RowSet:
    """A file's or a list's rows, as the shortcut asks for them."""

    def __init__(self, model: LabelModel, router: Router, rows: Sequence[Segments], caller: Caller, say: Say) -> None:
        """The `router` has the model alone."""
        self._model = model
        self._router = router
        self._rows = rows
        self._caller = caller
        self._say = say

    def _text(self, row: int) -> str:
        return "".join(self._rows[row])

    def keys(self, rows: Indices) -> NDArray[np.uint64]:
        return np.array([key_of(self._text(row)) for row in rows.tolist()], np.uint64)

    def _features(self, training: TrainingSet, with_layer: bool) -> Features:
        def embed(rows: Indices) -> Vectors:
            return self._model.embed(list(map(self._text, rows.tolist())), self._caller, with_layer)

        return Features(embed, training)

    def ask(self, rows: Indices) -> Generator[Results, None, Labels]:
        model, answers = self._model, dict.fromkeys(rows.tolist(), NO_ANSWER)
        asked = ((row, next(self._router.answer([self._rows[row]], self._caller))) for row in rows.tolist())
        for results in model.service.runner.run(asked):
            answers.update((row, model.labels.index(each.label)) for row, each in results if isinstance(each, Answer))
            yield results
        return np.array(list(answers.values()), np.intp)

    def take(self, rows: Indices, predictions: Predictions) -> Results:
        columns = zip(rows.tolist(), predictions.labels.tolist(), predictions.confidence.tolist(), strict=True)
        labels = self._model.labels
        return [(row, Answer(labels[label], _chance_right(sure, labels), "classifier")) for row, label, sure in columns]

    def report(self, tested: Tested | None) -> None:
        too_few = "these rows are too few to test the shortcut on, so the model answers them. It learns from them."
        self._say(describe(tested, self._model.labels) if tested else too_few)

    def with_shortcut(self, wanted: Indices, target: float) -> Groups:
        memory = ShortcutMemory.of(self._model, self._caller)
        layered = memory.layered is not None
        features = self._features(memory.training if memory.layered is None else memory.layered, layered)

        def with_layer() -> Features | None:
            width = 0 if layered else self._model.layer_width
            return self._features(TrainingSet(memory.training.names, None, width), True) if width else None

        # The same job from the same start gives the same output. Once it has learnt more, its samples are new.
        seed = keys.digest("seed", self._model.identity, features.training.answers.seen, len(wanted))
        shortcut = SetShortcut(self, wanted, target, features, int.from_bytes(seed, "little"), with_layer)
        try:
            for results in shortcut.run():
                if shortcut.training is not features.training and not layered:
                    memory.layered, layered = shortcut.training, True
                    self._say("the shortcut's classifier also reads the model's middle layer, which tested better.")
                memory.save_if_due()
                yield results
        finally:
            memory.save_if_due()
