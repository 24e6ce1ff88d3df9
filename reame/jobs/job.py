"""A fitted job: a spec, and what was learnt and measured for it. Every front runs every kind through this."""

import copy
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

from reame.errors import InvalidRequest, OptionError
from reame.jobs import report
from reame.jobs.answerers.shortcut import Shortcut
from reame.jobs.answers import Answer, Groups, Results, Say
from reame.jobs.prompt import Prompt, Segments, is_blank
from reame.jobs.router import Router
from reame.jobs.runner import Steps, finish, in_order, ready, sorted_windows
from reame.jobs.sources import Sources
from reame.jobs.spec import Example, JobSpec, plain_text
from reame.jobs.task import Task
from reame.learning.items.sums import list_adds_up
from reame.schema.validate import Schema
from reame.service.events import Caller

log = logging.getLogger(__name__)

BEGUN_AT_ONCE = 256


class FittedJob:
    """A job that is ready to answer. It serves any caller of the scope that it was fitted in, from any thread."""

    def __init__(self, task: Task, router: Router) -> None:
        self.service = task.service
        self.spec = spec = task.spec
        self.schema = task.schema
        self.router = router
        self.prompt = Prompt(spec.prompt)
        self.report = report.joined(spec, (answerer.report for answerer in router.answerers))
        self.rows_answered: Counter[str] = Counter()  # By who answered them.
        self._known = known_answers(spec.examples)

    def knowing(self, known: dict[str, Any]) -> "FittedJob":
        """The same fit, with the `known_answers` of newer examples that it has not learnt from."""
        job = copy.copy(self)
        job._known = known
        return job

    def row_of(self, given: object, where: str, param: str) -> Segments:
        """Make a row of a caller's text, or of a dict with the prompt's columns.

        An error calls it `where`, and blames `param`.
        """
        row = self.prompt.filled(given, where, param)
        if is_blank(row) and not self.spec.takes_blanks:
            raise OptionError(f"{where} has no text. Drop it, or fill it in.", param)
        return row

    def tokens_of(self, row: Segments, caller: Caller) -> list[int] | None:
        """The prompt that the model would get, if there is just one."""
        return self.router.model.tokens_of(row, caller)

    def _begin(self, rows: Sequence[Segments], caller: Caller) -> Iterable[Steps[Answer]]:
        """The steps of each row."""
        return self.router.answer(rows, caller)

    def _answer_set(self, rows: Sequence[Segments], wanted: Iterable[int], caller: Caller, say: Say) -> Groups:
        for answerer in self.router.answerers:
            if isinstance(answerer, Shortcut):  # Its promise is about all the rows of a set together.
                return answerer.answer_set(rows, wanted, caller, say)

        def begun() -> Iterator[tuple[int, Steps[Answer]]]:
            for window in sorted_windows(rows, wanted, lambda row: sum(map(len, row))):
                for start in range(0, len(window), BEGUN_AT_ONCE):
                    some, indices = zip(*window[start : start + BEGUN_AT_ONCE], strict=True)
                    yield from zip(indices, self._begin(some, caller), strict=True)

        return self.service.runner.run(begun())

    def _example_answer(self, row: Segments) -> Answer | None:
        """The answer of a text that is itself an example."""
        if not self._known or (text := plain_text("".join(row))) not in self._known:
            return None
        return answer_of_person(self.spec, self.schema, row, copy.deepcopy(self._known[text]))

    def run(
        self, rows: Sequence[Segments], caller: Caller, wanted: Iterable[int] | None = None, say: Say = log.info
    ) -> Groups:
        """Answer a set: the results of its `wanted` rows, in any order. `say` is told what is measured on the way."""
        given: Results = []

        def asked() -> Iterator[int]:
            for index in range(len(rows)) if wanted is None else wanted:
                if self._known and (answer := self._example_answer(rows[index])):
                    given.append((index, answer))
                else:
                    yield index

        with closing(self._answer_set(rows, asked(), replace(caller, owner=caller.owner or object()), say)) as groups:
            for answered in chain(groups, [[]]):
                group, given[:] = [*answered, *given], []
                self.count(each for _, each in group if isinstance(each, Answer))
                if group:
                    yield group

    def answer_all(
        self,
        given: Iterable[object],
        name: str,
        caller: Caller,
        keeps_errors: bool,
        say: Say,
        review: Callable[[Results], Results] = list,
    ) -> list[Answer]:
        """Answer a caller's list of texts or rows, which errors call `name`.

        `review` sees each group as it finishes.
        """
        rows: list[Segments] = []
        refused: dict[int, Answer] = {}
        for index, row in enumerate(given):
            where = f"{name}[{index}]"
            try:
                rows.append(self.row_of(row, where, where))
            except InvalidRequest as error:
                if not keeps_errors:
                    raise
                refused[index] = Answer.failed(error)
        with closing(self.run(rows, caller, say=say)) as groups:
            answers = iter(in_order(map(review, groups), name, Answer.failed if keeps_errors else None))
        return [refused.get(index) or next(answers) for index in range(len(rows) + len(refused))]

    def begin(self, rows: Sequence[Segments], caller: Caller) -> list[Steps[Answer]]:
        """The steps of the rows of a stream that have come so far."""

        def counted(steps: Steps[Answer]) -> Steps[Answer]:
            answer = yield from steps
            self.count([answer])
            return answer

        given = list(map(self._example_answer, rows))
        asked = [row for row, answer in zip(rows, given, strict=True) if not answer]
        begun = iter(self._begin(asked, caller) if asked else ())
        return [counted(ready(answer) if answer else next(begun)) for answer in given]

    def one(self, row: Segments, caller: Caller) -> Answer:
        return finish(self.begin([row], caller)[0])

    def count(self, answers: Iterable[Answer]) -> None:
        """Add them to the job's own count, and to the server's metrics."""
        answerers = [each.answered_by for each in answers if each.answered_by]
        self.rows_answered.update(answerers)
        if self.spec.kind != "text":
            self.service.rows_answered.update(answerers)


def known_answers(examples: Iterable[Example]) -> dict[str, Any]:
    """Each example's answer, by its text. Examples that contradict each other settle nothing."""
    answers: dict[str, list[Any]] = {}
    for example in examples:
        answers.setdefault(plain_text(example.text), []).append(example.answer)
    return {text: each[0] for text, each in answers.items() if each.count(each[0]) == len(each)}


def answer_of_person(spec: JobSpec, schema: Schema, row: Segments, value: Any) -> Answer:
    """An example's or a checked row's value, as the job's answer."""
    if spec.kind != "records":
        return Answer(value, 1.0, "person")
    sources = None
    if spec.sources:
        sources = Sources(row, Prompt(spec.prompt).columns, spec.locale).of_record(value, {}, schema.lists)
    adds_up = {each.name: list_adds_up(each.value_in(value), each, "".join(row), spec.locale) for each in schema.lists}
    by_field = dict.fromkeys(schema.columns, 1.0)
    written = json.dumps(value, ensure_ascii=False)
    return Answer(value, 1.0, "person", sources, by_field, written=written, adds_up=adds_up or None)
