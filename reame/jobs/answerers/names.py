"""The labels' names answer a job with too few examples to test a classifier, alone or with the model."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from reame.errors import ContextOverflow, OptionError
from reame.jobs.answerer import Answerer, OpenRow, Proposal
from reame.jobs.answerers.label_model.embedders import load_error
from reame.jobs.answerers.label_model.model import LabelModel
from reame.jobs.host import embedder_digest
from reame.jobs.label_checks import has_enough_to_compare, learns, names_in, names_often_answer, option_for_model
from reame.jobs.prompt import Prompt
from reame.jobs.runner import Steps
from reame.jobs.spec import LABEL
from reame.jobs.task import Task
from reame.learning import names
from reame.learning.familiarity import Familiarity, familiarity
from reame.learning.folds import near_copies
from reame.learning.names import Choice, Names, Scored
from reame.schema.field import Guess
from reame.service.embeddings import Embedder
from reame.service.events import Caller
from reame.text import foreign

log = logging.getLogger(__name__)

VERSION = 2  # Raise this when the same labels and examples would give other `Names`.
SURE_OF_ITS_LIST = 0.7  # From this confidence, the model's set of labels stands as it is.
MOST_IN_WRONG_LANGUAGE = 0.3  # The confidence of a text that the embedder cannot read.


def fit(task: Task, model: Answerer) -> "NamesAnswerer | None":
    if not (isinstance(model, LabelModel) and may_answer(task)):
        return None
    choice, reason = choose(task)
    if choice != "model":
        return NamesAnswerer(task, model, choice, reason)
    if not learns(task.spec):  # Otherwise the classifier reports who answers.
        model.report |= {"answered_by": "model", "notes": [f"the model answers every row, since {reason}."]}
    return None


def may_answer(task: Task) -> bool:
    """Whether the job's options and the number of its examples leave the names a part."""
    spec, for_model = task.spec, option_for_model(task.body)
    if spec.answer_with == "names" and for_model:
        raise OptionError(f"`answer_with` names does not go with `{for_model}`.", "answer_with")
    if spec.answer_with or spec.shortcut is not None:
        return spec.answer_with == "names"
    return not (for_model or has_enough_to_compare(spec))


def choose(task: Task) -> tuple[Choice, str]:
    """Who is likely to answer best, to judge by the labels alone, and why."""
    if task.spec.answer_with == "names":
        return "names", "`answer_with` says so"
    embedder = task.service.embedder

    def from_labels() -> _Chosen:
        if error := load_error(embedder):
            return _Chosen("model", f"the embedder could not be loaded: {str(error).rstrip('.')}", is_lasting=False)
        return _Chosen(*names.choose(task.spec.labels, partial(embedder.embed, abandoned=task.caller.abandoned)))

    # It is stored, so that a job which the model answers need not load the embedder again.
    facts = "choice", VERSION, embedder_digest(task.service.config), list(task.spec.labels.items())
    chosen = task.remembered(_Chosen, facts, from_labels, is_worth_keeping=lambda made: made.is_lasting)
    return chosen.choice, chosen.reason


class _Chosen(NamedTuple):
    choice: Choice
    reason: str
    is_lasting: bool = True


class _Learnt(NamedTuple):
    names: Names
    familiarity: Familiarity | None


class _Reading(NamedTuple):
    """One row, as the embedder for its language sees it."""

    names: Names
    parts: list[Scored]  # Its whole text, or its sentences where it may get several labels.
    ceiling: float  # The most confidence that it may get.


