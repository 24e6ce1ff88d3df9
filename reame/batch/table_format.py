"""A table and a prompt in, and the same table with the answers beside it out."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reame.batch.cells import PREFIX, cell_of, plain_name, to_json, with_newlines
from reame.batch.formats import Finished, Groups, Row
from reame.batch.journal import State
from reame.batch.prompt import Prompt
from reame.batch.readers.table import Record, Table
from reame.batch.row_tasks import Answer, RowTask
from reame.batch.writers import Writer
from reame.errors import ReameError
from reame.service.events import Caller
from reame.service.service import Service

log = logging.getLogger(__name__)


def added_columns(task: RowTask, existing: Iterable[str]) -> list[str]:
    """The task's columns and `error`, under names that are free. Our own names are given out before a schema's."""
    taken = set(map(plain_name, existing))

    def free(wish: str) -> str:
        name = wish
        while plain_name(name) in taken:
            name = PREFIX + name
        taken.add(plain_name(name))
        if name != wish:
            log.info("there is a column %r already, so the new one is %r", wish, name)
        return name

    own = [*map(free, [*task.columns[task.field_count :], "error"])]
    return [*map(free, task.columns[: task.field_count]), *own]


def finished(task: RowTask, answer: Answer | ReameError) -> Finished:
    """The result is a JSON list with a value for each added column."""
    if isinstance(answer, ReameError):
        return Finished(State.FAILED, to_json([None] * len(task.columns) + [str(answer)]), error=str(answer))
    return Finished(State.CUT_OFF if answer.cut_off else State.ANSWERED, to_json([*answer.values, None]), answer.tokens)


class TableFormat:
    def __init__(self, table: Table, prompt: Prompt, task: RowTask, writer: Writer) -> None:
        self._table = table
        self._prompt = prompt
        self._task = task
        self._writer = writer
        self.unit = table.unit
        columns = table.columns if table.has_header else None
        self.facts: dict[str, Any] = {"--prompt": prompt.source, "the input's columns": columns}

    def rows(self) -> Iterator[Row]:
        unasked = 0
        for record in self._table.records():
            text = self._writer.copy(record)
            if segments := self._prompt.segments(record.cells, self._table.places):
                yield Row(record.line, self._content(record), self._task.question(segments), text)
            else:
                unasked += bool(record.filled)
                yield Row(record.line, None, text=text)
        if unasked:
            log.warning("rows with nothing in the prompt's columns are copied without an answer: %d", unasked)

    def _content(self, record: Record) -> list[Any]:
        cells = list(map(with_newlines, record.cells))
        if self._table.has_header:
            return cells
        # A later record may bring a new key, which must not make this one look changed.
        return sorted((name, cell) for name, cell in zip(self._table.columns, cells, strict=True) if cell)

    def answer(self, service: Service, caller: Caller, questions: Sequence[str], wanted: Iterable[int]) -> Groups:
        groups = self._task.start(service, caller).many(questions, wanted)
        return ([(row, finished(self._task, answer)) for row, answer in group] for group in groups)

    def labels_in(self, result: str) -> Iterator[tuple[str, str]]:
        return labels_in(self._task, result)


def labels_in(task: RowTask, result: str) -> Iterator[tuple[str, str]]:
    values = json.loads(result) if task.counted else []
    for place in task.counted:
        for label in value if isinstance(value := values[place], list) else [value]:
            yield task.columns[place], cell_of(label) or "(none)"
