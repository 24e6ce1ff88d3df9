"""Give each field of a row to the first answerer that is sure of it, and put the guesses together as an answer."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from reame.errors import ContextOverflow
from reame.jobs.answerer import Answerer, Guesses, ModelAnswerer, OpenRow, Proposal
from reame.jobs.answers import Answer
from reame.jobs.missing import MissingValues
from reame.jobs.prompt import Prompt, Segments
from reame.jobs.runner import Steps
from reame.jobs.sources import Sources
from reame.jobs.task import Task
from reame.service.events import Caller


class Router:
    def __init__(self, task: Task, others: Sequence[Answerer], model: ModelAnswerer) -> None:
        """The `others` are asked in their order. The language model comes last, and answers whatever is left."""
        self.model = model
        self.answerers: list[Answerer] = [*others, model]
        self._spec = task.spec
        self._schema = task.schema
        self._columns = Prompt(task.spec.prompt).columns
        self._missing = MissingValues(task.spec)

    def answer(self, rows: Sequence[Segments], caller: Caller) -> Iterator[Steps[Answer]]:
        opened = [OpenRow(row) for row in rows]
        turns = zip(*(answerer.answer(opened, caller) for answerer in self.answerers), strict=True)
        return (self._route(row, own) for row, own in zip(opened, turns, strict=True))

    def _route(self, row: OpenRow, turns: Sequence[Steps[Proposal]]) -> Steps[Answer]:
        proposals: list[Proposal] = []
        unsure: Guesses = {}
        for answerer, steps in zip(self.answerers, turns, strict=True):
            if answerer.thresholds and answerer.thresholds.keys() <= row.settled.keys():
                continue
            try:
                proposal = yield from steps
            except ContextOverflow:
                # The other answerers read a text of any length, and a doubtful answer is better than none.
                if any(field.name not in row.settled | unsure for field in self._schema.fields):
                    raise
                continue
            proposals.append(proposal)
            for name, guess in proposal.guesses.items():
                taken = row.settled if guess.confidence >= answerer.thresholds[name] else unsure
                taken.setdefault(name, guess._replace(answered_by=guess.answered_by or answerer.name))
        guesses = proposed = unsure | row.settled
        for proposal in proposals:
            if proposal.revise:
                guesses = proposal.revise(guesses)
        guesses, last = self._missing.without_made_up(row.segments, guesses), proposals[-1]
        if any(guess.value != proposed[name].value for name, guess in guesses.items() if name in proposed):
            last.written = None  # It is no longer the record.
        return self._assemble(row.segments, guesses, last)

    def _assemble(self, row: Segments, guesses: Guesses, last: Proposal) -> Answer:
        """`last` is the model's proposal, if it was asked."""
        answerers = {guess.answered_by for guess in guesses.values()}
        answered_by = answerers.pop() if len(answerers) == 1 else "both"
        value = self._schema.from_fields({name: guess.value for name, guess in guesses.items()})
        confidence = math.prod(guess.confidence for guess in guesses.values())
        common: dict[str, Any] = {"answered_by": answered_by, "consensus": last.consensus, "tokens": last.tokens}
        if self._spec.kind == "text":
            return Answer(value, None, cut_off=last.cut_off, **common)
        if self._spec.kind == "labels":
            return Answer(value, confidence, stored_answer=last.stored_answer, **common)
        if last.written and answered_by == self.model.name:
            value, written = json.loads(last.written), last.written
        else:
            written = json.dumps(value, ensure_ascii=False)
        sources = None
        if self._spec.sources:
            sources = Sources(row, self._columns, self._spec.locale, last.passages).of_record(
                value, guesses, self._schema.lists
            )
        by_column = self._column_confidence(value, guesses, last)
        common["error"] = " ".join(filter(None, [self._missing.error(guesses), last.error])) or None
        common["adds_up"] = {field.name: guesses[field.name].adds_up for field in self._schema.lists} or None
        return Answer(value, confidence, sources=sources, field_confidence=by_column, written=written, **common)

    def _column_confidence(self, record: Any, guesses: Guesses, last: Proposal) -> dict[str, float]:
        """A nested object is as sure as all of its fields together."""
        first = self._schema.fields[0]
        if not first.path:
            return last.key_confidence if isinstance(record, dict) else {first.name: guesses[first.name].confidence}
        confidence: dict[str, float] = {}
        for field in self._schema.fields:
            confidence[field.path[0]] = confidence.get(field.path[0], 1.0) * guesses[field.name].confidence
        return confidence
