"""Put the checked rows in the output, with no model."""

import filecmp
import logging
from collections.abc import Sequence
from pathlib import Path

from reame.batch.ownership import Busy, Edited, keep_edited, only_writer, release
from reame.batch.run import BatchRun
from reame.batch.source import BatchOptions
from reame.batch.stored_job import StoredJob
from reame.errors import ReameError
from reame.tables.writers.item_tables import file_beside

log = logging.getLogger(__name__)


def rewrite_output(output: Path, imported: Sequence[Path] = ()) -> None:
    """Write the output again with the checked rows, which hold the edits of the `imported` tables.

    The checks are saved already, so a failure is only a warning.
    """
    try:
        job = StoredJob(output)
        for path in output, *(file_beside(output, field) for field in job.schema.lists):
            if path.exists() and any(filecmp.cmp(path, each, shallow=False) for each in imported):
                _give_up(job, path, keep_copy=any(map(path.samefile, imported)))
        stored = job.description
        options = BatchOptions(stored.source_beside(output), output, stored.spec, stored.reading(), stored.command)
        with only_writer(output):
            BatchRun(options, answering=None).run()
    except Busy:
        log.info(
            "a job is writing %s. It shows the checked rows at once with --watch, or else at its next run.",
            output,
        )
    except Edited as edited:
        log.warning(
            "%s has edits of its own, so it is left alone. Import them with --from %s", edited.path, edited.path
        )
    except (ReameError, OSError) as error:
        log.warning("the checked rows are saved, and the next `reame batch` will put them in %s. %s", output, error)
    else:
        log.info("%s shows the checked rows", output)


def _give_up(job: StoredJob, path: Path, keep_copy: bool) -> None:
    """Let an output that was edited in place be written over. A copy may be kept, since it can hold notes too."""
    if keep_copy:
        log.info("the file as you edited it is kept as %s", keep_edited(path))
    with job.journal() as journal:
        release(path, journal, is_whole=path != job.output or job.description.kind in ("xlsx", "parquet"))
