"""Answers a list of objects from the text's table, with no language model. To users it is a part of the extractor."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from reame.errors import Overloaded, ReameError
from reame.jobs.answerer import OpenRow, Proposal
from reame.jobs.answerers.list_model import ListModel
from reame.jobs.prompt import Segments, longest_cell
from reame.jobs.runner import Steps
from reame.learning.items import training
from reame.learning.items.conventions import Conventions
from reame.learning.items.finder import find_items
from reame.learning.items.scoring import Tally, flat_items, identifying, nested_item, tally, total
from reame.learning.items.sums import list_adds_up
from reame.schema.field import Guess
from reame.service.events import Caller

# The model takes seconds for a list, so it is tried only where the finder's F1 is low, and while it leads clearly.
GOOD_F1, LEAST_LEAD = 0.6, 0.15
ASKED_AT_ONCE, MOST_ASKED = 4, 8


class _Contest(msgspec.Struct):
    """The items' F1 of both, on the examples that the model was asked."""

    tried: int
    finder: float
    model: float

    @property
    def is_won_by_model(self) -> bool:
        return self.model >= self.finder + LEAST_LEAD


class TableFinder:
    name = "extractor"

    def __init__(self, model: ListModel) -> None:
        self._model = model
        self._task, self._field = task, field = model.task, model.field
        # An example whose list is empty teaches nothing about tables, and may just have been left blank.
        given = [(example.text, flat_items(field.value_in(example.answer), field)) for example in task.spec.examples]
        self._examples = [(text, items) for text, items in given if items][-training.MOST_EXAMPLES :]
        self._conventions = Conventions()
        # By whether the finder's items add up, which tells most about how good they are.
        self._contests: dict[bool, _Contest] = {}
        self.thresholds = {field.name: 0.0}
        self.report: dict[str, Any] = {}
        if self._examples:
            self._learn()

    def answer(self, rows: Sequence[OpenRow], caller: Caller) -> Iterator[Steps[Proposal]]:
        return map(self._propose, rows)

    def _propose(self, row: OpenRow) -> Steps[Proposal]:
        yield from ()  # It waits for nothing, but must start in its row's turn.
        guess = self._find(row.segments)
        if guess is None and self._task.spec.answer_with == "extractor":
            guess = Guess(self._model.no_list, 0.0)
        contest = guess and self._contests.get(bool(guess.adds_up))
        if guess is None or (contest and contest.is_won_by_model):
            return Proposal({})
        return Proposal({self._field.name: guess})

    def _find(self, row: Segments) -> Guess | None:
        field, locale, at = self._field, self._task.spec.locale, longest_cell(row)
        found = find_items(row[at], field.children, self._conventions, locale)
        if found is None:
            return None
        offset = sum(map(len, row[:at]))
        items = [nested_item(item, field) for item in found.items]
        places = tuple(
            {name: tuple((start + offset, end + offset) for start, end in spans) for name, spans in item.items()}
            for item in found.spans
        )
        if self._allows(items):
            return Guess(items, found.confidence, adds_up=found.adds_up, item_spans=places)
        # The schema may bound the list or its values. What is left is seldom all that was meant.
        items = [item for item in items if self._allows([item])][: field.max_items]
        if not items:
            return None
        adds_up = list_adds_up(items, field, row[at], locale)
        return Guess(items, min(found.confidence, self._conventions.confidences["false"]), adds_up=adds_up)

    def _allows(self, items: list[dict[str, Any]]) -> bool:
        return self._task.schema.allows_part(self._field.schema, items, all_formats=True)

    def _learn(self) -> None:
        task, fields, examples = self._task, self._field.children, self._examples
        facts = "table finder", training.VERSION, msgspec.to_builtins(fields), task.spec.locale, examples
        self._conventions = task.remembered(
            Conventions, facts, lambda: training.learn(examples, fields, task.spec.locale)
        )
        groups: dict[bool, dict[int, Tally]] = {True: {}, False: {}}
        for row, (text, _) in enumerate(examples):
            if guess := self._find(["", text, ""]):
                groups[bool(guess.adds_up)][row] = self._tally(row, guess.value)
        for adds_up, tallies in groups.items():
            is_weak = len(tallies) >= ASKED_AT_ONCE and total(tallies.values()).f1 < GOOD_F1
            if is_weak and not task.spec.answer_with:
                contest = task.remembered(
                    _Contest, (facts, adds_up, task.model_identity), partial(self._compare, tallies)
                )
                if contest.tried:
                    self._contests[adds_up] = contest
        self.report = self._report([*groups[True].values(), *groups[False].values()])

    def _tally(self, row: int, value: Any) -> Tally:
        return tally(flat_items(value, self._field), self._examples[row][1], identifying(self._field.children))

    def _compare(self, tallies: dict[int, Tally]) -> _Contest:
        """`tallies` are the finder's, by example."""
        shown = {example.text for example in self._model.model.shown}
        rows = [row for row in tallies if self._examples[row][0] not in shown][:MOST_ASKED]
        by_model: dict[int, Tally] = {}
        contest = _Contest(0, 0, 0)
        for end in range(ASKED_AT_ONCE, len(rows) + 1, ASKED_AT_ONCE):
            by_model |= self._ask_model(rows[end - ASKED_AT_ONCE : end])
            contest = _Contest(end, total(tallies[row] for row in by_model).f1, total(by_model.values()).f1)
            if not contest.is_won_by_model:
                break
        return contest

    def _ask_model(self, rows: list[int]) -> dict[int, Tally]:
        """Score the model's lists for these examples. One that it fails to write has no right items."""
        task, tallies = self._task, {}
        steps = [(row, self._model.propose(["", self._examples[row][0], ""], task.caller)) for row in rows]
        for row, result in chain.from_iterable(task.service.runner.run(steps)):
            if isinstance(result, Overloaded):
                raise result
            value = None if isinstance(result, ReameError) else result.guesses[self._field.name].value
            tallies[row] = self._tally(row, value)
        return tallies

    def _report(self, tallies: list[Tally]) -> dict[str, Any]:
        name, tried = self._field.name, len(self._examples)
        note = f"{name}: the extractor finds a table in {len(tallies)} of {tried} examples"
        note += f", and its items' F1 on those is {total(tallies).f1:.0%}." if tallies else "."
        for adds_up, contest in self._contests.items():
            lists = "add up" if adds_up else "do not add up"
            winner = "model" if contest.is_won_by_model else "extractor"
            note += (
                f" Where its items {lists}, it got {contest.finder:.0%} and the model {contest.model:.0%} on "
                f"{contest.tried} examples, so the {winner} answers those."
            )
        return {"notes": [note]}
