"""A table and a prompt in, and the same table with the answers beside it out."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reame.batch.cells import PREFIX, cell_of, distinct_names, plain_name, segments_of, to_json, with_newlines
from reame.batch.columns import Columns
from reame.batch.formats import Finished, Groups, Mapped, Row
from reame.batch.journal import State
from reame.batch.readers.table import Record, Table
from reame.batch.writers import Writer
from reame.errors import ContextOverflow, InvalidRequest, ReameError
from reame.jobs.answers import Answer
from reame.jobs.fitted import FittedJob
from reame.jobs.fitting import fit
from reame.jobs.host import JobHost
from reame.jobs.prompt import Prompt
from reame.jobs.report import lines_of
from reame.jobs.spec import JobSpec, with_flags
from reame.service.events import Caller

log = logging.getLogger(__name__)


def fit_and_report(service: JobHost, spec: JobSpec) -> FittedJob:
    job = fit(service, spec, Caller())
    for line in lines_of(job.report):
        log.info("%s", with_flags(line))
    return job


def added_columns(columns: Columns, existing: Iterable[str]) -> list[str]:
    """The job's columns and `error`, under names that are free. Most of our own names go before a schema's."""
    taken = set(map(plain_name, existing))

    def free(wish: str) -> str:
        name = wish
        while plain_name(name) in taken:
            name = PREFIX + name
        taken.add(plain_name(name))
        if name != wish:
            log.info("there is a column %r already, so the new one is %r", wish, name)
        return name

    names, first_yielding = columns.names, len(columns.names) - columns.yielding
    *own, error = map(free, [*names[columns.field_count : first_yielding], "error"])
    return [*map(free, names[: columns.field_count]), *own, *map(free, names[first_yielding:]), error]


def finished(columns: Columns, answer: Answer | ReameError) -> Finished:
    """The result is a JSON list with a value for each added column."""
    if isinstance(answer, ReameError):
        error = with_flags(answer)
        return Finished(State.FAILED, to_json([None] * len(columns.names) + [error]), error=error, confidence=0)
    state = State.CUT_OFF if answer.cut_off else State.ANSWERED
    by_field = answer.field_confidence and {name: round(each, 4) for name, each in answer.field_confidence.items()}
    result = to_json([*columns.values(answer), None])
    return Finished(state, result, answer.tokens, None, answer.confidence, to_json(by_field) if by_field else None)


class TableFormat:
    def __init__(self, table: Table, spec: JobSpec, columns: Columns, writer: Writer) -> None:
        """`spec` is checked."""
        self._table = table
        self._spec = spec
        self._prompt = prompt = Prompt(spec.prompt)
        self._columns = columns
        self._writer = writer
        self.unit = table.unit
        names = table.columns if table.has_header else None
        self.facts: dict[str, Any] = {"--prompt": prompt.source, "the input's columns": names}
        # A folder's rows are known by their paths, whatever the prompt has of them.
        asked = () if table.unit == "file" else table.places.values()
        self._others = {
            at: name for at, name in enumerate(distinct_names(table.copied(table.columns))) if at not in asked
        }

    def rows(self) -> Iterator[Row]:
        unasked = 0
        for record in self._table.records():
            text = self._writer.copy(record)
            segments = segments_of(self._prompt, record.cells, self._table.places)
            if segments or record.error:
                question = json.dumps(segments or [], ensure_ascii=False)
                others = to_json({name: record.cells[at] for at, name in self._others.items() if record.cells[at]})
                failure = finished(self._columns, InvalidRequest(record.error)) if record.error else None
                yield Row(record.line, self._content(record), question, text, None, others, failure)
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

    def answer(self, service: JobHost, questions: Sequence[str], wanted: Iterable[int]) -> Groups:
        job, rows = fit_and_report(service, self._spec), Mapped(questions, json.loads)
        groups = job.run(rows, Caller(), wanted, lambda note: log.info("%s", with_flags(note)))
        return ([(row, finished(self._columns, self._advised(answer))) for row, answer in group] for group in groups)

    def _advised(self, answer: Answer | ReameError) -> Answer | ReameError:
        """A record job names the ways to read a long row itself, and a label job that learns has none."""
        spec = self._spec
        has_way = spec.kind != "records" and not (spec.passages or spec.docs or spec.examples or spec.shortcut)
        if has_way and isinstance(answer, ContextOverflow):
            return InvalidRequest(f"{answer} To read only the likely parts of a long text, add --passages 3.")
        return answer

    def labels_in(self, result: str) -> Iterator[tuple[str, str]]:
        return labels_in(self._columns, result)


def labels_in(columns: Columns, result: str) -> Iterator[tuple[str, str]]:
    values = json.loads(result) if columns.counted else []
    for place in columns.counted:
        for label in value if isinstance(value := values[place], list) else [value]:
            yield columns.names[place], cell_of(label) or "(none)"
