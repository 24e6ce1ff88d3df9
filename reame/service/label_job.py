"""Label many texts: with the model, with a classifier learnt from examples, or with the shortcut."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from reame.learning.classifier import Vectors
from reame.service import bodies
from reame.service.concurrency import map_rows
from reame.service.events import Caller
from reame.service.label_examples import Routing, routing_of
from reame.service.label_model import LabelModel
from reame.service.label_shortcut import Results, RowSet, StreamRow
from reame.service.labels import checked, learns
from reame.service.service import Service
from reame.service.tasks import Labelled, LabelTask

log = logging.getLogger(__name__)

CHUNK = 512


class LabelJob:
    def __init__(
        self, service: Service, task: LabelTask, caller: Caller, say: Callable[[str], None] = log.info
    ) -> None:
        """`say` is told what was measured and chosen."""
        self._task = task = checked(task)
        self._service = service
        self._say = say
        self._model = LabelModel(service, task, bodies.parse(dict(task.options), bodies.Warm), caller)
        self._routing: Routing | None = None
        if learns(task) and task.shortcut is None and task.answer_with != "model":
            self._routing, finding = routing_of(self._model)
            say(finding)

    def classify(self, texts: Sequence[str], wanted: Iterable[int] | None = None) -> Iterator[Results]:
        """The `wanted` rows' results, in any order. A shortcut's promise holds for them, however they are sorted."""
        rows = iter(range(len(texts)) if wanted is None else wanted)
        row_set = RowSet(self._model, texts, self._say)
        if self._task.shortcut is not None:
            groups = row_set.with_shortcut(np.fromiter(rows, np.int32), self._task.shortcut)
        elif self._routing:
            groups = self._route(row_set, rows, self._routing)
        else:
            groups = map_rows(self._model.ask, texts, rows, self._service.width)
        for group in filter(None, groups):
            self._service.rows_answered.update([each.answered_by for _, each in group if isinstance(each, Labelled)])
            yield group

    def classify_one(self, text: str) -> Labelled:
        """One row of a stream. Safe to call from several threads."""
        model = self._model
        if self._task.shortcut is None:
            result = self._route_one(text, self._routing) if self._routing else model.ask(text)
        elif answer := (row := StreamRow(model, self._task.shortcut, text)).answer:
            result = answer
        else:
            result = model.ask(text)
            row.learn(str(result.label))
        self._service.rows_answered.update([result.answered_by])
        return result

    def _route_one(self, text: str, routing: Routing) -> Labelled:
        vectors = self._model.embed([text])
        [label], [confidence] = routing.classifier.predict(vectors)
        if confidence >= routing.comparison.threshold:
            return Labelled(self._model.labels[label], float(confidence), "classifier")
        return self._with_second_opinion(self._model.ask(text), vectors[0], routing)

    def _route(self, row_set: RowSet, rows: Iterator[int], routing: Routing) -> Iterator[Results]:
        while len(chunk := np.fromiter(islice(rows, CHUNK), np.int32)):
            vectors = row_set.embed(chunk)
            predictions, by_row = routing.classifier.predict(vectors), dict(zip(chunk.tolist(), vectors, strict=True))
            sure = predictions.confidence >= routing.comparison.threshold
            yield row_set.take(chunk[sure], predictions.among(sure))
            for results in row_set.ask(chunk[~sure]):
                yield [
                    (row, self._with_second_opinion(each, by_row[row], routing) if isinstance(each, Labelled) else each)
                    for row, each in results
                ]

    def _with_second_opinion(self, answer: Labelled, vector: Vectors, routing: Routing) -> Labelled:
        """The model gets the hard rows and is too sure of them, so they would outrank the classifier's easy ones."""
        if not vector.any():
            return answer
        second = routing.classifier.probability(vector, self._model.place_of(answer))
        return replace(answer, confidence=(answer.confidence + second) / 2)
