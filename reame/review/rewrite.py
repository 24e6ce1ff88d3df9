"""Put the checked rows in the output, with no model."""

import filecmp
import logging
from pathlib import Path

from reame.batch.output import Busy, Edited, keep_edited, only_writer, release
from reame.batch.run import BatchRun
from reame.batch.source import BatchOptions
from reame.batch.stored_job import StoredJob
from reame.errors import ReameError

log = logging.getLogger(__name__)


def rewrite_output(output: Path, imported: Path | None = None) -> None:
    """The checks are safe already, so a failure is only a warning. `imported` is a table whose edits are among them."""
    try:
        job = StoredJob(output)
        if imported and output.exists() and filecmp.cmp(output, imported, shallow=False):
            _give_up(job, keep_copy=output.samefile(imported))
        stored = job.description
        options = BatchOptions(stored.source_beside(output), output, stored.spec, stored.reading(), stored.command)
        with only_writer(output):
            BatchRun(options, answering=None).run()
    except Busy:
        log.info(
            "a job is writing %s. It shows the checked rows at once with --watch, or else at its next run.",
            output,
        )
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
