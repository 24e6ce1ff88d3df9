"""`reame batch MODEL INPUT -o OUTPUT`: answer every row of a file, in a job that can be stopped and resumed."""

import argparse
import logging
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from reame.batch import resume
from reame.batch.columns import Columns
from reame.batch.formats import Format
from reame.batch.journal import SUFFIX, path_for
from reame.batch.output import LineWriter, check_path
from reame.batch.plan import Plan
from reame.batch.readers import OTHER_BINARY, PARQUET, WORKBOOKS, open_table, refuse_layout
from reame.batch.readers.table import Layout
from reame.batch.request_file import holds_requests
from reame.batch.request_format import RequestFormat
from reame.batch.settings import settings_of
from reame.batch.table_format import TableFormat, added_columns
from reame.batch.whole_files import decode
from reame.batch.writers import format_named_by, make_writer
from reame.batch.writers.parquet import ParquetWriter
from reame.cli import exit_codes, job_options, options
from reame.documents.read import is_document
from reame.engine.runtime import cache_folder
from reame.errors import InvalidRequest
from reame.ffi import build
from reame.jobs.checks import checked
from reame.jobs.prompt import Prompt
from reame.jobs.service import open_service
from reame.jobs.spec import EDITION, JobSpec
from reame.models.store import resolve

log = logging.getLogger(__name__)

LOGGED_PROGRESS_SECONDS = 30


def run(args: argparse.Namespace) -> int:
    for text in (args.prompt, args.instructions, args.labels):
        decode(os.fsencode(text or ""), "The prompt")
    config = options.load_config(args)
    if str(args.input) == "-":
        from reame.cli import batch_stdin

        return batch_stdin.run(args, config)
    if args.output is None or args.json:
        raise InvalidRequest(
            "A file's answers go to a file, so that the job can resume. Give -o OUTPUT, and no --json."
        )
    check_path(args.output, args.input, args.overwrite)
    begun = None if args.overwrite else resume.begun_with(args.output)
    kind, edition = begun or (format_named_by(args.output), EDITION)
    has_requests = _is_request_file(args)
    spec = job_options.spec_of(args, config, has_requests).but(edition=edition)
    layout = replace(options.layout(args), edition=edition, cache=cache_folder(config))
    form, writer = (_requests if has_requests else _table)(args, spec, kind, layout)

    def settings() -> dict[str, Any]:
        model = resolve(config.model.path or args.model, on_download=build.start)
        return settings_of(spec, config, model) | {resume.OUTPUT_FORMAT: kind, resume.EDITION: edition}

    plan = Plan(
        args.input,
        args.output,
        form,
        writer,
        settings,
        open_service=lambda: open_service(config, config.server.parallel),
        open_bar=lambda done, total: _bar(done, total, args.quiet),
        limit=args.limit,
        overwrite=args.overwrite,
    )
    summary = plan.run()
    summary.report(f" in {args.output}")
    if summary.failed:
        advice = f"Each has its error in {args.output}. The same command tries them again."
        log.error("rows that failed: %d. %s", summary.failed, advice)
    return exit_codes.FAILED if summary.failed else exit_codes.OK


Parts = tuple[Format, LineWriter | ParquetWriter]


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


def _requests(args: argparse.Namespace, spec: JobSpec, kind: str, layout: Layout) -> Parts:
    refuse_layout(layout, args.input)
    if args.output.suffix.lower() in (".csv", *PARQUET):
        log.warning("%s will hold JSONL, as OpenAI's batch output does", args.output)
    defaults = job_options.request_defaults(spec)
    form = RequestFormat(args.input, args.encoding, spec.chat_fields() | defaults, spec.system_messages)
    form.facts |= {f"--{key}": list(value) if key == "quote" else value for key, value in defaults.items()}
    return form, form


def _table(args: argparse.Namespace, spec: JobSpec, kind: str, layout: Layout) -> Parts:
    if not job_options.says_what_to_ask(args):
        raise InvalidRequest('A table needs a prompt that names its columns, as in --prompt "Summarise: {text}".')
    spec, output = checked(spec), args.output.resolve()

    def is_output(path: Path) -> bool:
        return SUFFIX in path.suffix or path_for(path).exists() or path.resolve() == output

    table = open_table(args.input, Prompt(spec.prompt).wanted, layout, is_output)
    writer = make_writer(kind, args.output, table, added_columns(Columns(spec), table.columns))
    return TableFormat(table, spec, writer), writer


def _bar(done: int, total: int, quiet: bool) -> "tqdm[Any]":
    seconds = 0.2 if sys.stderr.isatty() else LOGGED_PROGRESS_SECONDS
    # Rows finish in bursts, so the time left comes from the rate of the whole run.
    return tqdm(total=total, initial=done, unit="row", smoothing=0, mininterval=seconds, miniters=1, disable=quiet)
