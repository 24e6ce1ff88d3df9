"""A table and a prompt in, and the same table with the answers beside it out."""

import dataclasses
import json
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

from reame.batch import results
from reame.batch.checked import CheckedRows
from reame.batch.columns import Columns, wanted_columns, with_free_names
from reame.batch.corrections import Corrections, why_not_relearn
from reame.batch.description import Description
from reame.batch.journal import Journal
from reame.batch.results import Finished
from reame.batch.source import BatchOptions, Groups, Mapped, note_lines, notes_on_rows_that_left
from reame.batch.worklist import DIGEST_BYTES, Row, Worklist
from reame.cache import keys
from reame.documents.folder import stamped_files
from reame.documents.lines import with_newlines
from reame.errors import ContextOverflow, InvalidRequest, ReameError
from reame.jobs.answers import Answer
from reame.jobs.checks import checked
from reame.jobs.date_order import with_order_of_table
from reame.jobs.job import FittedJob
from reame.jobs.prompt import Prompt
from reame.jobs.questions import QuestionJob
from reame.jobs.service import JobService
from reame.jobs.spec import Example, JobSpec, schema_of, with_flags
from reame.schema.cell_text import to_json
from reame.service.events import Caller
from reame.tables.cells import distinct_names
from reame.tables.readers.table import Record, Table
from reame.tables.writers import make_writer
from reame.tables.writers.rows import OutputRow

log = logging.getLogger(__name__)


