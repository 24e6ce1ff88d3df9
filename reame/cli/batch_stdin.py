"""`reame batch MODEL -`: answer each line of stdin, in order, as the lines come."""

import argparse
import io
import logging
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

import msgspec

from reame.batch.answer_form import AnswerForm
from reame.batch.columns import Columns
from reame.batch.journal import path_for
from reame.batch.output import check_path
from reame.batch.readers import refuse_layout
from reame.batch.readers.table import Record
from reame.batch.results import Results
from reame.batch.stream import Emit, LineTable, answer_lines
from reame.batch.table_format import added_columns, fit_and_report
from reame.batch.writers import format_named_by, make_writer
from reame.batch.writers.json_lines import JsonlWriter
from reame.batch.writers.parquet import ParquetWriter
from reame.batch.writers.workbook import WorkbookWriter
from reame.cli import exit_codes, job_options, options
from reame.cli.printer import write
from reame.config import Config
from reame.errors import Conflict
from reame.jobs.checks import checked
from reame.jobs.prompt import Prompt
from reame.jobs.service import open_service

log = logging.getLogger(__name__)


def run(args: argparse.Namespace, config: Config) -> int:
    refuse_layout(options.layout(args), "stdin")
    spec = checked(job_options.spec_of(args, config))
    # Not through stdin's buffer, whose lock Python needs at exit, when the reader may still be waiting for a line.
    unbuffered = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    lines = io.TextIOWrapper(unbuffered, args.encoding, "surrogateescape", newline="\n")
    table = LineTable(lines, Prompt(spec.prompt).wanted, args.encoding)
    columns = Columns(spec)
    added, results = added_columns(columns, table.columns), Results(AnswerForm(spec), columns.held)
    to_file = args.output is not None and str(args.output) != "-"
    with (
        _to_file(args, table, added, results) if to_file else _to_stdout(args, table, added) as emit,
        open_service(config, config.server.parallel) as service,
    ):
        summary = answer_lines(fit_and_report(service, spec), islice(table.records(), args.limit), table, emit)
    summary.report(f" in {args.output}" * to_file)
    return exit_codes.FAILED if summary.failed else exit_codes.OK


@contextmanager
def _to_stdout(args: argparse.Namespace, table: LineTable, added: list[str]) -> Iterator[Emit]:
    writer = JsonlWriter(table, added)
    yield lambda record, line, result: write(
        sys.stdout, writer.render(writer.copy(record), result) if args.json else f"{line}\n"
    )


@contextmanager
def _to_file(args: argparse.Namespace, table: LineTable, added: list[str], results: Results) -> Iterator[Emit]:
    path = args.output
    writer = make_writer("jsonl" if args.json else format_named_by(path), path, table, added, results)
    if path_for(path).exists():
        raise Conflict(f"{path} belongs to a job on a file, whose journal is beside it. Choose another output.")
    check_path(path, args.input, args.overwrite)
    if not isinstance(writer, ParquetWriter | WorkbookWriter):
        with path.open("w", encoding="utf-8", newline="", buffering=1) as file:
            file.write(writer.heading)
            yield lambda record, line, result: print(writer.render(writer.copy(record), result), end="", file=file)
        return
    with tempfile.TemporaryFile() as kept, path.open("wb") as whole:

        def keep(record: Record, line: str, result: str | None) -> None:
            kept.write(msgspec.json.encode([writer.copy(record), result]) + b"\n")

        def rows() -> Iterator[tuple[str, str | None]]:
            kept.seek(0)
            return (tuple(msgspec.json.decode(line)) for line in kept)

        try:
            yield keep
        finally:
            if isinstance(writer, ParquetWriter):
                writer.write(whole, rows)
            else:
                writer.write(whole, ((text, each, results.confidence(each or "[]"), None) for text, each in rows()))
