"""An extractor that is learnt from a record job's examples, and tested against the model on each field."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from reame.errors import Overloaded, ReameError
from reame.jobs.answerer import Answerer, Guesses, OpenRow, Proposal
from reame.jobs.answerers.record_model import confidence
from reame.jobs.answerers.record_model.model import RecordModel
from reame.jobs.host import embedder_digest
from reame.jobs.prompt import Segments, cell_holding
from reame.jobs.runner import Steps, ready
from reame.jobs.task import Task
from reame.learning import extraction, field_routing
from reame.learning.field_routing import ALL_CELLS, NO_CELLS, HeldOut
from reame.models.store import known_size
from reame.schema.field import Field, Guess, fields_of, is_empty
from reame.schema.same import agreement, same
from reame.service.events import Caller

VERDICTS_VERSION = 3
FEWEST_EXAMPLES = 10
PREDICTED_AT_ONCE = 16
SMALL_MODEL_BYTES = 1_200_000_000  # Up to SmolLM2-1.7B and Qwen2.5-1.5B.
# Shares of a field's values that stand in their texts.
ALWAYS_FOUND, OFTEN_FOUND, SELDOM_FOUND = 0.95, 0.8, 0.5
# Where the extractor is sure of no field, the text is unlike the examples. The model may be only so much surer.
MOST_ABOVE_EXTRACTOR = 0.4


class Verdict(msgspec.Struct):
    """How the extractor compared with the model on one field."""

    threshold: float = ALL_CELLS  # The extractor answers at or above this confidence.
    tried: int = 0  # The examples that the model was asked, which are the extractor's hardest.
    model_right: int = 0
    extractor_right: int = 0  # Of the same ones.
    shift: float = 0.0  # Of the model's confidence.


class _Verdicts(msgspec.Struct):
    fields: dict[str, Verdict]
    failure: str = ""  # Why the model could not answer an example.


class _Stored(msgspec.Struct):
    trained: extraction.Trained
    embedder: bytes  # Its identity, if the extractor uses one.


def fit(task: Task, model: Answerer) -> "ExtractorAnswerer | None":
    spec = task.spec
    if not (isinstance(model, RecordModel) and spec.examples) or spec.answer_with == "model":
        return None
    if all(field.needs_json for field in task.schema.fields):
        reason = "No field of this schema is a text, a list of texts, a date, a number or a choice"
    elif len(spec.examples) < FEWEST_EXAMPLES and not spec.answer_with:
        reason = f"It takes {FEWEST_EXAMPLES} examples to test an extractor, and there are {len(spec.examples)}"
    else:
        return ExtractorAnswerer(task, model)
    model.report["notes"].append(f"{reason}, so the model answers every field.")
    return None


class ExtractorAnswerer:
    name = "extractor"

    def __init__(self, task: Task, model: RecordModel) -> None:
        self._task = task
        self._model = model
        self._fields = {field.name: field for field in task.schema.fields if not field.needs_json}
        self._truths = [
            {field.name: field.value_in(example.answer) for field in task.schema.fields}
            for example in task.spec.examples
        ]
        # Where a schema has no null, examples say "no value" with an empty text.
        self._blankable = {
            name
            for name, field in self._fields.items()
            if not field.may_be_empty and any(truth[name] == "" for truth in self._truths)
        }
        # The schema is the user's own here, in which a quoted field need not allow null.
        self._required = {
            field.name
            for field in fields_of(task.spec.schema or {})
            if not (field.may_be_absent or any(is_empty(truth.get(field.name)) for truth in self._truths))
        }
        learnt_fields = [
            Field(name, field.kind, field.choices, nullable=self._may_lack(field))
            for name, field in self._fields.items()
        ]
        examples = [(example.text, example.answer) for example in task.spec.examples]
        self._facts = (
            extraction.VERSION,
            msgspec.to_builtins(learnt_fields),
            task.spec.locale,
            task.spec.date_order,
            examples,
        )
        self._trained = self._train(learnt_fields)
        self._held_out = {
            name: [HeldOut(guess.confidence, self._credit(row, name, guess)) for row, guess in enumerate(guesses)]
            for name, guesses in self._trained.held_out.items()
        }
        model.hold_back_examples(copied=self._copied_fields())
        verdicts = self._verdicts()
        model.shifts = {name: verdict.shift for name, verdict in verdicts.fields.items()}
        self.thresholds = {name: verdict.threshold for name, verdict in verdicts.fields.items()}
        fields = [self._field_report(field, verdicts) for field in task.schema.fields]
        self.report = {"fields": fields, "notes": self._notes(verdicts)}

    def answer(self, rows: Sequence[OpenRow], caller: Caller) -> Iterator[Steps[Proposal]]:
        for start in range(0, len(rows), PREDICTED_AT_ONCE):
            some = rows[start : start + PREDICTED_AT_ONCE]
            predicted = self._trained.extractor.predict(
                [row.text for row in some], self._task.service.embedder, self._task.spec.date_order
            )
            for row, found in zip(some, predicted, strict=True):
                fitted = {name: self._fit_to_schema(self._fields[name], found[name], row.segments) for name in found}
                ceiling = MOST_ABOVE_EXTRACTOR + max(guess.confidence for guess in found.values())
                usable = {name: guess for name, guess in fitted.items() if guess}
                absent = {
                    name: guess for name, guess in found.items() if guess.value is None and self._must_stand(name)
                }
                yield ready(Proposal(usable | absent, partial(self._revise, ceiling, absent)))

    def _revise(self, ceiling: float, absent: Guesses, guesses: Guesses) -> Guesses:
        """The model gives a required field some value in any case, so it cannot overrule the `absent` ones."""
        revised = dict(guesses)
        for name, guess in guesses.items():
            if name in absent:
                revised[name] = absent[name]._replace(answered_by=self.name)
            elif guess.answered_by == self._model.name and guess.confidence > ceiling:
                revised[name] = guess._replace(confidence=ceiling)
        return revised

    def _may_lack(self, field: Field) -> bool:
        return field.name not in self._required and (field.may_be_absent or field.name in self._blankable)

    def _must_stand(self, name: str) -> bool:
        """Whether the field is required, and is copied from the text."""
        return name in self._required and self._trained.found[name] >= OFTEN_FOUND

    def _fit_to_schema(self, field: Field, guess: Guess, row: Segments) -> Guess | None:
        """The guess in the form that the schema wants, or None if it cannot be given one."""
        schema = self._task.schema
        if is_empty(guess.value):
            if field.name in self._blankable:
                return guess._replace(value="")
            if guess.value is not None and (field.is_plain or schema.allows_part(field.schema, guess.value)):
                return guess
            return guess._replace(value=None) if field.may_be_absent else None
        value = guess.value[: field.max_items] if field.kind == "texts" else guess.value
        if field.is_integer and field.kind == "number":
            if not float(value).is_integer():
                return None
            value = int(value)
        if field.name in self._task.spec.quote:
            if not (guess.spans and all(cell_holding(row, *span) for span in guess.spans)):
                return None
            words = ["".join(row)[start:end] for start, end in guess.spans]
            value = {"text": words[0], "texts": words[: field.max_items]}.get(field.kind, value)
        if field.is_plain or schema.allows_part(field.schema, value, all_formats=True):
            return guess._replace(value=value)
        return None

    def _train(self, fields: list[Field]) -> extraction.Trained:
        spec, embedder = self._task.spec, self._task.service.embedder

        def embedder_of(trained: extraction.Trained) -> bytes:
            """The embedder is loaded only for a job that needs it."""
            return embedder.identity if trained.extractor.word_vectors.used else b""

        def train() -> _Stored:
            texts = [example.text for example in spec.examples]
            abandoned = self._task.caller.abandoned
            trained = extraction.train(fields, texts, self._truths, embedder, spec.locale, abandoned, spec.date_order)
            return _Stored(trained, embedder_of(trained))

        def still_holds(stored: _Stored) -> bool:
            return stored.embedder == embedder_of(stored.trained)

        return self._task.remembered(_Stored, ("extractor", self._facts), train, still_holds).trained

    def _is_right(self, row: int, name: str, guess: Guess) -> bool:
        return same(self._fields[name], guess.value, self._truths[row][name])

    def _credit(self, row: int, name: str, guess: Guess) -> float:
        """How right a guess is, from 0 to 1. A list that lacks one item is worth more than one that lacks all."""
        return agreement(self._fields[name], guess.value, self._truths[row][name])

    def _copied_fields(self) -> list[str]:
        """The fields that the model may as well take from the text."""
        return [
            name
            for name, field in self._fields.items()
            if field.kind != "choice" and field.may_be_absent and self._trained.found[name] >= ALWAYS_FOUND
        ]

    def _is_composed(self, name: str) -> bool:
        """Whether it is like a summary, which no two writers would word alike, so that comparing them tells nothing."""
        pairs = zip(self._held_out[name], self._truths, strict=True)
        rights = [cell.right for cell, truth in pairs if not is_empty(truth[name])]
        return self._trained.found[name] < SELDOM_FOUND and 2 * sum(rights) < len(rights)

    def _verdicts(self) -> _Verdicts:
        task, service = self._task, self._task.service
        if task.spec.answer_with == "extractor":
            return _Verdicts({name: Verdict() for name in self._fields})
        return task.remembered(
            _Verdicts,
            ("verdicts", VERDICTS_VERSION, self._facts, task.model_identity, embedder_digest(service.config)),
            self._compare,
            is_worth_keeping=lambda made: not made.failure,  # An error is no measurement.
        )

    def _fields_plainly_ahead(self) -> list[str]:
        """The fields that a small model need not be tried on. A larger one may copy better than the extractor."""
        model = self._task.service.config.model.path
        size = known_size(model) if model else None
        if size is None or size > SMALL_MODEL_BYTES:
            return []
        texts = [example.text for example in self._task.spec.examples]
        return [
            name
            for name, field in self._fields.items()
            if field.kind != "choice" and field_routing.is_plainly_ahead(self._held_out[name], texts)
        ]

    def _compare(self) -> _Verdicts:
        task, examples, verdicts = self._task, self._task.spec.examples, _Verdicts({})
        ahead = self._fields_plainly_ahead()
        compared = [name for name in self._fields if not (self._is_composed(name) or name in ahead)]
        answers: dict[int, Guesses] = {}  # The model's, by example.

        def ask(rows: list[int]) -> dict[int, dict[str, float]]:
            steps = self._model.answer([OpenRow(["", examples[row].text, ""]) for row in rows], task.caller)
            for row, result in chain.from_iterable(task.service.runner.run(zip(rows, steps, strict=True))):
                if isinstance(result, Overloaded):
                    raise result
                if isinstance(result, ReameError):
                    verdicts.failure = str(result)
                else:
                    answers[row] = result.guesses
            answered = (row for row in rows if row in answers)
            return {row: {name: self._credit(row, name, answers[row][name]) for name in compared} for row in answered}

        # Choosing the shown examples loads the model, which is not asked if it has too little to win.
        most_wrong = max((sum(1 - cell.right for cell in self._held_out[name]) for name in compared), default=0)
        shown = {example.text for example in self._model.shown} if most_wrong >= field_routing.LEAST_LEAD else set()
        candidates = [row for row, example in enumerate(examples) if example.text not in shown]
        thresholds = field_routing.thresholds({name: self._held_out[name] for name in compared}, candidates, ask)
        verdicts.fields = {name: Verdict(ALL_CELLS if name in ahead else NO_CELLS) for name in self._fields}
        for name in compared:
            results = [(each[name].confidence, self._is_right(row, name, each[name])) for row, each in answers.items()]
            verdicts.fields[name] = Verdict(
                thresholds[name],
                tried=len(results),
                model_right=round(sum(self._credit(row, name, each[name]) for row, each in answers.items())),
                extractor_right=round(sum(self._held_out[name][row].right for row in answers)),
                shift=confidence.measured_shift(results),
            )
        return verdicts

    def _field_report(self, field: Field, verdicts: _Verdicts) -> dict[str, Any]:
        verdict, cells = verdicts.fields.get(field.name, Verdict(NO_CELLS)), self._held_out.get(field.name, [])
        answered_by = {ALL_CELLS: "extractor", NO_CELLS: "model"}.get(verdict.threshold, "both")
        return {
            "field": field.name,
            "examples": sum(not is_empty(truth[field.name]) for truth in self._truths),
            "found": self._trained.found.get(field.name),
            "extractor": {"right": round(sum(cell.right for cell in cells)), "tried": len(cells)},
            "model": {"right": verdict.model_right, "tried": verdict.tried, "extractor_right": verdict.extractor_right},
            "answered_by": answered_by,
            "threshold": verdict.threshold if answered_by == "both" else None,
        }

    def _notes(self, verdicts: _Verdicts) -> list[str]:
        notes = [
            f"Only {share:.0%} of the examples' values for {name!r} were found in their texts. If they should stand "
            "there, check how the examples spell them."
            for name, share in self._trained.found.items()
            if share < OFTEN_FOUND
        ]
        if verdicts.failure:
            notes.append(f"The model could not be tried on some of the examples. {verdicts.failure}")
        return notes
