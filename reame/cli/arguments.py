"""The command line's grammar."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from reame import __version__
from reame.cli.job_flags import add_job_flags, encoding, positive

MODEL_HELP = "a name from `reame list`, hf.co/ORG/REPO[:QUANT], or the path of a GGUF file"
USAGE = """reame COMMAND [options]
       reame --config FILE --serve
       reame --config FILE --prompt TEXT [options]"""

Parser = argparse.ArgumentParser


def _add_settings(parser: Parser) -> None:
    group = parser.add_argument_group("settings")
    group.add_argument("--config", type=Path, metavar="FILE", help="a YAML config")
    group.add_argument("--cache-dir", metavar="DIR", help="where to keep what is learnt and stored")
    group.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="override a config key")
    group.add_argument("-q", "--quiet", action="store_true", help="log only warnings and errors")


def _add_run(parser: Parser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("text", nargs="?", metavar="PROMPT", help="answer this and exit; piped input goes before it")
    parser.add_argument("--prompt", dest="question", metavar="TEXT", help="the same as PROMPT")
    parser.add_argument("--file", type=Path, help="a document, such as a PDF or a scan, in place of piped text")
    parser.add_argument("--encoding", type=encoding, metavar="NAME", help="of a text --file (default: utf-8)")
    parser.add_argument("--json", action="store_true", help="print the answer, its usage and any tally as JSON")
    parser.add_argument("--min-consensus", type=positive, metavar="K", help="exit with 3 if fewer candidates agree")
    add_job_flags(parser, without=("prompt",))
    group = parser.add_argument_group("the server")
    group.add_argument("--serve", action="store_true", help="serve the OpenAI API")
    group.add_argument("--host", metavar="H", help="default: 127.0.0.1")
    group.add_argument("--port", metavar="P", help="default: 8080")


def _add_pull(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)


def _add_warm(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a document, or a .json body of /v1/warm")
    parser.add_argument("--system", metavar="TEXT", help="the system prompt that the documents will be asked under")


def delimiter(text: str) -> str:
    character = "\t" if text in ("tab", "\\t") else text
    if len(character) != 1 or character in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one character that can part cells, or the word tab")
    return character


def _add_layout(parser: Parser) -> None:
    group = parser.add_argument_group("reading the table")
    group.add_argument("--encoding", type=encoding, default="utf-8", metavar="NAME", help="default: utf-8")
    group.add_argument("--delimiter", type=delimiter, metavar="C", help="default: the header's , ; | or tab")
    group.add_argument("--header-line", type=positive, metavar="N", help="default: the row that names the columns")
    group.add_argument("--sheet", metavar="NAME", help="default: a workbook's first sheet that has the columns")


def _add_score(parser: Parser) -> None:
    parser.add_argument("output", type=Path, metavar="OUTPUT", help="a table that `reame batch` wrote")
    truth = "the column of right labels; FIELD=COLUMN scores a schema's field, and may be repeated"
    parser.add_argument("--truth", action="append", default=[], metavar="[FIELD=]COLUMN", help=truth)
    parser.add_argument("--truth-prefix", metavar="TEXT", help="score each FIELD that has a column such as true_FIELD")
    parser.add_argument("--truth-file", type=Path, metavar="FILE", help="take the right answers from this table")
    parser.add_argument("--key", metavar="COLUMN", help="names a row in both tables (default: path)")
    parser.add_argument("--details", action="store_true", help="add each label's figures, confusions and thresholds")
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")
    _add_layout(parser)


def port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port, which is a number up to 65535")
    return int(text)


def _add_review(parser: Parser) -> None:
    parser.add_argument("output", type=Path, metavar="OUTPUT", help="a table that `reame batch` wrote")
    parser.add_argument("--port", type=port, metavar="N", help="of the page (default: 8765, or any that is free)")
    edited = "take the corrections from this copy of the output, and serve no page"
    parser.add_argument("--from", dest="edited", type=Path, metavar="EDITED", help=edited)
    _add_layout(parser)


def _add_batch(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    inputs = "CSV, JSONL, .xlsx, Parquet, a folder of documents, OpenAI's batch format, or - for lines on stdin"
    parser.add_argument("input", type=Path, metavar="INPUT", help=inputs)
    parser.add_argument("-o", "--output", type=Path, help="the .csv, .xlsx, .jsonl or .parquet to write, or to resume")
    parser.add_argument("--limit", type=positive, metavar="N", help="answer only the first N rows")
    parser.add_argument("--overwrite", action="store_true", help="replace the output, and start the job again")
    parser.add_argument("--relearn", action="store_true", help="learn from the checked rows, and answer the rest again")
    parser.add_argument("--watch", action="store_true", help="keep running, and answer a folder's files as they come")
    parser.add_argument("--json", action="store_true", help="from stdin: print each line's columns as JSON")
    _add_layout(parser)
    add_job_flags(parser)


def _add_bench(parser: Parser) -> None:
    def numbers(text: str) -> list[int]:
        return [positive(word) for word in text.split(",")]

    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("requests", nargs="?", type=Path, metavar="REQUESTS.jsonl", help="in OpenAI's batch format")
    parser.add_argument("--compare", action="store_true", help="also run with each speed feature off, and with all off")
    features = "also run without kernels, drafting, archive, answers, prefixes or all; join several with commas"
    parser.add_argument("--without", action="append", default=[], metavar="FEATURE", help=features)
    parser.add_argument("--json", action="store_true", help="print every figure as JSON, and the tables on stderr")
    group = parser.add_argument_group("with requests")
    group.add_argument("--limit", type=positive, metavar="N", help="run only the first N")
    group.add_argument("--encoding", type=encoding, default="utf-8", metavar="NAME", help="default: utf-8")
    group = parser.add_argument_group("without requests")
    group.add_argument("--check", action="store_true", help="only check that the answers are right; exit with 1 if not")
    group.add_argument("--rows", type=numbers, default=[], metavar="N,N", help="default: 1,2,4,8,16,32,256")
    group.add_argument("--contexts", type=numbers, default=[], metavar="N,N", help="default: 512,2048")


def _add_cache(parser: Parser) -> None:
    parser.add_argument("action", nargs="?", choices=["clear"], help="empty the cache, sparing saved sessions")


# name: (module, summary, what adds its arguments)
COMMANDS: dict[str, tuple[str, str, Callable[[Parser], None]]] = {
    "list": ("list_models", "show the catalog, and what is on disk", lambda parser: None),
    "pull": ("pull", "fetch a model without running it, and print its path", _add_pull),
    "run": ("run", "chat, answer one prompt, or serve", _add_run),
    "batch": ("batch", "answer every row of a table, resumably", _add_batch),
    "review": ("review", "check a job's doubtful rows, in a browser or a spreadsheet", _add_review),
    "score": ("score", "compare a job's answers with the right ones", _add_score),
    "warm": ("warm", "read documents ahead, so that questions on them start at once", _add_warm),
    "bench": ("bench", "measure this host's speed, or time a file of requests", _add_bench),
    "cache": ("cache", "show the cache's sizes and hit rates, or empty it", _add_cache),
}


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    words = list(sys.argv[1:] if argv is None else argv)
    top = Parser(prog="reame", usage=USAGE, description="An LLM inference server for cheap CPUs.")
    top.add_argument("--version", action="version", version=f"reame {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True, prog="reame")
    for name, (module, summary, add_arguments) in COMMANDS.items():
        parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add_arguments(parser)
        _add_settings(parser)
        parser.set_defaults(module=module)

    if words and words[0].startswith("-") and words[0] not in ("-h", "--help", "--version"):
        # Settings may come before the command, and without one the command is `run`.
        settings = Parser(prog="reame", usage=USAGE, add_help=False, allow_abbrev=False)
        _add_settings(settings)
        rest = settings.parse_known_args(words)[1]
        command = rest[0] if rest and rest[0] in COMMANDS else None
        if command:
            words.remove(command)
        words.insert(0, command or "run")
    if not words or words[0] not in COMMANDS:
        top.parse_args(words or ["--help"])
    return commands.choices[words[0]].parse_intermixed_args(words[1:], argparse.Namespace(words=words))
