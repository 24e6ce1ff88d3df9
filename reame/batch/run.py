"""One run of a batch job: check the input, take up the journal, answer what is left, and write the output."""

import logging
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from reame.batch import migrate, resume
from reame.batch.description import Description
from reame.batch.folder_source import FolderSource
from reame.batch.journal import FINISHED, Entry, Journal, State, has_content, open_journal, path_for
from reame.batch.output import Output, open_output
from reame.batch.ownership import check_path, is_a_jobs_file, only_writer
from reame.batch.request_source import RequestSource
from reame.batch.results import Finished
from reame.batch.source import BatchOptions, Source
from reame.batch.summary import Summary
from reame.batch.table_source import TableSource
from reame.batch.worklist import Worklist
from reame.errors import Conflict, InvalidRequest, StorageError, Unavailable
from reame.jobs.prompt import Prompt
from reame.jobs.service import JobService
from reame.tables.readers import open_table
from reame.tables.readers.folder import FolderTable
from reame.tables.writers import format_named_by

log = logging.getLogger(__name__)

FAILURES_SHOWN = 5
RESUME_HINT = "Finished rows are kept, and the same command resumes."


class Answering(NamedTuple):
    """What a front gives a run to answer rows with. Without it, a run only writes the output again."""

    settings: Callable[[resume.Settings], resume.Settings]  # What decides the answers, given what last did.
    open_service: Callable[[], AbstractContextManager[JobService]]
    open_bar: Callable[[int, int], "tqdm[Any]"]  # Of the rows that are done, and of all.


def run_batch(options: BatchOptions, answering: Answering) -> Summary:
    check_path(options.output, options.input, options.overwrite)
    with explaining_stops(options), only_writer(options.output):
        return BatchRun(options, answering).run()


@contextmanager
def explaining_stops(options: BatchOptions) -> Iterator[None]:
    hint = RESUME_HINT.replace("command", "command without --overwrite") if options.overwrite else RESUME_HINT
    try:
        yield
    except KeyboardInterrupt:
        log.warning("stopped. %s", hint)
        raise
    except (StorageError, Unavailable) as error:
        raise StorageError(f"{error} {hint}") from error


class BatchRun:
    """Hold `only_writer` while it runs."""

    def __init__(self, options: BatchOptions, answering: Answering | None) -> None:
        self._options = options
        self._answering = answering
        kind, before = _begun(options.output)
        self._kind = kind if kind and not options.overwrite else format_named_by(options.output)
        self.source = self._open_source(before)

    def _open_source(self, before: Description | None) -> Source:
        options, docs = self._options, self._options.spec.docs
        for path in options.input, options.output:
            if docs and path.resolve().is_relative_to(Path(docs).resolve()):
                raise InvalidRequest(
                    f"{path} is inside --docs, so it would be read as one of the documents. Move it out of that folder."
                )
        if options.has_requests:
            return RequestSource(options)
        if self._kind == "csv" and options.output.suffix.lower() == ".json":
            log.warning("%s will hold CSV. For JSON, name the output .jsonl.", options.output)
        wanted = Prompt(options.spec.prompt).wanted
        # Telling what kind of folder it is takes two more walks through it, and the first round has done that.
        opened = FolderTable if options.is_later_round else open_table
        table = opened(options.input, wanted, options.layout, lambda path: is_a_jobs_file(path, options.output))
        kind = FolderSource if isinstance(table, FolderTable) else TableSource
        return kind(options, table, self._kind, before)

    def run(self) -> Summary:
        options, source = self._options, self.source
        with ExitStack() as stack:
            worklist = stack.enter_context(closing(Worklist()))
            source.check(worklist)
            journal = stack.enter_context(open_journal(options.output))
            if not options.is_later_round:
                journal.verify_pages()
            asked = self._answering.settings(journal.settings()) if self._answering else None
            settings = (asked or journal.settings()) | source.facts | {resume.OUTPUT_FORMAT: self._kind}
            before = migrate.settings(journal, settings, options.spec if asked and not options.overwrite else None)
            starts_over = options.overwrite or resume.starts_over(
                before, settings, journal.has_answers(), options.output
            )
            if starts_over and not self._answering:
                raise Conflict("The input's columns have changed.")
            migrate.upgrade(journal, source, worklist, starts_over)
            if not options.is_later_round:
                journal.verify_results()
            source.match(worklist, journal, starts_over)
            output = stack.enter_context(open_output(options.output, journal, worklist, source, options.overwrite))
            # Nothing refuses the job from here on.
            if resume.raises_limit(before, settings):
                journal.reopen_cut_off()
            notes = source.begin(worklist, journal, settings, starts_over)
            output.begin()
            rows = _Rows(source, worklist, journal, output)
            if self._answering:
                rows.answer(self._answering)
            summary = rows.finish()
            summary.notes += notes
            if isinstance(source, TableSource):
                summary.warnings += source.corrections.notes(worklist)
                if options.relearn:
                    summary.notes.append(source.corrections.changes(worklist, journal))
            return summary


