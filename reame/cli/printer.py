"""Stream a reply to the terminal: the answer on stdout, and all else on stderr."""

import sys
from typing import TYPE_CHECKING, Any, TextIO

import msgspec

if TYPE_CHECKING:
    from reame.service.reply import Reply

# A model can repeat escape codes from a document, and a terminal would obey them.
_CONTROL_CHARACTERS = dict.fromkeys({*range(32), *range(127, 160)} - {ord("\n"), ord("\t")})


class Shown(msgspec.Struct):
    """The answer of `reame run`."""

    text: str
    finish_reason: str | None
    extras: dict[str, Any]
    usage: dict[str, Any]
    # What has been printed of it. With --json, that is nothing yet.
    stdout: str = ""
    stderr: str = ""
    best_of: int | None = None
    min_consensus: int = 0
    repeats: bool = False  # The same command would give it again.


def write(stream: TextIO, text: str) -> None:
    print(text.translate(_CONTROL_CHARACTERS) if stream and stream.isatty() else text, end="", file=stream, flush=True)


class Printer:
    def __init__(self) -> None:
        self.content = ""

    def show(self, reply: "Reply") -> None:
        from reame.service.events import Reasoning, Text  # Here, so that a stored answer does not wait for numpy.

        for event in reply.events():
            if isinstance(event, Reasoning) and sys.stderr.isatty():
                write(sys.stderr, event.text)
            elif isinstance(event, Text):
                self.content += event.text
                write(sys.stdout, event.text)
        if not self.content.endswith("\n"):
            write(sys.stdout, "\n")


def report(finish_reason: str | None, extras: dict[str, Any], best_of: int | None) -> int:
    """Say how the answer ended, and return how many candidates agreed on it."""
    consensus: int = extras.get("consensus", int(finish_reason != "length"))
    if finish_reason == "length":
        print("reame: the answer was cut off at the token limit", file=sys.stderr)
    if best_of:
        print(f"CONCLAVE consensus={consensus}/{best_of}", file=sys.stderr)
    return consensus
