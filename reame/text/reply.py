"""Split what a chat model writes into reasoning, content and tool calls, as it arrives."""

from dataclasses import dataclass, field
from typing import Any, Literal

from reame.text.scanner import Scanner
from reame.text.tools import CALL_CLOSE, CALL_OPEN, ToolCall, parse_calls

THINK_OPEN, THINK_CLOSE = "<think>", "</think>"
MARKERS = (THINK_OPEN, THINK_CLOSE, CALL_OPEN, CALL_CLOSE)

# "open": the prompt has begun the reasoning. "optional": the model may begin it.
Thinking = Literal["never", "optional", "open"]


def thinking_of(template: str, prompt: str) -> Thinking:
    if THINK_CLOSE not in template or prompt.rstrip().endswith(THINK_CLOSE):
        return "never"
    return "open" if prompt.rstrip().endswith(THINK_OPEN) else "optional"


@dataclass(frozen=True)
class ReplyFormat:
    thinking: Thinking = "never"
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)  # The parameters' schema, by function name.
    single_call: bool = False
    json_answer: bool = False

    def parse(self, text: str) -> "Parts":
        return ReplyParser(self).feed(text, last=True)


@dataclass
class Parts:
    reasoning: str = ""
    content: str = ""
    calls: list[ToolCall] = field(default_factory=list)


class ReplyParser:
    """The parts that `feed` returns add up to the same whole, however the text is cut."""

    def __init__(self, form: ReplyFormat) -> None:
        self._form = form
        self._stage = {"never": self._content, "optional": self._opening, "open": self._reasoning}[form.thinking]
        self._scanner = Scanner([THINK_CLOSE])
        self._call_scanner = Scanner([CALL_OPEN] if form.tools else [])
        self._held = ""
        self._at_start = True

    def feed(self, text: str, last: bool = False) -> Parts:
        parts = Parts()
        self._stage(text, last, parts)
        return parts

    def _opening(self, text: str, last: bool, parts: Parts) -> None:
        self._held += text
        start = self._held.lstrip()
        if THINK_OPEN.startswith(start) and start != THINK_OPEN and not last:
            return
        thinks = start.startswith(THINK_OPEN)
        text, self._held = (start.removeprefix(THINK_OPEN) if thinks else self._held), ""
        self._stage = self._reasoning if thinks else self._content
        self._stage(text, last, parts)

    def _reasoning(self, text: str, last: bool, parts: Parts) -> None:
        parts.reasoning = self._scanner.feed(text)
        if self._scanner.found:
            self._stage = self._after_reasoning
            self._stage(self._scanner.held, last, parts)
        elif last:
            parts.reasoning += self._scanner.held

    def _after_reasoning(self, text: str, last: bool, parts: Parts) -> None:
        if text := text.lstrip():
            self._stage = self._content
            self._stage(text, last, parts)

    def _content(self, text: str, last: bool, parts: Parts) -> None:
        if self._at_start and text:
            self._at_start = False
            if self._form.json_answer and not text.startswith(CALL_OPEN[0]):
                # The grammar has chosen the JSON answer, inside which a marker is only data.
                self._call_scanner = Scanner([])
        parts.content = self._call_scanner.feed(text)
        if self._call_scanner.found:
            self._stage = self._calls
            self._stage(CALL_OPEN + self._call_scanner.held, last, parts)
        elif last:
            parts.content += self._call_scanner.held

    def _calls(self, text: str, last: bool, parts: Parts) -> None:
        self._held += text
        if last:
            calls, rest = parse_calls(self._held, self._form.tools)
            parts.calls = calls[:1] if self._form.single_call else calls
            parts.content += rest
