"""A classifier that is learnt from a label job's examples, and tested against the model on them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from reame.arrays import Logits
from reame.errors import InvalidRequest, ReameError
from reame.jobs import report
from reame.jobs.answerer import Answerer, Guesses, OpenRow, Proposal
from reame.jobs.answerers import names
from reame.jobs.answerers.label_model.embedders import load_error
from reame.jobs.answerers.label_model.model import LabelModel
from reame.jobs.label_checks import disputes, folded, has_enough_to_compare, learns
from reame.jobs.runner import Steps, ready
from reame.jobs.spec import LABEL
from reame.jobs.task import Task
from reame.learning.classifier import Labels, Vectors, most_likely
from reame.learning.familiarity import FEWEST_EXAMPLES, Familiarity, familiarity
from reame.learning.features import train_on_best
from reame.learning.folds import near_copies
from reame.learning.routing import ALL_ROWS, MIN_EVIDENCE, Comparison, Routing, compare, is_plainly_ahead
from reame.learning.training_set import NO_ANSWER
from reame.schema.field import Guess
from reame.service.events import Caller

LAYERS_AT_ONCE = 32  # The middle layer is slow, and no row is answered until its group has been read.


class Learnt(NamedTuple):
    routing: Routing | None = None
    familiarity: Familiarity | None = None
    reads_layer: bool = False
    failed_by_chance: bool = False  # The model failed on an example for a reason that may pass.
    no_embedder: str = ""  # Why it could not be loaded, for a job that can do without.


def fit(task: Task, model: Answerer) -> "ClassifierAnswerer | None":
    if isinstance(model, LabelModel) and task.spec.examples:
        return ClassifierAnswerer(task, model)
    return None


class ClassifierAnswerer:
    """Even where it answers nothing, it lowers the confidence of a text that is disputed, or unlike the examples."""

    name = "classifier"

    def __init__(self, task: Task, model: LabelModel) -> None:
        self._model = model
        disputed = disputes(task.spec.examples)
        has_shortcut = task.spec.shortcut is not None  # It trains a classifier of its own, on the model's answers.
        names_answer = names.may_answer(task) and names.choose(task)[0] != "model"
        is_idle = has_shortcut or names_answer
        self._learnt = learnt = Learnt() if is_idle else _Trainer(task, model).learn()
        self._ceilings = {} if has_shortcut else {text: 1 / len(examples) for text, examples in disputed.items()}
        self._routing = learnt.routing if learnt.routing and learnt.routing.comparison.uses_classifier else None
        self.thresholds = {LABEL: self._routing.comparison.threshold} if self._routing else {}
        self.report: dict[str, Any] = {"notes": []} if is_idle else self._findings(task)
        self.report["notes"] += report.of_disputes(list(disputed.values()))

    def _findings(self, task: Task) -> dict[str, Any]:
        if routing := self._learnt.routing:
            return report.of_classifier(task.spec, routing, self._learnt.reads_layer)
        return report.of_no_classifier(task.spec, self._learnt.no_embedder)

    def answer(self, rows: Sequence[OpenRow], caller: Caller) -> Iterator[Steps[Proposal]]:
        size = LAYERS_AT_ONCE if self._learnt.reads_layer else max(1, len(rows))
        for start in range(0, len(rows), size):
            yield from map(ready, self._propose([row.text for row in rows[start : start + size]], caller))

    def _propose(self, texts: list[str], caller: Caller) -> Iterator[Proposal]:
        routing, familiar = self._routing, self._learnt.familiarity
        ceilings = np.array([self._ceilings.get(folded(text), 1.0) for text in texts])
        all_logits: Iterable[Logits | None] = [None] * len(texts)
        if routing or familiar:
            vectors = self._model.embed(texts, caller, with_layer=bool(routing and self._learnt.reads_layer))
            if routing:
                all_logits = routing.classifier.logits(vectors)
            if familiar:
                ceilings = np.minimum(ceilings, familiar.ceilings(vectors))
        for logits, ceiling in zip(all_logits, ceilings.tolist(), strict=True):
            guesses = {}
            if logits is not None:
                [label], [confidence] = most_likely(logits[None])
                guesses[LABEL] = Guess(self._model.labels[label], float(confidence))
            yield Proposal(guesses, partial(self._revise, logits, ceiling))

    def _revise(self, logits: Logits | None, ceiling: float, guesses: Guesses) -> Guesses:
        guess = guesses[LABEL]
        if self._routing and logits is not None and guess.answered_by == self._model.name:
            guess = self._second_opinion(self._routing.comparison, logits, guess)
        return {LABEL: guess._replace(confidence=min(guess.confidence, ceiling))}

    def _second_opinion(self, comparison: Comparison, logits: Logits, guess: Guess) -> Guess:
        label = self._model.labels.index(guess.value)
        if not comparison.votes:
            # The model gets the hard rows and is too sure of them, so they would outrank the classifier's easy ones.
            own = float(np.exp(logits[label] - np.logaddexp.reduce(logits)))
            return guess._replace(confidence=(guess.confidence + own) / 2)
        chosen, confidence = comparison.vote(logits, label, guess.confidence)
        if chosen == label:
            return guess._replace(confidence=confidence)
        return Guess(self._model.labels[chosen], confidence, answered_by=self.name)


class _Trainer:
    def __init__(self, task: Task, model: LabelModel) -> None:
        self._task = task
        self._model = model
        self._is_forced = task.spec.answer_with == "classifier"
        self._trains = learns(task.spec) and task.spec.answer_with != "model"
        self._errors: list[ReameError] = []
        self._examples = list(dict.fromkeys((each.text, str(each.answer)) for each in task.spec.examples))
        self._texts = [text for text, _ in self._examples]

    @cached_property
    def _not_shown(self) -> Labels:
        """It loads the language model, since the examples in its prompt are chosen by their tokens."""
        shown = {example.text for example in self._model.prompt.shown}
        return np.flatnonzero([text not in shown for text in self._texts])

    @property
    def _may_answer(self) -> bool:
        if self._is_forced or (self._trains and has_enough_to_compare(self._task.spec)):
            return True
        return self._trains and len(self._texts) >= MIN_EVIDENCE and len(self._not_shown) >= MIN_EVIDENCE

    @cached_property
    def _is_favoured(self) -> bool:
        """With labels that the names would answer alone, the model is unlikely to beat a classifier."""
        return names.choose(self._task)[0] == "names"

    def learn(self) -> Learnt:
        if len(self._texts) < FEWEST_EXAMPLES and not self._may_answer:
            return Learnt()
        if error := load_error(self._task.service.embedder):
            if self._may_answer:
                raise error
            return Learnt(no_embedder=str(error))
        return self._task.remembered(
            Learnt,
            ("classifier", self._task.spec.answer_with, self._model.identity),
            self._train,
            still_holds=lambda found: not found.reads_layer or bool(self._model.layer_width),
            is_worth_keeping=lambda made: not made.failed_by_chance,
        )

    @cached_property
    def _vectors(self) -> Vectors:
        return self._model.embed(self._texts, self._task.caller)

    @cached_property
    def _groups(self) -> Labels:
        return near_copies(self._texts, [label for _, label in self._examples])

    def _train(self) -> Learnt:
        routing = self._measure() if self._trains else None
        return Learnt(
            routing,
            familiarity(self._vectors, self._groups),
            reads_layer=bool(routing and routing.classifier.weights.shape[1] > self._vectors.shape[1]),
            failed_by_chance=not all(isinstance(error, InvalidRequest) for error in self._errors),
        )

    def _measure(self) -> Routing:
        model = self._model
        truth = np.array([model.labels.index(label) for _, label in self._examples], np.intp)
        named = model.embed_names(self._task.caller)
        trained, without_layer, with_layer = train_on_best(
            self._vectors, truth, named.vectors, self._groups, self._layer, named.classifier
        )
        accuracy = float((trained.held_out.labels == truth).mean())
        comparison = Comparison(ALL_ROWS)
        if not (self._is_forced or (self._may_answer and is_plainly_ahead(accuracy, self._is_favoured))):
            comparison = compare(
                trained.held_out, truth, self._not_shown, self._ask, len(model.labels), self._is_favoured
            )
        return Routing(
            trained.classifier,
            comparison,
            accuracy=accuracy,
            without_layer=without_layer,
            with_layer=with_layer,
            model_failed=len(self._errors),
            first_error=str(self._errors[0]) if self._errors else "",
        )

    def _layer(self, rows: Labels) -> Vectors | None:
        # The layer knows a text's tone, and a long list of labels is about topics.
        if self._is_favoured or not (self._may_answer and self._model.layer_width):
            return None
        texts = [self._texts[row] for row in rows.tolist()]
        return self._task.service.middle_layer.embed(texts, self._task.caller.abandoned)

    def _ask(self, rows: Labels) -> Labels:
        """The model's label for each of these examples."""
        asked = ((row, self._model.ask(self._texts[row], self._task.caller)) for row in rows.tolist())
        labels = dict.fromkeys(rows.tolist(), NO_ANSWER)
        for row, result in chain.from_iterable(self._task.service.runner.run(asked)):
            if isinstance(result, ReameError):
                self._errors.append(result)
            else:
                labels[row] = self._model.labels.index(result.guesses[LABEL].value)
        return np.array(list(labels.values()), np.intp)
