"""`reame review OUTPUT`: check a job's doubtful rows in a browser, or take corrections from a spreadsheet."""

import argparse
import logging
import signal
import threading
from contextlib import suppress
from pathlib import Path

from reame.batch.checked import CheckedRows
from reame.batch.stored_job import StoredJob
from reame.cli import exit_codes, options
from reame.errors import InvalidRequest
from reame.tables.readers import refuse_layout

log = logging.getLogger(__name__)

MOST_REWRITTEN = 10_000  # Writing more rows than this would keep Ctrl-C waiting.


def run(args: argparse.Namespace) -> int:
    if args.edited and args.port is not None:
        raise InvalidRequest("--port is for the page, and --from serves none. Give one of them.")
    job = StoredJob(args.output)
    checked, imported, has_conflicts = _import(job, args) if args.edited else (_serve(job, args), [], False)
    if args.edited or (checked.path.exists() and job.row_count <= MOST_REWRITTEN):
        from reame.review.rewrite import rewrite_output

        rewrite_output(job.output, imported)
    elif checked.path.exists():
        log.info("the next `reame batch` puts the checked rows in %s", job.output)
    if checked.by_key:
        log.info("checked rows in %s: %d", checked.path.name, len(checked.by_key))
        if job.learns:
            log.info("to learn from them, run: %s", job.next_command)
    return exit_codes.FAILED if has_conflicts else exit_codes.OK


def _import(job: StoredJob, args: argparse.Namespace) -> tuple[CheckedRows, list[Path], bool]:
    """Import an edited copy. Returns the checked rows, the files that were read, and whether any edit conflicts."""
    from reame.review.edited import HOW_TO_FORCE, EditedCopy

    checked = CheckedRows(job.output)
    with checked.locked(), job.journal() as journal:
        fitting = {key: each for key, each in checked.by_key.items() if job.schema.allows_columns(each.values)}
        copy = EditedCopy(args.edited, options.layout(args), job, journal, fitting)
        imported = copy.corrections()
        checked.save(imported.checks)
    corrected = sum(check.changed for check in imported.checks)
    print(f"{corrected} rows corrected, {len(imported.checks) - corrected} marked as right")
    for line in imported.replaced:
        log.info("%s", line)
    if not_taken := imported.conflicts + imported.passed_over:
        log.warning("cells that were not taken: %d\n%s\n%s", len(not_taken), "\n".join(not_taken), HOW_TO_FORCE)
    files = dict.fromkeys([args.edited, *(each.table.path for each in copy.item_copies)])
    return checked, list(files), bool(imported.conflicts)


def _serve(job: StoredJob, args: argparse.Namespace) -> CheckedRows:
    from reame.review.app import listen
    from reame.review.session import Session

    refuse_layout(options.layout(args), "the page, but only to --from")
    session, lock = Session(job), threading.Lock()
    server, address = listen(session, lock, args.port)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        print(address, flush=True)
        log.info("open that address to check the rows of %s. Ctrl-C stops, and loses nothing.", job.output)
        server.run()
    lock.acquire()  # For good, so that a decision which is being saved is the last.
    return session.checked
