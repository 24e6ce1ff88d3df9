"""The flags of a job, made from its spec."""

import argparse
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from reame.errors import OptionError
from reame.jobs.spec import OPTIONS, TYPES, flag_of, reasoning


def positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError as error:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding. Try utf-8, cp1252 or utf-16") from error
    return name


def _level(text: str) -> str:
    try:
        reasoning(text)
    except OptionError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return text


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1, such as 0.95")


def _names(text: str) -> list[str]:
    if found := [name.strip() for name in text.split(",") if name.strip()]:
        return found
    raise argparse.ArgumentTypeError("name one field or more, with commas between them")


# How to read a flag's value, by its metavar. Any other value stays text.
_READERS: dict[str | None, Callable[[str], Any]] = {
    "FILE": Path,
    "FOLDER": Path,
    "FIELDS": _names,
    "ENCODING": encoding,
}
_READERS |= {"N": positive, "K": positive, "P": _share, "T": float, "SEED": int}
_REPEATED = {"examples": "append", "quote": "extend"}
FLAGGED = (*(key for key, option in OPTIONS.items() if option.help), "reasoning")
# With these alone, `reame run` is a plain chat.
PLAIN = ("instructions", "schema", "reasoning", *(key for key in OPTIONS if OPTIONS[key].in_chat))


def add_job_flags(parser: argparse.ArgumentParser, without: tuple[str, ...] = ()) -> None:
    """A flag that is not given is None."""
    groups = {name: parser.add_argument_group(name) for name in dict.fromkeys(each.group for each in OPTIONS.values())}
    groups["the job"].add_argument("--job", type=Path, metavar="FILE", help="these options as YAML; flags overrule it")
    for key, option in OPTIONS.items():
        if not option.help or key in without:
            continue
        how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if TYPES[key] is not bool:
            choices = [choice for kind in get_args(TYPES[key]) for choice in get_args(kind) if isinstance(choice, str)]
            how = {"action": _REPEATED.get(key, "store"), "type": _READERS.get(option.metavar, str)}
            how |= {"metavar": option.metavar, "choices": choices or None}
        groups[option.group].add_argument(flag_of(key), dest=key, help=option.help, **how)
    thinking = "a thinking model's reasoning: off, on, low, medium, high, or its most tokens (default: the model's own)"
    groups["the answer"].add_argument("--reasoning", type=_level, metavar="LEVEL", help=thinking)
