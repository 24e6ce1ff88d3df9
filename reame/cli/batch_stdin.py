"""`reame batch MODEL -`: answer each line of stdin, in order, as the lines come."""

import argparse
import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from reame.batch.columns import Columns, wanted_columns, with_free_names
from reame.batch.ownership import check_path
from reame.batch.stream import Emit, LineTable, answer_lines, to_file
from reame.cli import exit_codes, job_options, options
from reame.cli.printer import write
from reame.config import Config
from reame.jobs.checks import checked
from reame.jobs.fit import fit_and_report
from reame.jobs.prompt import Prompt
from reame.jobs.service import open_service
from reame.jobs.spec import schema_of
from reame.tables.readers import refuse_layout
from reame.tables.readers.table import Record
from reame.tables.writers import format_named_by, make_writer
from reame.tables.writers.json_lines import JsonlWriter

log = logging.getLogger(__name__)


def run(args: argparse.Namespace, config: Config) -> int:
    refuse_layout(options.layout(args), "stdin")
    spec = checked(job_options.spec_of(args, config))
    # Not through stdin's buffer, whose lock Python needs at exit, when the reader may still be waiting for a line.
    unbuffered = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    lines = io.TextIOWrapper(unbuffered, args.encoding, "surrogateescape", newline="\n")
    table = LineTable(lines, Prompt(spec.prompt).wanted, args.encoding)
    schema = schema_of(spec)
    columns = Columns(with_free_names(wanted_columns(spec, schema), table.columns), schema)
    path = None if str(args.output) == "-" else args.output
    output = _to_stdout(args, table, columns)
    if path:
        writer = make_writer("jsonl" if args.json else format_named_by(path), path, table, columns.for_writer)
        check_path(path, args.input, args.overwrite)
        output = to_file(path, writer, columns)
    with output as emit, open_service(config, config.server.parallel, lazy=True) as service:
        records = islice(table.records(), args.limit)
        summary = answer_lines(fit_and_report(service, spec), records, table, columns, emit)
    summary.report(f" in {path}" if path else "")
    return exit_codes.OK if summary.is_complete else exit_codes.FAILED


@contextmanager
def _to_stdout(args: argparse.Namespace, table: LineTable, columns: Columns) -> Iterator[Emit]:
    writer = JsonlWriter(table, columns.names)

    def emit(record: Record, line: str, result: str | None) -> None:
        write(sys.stdout, writer.render(columns.output_row(writer.copy(record), result)) if args.json else f"{line}\n")

    yield emit
