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
from reame.batch.journal import Journal, path_for
from reame.batch.output import LineWriter, open_output
from reame.batch.summary import Summary
from reame.batch.worklist import Worklist
from reame.batch.writers.parquet import ParquetWriter
from reame.errors import StorageError, Unavailable
from reame.jobs.service import JobService

log = logging.getLogger(__name__)

RESUME_HINT = "Finished rows are kept, and the same command resumes."


@dataclass
class Plan:
    source: Path
    output: Path
    form: Format
    writer: LineWriter | ParquetWriter
    settings: Callable[[], dict[str, Any]]  # What decides the answers. It may download the model.
    open_service: Callable[[], AbstractContextManager[JobService]]
    open_bar: Callable[[int, int], "tqdm[Any]"]  # Of the rows that are done, and of all.
    limit: int | None = None
    overwrite: bool = False

    def run(self) -> Summary:
        with closing(Worklist()) as worklist:
            try:
                worklist.fill(self.form.rows(), self.source)
            except sqlite3.Error as error:
                raise StorageError(f"Could not keep a copy of the input: {error}. TMPDIR chooses where.") from error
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
                raise StorageError(f"{journal} is damaged: {error}. Choose another output.") from error
            except (StorageError, Unavailable) as error:
                raise StorageError(f"{error} {hint}") from error

    def _run(self, worklist: Worklist, settings: dict[str, Any]) -> Summary:
        with closing(Journal(path_for(self.output))) as journal:
            if self.overwrite:
                journal.begin(settings, forget=True)
            else:
                resume.reconcile(journal, settings, worklist, self.source, self.output)
            with open_output(self.output, journal, worklist, self.writer, self.overwrite) as output:
                job = BatchJob(self.form, worklist, journal, output, self.limit)
                if done := job.summary.states.total():
                    log.info("%d of %d rows were finished earlier", done, done + job.wanted + job.summary.left)
                if job.wanted:
                    with self.open_service() as service:
                        job.run(service, lambda: self.open_bar(done, done + job.wanted))
                return job.finish()
