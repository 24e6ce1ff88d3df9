"""`reame batch MODEL INPUT -o OUTPUT`: answer every row of a file, in a job that can be stopped and resumed."""

import argparse
import logging
import os
import sys
from pathlib import Path
from typing import Any

from tqdm import tqdm

from reame.batch import resume
from reame.batch.formats import Format
from reame.batch.journal import SUFFIX, path_for
from reame.batch.output import LineWriter, check_path
from reame.batch.plan import Plan
from reame.batch.prompt import WHOLE_TEXT, Prompt
from reame.batch.readers import OTHER_BINARY, PARQUET, WORKBOOKS, open_table, refuse_layout
from reame.batch.request_file import holds_requests
from reame.batch.request_format import RequestFormat
from reame.batch.row_tasks import rows_for
from reame.batch.table_format import TableFormat, added_columns
from reame.batch.writers import format_named_by, make_writer
from reame.batch.writers.parquet import ParquetWriter
from reame.cache import keys
from reame.cli import exit_codes, options, task_options
from reame.config import Config
from reame.engine.runtime import cache_folder
from reame.errors import InvalidRequest
from reame.ffi import build
from reame.models.store import resolve
from reame.service.service import open_service
from reame.service.tasks import ExtractTask, LabelTask

log = logging.getLogger(__name__)

LOGGED_PROGRESS_SECONDS = 30


def run(args: argparse.Namespace) -> int:
    for text in (args.prompt, args.system, args.labels):
        options.decode(os.fsencode(text or ""), "The prompt")
    config, fields = options.load_config(args), options.generation_fields(args, temperature=0)
    if str(args.input) == "-":
        from reame.cli import batch_stdin

        return batch_stdin.run(args, config, fields)
    if args.output is None or args.json:
        raise InvalidRequest(
            "A file's answers go to a file, so that the job can resume. Give -o OUTPUT, and no --json."
        )
    check_path(args.output, args.input, args.overwrite)
    kind = (not args.overwrite and resume.format_begun_in(args.output)) or format_named_by(args.output)
    form, writer, facts = (_requests if _is_request_file(args) else _table)(args, fields, kind)
    plan = Plan(
        args.input,
        args.output,
        form,
        writer,
        settings=lambda: _settings(args, config, fields) | facts | {resume.OUTPUT_FORMAT: kind},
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


Parts = tuple[Format, LineWriter | ParquetWriter, dict[str, Any]]


def _is_request_file(args: argparse.Namespace) -> bool:
    source = args.input
    if not source.exists():
        raise InvalidRequest(f"There is no file {source}. The input is a file, a folder, or - for stdin.")
    if not source.is_file() or source.suffix.lower() in (".csv", ".tsv", *PARQUET, *WORKBOOKS, *OTHER_BINARY):
        return False
    if not holds_requests(source, args.encoding):
        return not (_says_what_to_ask(args) or args.delimiter or args.header_line)
    if args.prompt is not None:
        raise InvalidRequest(f"--prompt is for tables. Each line of {source} holds its own messages.")
    return True


def _says_what_to_ask(args: argparse.Namespace) -> bool:
    return args.prompt is not None or bool(args.system or args.schema or task_options.given(args))


def _requests(args: argparse.Namespace, fields: dict[str, Any], kind: str) -> Parts:
    refuse_layout(options.layout(args), args.input)
    if args.output.suffix.lower() in (".csv", *PARQUET):
        log.warning("%s will hold JSONL, as OpenAI's batch output does", args.output)
    defaults = task_options.request_defaults(args, args.encoding)
    form = RequestFormat(args.input, args.encoding, fields | defaults, options.system_messages(args))
    return form, form, {f"--{name}": value for name, value in defaults.items()}


def _table(args: argparse.Namespace, fields: dict[str, Any], kind: str) -> Parts:
    if not _says_what_to_ask(args):
        raise InvalidRequest('A table needs a prompt that names its columns, as in --prompt "Summarise: {text}".')
    prompt = Prompt(WHOLE_TEXT if args.prompt is None else args.prompt)
    output = args.output.resolve()

    def is_output(path: Path) -> bool:
        return SUFFIX in path.suffix or path_for(path).exists() or path.resolve() == output

    table = open_table(args.input, prompt.wanted, options.layout(args), is_output)
    task = task_options.task_of(args, fields, prompt.source, args.encoding)
    rows = rows_for(task, fields, options.system_messages(args))
    writer = make_writer(kind, args.output, table, added_columns(rows, table.columns))
    return TableFormat(table, prompt, rows, writer), writer, _task_settings(args, task)


def _task_settings(args: argparse.Namespace, task: LabelTask | ExtractTask | None) -> dict[str, Any]:
    flags = {f"--{name.replace('_', '-')}": getattr(args, name) or None for name in task_options.ALL}
    examples = [(example.text, example.answer) for example in task.examples] if task else []
    return flags | {
        "--labels": list(map(list, task.labels.items())) if isinstance(task, LabelTask) else None,
        "--examples": keys.digest(examples).hex() if examples else None,
        "--label-column": None,
        "--confidence": (isinstance(task, ExtractTask) and task.confidence) or None,
    }


def _settings(args: argparse.Namespace, config: Config, fields: dict[str, Any]) -> dict[str, Any]:
    """What decides the answers, by the names that the user knows."""
    template, model = config.model.chat_template, resolve(config.model.path or args.model, on_download=build.start)
    embeds = args.shortcut or args.nearest or (args.examples and not args.schema)
    return {
        "the model": keys.model_digest(model, cache_folder(config)).hex(),
        "embeddings.model": Path(config.embeddings.model).name if embeds else None,
        "model.chat_template": template and options.read_text(Path(template)),
        "model.schema_in_prompt": config.model.schema_in_prompt,
        "--system": args.system,
        # A digest, because the order of a schema's fields counts.
        "--schema": args.schema and keys.digest(fields["response_format"]).hex(),
        "--temp": fields["temperature"],
        "--seed": args.seed,
        "--best-of": args.best_of,
        "--vote-on": args.vote_on,
        "--reasoning": args.reasoning,
        resume.TOKEN_LIMIT: args.max_tokens,
    }


def _bar(done: int, total: int, quiet: bool) -> "tqdm[Any]":
    seconds = 0.2 if sys.stderr.isatty() else LOGGED_PROGRESS_SECONDS
    # Rows finish in bursts, so the time left comes from the rate of the whole run.
    return tqdm(total=total, initial=done, unit="row", smoothing=0, mininterval=seconds, miniters=1, disable=quiet)