def _begun(output: Path) -> tuple[str | None, Description | None]:
    """The format of an output that is there, and the description of its job."""
    if not has_content(path_for(output)):
        return None, None
    with open_journal(output) as journal:
        kind = migrate.output_format(journal) if has_content(output) else None
        return kind, migrate.description(journal)


class _Rows:
    """Answer the rows that need it, and keep the journal and the output up to date."""

    def __init__(self, source: Source, worklist: Worklist, journal: Journal, output: Output) -> None:
        self._source = source
        self._worklist = worklist
        self._journal = journal
        self._output = output
        self._bar: tqdm[Any] | None = None
        self._pending = np.zeros(worklist.length + 1, np.bool_)  # By position.
        self._first_pending = self._last_finished = 0
        self._summary = summary = Summary()
        limit = source.options.limit
        finished = (*FINISHED, State.FAILED) if source.options.is_later_round else FINISHED
        for number, (position, key) in enumerate(worklist.asking(), 1):
            state = State.ANSWERED if key in worklist.checked else journal.state(key)
            if state in (*FINISHED, State.STALE):
                self._last_finished = position
            if state and state in finished:
                summary.states[state] += 1
            elif limit and number > limit:
                summary.left += 1
            else:
                self._pending[position] = True

    def answer(self, answering: Answering) -> None:
        done, wanted = self._summary.states.total(), int(self._pending.sum())
        if done and not self._source.options.is_later_round:
            log.info("%d of %d rows were finished earlier", done, done + wanted + self._summary.left)
        self._summary.start(time.monotonic())
        with closing(self._rows_to_ask()) as rows:
            # The model is not loaded for rows that cannot even be read.
            if (first := next(rows, None)) is None:
                return
            with (
                answering.open_service() as service,
                closing(self._source.answer(service, self._worklist, chain([first], rows))) as groups,
                answering.open_bar(self._summary.states.total(), done + wanted) as self._bar,
            ):
                self._summary.start(time.monotonic())
                for group in groups:
                    self._keep(group)

    def _rows_to_ask(self) -> Generator[int, None, None]:
        # Each row is read before it is answered, so clearing its mark does not disturb this.
        pending = (position for position in range(len(self._pending)) if self._pending[position])
        for position, result in self._source.read(self._worklist, pending):
            if result:
                self._keep([(position, result)])
            else:
                yield position

    def _keep(self, group: list[tuple[int, Finished]]) -> None:
        entries = [
            Entry(*self._worklist.key_and_line(row), each.state, each.result, each.confidence) for row, each in group
        ]
        inputs = (self._worklist.input(entry.key) for entry in entries)
        self._journal.record(entries, (each for each in inputs if each.others is not None))
        self._pending[[row for row, _ in group]] = False
        while self._first_pending < len(self._pending) and not self._pending[self._first_pending]:
            self._first_pending += 1
        # A row that is tried again rewrites all that follows it, so the file waits for the last of those.
        if self._first_pending > self._last_finished:
            self._output.write_through(self._first_pending - 1)
        now = time.monotonic()
        for entry, (_, each) in zip(entries, group, strict=True):
            self._summary.add(each, now)
            if each.state is State.FAILED:
                self._show_failure(entry.line, each.error)
        if self._bar is not None:
            self._bar.update(len(group))

    def _show_failure(self, line: int | None, error: str | None) -> None:
        failed = self._summary.failed
        if self._bar is not None:
            self._bar.set_postfix(failed=failed, refresh=False)
        if failed <= FAILURES_SHOWN:
            if self._bar is not None:
                self._bar.clear()
            log.warning("%s %d failed: %s", self._source.unit, line, error)

    def finish(self) -> Summary:
        self._output.finish()
        if self._source.options.is_later_round:
            return self._summary
        checked = self._worklist.checked
        own = (result for key, result in self._journal.answers() if key not in checked)
        for result in chain(checked.values(), own):
            self._summary.count(self._source.labels_in(result))
        return self._summary
