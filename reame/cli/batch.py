"""`reame batch MODEL INPUT -o OUTPUT`: answer every row of a file, in a job that can be stopped and resumed."""

import argparse
import logging
import os
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from tqdm import tqdm

from reame.batch import resume
from reame.batch.csv_format import CsvFormat
from reame.batch.formats import Format
from reame.batch.job import BatchJob
from reame.batch.journal import Journal, State, path_for
from reame.batch.jsonl_format import JsonlFormat
from reame.batch.output import check_path, open_output
from reame.batch.worklist import Worklist
from reame.cache import keys
from reame.cli import exit_codes, options
from reame.config import Config
from reame.engine.runtime import cache_folder
from reame.errors import InvalidRequest, StorageError, Unavailable
from reame.models.store import resolve
from reame.service.service import open_service

log = logging.getLogger(__name__)

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
RESUME_HINT = "Finished rows are kept, and the same command resumes."
LOGGED_PROGRESS_SECONDS = 30


def run(args: argparse.Namespace) -> int:
    for text in (args.prompt, args.system):
        options.decode(os.fsencode(text or ""), "The prompt")
    config, fields = options.load_config(args), options.generation_fields(args, temperature=0)
    form = _format(args, fields)
    check_path(args.output, args.input)
    with closing(Worklist()) as worklist:
        try:
            worklist.fill(form.rows(), args.input)
        except sqlite3.Error as error:
            raise StorageError(f"Could not keep a copy of the input: {error}. TMPDIR chooses where.") from error
        settings = _settings(args, config, fields) | form.facts
        try:
            return _report(_run_job(args, config, form, worklist, settings), args.output)
        except KeyboardInterrupt:
            log.warning("stopped. %s", RESUME_HINT)
            raise
        except sqlite3.OperationalError as error:
            raise StorageError(f"Could not write {path_for(args.output)}: {error}. {RESUME_HINT}") from error
        except sqlite3.DatabaseError as error:
            raise StorageError(f"{path_for(args.output)} is damaged: {error}. Choose another output.") from error
        except (StorageError, Unavailable) as error:
            raise StorageError(f"{error} {RESUME_HINT}") from error


def _format(args: argparse.Namespace, fields: dict[str, Any]) -> Format:
    source, opening = args.input, options.opening_messages(args)
    if not source.is_file():
        raise InvalidRequest(f"There is no file {source}. The input must be a file, so that the job can resume.")
    for path in (source, args.output):
        if path.suffix.lower() in WORKBOOKS:
            raise InvalidRequest(f"{path} names a workbook. Reame reads and writes sheets as CSV.")
    if args.prompt is not None:
        if source.suffix.lower() in (".jsonl", ".ndjson", ".json"):
            raise InvalidRequest(f"--prompt is for CSV. Each line of {source} holds its own messages.")
        return CsvFormat(args, fields, opening)
    if source.suffix.lower() in (".csv", ".tsv") or args.delimiter or args.header_line:
        raise InvalidRequest('A table needs a prompt that names its columns, as in --prompt "Summarise: {text}".')
    return JsonlFormat(source, args.encoding, fields, opening)


def _settings(args: argparse.Namespace, config: Config, fields: dict[str, Any]) -> dict[str, Any]:
    """What decides the answers, by the names that the user knows."""
    template = config.model.chat_template
    return {
        "the model": keys.model_digest(resolve(config.model.path or args.model), cache_folder(config)).hex(),
        "model.chat_template": template and options.read_text(Path(template)),
        "model.schema_in_prompt": config.model.schema_in_prompt,
        "--system": args.system,
        # A digest, because the order of a schema's fields counts.
        "--schema": args.schema and keys.digest(fields["response_format"]).hex(),
        "--temp": fields["temperature"],
        "--seed": args.seed,
        "--best-of": args.best_of,
        "--vote-on": args.vote_on,
        resume.TOKEN_LIMIT: args.max_tokens,
    }


def _run_job(
    args: argparse.Namespace, config: Config, form: Format, worklist: Worklist, settings: dict[str, Any]
) -> Counter[State | None]:
    with closing(Journal(path_for(args.output))) as journal:
        resume.reconcile(journal, settings, worklist, args.input, args.output)
        with open_output(args.output, journal, worklist, form) as output:
            output.check_ownership()
            job = BatchJob(form, worklist, journal, output, args.limit)
            tally = job.tally()
            total, done = tally.total(), tally[State.ANSWERED] + tally[State.CUT_OFF]
            if done:
                log.info("%d of %d rows were finished earlier", done, total)
            if done < total:
                with open_service(config, config.server.parallel) as service, _bar(done, total, args.quiet) as bar:
                    job.run(service, bar)
            output.finish()
            return job.tally()


def _bar(done: int, total: int, quiet: bool) -> "tqdm[Any]":
    seconds = 0.2 if sys.stderr.isatty() else LOGGED_PROGRESS_SECONDS
    # Rows finish in bursts, so the time left comes from the rate of the whole run.
    return tqdm(total=total, initial=done, unit="row", smoothing=0, mininterval=seconds, miniters=1, disable=quiet)


def _report(tally: Counter[State | None], output: Path) -> int:
    failed, cut_off = tally[State.FAILED], tally[State.CUT_OFF]
    log.info("%d of %d rows are answered in %s", tally.total() - failed, tally.total(), output)
    if cut_off:
        log.warning("answers cut off at the token limit: %d. A higher --max-tokens runs those rows again.", cut_off)
    if failed:
        log.error("rows that failed: %d. Each has its error in %s. The same command tries them again.", failed, output)
    return exit_codes.FAILED if failed else exit_codes.OK
