"""The command line's grammar."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from reame import __version__

MODEL_HELP = "a name from `reame list`, or the path of a GGUF file"
USAGE = """reame COMMAND [options]
       reame --config FILE --serve
       reame --config FILE --prompt TEXT [options]"""

Parser = argparse.ArgumentParser


def positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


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
    group.add_argument("--best-of", type=positive, metavar="N", help="let N candidates vote on the answer")
    group.add_argument("--vote-on", metavar="FIELD", help="vote on one field of a JSON answer")


def _add_run(parser: Parser) -> None:
    parser.add_argument("model", nargs="?", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("text", nargs="?", metavar="PROMPT", help="answer this and exit; piped input goes before it")
    parser.add_argument("--prompt", metavar="TEXT", help="the same as PROMPT")
    parser.add_argument("--json", action="store_true", help="print the answer, its usage and any tally as JSON")
    parser.add_argument("--min-consensus", type=positive, metavar="K", help="exit with 3 if fewer candidates agree")
    _add_generation(parser)
    group = parser.add_argument_group("the server")
    group.add_argument("--serve", action="store_true", help="serve the OpenAI API")
    group.add_argument("--host", metavar="H", help="default: 127.0.0.1")
    group.add_argument("--port", metavar="P", help="default: 8080")


def _add_warm(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help=MODEL_HELP)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="a document, or a .json body of /v1/warm")
    parser.add_argument("--system", metavar="TEXT", help="the system prompt that the documents will be asked under")


def _add_cache(parser: Parser) -> None:
    parser.add_argument("action", nargs="?", choices=["clear"], help="empty the cache, sparing saved sessions")


# name: (module, summary, what adds its arguments)
COMMANDS: dict[str, tuple[str, str, Callable[[Parser], None]]] = {
    "list": ("list_models", "show the catalog, and what is on disk", lambda parser: None),
    "run": ("run", "chat, answer one prompt, or serve", _add_run),
    "warm": ("warm", "read documents ahead, so that questions on them start at once", _add_warm),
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
