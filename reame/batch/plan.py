"""A whole job: check the input, take up the journal, answer what is left and write the output."""

import logging
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from reame.batch import resume
from reame.batch.formats import Format
from reame.batch.job import BatchJob
from reame.batch.journal import Journal, damaged, path_for
from reame.batch.output import AnyWriter, open_output
from reame.batch.summary import Summary
from reame.batch.table_run import TableRun
from reame.batch.worklist import Worklist, filled_worklist
from reame.errors import StorageError, Unavailable
from reame.jobs.service import JobService

log = logging.getLogger(__name__)

RESUME_HINT = "Finished rows are kept, and the same command resumes."


@dataclass
class Plan:
    source: Path
    output: Path
    form: Format
    writer: AnyWriter
    settings: Callable[[], dict[str, Any]]  # What decides the answers. It may download the model.
    open_service: Callable[[], AbstractContextManager[JobService]]
    open_bar: Callable[[int, int], "tqdm[Any]"]  # Of the rows that are done, and of all.
    limit: int | None = None
    overwrite: bool = False
    table: TableRun | None = None
    inherits: bool = False  # It is set up as the job that was begun, and otherwise than a new one.

    def run(self) -> Summary:
        with filled_worklist(self.form.rows(), self.source) as worklist:
            settings, journal = self.settings() | self.form.facts, path_for(self.output)
            hint = RESUME_HINT.replace("command", "command without --overwrite") if self.overwrite else RESUME_HINT
            try:
                return self._run(worklist, settings)
            except KeyboardInterrupt:
                log.warning("stopped. %s", hint)
                raise
            except sqlite3.OperationalError as error:
                raise StorageError(f"Could not write {journal}: {error}. {hint}") from error
            except sqlite3.DatabaseError as error:
                raise damaged(journal, error) from error
            except (StorageError, Unavailable) as error:
                raise StorageError(f"{error} {hint}") from error

    def _run(self, worklist: Worklist, settings: dict[str, Any]) -> Summary:
        with closing(Journal(path_for(self.output))) as journal:
            forget = self.overwrite or resume.starts_over(journal, settings, worklist, self.source, self.output)
            if forget and self.inherits:
                raise resume.StartsOver
            with open_output(self.output, journal, worklist, self.writer, self.overwrite) as output:
                # Nothing refuses the job from here on, and nothing has changed its journal until here.
                self._begin(journal, settings, worklist, forget)
                output.begin()
                job = BatchJob(self.form, worklist, journal, output, self.limit)
                if done := job.done:
                    log.info("%d of %d rows were finished earlier", done, done + job.wanted + job.summary.left)
                if job.wanted:
                    with self.open_service() as service:
                        job.run(service, lambda: self.open_bar(done, done + job.wanted))
                summary = job.finish()
                if self.table and self.table.relearn:
                    self.table.corrections.report_changes(worklist, journal, self.table.columns)
                return summary

    def _begin(self, journal: Journal, settings: dict[str, Any], worklist: Worklist, forget: bool) -> None:
        journal.upgrade()
        if resume.raises_limit(journal, settings):
            journal.reopen_cut_off()
        if self.table:
            self.table.begin(journal, settings, worklist, forget)
        else:
            journal.begin(settings, None, forget=forget)
