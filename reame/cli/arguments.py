"""The command line's grammar."""

import argparse
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from reame import __version__

MODEL_HELP = "a name from `reame list`, hf.co/ORG/REPO[:QUANT], or the path of a GGUF file"
USAGE = """reame COMMAND [options]
       reame --config FILE --serve
       reame --config FILE --prompt TEXT [options]"""

REASONING: dict[str, tuple[str, int | None]] = {
    "off": ("none", None),
    "none": ("none", None),
    "on": ("medium", 2048),
    "low": ("low", 512),
    "medium": ("medium", 2048),
    "high": ("high", 8192),
}

Parser = argparse.ArgumentParser


def positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def reasoning(text: str) -> tuple[str, int | None]:
    """The effort, and the most tokens that the thought may take."""
    if text.isdecimal():
        return ("medium", int(text)) if int(text) else REASONING["off"]
    if text not in REASONING:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number of tokens nor one of {', '.join(REASONING)}")
    return REASONING[text]


def share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1, such as 0.95")


def names(text: str) -> list[str]:
    if found := [name.strip() for name in text.split(",") if name.strip()]:
        return found
    raise argparse.ArgumentTypeError("name one field or more, with commas between them")


def _add_settings(parser: Parser) -> None:
    group = parser.add_argument_group("settings")
    group.add_argument("--config", type=Path, metavar="FILE", help="a YAML config")
    group.add_argument("--cache-dir", metavar="DIR", help="where to keep what is learnt and stored")
    group.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="override a config key")
    group.add_argument("-q", "--quiet", action="store_true", help="log only warnings and errors")


def _add_generation(parser: Parser) -> None:
    group = parser.add_argument_group("the answer")
    group.add_argument("--system", metavar="TEXT", help="the system prompt")
    group.add_argument("--schema", type=Path, metavar="FILE", help="a JSON Schema that the answer must follow")
    group.add_argument("--max-tokens", type=positive, metavar="N", help="the longest answer (default: all that fits)")
    group.add_argument("--temp", type=float, metavar="T", help="temperature (default: 0, and 0.7 in a chat)")
    group.add_argument("--seed", type=int, metavar="N", help="makes sampling repeatable")
    thinking = "a thinking model's reasoning: off, on, low, medium, high, or its most tokens (default: the model's own)"
    group.add_argument("--reasoning", type=reasoning, metavar="LEVEL", help=thinking)
    group.add_argument("--best-of", type=positive, metavar="N", help="let N candidates vote on the answer")
    group.add_argument("--vote-on", metavar="FIELD", help="vote on one field of a JSON answer")


def _add_task(parser: Parser) -> None:
    group = parser.add_argument_group("labels")
    group.add_argument("--labels", metavar="A,B,C|FILE", help="answer with one of these; a file has one a line")
    group.add_argument("--multi", action="store_true", help="answer with any set of the labels")
    group.add_argument("--examples", type=Path, metavar="FILE", help="a table of texts with their labels or fields")
    group.add_argument("--label-column", metavar="NAME", help="the examples' column of answers (default: label)")
    group.add_argument("--answer-with", choices=["model", "classifier"], help="default: whichever tests better")
    agreement = "let a classifier take the rows where it agrees with the model on this share, such as 0.95"
    group.add_argument("--shortcut", type=share, metavar="P", help=agreement)
    group = parser.add_argument_group("with --schema")
    group.add_argument("--confidence", action="store_true", help="give each field's probability")
    group.add_argument("--quote", type=names, action="extend", metavar="FIELDS", help="copy these from the input")
    group.add_argument("--split", action="store_true", help="read a text longer than the context in parts")
    group.add_argument("--nearest", type=positive, metavar="K", help="show the model the K most similar examples")


def _add_run(parser: Parser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("text", nargs="?", metavar="PROMPT", help="answer this and exit; piped input goes before it")
    parser.add_argument("--prompt", metavar="TEXT", help="the same as PROMPT")
    parser.add_argument("--json", action="store_true", help="print the answer, its usage and any tally as JSON")
    parser.add_argument("--min-consensus", type=positive, metavar="K", help="exit with 3 if fewer candidates agree")
    _add_generation(parser)
    _add_task(parser)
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


def encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError as error:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding. Try utf-8, cp1252 or utf-16") from error
    return name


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


def _add_batch(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    inputs = "CSV, JSONL, .xlsx, Parquet, a folder of text files, OpenAI's batch format, or - for lines on stdin"
    parser.add_argument("input", type=Path, metavar="INPUT", help=inputs)
    parser.add_argument("-o", "--output", type=Path, help="the .csv, .jsonl or .parquet file to write, or to resume")
    parser.add_argument("--prompt", metavar="TEXT", help="what to ask of each row; {column} stands for its cell")
    parser.add_argument("--limit", type=positive, metavar="N", help="answer only the first N rows")
    parser.add_argument("--overwrite", action="store_true", help="replace the output, and start the job again")
    parser.add_argument("--json", action="store_true", help="from stdin: print each line's columns as JSON")
    _add_layout(parser)
    _add_generation(parser)
    _add_task(parser)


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
    return commands.choices[words[0]].parse_intermixed_args(words[1:])