class NamesAnswerer:
    name = "names"

    def __init__(self, task: Task, model: LabelModel, choice: Choice, reason: str) -> None:
        self._task = task
        self._model = model
        self._is_alone = choice == "names"
        prompt = Prompt(task.spec.prompt)
        self._wording = prompt.around([""] * len(prompt.columns))
        self._learnt: dict[Embedder, _Learnt] = {}
        self._unavailable: set[Embedder] = set()
        self.thresholds = {LABEL: 0.0}  # It asks the model itself, where that has a say.
        self.report: dict[str, Any] = {"answered_by": choice, "notes": [self._note(reason)]}

    def _note(self, reason: str) -> str:
        spec = self._task.spec
        who = (
            "the labels' names answer every row"
            if self._is_alone
            else "the labels' names and the model answer together"
        )
        note = f"{who}, since {reason}."
        if spec.examples:
            counted = "1 example" if len(spec.examples) == 1 else f"{len(spec.examples)} examples"
            note += f" The names have learnt from {counted}."
        if self._is_alone and spec.instructions:
            note += " They do not read `instructions`, which only `answer_with` model follows."
        return note

    def answer(self, rows: Sequence[OpenRow], caller: Caller) -> Iterator[Steps[Proposal]]:
        readings = self._read([self._without_wording(row.text) for row in rows], caller)
        for row, reading in zip(rows, readings, strict=True):
            yield self._propose(row.text, reading, caller)

    def _propose(self, text: str, reading: _Reading, caller: Caller) -> Steps[Proposal]:
        spec, own = self._task.spec, self._own_guess(reading)
        # Instructions may give the labels another meaning than their names have.
        may_settle = names_often_answer(spec) and not (spec.multi or spec.instructions)
        is_settled = may_settle and reading.parts[0].is_sure
        proposal = Proposal({LABEL: own})
        if not (self._is_alone or is_settled):
            try:
                proposal = yield from self._with_model(text, reading, own, caller)
            except ContextOverflow:
                # The embedder reads a text of any length, but bare names are too little to judge a long one by.
                if not spec.examples:
                    raise
        guess = proposal.guesses[LABEL]
        return replace(proposal, guesses={LABEL: guess._replace(confidence=min(guess.confidence, reading.ceiling))})

    def _own_guess(self, reading: _Reading) -> Guess:
        labels = self._model.labels
        if self._task.spec.multi:
            listed, confidence = names.label_set(reading.parts)
            return Guess([labels[label] for label in listed], confidence)
        [scored] = reading.parts
        return Guess(labels[scored.label], scored.confidence)

    def _with_model(self, text: str, reading: _Reading, own: Guess, caller: Caller) -> Steps[Proposal]:
        """The answer counts as the model's, unless the names have changed it."""
        if self._task.spec.multi:
            asked = yield from self._model.ask(text, caller)
            guess = _checked_list(asked.guesses[LABEL], own)
        else:
            asked, probabilities = yield from self._model.ask_all(text, caller)
            label, confidence = reading.names.with_model(reading.parts[0], probabilities, self._model.is_foreign(text))
            guess = Guess(self._model.labels[label], confidence)
        answered_by = self._model.name if guess.value == asked.guesses[LABEL].value else self.name
        return replace(asked, guesses={LABEL: guess._replace(answered_by=answered_by)})

    def _without_wording(self, text: str) -> str:
        """The prompt's wording is the same in every row, and would only blur the text."""
        return text.removeprefix(self._wording[0]).removesuffix(self._wording[-1])

    def _read(self, texts: list[str], caller: Caller) -> list[_Reading]:
        rows_of: dict[Embedder, list[int]] = {}
        for row, text in enumerate(texts):
            rows_of.setdefault(self._embedder_for(text), []).append(row)
        readings: dict[int, _Reading] = {}
        for wanted, rows in rows_of.items():
            embedder = wanted if self._is_available(wanted) else self._task.service.embedder
            most = 1.0 if embedder is wanted else MOST_IN_WRONG_LANGUAGE
            readings.update(
                zip(rows, self._read_with(embedder, [texts[row] for row in rows], most, caller), strict=True)
            )
        return [readings[row] for row in range(len(texts))]

    def _read_with(self, embedder: Embedder, texts: list[str], most: float, caller: Caller) -> Iterator[_Reading]:
        learnt = self._learnt_with(embedder, caller)
        parts = [names.sentences_of(text) if self._task.spec.multi else [text] for text in texts]
        vectors = embedder.embed([part for of_text in parts for part in of_text], caller.abandoned)
        ceilings = learnt.familiarity.ceilings(vectors).tolist() if learnt.familiarity else [1.0] * len(texts)
        scored = iter(learnt.names.score(vectors))
        for of_text, ceiling in zip(parts, ceilings, strict=True):
            yield _Reading(learnt.names, list(islice(scored, len(of_text))), min(most, ceiling))

    def _embedder_for(self, text: str) -> Embedder:
        """It goes by this text and the labels alone, so that the row gets the same answer in any company."""
        embedder = self._task.service.embedder
        if self._embedder_of_names is not embedder and foreign.lacks_english_words(text):
            return self._embedder_of_names
        words = foreign.doubtful_words(text)
        return embedder.suited_to([words]) if words else embedder

    @cached_property
    def _embedder_of_names(self) -> Embedder:
        phrases = [names.phrase_of(*label) for label in self._task.spec.labels.items()]
        return self._task.service.embedder.suited_to(phrases)

    def _is_available(self, embedder: Embedder) -> bool:
        """The multilingual embedder is fetched on first use. Without a network, one foreign text must not end a job."""
        if embedder not in self._unavailable and (error := load_error(embedder)):
            log.warning("texts that are not in English get a low confidence, for want of their embedder: %s", error)
            self._unavailable.add(embedder)
        return embedder not in self._unavailable

    def _learnt_with(self, embedder: Embedder, caller: Caller) -> _Learnt:
        if embedder not in self._learnt:
            spec = self._task.spec
            examples = [(self._without_wording(each.text), names_in(each)) for each in spec.examples]
            facts = "names", VERSION, embedder.identity.hex(), list(spec.labels.items()), spec.multi, examples
            self._learnt[embedder] = self._task.remembered(
                _Learnt, facts, partial(self._learn, embedder, examples, caller)
            )
        return self._learnt[embedder]

    def _learn(self, embedder: Embedder, examples: list[tuple[str, list[str]]], caller: Caller) -> _Learnt:
        embed = partial(embedder.embed, abandoned=caller.abandoned)
        untaught = names.embed_names(self._task.spec.labels, embed)
        # An example with several labels teaches each of them.
        pairs = list(dict.fromkeys((text, label) for text, labels in examples for label in labels))
        if not pairs:
            return _Learnt(untaught, None)
        texts, labels = [text for text, _ in pairs], [label for _, label in pairs]
        vectors = embed(texts)
        taught = untaught.taught(vectors, np.array([self._model.labels.index(label) for label in labels], np.intp))
        # With `multi`, sentences are read, and those cannot be compared with whole examples. With fewer examples than
        # labels, most good texts are unlike them all.
        if self._task.spec.multi or len(texts) < len(self._model.labels):
            return _Learnt(taught, None)
        return _Learnt(taught, familiarity(vectors, near_copies(texts, labels)))


def _checked_list(by_model: Guess, by_names: Guess) -> Guess:
    """A small model lists too many labels, so only those that the names find too are kept."""
    if not by_model.value or by_model.confidence >= SURE_OF_ITS_LIST:
        return by_model
    agreed = [label for label in by_model.value if label in by_names.value]
    if not agreed:
        return Guess(by_names.value or by_model.value, by_names.confidence / 2)
    return Guess(agreed, by_names.confidence)
