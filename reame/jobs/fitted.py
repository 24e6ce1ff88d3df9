"""A fitted job: a spec, and what was learnt and measured for it. Every front runs every kind through this."""

import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from reame.errors import InvalidRequest
from reame.jobs.answers import Answer
from reame.jobs.host import JobHost
from reame.jobs.prompt import Prompt, Segments
from reame.jobs.runner import Finished, Steps, finish, in_order, ready, sorted_windows
from reame.jobs.spec import JobSpec, plain_text
from reame.service import bodies
from reame.service.events import Caller
from reame.text.template import Message

log = logging.getLogger(__name__)

Results = Finished[int, Answer]
Groups = Generator[Results, None, None]
Say = Callable[[str], None]

BEGUN_AT_ONCE = 256


class Conversation(NamedTuple):
    """What a chat request adds to a spec."""

    body: bodies.Chat  # With all of its settings.
    earlier: Sequence[Message] = ()  # The turns that come before each text.

    @classmethod
    def of(cls, spec: JobSpec) -> "Conversation":
        return cls(bodies.parse(spec.chat_fields(), bodies.Warm))


class FittedJob(ABC):
    """Making one fits it. It then serves any callers of the scope that it was fitted in, from any thread."""

    def __init__(self, service: JobHost, spec: JobSpec) -> None:
        """`spec` is checked."""
        self.service = service
        self.spec = spec
        self.prompt = Prompt(spec.prompt)
        answers: dict[str, list[Any]] = {}
        for example in spec.examples if spec.edition > 1 and not spec.docs else ():
            answers.setdefault(plain_text(example.text), []).append(example.answer)
        # Examples that contradict each other settle nothing.
        self._known = {text: each[0] for text, each in answers.items() if each.count(each[0]) == len(each)}
        # Plain data. Its `notes` are sentences, which name an option in backticks.
        self.report: dict[str, Any] = {"kind": spec.kind, "examples": len(spec.examples), "notes": []}

    @abstractmethod
    def _begin(self, rows: Sequence[Segments], caller: Caller) -> Iterable[Steps[Answer]]:
        """The steps of each row. Work that is cheaper for many rows at once, such as embedding, is done here."""

    def _answer_set(self, rows: Sequence[Segments], wanted: Iterable[int], caller: Caller, say: Say) -> Groups:
        """Overridden where the rows of a set bear on each other."""

        def begun() -> Iterator[tuple[int, Steps[Answer]]]:
            for window in sorted_windows(rows, wanted, lambda row: sum(map(len, row))):
                for start in range(0, len(window), BEGUN_AT_ONCE):
                    some, indices = zip(*window[start : start + BEGUN_AT_ONCE], strict=True)
                    yield from zip(indices, self._begin(some, caller), strict=True)

        return self.service.runner.run(begun())

    def _as_given(self, row: Segments, value: Any) -> Answer:
        """The answer of a text that is itself an example."""
        return Answer(value, 1.0, "person")

    def _given(self, row: Segments) -> Answer | None:
        text = plain_text("".join(row)) if self._known else None
        return self._as_given(row, copy.deepcopy(self._known[text])) if text in self._known else None

    def tokens_of(self, row: Segments, caller: Caller) -> list[int] | None:
        """The prompt that the model would get, if there is just one."""
        return None

    def run(
        self, rows: Sequence[Segments], caller: Caller, wanted: Iterable[int] | None = None, say: Say = log.info
    ) -> Groups:
        """A set: the `wanted` rows' results, in any order. `say` is told what is measured on the way."""
        given: Results = []

        def asked() -> Iterator[int]:
            for index in range(len(rows)) if wanted is None else wanted:
                if self._known and (answer := self._given(rows[index])):
                    given.append((index, answer))
                else:
                    yield index

        with closing(self._answer_set(rows, asked(), replace(caller, owner=caller.owner or object()), say)) as groups:
            for answered in chain(groups, [[]]):
                group, given[:] = [*answered, *given], []
                self._count(each for _, each in group if isinstance(each, Answer))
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
        takes_blanks: bool = False,
    ) -> list[Answer]:
        """For a caller's list of texts or rows, which errors call `name`. `review` sees each group as it finishes."""
        rows: list[Segments] = []
        refused: dict[int, Answer] = {}
        for index, row in enumerate(given):
            where = f"{name}[{index}]"
            try:
                rows.append(self.prompt.filled(row, where, where, takes_blanks))
            except InvalidRequest as error:
                if not keeps_errors:
                    raise
                refused[index] = Answer.failed(error)
        with closing(self.run(rows, caller, say=say)) as groups:
            answers = iter(in_order(map(review, groups), name, Answer.failed if keeps_errors else None))
        return [refused.get(index) or next(answers) for index in range(len(rows) + len(refused))]

    def begin(self, rows: Sequence[Segments], caller: Caller) -> list[Steps[Answer]]:
        """A stream: the steps of the rows that have come."""

        def counted(steps: Steps[Answer]) -> Steps[Answer]:
            self._count([answer := (yield from steps)])
            return answer

        given = list(map(self._given, rows))
        asked = [row for row, answer in zip(rows, given, strict=True) if not answer]
        begun = iter(self._begin(asked, caller) if asked else ())
        return [counted(ready(answer) if answer else next(begun)) for answer in given]

    def one(self, row: Segments, caller: Caller) -> Answer:
        return finish(self.begin([row], caller)[0])

    def _count(self, answers: Iterable[Answer]) -> None:
        if self.spec.kind != "text":
            self.service.rows_answered.update([str(each.answered_by) for each in answers])
