"""`reame batch MODEL INPUT -o OUTPUT`: answer every row of a file, in a job that can be stopped and resumed."""

import argparse
import logging
import os
import re
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from reame.batch import resume
from reame.batch.formats import Format
from reame.batch.output import AnyWriter, check_path
from reame.batch.plan import Plan
from reame.batch.readers import OTHER_BINARY, PARQUET, WORKBOOKS, refuse_layout
from reame.batch.request_file import holds_requests
from reame.batch.request_format import RequestFormat
from reame.batch.resume import Begun, begun
from reame.batch.settings import settings_of
from reame.batch.table_run import TableRun
from reame.batch.whole_files import decode
from reame.batch.writers import format_named_by
from reame.cli import exit_codes, job_options, options
from reame.config import Config
from reame.documents.read import is_document
from reame.engine.runtime import cache_folder
from reame.errors import InvalidRequest
from reame.ffi import build
from reame.jobs.service import open_service
from reame.jobs.spec import JobSpec
from reame.models.store import resolve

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
    check_path(args.output, args.input, args.overwrite)
    try:
        summary = _plan(args, config, Begun() if args.overwrite else begun(args.output)).run()
    except resume.StartsOver:
        summary = _plan(args, config, Begun()).run()
    summary.report(f" in {args.output}")
    if summary.failed:
        advice = f"Each has its error in {args.output}. The same command tries them again."
        log.error("rows that failed: %d. %s", summary.failed, advice)
    return exit_codes.FAILED if summary.failed else exit_codes.OK


def _plan(args: argparse.Namespace, config: Config, earlier: Begun) -> Plan:
    has_requests = _is_request_file(args)
    spec = job_options.spec_of(args, config, has_requests, earlier.edition)
    for path in (args.input, args.output) if spec.docs else ():
        if path.resolve().is_relative_to(Path(spec.docs or "").resolve()):
            raise InvalidRequest(
                f"{path} is inside --docs, so it would be read as one of the documents. Move it out of that folder."
            )
    kind = earlier.kind or format_named_by(args.output)
    if kind == "csv" and args.output.suffix.lower() == ".json" and not has_requests:
        log.warning("%s will hold CSV. For JSON, name the output .jsonl.", args.output)
    parts: tuple[Format, AnyWriter]
    if has_requests:
        table, parts = None, (requests := _requests(args, spec), requests)
    else:
        if not job_options.says_what_to_ask(args):
            raise InvalidRequest('A table needs a prompt that names its columns, as in --prompt "Summarise: {text}".')
        layout = replace(options.layout(args), edition=earlier.edition, cache=cache_folder(config))
        table = TableRun(spec, args.input, layout, args.output, kind, _command(args), earlier.learnt, args.relearn)
        parts = table.form, table.writer

    def settings() -> dict[str, Any]:
        model = resolve(config.model.path or args.model, on_download=build.start)
        return settings_of(spec, config, model) | {resume.OUTPUT_FORMAT: kind, resume.BEGUN_IN: spec.edition}

    return Plan(
        args.input,
        args.output,
        parts[0],
        parts[1],
        settings,
        open_service=lambda: open_service(config, config.server.parallel),
        open_bar=lambda done, total: _bar(done, total, args.quiet),
        limit=args.limit,
        overwrite=args.overwrite,
        table=table,
        inherits=earlier != Begun(earlier.kind),
    )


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


def _requests(args: argparse.Namespace, spec: JobSpec) -> RequestFormat:
    if args.relearn:
        raise InvalidRequest("--relearn is for a table or a folder, and not for a file of requests.")
    refuse_layout(options.layout(args), args.input)
    if args.output.suffix.lower() == ".xlsx":
        raise InvalidRequest(
            "The answers to a file of requests are JSONL, which no sheet holds. Name the output .jsonl."
        )
    if args.output.suffix.lower() in (".csv", *PARQUET):
        log.warning("%s will hold JSONL, as OpenAI's batch output does", args.output)
    defaults = job_options.request_defaults(spec)
    form = RequestFormat(args.input, args.encoding, spec.chat_fields() | defaults, spec.system_messages)
    form.facts |= {f"--{key}": list(value) if key == "quote" else value for key, value in defaults.items()}
    return form


def _bar(done: int, total: int, quiet: bool) -> "tqdm[Any]":
    seconds = 0.2 if sys.stderr.isatty() else LOGGED_PROGRESS_SECONDS
    # Rows finish in bursts, so the time left comes from the rate of the whole run.
    return tqdm(total=total, initial=done, unit="row", smoothing=0, mininterval=seconds, miniters=1, disable=quiet)
