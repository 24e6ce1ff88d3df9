"""Ask the model for each list of objects on its own, so that a record's other fields are answered as without it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec

from reame.errors import ContextOverflow, OptionError
from reame.jobs.answerer import OpenRow, Proposal
from reame.jobs.answerers.record_model.json_records import following
from reame.jobs.answerers.record_model.model import RecordModel
from reame.jobs.prompt import Segments
from reame.jobs.runner import Steps
from reame.jobs.task import Conversation, Task
from reame.learning.items.sums import list_adds_up
from reame.schema.field import Field, Guess
from reame.schema.subset import with_only
from reame.schema.validate import Schema
from reame.service.events import Caller

NOT_ADDING_UP = 0.2  # The most confidence for the model's list, if its amounts add up to none in the text.


def task_for(task: Task, fields: Sequence[Field]) -> Task:
    """The task as it would be if its schema and its examples had only these fields."""
    if len(fields) == len(task.schema.fields):
        return task
    assert task.spec.schema is not None
    spec, (body, earlier) = task.spec, task.conversation
    described = with_only(task.spec.schema, [field.path for field in fields])
    schema = Schema(described)

    def is_kept(dotted: str) -> bool:
        return any(f"{dotted}.".startswith(f"{field.name}.") or field.name.startswith(f"{dotted}.") for field in fields)

    def narrowed(record: Any) -> Any:
        return schema.from_fields({field.name: field.value_in(record) for field in schema.fields})

    examples = tuple(example._replace(answer=narrowed(example.answer)) for example in spec.examples)
    vote_on = body.vote_on if body.vote_on and is_kept(body.vote_on) else None
    spec = spec.but(schema=described, examples=examples, quote=tuple(filter(is_kept, spec.quote)), vote_on=vote_on)
    body = msgspec.structs.replace(following(body, described), quote=list(filter(is_kept, body.quote)), vote_on=vote_on)
    return replace(task, spec=spec, conversation=Conversation(body, earlier))


class ListModel:
    """The model, asked for one list. It is set up only when some text needs it."""

    def __init__(self, task: Task, field: Field) -> None:
        self.field = field
        self.task = task_for(task, [field])
        self.no_list: list[Any] | None = None if field.may_be_empty else []

    @cached_property
    def model(self) -> RecordModel:
        model = RecordModel(self.task)
        if len(self.task.spec.examples) > 1:
            model.hold_back_examples(copied=())
        return model

    def propose(self, row: Segments, caller: Caller) -> Steps[Proposal]:
        [steps] = self.model.answer([OpenRow(row)], caller)
        proposal = yield from steps
        guess = proposal.guesses[self.field.name]
        adds_up = list_adds_up(guess.value, self.field, "".join(row), self.task.spec.locale)
        confidence = min(guess.confidence, NOT_ADDING_UP) if adds_up is False else guess.confidence
        return replace(proposal, guesses={self.field.name: guess._replace(confidence=confidence, adds_up=adds_up)})


class ModelWithLists:
    name = "model"

    def __init__(self, task: Task, rest: RecordModel | None) -> None:
        """`rest` answers the fields that are no lists of objects, if there are any."""
        self._task = task
        self._rest = rest
        self.lists = [ListModel(task, field) for field in task.schema.lists]
        self.thresholds = {field.name: 0.0 for field in task.schema.fields}

    @property
    def report(self) -> dict[str, Any]:
        return self._rest.report if self._rest else {}

    def tokens_of(self, row: Segments, caller: Caller) -> list[int]:
        return (self._rest or self.lists[0].model).tokens_of(row, caller)

    def answer(self, rows: Sequence[OpenRow], caller: Caller) -> Iterable[Steps[Proposal]]:
        return (self._propose(row, caller) for row in rows)

    def _propose(self, row: OpenRow, caller: Caller) -> Steps[Proposal]:
        whole = Proposal({})
        if self._rest and not self._rest.thresholds.keys() <= row.settled.keys():
            settled = {name: guess for name, guess in row.settled.items() if name in self._rest.thresholds}
            [steps] = self._rest.answer([OpenRow(row.segments, settled)], caller)
            whole = yield from steps
        for each in self.lists:
            if each.field.name in row.settled:
                continue
            try:
                own = yield from each.propose(row.segments, caller)
            except (ContextOverflow, OptionError) as error:
                if len(self.thresholds) == 1:
                    raise
                whole.guesses[each.field.name] = Guess(each.no_list, 0.0)
                whole.error = f"The list {each.field.name!r} is missing. {error}"
            else:
                whole.guesses |= own.guesses
                whole.tokens = whole.tokens.plus(own.tokens)
                whole.consensus = whole.consensus or own.consensus
                whole.passages = [*whole.passages, *own.passages]
        return replace(whole, written=None)
