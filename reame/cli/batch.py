"""`reame batch MODEL INPUT -o OUTPUT`: answer every row of a file, in a job that can be stopped and resumed."""

import argparse
import logging
import os
import re
import shlex
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from reame.batch.request_file import holds_requests
from reame.batch.resume import settings_of
from reame.batch.run import Answering, run_batch
from reame.batch.source import BatchOptions
from reame.batch.summary import Summary
from reame.cache.folder import cache_folder
from reame.cli import exit_codes, job_options, options
from reame.documents.read import is_document
from reame.errors import InvalidRequest
from reame.jobs.files.whole_files import decode
from reame.jobs.service import open_service
from reame.models.store import find_stored
from reame.tables.readers import OTHER_BINARY, PARQUET, WORKBOOKS

log = logging.getLogger(__name__)

LOGGED_PROGRESS_SECONDS = 30
WATCHED_BAR_DELAY_SECONDS = 5  # A file or two that arrive get no bar.
_SECRET_SETTING = re.compile(r"(--set=)?\s*(server|arca)\.(?!parallel)")


def run(args: argparse.Namespace) -> int:
    for text in (args.prompt, args.instructions, args.labels):
        decode(os.fsencode(text or ""), "The prompt")
    config = options.load_config(args)
    if str(args.input) == "-":
        if args.relearn:
            raise InvalidRequest("--relearn is for a table or a folder: a stream has no output to check.")
        if args.watch:
            raise InvalidRequest("--watch is for a folder. Lines of stdin are answered as they come without it.")
        from reame.cli import batch_stdin

        return batch_stdin.run(args, config)
    if args.output is None or args.json:
        raise InvalidRequest(
            "A file's answers go to a file, so that the job can resume. Give -o OUTPUT, and no --json."
        )
    has_requests = _is_request_file(args)
    spec = job_options.spec_of(args, config, has_requests)
    if not (has_requests or job_options.says_what_to_ask(args)):
        raise InvalidRequest('A table needs a prompt that names its columns, as in --prompt "Summarise: {text}".')
    batch = BatchOptions(
        args.input,
        args.output,
        spec,
        replace(options.layout(args), follow_links=spec.follow_links, cache=cache_folder(config)),
        _command(args),
        has_requests,
        limit=args.limit,
        overwrite=args.overwrite,
        relearn=args.relearn,
        watch=args.watch,
    )
    find_stored(config.model.path or args.model)  # A name that means no model is refused before any file is made.
    answering = Answering(
        lambda before: settings_of(spec, config, before),
        open_service=lambda: open_service(config, config.server.parallel, lazy=True),
        open_bar=lambda done, total: _bar(done, total, args),
    )
    if args.watch:
        return _watch(batch, answering)
    summary = run_batch(batch, answering)
    _report(summary, args.output)
    return exit_codes.OK if summary.is_complete else exit_codes.FAILED


class _Terminated(BaseException):
    """SIGTERM, which is how a service manager stops a job that watches."""


def _watch(batch: BatchOptions, answering: Answering) -> int:
    from reame.batch.watch import watch

    def terminate(number: int, frame: object) -> None:
        raise _Terminated

    signal.signal(signal.SIGTERM, terminate)
    with suppress(_Terminated):
        watch(batch, answering, lambda summary: _report(summary, batch.output))
    return exit_codes.OK


def _report(summary: Summary, output: Path) -> None:
    summary.report(f" in {output}")
    if summary.failed:
        log.error(
            "rows that failed: %d. Each has its error in %s. The same command tries them again.", summary.failed, output
        )


def _command(args: argparse.Namespace) -> str:
    """The command that goes on with this job, for review to show. A setting that may hold a secret is left out."""
    words: list[str] = []
    for word in args.words:
        if _SECRET_SETTING.match(word) and word.startswith("--set="):
            continue
        if _SECRET_SETTING.match(word) and words[-1:] == ["--set"]:
            words.pop()
        elif word not in ("--overwrite", "--relearn"):
            words.append(word)
    return shlex.join(["reame", *words])


def _is_request_file(args: argparse.Namespace) -> bool:
    source = args.input
    if not source.exists():
        raise InvalidRequest(f"There is no file {source}. The input is a file, a folder, or - for stdin.")
    if is_document(source):
        return False
    if not source.is_file() or source.suffix.lower() in (".csv", ".tsv", *PARQUET, *WORKBOOKS, *OTHER_BINARY):
        return False
    if not holds_requests(source, args.encoding):
        return not (job_options.says_what_to_ask(args) or args.delimiter or args.header_line)
    if args.prompt is not None:
        raise InvalidRequest(f"--prompt is for tables. Each line of {source} holds its own messages.")
    return True


def _bar(done: int, total: int, args: argparse.Namespace) -> "tqdm[Any]":
    seconds = 0.2 if sys.stderr.isatty() else LOGGED_PROGRESS_SECONDS
    delay = WATCHED_BAR_DELAY_SECONDS if args.watch else 0
    # Rows finish in bursts, so the time left comes from the rate of the whole run.
    return tqdm(
        total=total,
        initial=done,
        unit="row",
        smoothing=0,
        mininterval=seconds,
        miniters=1,
        delay=delay,
        disable=args.quiet,
    )
