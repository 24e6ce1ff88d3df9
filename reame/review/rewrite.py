"""Put the checked rows in the output, with no model."""

import filecmp
import logging
from pathlib import Path

from reame.batch import resume
from reame.batch.output import Edited, keep_edited, open_output, release
from reame.batch.stored_job import StoredJob
from reame.batch.table_run import TableRun
from reame.batch.worklist import filled_worklist
from reame.errors import Conflict, ReameError

log = logging.getLogger(__name__)


def rewrite_output(output: Path, imported: Path | None = None) -> None:
    """The checks are safe already, so a failure is only a warning. `imported` is a table whose edits are among them."""
    try:
        job = StoredJob(output)
        if imported and output.exists() and filecmp.cmp(output, imported, shallow=False):
            _give_up(job, keep_copy=output.samefile(imported))
        _rewrite(job)
    except Edited:
        log.warning("%s has edits of its own, so it is left alone. Import them with --from %s", output, output)
    except (ReameError, OSError) as error:
        log.warning("the checked rows are saved, and the next `reame batch` will put them in %s. %s", output, error)
    else:
        log.info("%s shows the checked rows", output)


def _give_up(job: StoredJob, keep_copy: bool) -> None:
    """An output that was edited in place may hold more than corrections, such as notes in a new column."""
    output = job.output
    if keep_copy:
        log.info("the file as you edited it is kept as %s", keep_edited(output))
    with job.journal() as journal:
        release(output, journal, is_whole=job.description.kind in ("xlsx", "parquet"))


def _rewrite(job: StoredJob) -> None:
    output, stored = job.output, job.description
    source = stored.source_beside(output)
    run = TableRun(stored.spec, source, stored.reading(), output, stored.kind, stored.command, stored.learnt)
    with filled_worklist(run.form.rows(), source) as worklist, job.journal() as journal:
        settings = journal.settings()
        if objection := resume.objection(journal, settings | run.form.facts, worklist, source):
            raise Conflict(f"It cannot be written now: {objection}.")
        with open_output(output, journal, worklist, run.writer, overwrite=False) as file:
            journal.upgrade()
            run.begin(journal, settings, worklist, forget=False)
            file.finish()
