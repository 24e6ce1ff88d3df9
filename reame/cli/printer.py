"""Stream a reply to the terminal: the answer on stdout, and all else on stderr."""

import sys
from typing import Any, TextIO

from reame.service.call import Call

# A model can repeat escape codes from a document, and a terminal would obey them.
_CONTROL_CHARACTERS = dict.fromkeys({*range(32), *range(127, 160)} - {ord("\n"), ord("\t")})


def _write(stream: TextIO, text: str) -> None:
    print(text.translate(_CONTROL_CHARACTERS) if stream and stream.isatty() else text, end="", file=stream, flush=True)


class Printer:
    def __init__(self) -> None:
        self.content = ""
        self.finish_reason: str | None = None
        self.own_fields: dict[str, Any] = {}

    def show(self, call: Call) -> None:
        for chunk in filter(None, call.chunks()):
            [choice] = chunk["choices"]
            if (reasoning := choice["delta"].get("reasoning_content")) and sys.stderr.isatty():
                _write(sys.stderr, reasoning)
            if text := choice["delta"].get("content"):
                self.content += text
                _write(sys.stdout, text)
            self.finish_reason, self.own_fields = choice["finish_reason"], chunk.get("reame", {})
        if not self.content.endswith("\n"):
            _write(sys.stdout, "\n")


def report(finish_reason: str | None, own_fields: dict[str, Any], best_of: int | None) -> int:
    """Say how the answer ended, and return how many candidates agreed on it."""
    consensus: int = own_fields.get("consensus", int(finish_reason != "length"))
    if finish_reason == "length":
        print("reame: the answer was cut off at the token limit", file=sys.stderr)
    if best_of:
        print(f"CONCLAVE consensus={consensus}/{best_of}", file=sys.stderr)
    return consensus
