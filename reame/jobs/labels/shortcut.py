"""Give the shortcut its models and its store, for a set of rows and for a stream."""

import logging
import threading
from collections.abc import Callable, Generator, Sequence

import numpy as np
from numpy.typing import NDArray

from reame.cache import keys
from reame.errors import InvalidRequest
from reame.jobs.answers import Answer
from reame.jobs.fitted import Groups, Results, Say
from reame.jobs.labels.model import LabelModel
from reame.jobs.prompt import Segments
from reame.learning import stored
from reame.learning.agreement import Tested
from reame.learning.classifier import Labels, Predictions, Vectors
from reame.learning.set_shortcut import Features, Indices, SetShortcut
from reame.learning.stream_shortcut import StreamShortcut
from reame.learning.training_set import NO_ANSWER, TrainingSet, key_of
from reame.service.events import Caller

log = logging.getLogger(__name__)

SAVE_EVERY = 64  # Of the model's answers. A killed process has only so many to ask for again.


class ShortcutMemory:
    """What one job's shortcut has learnt, for every request of that job."""

    def __init__(self, model: LabelModel, caller: Caller) -> None:
        self._store, self._name = model.store, model.name_of("shortcut")
        self._jobs, self._labels = model.service.learnt_jobs, model.labels
        self._layered_name = model.name_of("shortcut with layer")
        # Answers to an earlier prompt teach as well, and the test is on fresh ones.
        data = self._store and (self._store.get(self._name) or model.from_first_edition("shortcut"))
        self.training = TrainingSet(model.embed_names(caller), stored.load_answers(data) if data else None)
        self.layered: TrainingSet | None = None  # Where a set of rows has chosen to read the middle layer.
        if self._store and (data := self._store.get(self._layered_name)) and model.layer_width:
            self.layered = TrainingSet(self.training.names, stored.load_answers(data), model.layer_width)
        self._saved_at = self._seen()
        self._streams: dict[float, StreamShortcut] = {}
        self._lock = threading.Lock()

    @classmethod
    def of(cls, model: LabelModel, caller: Caller) -> "ShortcutMemory":
        if not model.shares:
            raise InvalidRequest("The shortcut keeps what it learns, so `cache_prompt` cannot be false.", "shortcut")
        return model.service.learnt_jobs.shared(model.name_of("shortcut"), lambda: cls(model, caller))

    def stream(self, target: float) -> StreamShortcut:
        with self._lock:
            if target not in self._streams:
                data = self._store and self._store.get(self._stream_name(target))
                state = stored.load_stream(data) if data else None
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
                if self._store and training is not None and training.answers.seen != seen:
                    self._store.put(name, stored.dump_answers(training.answers))
            for target, stream in self._streams.items():
                if self._store:
                    self._store.put(self._stream_name(target), stream.dumped(stored.dump_stream))

    def in_background(self, work: Callable[[], None]) -> None:
        self._jobs.in_background(work)

    def tested(self, tested: Tested) -> None:
        log.info("%s", describe(tested, self._labels))
        self.in_background(self.save)

    def drifted(self) -> None:
        log.warning("the shortcut has stopped: its audit no longer agrees with the model. It is learning again.")
        self.in_background(self.save)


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


class StreamRow:
    """One row of a stream. If `answer` is None, ask the model and tell `learn`."""

    def __init__(self, model: LabelModel, target: float, text: str, vector: Vectors, caller: Caller) -> None:
        """`vector` has the text's row alone."""
        self._labels = model.labels
        self._memory = ShortcutMemory.of(model, caller)
        self._stream = self._memory.stream(target)
        self._key, self._vector = key_of(text), vector
        self._verdict = verdict = self._stream.consult(self._vector)
        self.answer = Answer(model.labels[verdict.label], verdict.confidence, "classifier") if verdict.taken else None

    def learn(self, label: str) -> None:
        self._stream.record(self._verdict, self._key, self._vector, self._labels.index(label))
        self._memory.save_if_due()


class RowSet:
    """A file's or a list's rows, as the shortcut asks for them."""

    def __init__(self, model: LabelModel, rows: Sequence[Segments], caller: Caller, say: Say) -> None:
        self._model = model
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
        asked = ((row, model.ask(self._text(row), self._caller)) for row in rows.tolist())
        for results in model.service.runner.run(asked):
            answers.update((row, model.place_of(result)) for row, result in results)
            yield results
        return np.array(list(answers.values()), np.intp)

    def take(self, rows: Indices, predictions: Predictions) -> Results:
        columns = zip(rows.tolist(), predictions.labels.tolist(), predictions.confidence.tolist(), strict=True)
        return [(row, Answer(self._model.labels[label], sure, "classifier")) for row, label, sure in columns]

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
        seed = keys.digest(self._model.name_of("seed").hex(), features.training.answers.seen, len(wanted))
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