class TableSource:
    def __init__(self, options: BatchOptions, table: Table, kind: str, before: Description | None) -> None:
        """`kind` is the output's format, and `before` describes the job as its last run left it."""
        self.options = options
        self.table = table
        self.unit = table.unit
        self._kind = kind
        self._before = before
        checked_rows = CheckedRows(options.output)
        has_learnt = bool(before and before.learnt)
        # These options need examples, and the checked rows may be the only ones.
        may_learn = checked_rows.by_key or has_learnt
        self.spec = spec = checked(options.spec.but(answer_with=None, nearest=0) if may_learn else options.spec)
        self.schema = schema_of(spec)
        self.prompt = Prompt(spec.prompt)
        self.corrections = Corrections(spec, self.schema, checked_rows)
        if options.relearn:
            self.corrections.check_relearn(options.output)
        wanted = wanted_columns(spec, self.schema, has_checked_rows=bool(self.corrections.checks) or has_learnt)
        self.columns = Columns(with_free_names(wanted, table.columns), self.schema)
        self.writer = make_writer(kind, options.output, table, self.columns.for_writer)
        names = table.columns if table.has_header else None
        self.facts: dict[str, Any] = {"--prompt": self.prompt.source, "the input's columns": names}
        self._learnt: tuple[Example, ...] = ()
        self._journal: Journal | None = None  # From `begin` on.

    def check(self, worklist: Worklist) -> None:
        worklist.fill(self._rows(), self.options.input)

    def _rows(self) -> Iterator[Row]:
        table, unasked = self.table, 0
        names = distinct_names(table.columns)
        for record in table.records():
            copied = self.writer.copy(record)
            segments = self.prompt.of_cells(record.cells, table.places)
            if segments or record.error:
                yield Row(
                    record.line,
                    keys.digest(content_of(record, table))[:DIGEST_BYTES],
                    question=json.dumps(segments or [], ensure_ascii=False),
                    copied=copied,
                    others=to_json(_other_cells(record, table, names)),
                    failure=results.finished(InvalidRequest(record.error)) if record.error else None,
                )
            else:
                unasked += bool(record.filled)
                yield Row(record.line, None, copied=copied)
        if unasked:
            log.warning("rows with nothing in the prompt's columns are copied without an answer: %d", unasked)

    def match(self, worklist: Worklist, journal: Journal, starts_over: bool) -> None:
        self._learnt = self._examples_to_learn(starts_over)
        fitting = tuple(each for each in self._learnt if self.schema.allows(each.answer))
        given = self.options.spec
        self.spec = checked(self.spec.with_examples(fitting).but(answer_with=given.answer_with, nearest=given.nearest))
        self.corrections.apply(worklist, journal)

    def _examples_to_learn(self, starts_over: bool) -> tuple[Example, ...]:
        before, options = self._before, self.options
        if why_not_relearn(self.spec):
            return ()
        if options.relearn or options.watch:
            return self.corrections.examples()
        if before and not starts_over:
            return before.learnt
        # A job that has learnt goes on learning when it starts over. Without its journal, it may have.
        return self.corrections.examples() if before is None or before.learnt else ()

    def begin(self, worklist: Worklist, journal: Journal, settings: dict[str, Any], starts_over: bool) -> list[str]:
        self._journal = journal
        before = None if starts_over else self._before
        description = self.describe(settings, before, worklist)
        has_new_docs = bool(before and before.docs_stamp != description.docs_stamp)
        if has_new_docs:
            log.info("--docs has changed, so the questions whose passages have changed are answered again")
        again = has_new_docs or bool(before and before.relearnt != description.relearnt)
        journal.begin(settings, description.as_json(), forget=starts_over, again=again)
        left = note_lines(worklist, journal)
        self.corrections.note_in(journal, worklist)
        return self._notes(left)

    def _notes(self, left: int) -> list[str]:
        return notes_on_rows_that_left(left)

    def describe(self, settings: dict[str, Any], before: Description | None, worklist: Worklist) -> Description:
        """`before` is given if the job goes on from it."""
        options = self.options
        # While it watches, a job learns for the rows to come, and leaves the finished ones as they are.
        relearnt = before.relearnt if before and not options.relearn else examples_digest(self._learnt)
        layout = {field.name: getattr(options.layout, field.name) for field in dataclasses.fields(options.layout)}
        cache = layout.pop("cache")
        return Description(
            spec=self.spec,
            learnt=self._learnt,
            relearnt=relearnt,
            round=before.round
            if before and before.relearnt == relearnt
            else keys.digest(settings, relearnt).hex()[:16],
            source=os.path.relpath(options.input.resolve(), options.output.resolve().parent),
            layout=layout,
            cache=(str(cache.root.absolute()), cache.max_bytes),
            kind=self._kind,
            unit=self.unit,
            copied=self.table.copied(self.table.columns),
            columns=self.columns.all,
            command=options.command,
            row_count=worklist.asking_count(),
            docs_stamp=docs_stamp(self.spec),
        )

    def read(self, worklist: Worklist, wanted: Iterable[int]) -> Iterator[tuple[int, Finished | None]]:
        return ((position, worklist.failures.get(position)) for position in wanted)

    def answer(self, service: JobService, worklist: Worklist, wanted: Iterable[int]) -> Groups:
        rows = Mapped(worklist.questions, json.loads)
        job = self.options.fit(service, self._with_date_order(worklist))
        kept: list[tuple[int, Finished]] = []

        def asked() -> Iterator[int]:
            for position in wanted:
                if earlier := self._answer_that_holds(job, worklist, position):
                    kept.append((position, results.finished(earlier)))
                else:
                    yield position

        with closing(job.run(rows, Caller(), asked(), lambda note: log.info("%s", with_flags(note)))) as groups:
            for group in chain(groups, [[]]):
                finished = [*kept, *((row, self._finished(row, outcome)) for row, outcome in group)]
                kept.clear()
                if finished:
                    yield finished

    def _with_date_order(self, worklist: Worklist) -> JobSpec:
        rows = (json.loads(worklist.questions[position]) for position, _ in worklist.asking())
        return with_order_of_table(self.spec, ("\n".join(row[1::2]) for row in rows))

    def _answer_that_holds(self, job: FittedJob, worklist: Worklist, position: int) -> Answer | None:
        """A question's earlier answer, if that was whole, and the documents have changed only elsewhere."""
        if not (isinstance(job, QuestionJob) and self._journal):
            return None
        result = self._journal.result(worklist.key_and_line(position)[0])
        if not result:
            return None
        answer, row = results.load(result), json.loads(worklist.questions[position])
        is_whole = not (answer.cut_off or answer.error)
        return answer if is_whole and job.still_holds(row, answer, Caller()) else None

    def _finished(self, position: int, outcome: Answer | ReameError) -> Finished:
        # A record job names the ways to read a long row itself, and a label job that learns has none.
        spec = self.spec
        could_use_passages = spec.kind != "records" and not (
            spec.passages or spec.docs or spec.examples or spec.shortcut
        )
        if could_use_passages and isinstance(outcome, ContextOverflow):
            outcome = InvalidRequest(f"{outcome} To read only the likely parts of a long text, add --passages 3.")
        return results.finished(outcome)

    def output_row(self, copied: str, result: str | None) -> OutputRow:
        return self.columns.output_row(copied, result)

    def labels_in(self, result: str) -> Iterator[tuple[str, str]]:
        return self.columns.labels_in(result)


def _other_cells(record: Record, table: Table, names: list[str]) -> dict[str, str]:
    """The cells that the output shows and the question does not, by which `--from` knows the row."""
    cells = table.full_cells(record)
    asked = [at for at in table.places.values() if cells[at] == record.cells[at]]
    return {name: cell for at, (name, cell) in enumerate(zip(names, cells, strict=True)) if cell and at not in asked}


def content_of(record: Record, table: Table) -> list[Any]:
    """The cells that identify a row, from which its key is made."""
    cells = list(map(with_newlines, record.cells))
    if table.has_header:
        return cells
    # A later record may bring a new key, which must not make this one look changed.
    return sorted((name, cell) for name, cell in zip(table.columns, cells, strict=True) if cell)


def examples_digest(examples: Iterable[Example]) -> str:
    return keys.digest([(each.text, each.answer) for each in examples]).hex()


def docs_stamp(spec: JobSpec) -> str | None:
    if not spec.docs:
        return None
    files = stamped_files(Path(spec.docs), lambda error: None, spec.follow_links)
    return keys.digest([(name, stamp) for name, _, stamp in files]).hex()
