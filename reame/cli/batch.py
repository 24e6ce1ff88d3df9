"""`reame batch MODEL INPUT -o OUTPUT`: answer every row of a file, in a job that can be stopped and resumed."""

import argparse
import logging
import os
import re
import shlex
import sys
from dataclasses import replace
from typing import Any

from tqdm import tqdm

from reame.batch.request_file import holds_requests
from reame.batch.resume import settings_of
from reame.batch.run import Answering, run_batch
from reame.batch.source import BatchOptions
from reame.cli import exit_codes, job_options, options
from reame.documents.read import is_document
from reame.engine.runtime import cache_folder
from reame.errors import InvalidRequest
from reame.jobs.files.whole_files import decode
from reame.jobs.service import open_service
from reame.models.store import find_stored
from reame.tables.readers import OTHER_BINARY, PARQUET, WORKBOOKS

log = logging.getLogger(__name__)

LOGGED_PROGRESS_SECONDS = 30


def run(args: argparse.Namespace) -> int:
    for text in (args.prompt, args.instructions, args.labels):
        decode(os.fsencode(text or ""), "The prompt")
    config = options.load_config(args)
    if str(args.input) == "-":
        if args.relearn:
            raise InvalidRequest("--relearn is for a table or a folder: a stream has no output to check.")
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
    )
    find_stored(config.model.path or args.model)  # A name that means no model is refused before any file is made.
    answering = Answering(
        lambda before: settings_of(spec, config, before),
        open_service=lambda: open_service(config, config.server.parallel, lazy=True),
        open_bar=lambda done, total: _bar(done, total, args.quiet),
    )
    summary = run_batch(batch, answering)
    summary.report(f" in {args.output}")
    if summary.failed:
        advice = f"Each has its error in {args.output}. The same command tries them again."
        log.error("rows that failed: %d. %s", summary.failed, advice)
    return exit_codes.OK if summary.is_complete else exit_codes.FAILED


def _command(args: argparse.Namespace) -> str:
    """The command that goes on with this job, for review to show. A setting that may hold a secret is left out."""
    words: list[str] = []
    for word in args.words:
        if re.match(r"(--set=)?\s*(server|arca)\.(?!parallel)", word) and "--set" in (word[:5], *words[-1:]):
            del words[len(words) - (not word.startswith("--set")) :]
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


def _bar(done: int, total: int, quiet: bool) -> "tqdm[Any]":
    seconds = 0.2 if sys.stderr.isatty() else LOGGED_PROGRESS_SECONDS
    # Rows finish in bursts, so the time left comes from the rate of the whole run.
    return tqdm(total=total, initial=done, unit="row", smoothing=0, mininterval=seconds, miniters=1, disable=quiet)
