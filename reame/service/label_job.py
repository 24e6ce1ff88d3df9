"""Label many texts: with the model, with a classifier learnt from examples, or with the shortcut."""

import logging
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from reame.errors import ReameError
from reame.learning.classifier import Predictions
from reame.service import bodies
from reame.service.concurrency import map_unordered
from reame.service.events import Caller
from reame.service.label_examples import Routing, routing_of
from reame.service.label_model import LabelModel
from reame.service.label_shortcut import Results, RowSet, StreamRow
from reame.service.labels import checked, learns
from reame.service.service import LOCAL, Service
from reame.service.tasks import Labelled, LabelTask

log = logging.getLogger(__name__)

CHUNK = 512


class LabelJob:
    """Leaving it as a context manager cancels the rows that are under way."""

    def __init__(
        self, service: Service, task: LabelTask, caller: Caller = LOCAL, say: Callable[[str], None] = log.info
    ) -> None:
        """`say` is told what was measured and chosen."""
        self._task = task = checked(task)
        self._service = service
        self._say = say
        self._closed = False
        until_closed = replace(caller, abandoned=lambda: self._closed or caller.abandoned())
        self._model = LabelModel(service, task, bodies.parse(dict(task.options), bodies.Warm), until_closed)
        self._routing: Routing | None = None
        if learns(task) and task.shortcut is None and task.answer_with != "model":
            self._routing, finding = routing_of(self._model)
            say(finding)
        self._counting = threading.Lock()

    def __enter__(self) -> "LabelJob":
        return self

    def __exit__(self, *error: object) -> None:
        self._closed = True

    def classify(self, texts: Sequence[str], wanted: Iterable[int] | None = None) -> Generator[Results, None, None]:
        """The `wanted` rows' results, in any order. A shortcut's promise holds for them, however they are sorted."""
        rows = iter(range(len(texts)) if wanted is None else wanted)
        row_set = RowSet(self._model, texts, self._say)
        if self._task.shortcut is not None:
            groups = row_set.with_shortcut(np.fromiter(rows, np.int32), self._task.shortcut)
        elif self._routing:
            groups = _routed(row_set, rows, self._routing)
        else:
            groups = self._by_model(texts, rows)
        for group in filter(None, groups):
            self._count(result for _, result in group)
            yield group

    def classify_one(self, text: str) -> Labelled:
        """One row of a stream. Safe to call from several threads."""
        model, routing = self._model, self._routing
        if self._task.shortcut is not None:
            row = StreamRow(model, self._task.shortcut, text)
            if not (result := row.answer):
                result = model.ask(text)
                row.learn(str(result.label))
        elif routing and (found := routing.classifier.predict(model.embed([text]))) and _sure(found, routing)[0]:
            result = Labelled(model.labels[found.labels[0]], float(found.confidence[0]), "classifier")
        else:
            result = model.ask(text)
        self._count([result])
        return result

    def _by_model(self, texts: Sequence[str], rows: Iterator[int]) -> Iterator[Results]:
        under_way: dict[int, int] = {}

        def noted() -> Iterator[str]:
            for place, row in enumerate(rows):
                under_way[place] = row
                yield texts[row]

        for place, result in map_unordered(self._model.ask, noted(), self._service.width):
            yield [(under_way.pop(place), result)]

    def _count(self, results: Iterable[Labelled | ReameError]) -> None:
        with self._counting:
            self._service.rows_answered.update(each.answered_by for each in results if isinstance(each, Labelled))


def _sure(predictions: Predictions, routing: Routing) -> NDArray[np.bool_]:
    return predictions.confidence >= routing.comparison.threshold


def _routed(row_set: RowSet, rows: Iterator[int], routing: Routing) -> Iterator[Results]:
    while len(chunk := np.fromiter(islice(rows, CHUNK), np.int32)):
        predictions = routing.classifier.predict(row_set.embed(chunk))
        sure = _sure(predictions, routing)
        yield row_set.take(chunk[sure], predictions.among(sure))
        yield from row_set.ask(chunk[~sure])
