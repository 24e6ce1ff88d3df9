"""Learn a label job from the user's examples, and measure when to trust what was learnt."""

from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from reame.errors import Cancelled, InvalidRequest, ReameError, Unavailable
from reame.jobs.labels.checks import learns
from reame.jobs.labels.model import LabelModel
from reame.learning import stored
from reame.learning.classifier import Labels, Vectors
from reame.learning.familiarity import FEWEST_EXAMPLES, Familiarity, familiarity
from reame.learning.features import POOR, train_on_best
from reame.learning.folds import near_copies
from reame.learning.routing import ALL_ROWS, MIN_EVIDENCE, Comparison, Routing, compare
from reame.service.events import Caller

FEW_COPIES = 0.05  # A share of near copies that cannot have flattered an accuracy much.


class Learnt(NamedTuple):
    routing: Routing | None = None
    familiarity: Familiarity | None = None
    reads_layer: bool = False
    no_embedder: str = ""  # Why it could not be loaded, for a job that can do without.

    def save(self) -> None:
        """It never changes, and was stored when it was made."""


class _NotToKeep(Exception):
    """What was learnt serves this job alone, since the model failed for a reason that may pass."""


def learn(model: LabelModel, caller: Caller) -> Learnt:
    lesson, spec = _Lesson(model, caller), model.spec
    required = spec.answer_with == "classifier" or (lesson.trains and lesson.can_compare)
    if not required and (spec.edition == 1 or len(lesson.texts) < FEWEST_EXAMPLES):
        return Learnt()
    try:
        _ = model.service.embedder.identity
    except ReameError as error:
        if required or isinstance(error, Cancelled | Unavailable):
            raise
        return Learnt(no_embedder=str(error))
    name = model.name_of(f"learnt for {spec.answer_with}")
    try:
        return model.service.learnt_jobs.shared(name, lesson.learnt) if model.shares else lesson.learnt()
    except _NotToKeep as passing:
        return Learnt(*passing.args)


class _Lesson:
    def __init__(self, model: LabelModel, caller: Caller) -> None:
        self._model = model
        self._caller = caller
        self._forced = model.spec.answer_with == "classifier"
        self._errors: list[ReameError] = []
        self.trains = learns(model.spec) and model.spec.answer_with != "model"
        self._examples = list(dict.fromkeys((each.text, str(each.answer)) for each in model.spec.examples))
        self.texts = [text for text, _ in self._examples]
        shown = {example.text for example in model.prompt.shown}
        self._not_shown = np.flatnonzero([text not in shown for text in self.texts])
        self.can_compare = len(self._not_shown) >= MIN_EVIDENCE

    @cached_property
    def _vectors(self) -> Vectors:
        return self._model.embed(self.texts, self._caller)

    @cached_property
    def _groups(self) -> Labels:
        return near_copies(self.texts, [label for _, label in self._examples])

    def learnt(self) -> Learnt:
        routing = self._routing() if self.trains else None
        known = self._familiarity() if self._model.spec.edition > 1 else None
        learnt = Learnt(routing, known, bool(routing and self._reads_layer(routing)))
        if self._failed_by_chance:
            raise _NotToKeep(*learnt)
        return learnt

    @property
    def _failed_by_chance(self) -> bool:
        return not all(isinstance(error, InvalidRequest) for error in self._errors)

    def _reads_layer(self, routing: Routing) -> bool:
        return bool(routing.classifier.weights.shape[1] > self._model.service.embedder.dimensions)

    def _familiarity(self) -> Familiarity | None:
        store, name = self._model.store, self._model.name_of("familiarity")
        if store and (data := store.get(name)):
            return stored.load_familiarity(data)
        made = familiarity(self._vectors, self._groups)
        if store and made:
            store.put(name, stored.dump_familiarity(made))
        return made

    def _routing(self) -> Routing:
        model, record = self._model, "classifier" if self._forced else "routing"
        if model.store and (data := model.store.get(model.name_of(record))):
            found = stored.load_routing(data)
            if not self._reads_layer(found) or model.layer_width:
                return found
        if (data := model.from_first_edition(record)) and self._still_holds(found := stored.load_routing(data)):
            made = found
        else:
            made = self._measure()
        if model.store and not self._failed_by_chance:
            model.store.put(model.name_of(record), stored.dump_routing(made))
        return made

    def _still_holds(self, earlier: Routing) -> bool:
        """It was measured with another prompt, near copies across folds, and errors as wrong answers."""
        if self._model.spec.edition == 1:
            return True
        threshold, compared, model_right, *_ = earlier.comparison
        clear = threshold == ALL_ROWS and earlier.accuracy >= POOR and (model_right > 0 or not compared)
        return clear and len(np.unique(self._groups)) >= (1 - FEW_COPIES) * len(self.texts)

    def _measure(self) -> Routing:
        model = self._model
        truth = np.array([model.labels.index(label) for _, label in self._examples], np.intp)
        trained, *accuracies = train_on_best(
            self._vectors, truth, model.embed_names(self._caller), self._groups, self._layer
        )
        comparison = Comparison(ALL_ROWS)
        if not self._forced:
            comparison = compare(trained.held_out, truth, self._not_shown, self._ask, len(model.labels))
        return Routing(
            trained.classifier,
            comparison._replace(votes=comparison.votes and model.spec.edition > 1),
            float((trained.held_out.labels == truth).mean()),
            accuracies[0],
            accuracies[1],
            len(self._errors),
            str(self._errors[0]) if self._errors else "",
        )

    def _layer(self, rows: Labels) -> Vectors | None:
        if not (self._forced or self.can_compare):
            return None  # The model answers every row anyway.
        return self._model.layer([self.texts[row] for row in rows.tolist()], self._caller)

    def _ask(self, rows: Labels) -> Labels:
        asked = ((row, self._model.ask(self.texts[row], self._caller)) for row in rows.tolist())
        results = dict(chain.from_iterable(self._model.service.runner.run(asked)))
        self._errors += [result for result in results.values() if isinstance(result, ReameError)]
        return np.array([self._model.place_of(results[row]) for row in rows.tolist()], np.intp)
