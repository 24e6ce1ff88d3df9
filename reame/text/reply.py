"""Split what a chat model writes into reasoning, content and tool calls, as it arrives."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from reame.text.calls import Tools
from reame.text.formats import HARMONY, HERMES, THINK, ReasoningFormat, ToolFormat
from reame.text.scanner import Scanner
from reame.text.tools import ToolCall, call_of, parse_calls

# "open": the prompt has begun the reasoning. "optional": the model may begin it.
Thinking = Literal["never", "optional", "open"]


def thinking_of(reasoning: ReasoningFormat | None, prompt: str) -> Thinking:
    end = prompt[-200:].rstrip()
    if not reasoning or end.endswith(reasoning.answer_open or reasoning.close):
        return "never"
    return "open" if end.endswith(reasoning.open) else "optional"


@dataclass(frozen=True)
class ReplyFormat:
    thinking: Thinking = "never"
    tools: Tools = field(default_factory=dict)
    single_call: bool = False
    json_answer: bool = False
    reasoning: ReasoningFormat = THINK
    calls: ToolFormat = HERMES
    begun: str = ""  # The start of the answer, in a message that is continued.

    def parser(self) -> "Parser":
        """The parts that its `feed` returns add up to the same whole, however the text is cut."""
        return HarmonyParser(self) if self.reasoning == HARMONY and self.thinking != "never" else ReplyParser(self)

    def parse(self, text: str) -> "Parts":
        return self.parser().feed(text, last=True)


@dataclass
class Parts:
    reasoning: str = ""
    content: str = ""
    calls: list[ToolCall] = field(default_factory=list)


class ReplyParser:
    def __init__(self, form: ReplyFormat) -> None:
        self._form = form
        self._stage = {"never": self._content, "optional": self._opening, "open": self._reasoning}[form.thinking]
        call_markers = [form.calls.open] if form.tools and form.calls.open else []
        self._scanner = Scanner([form.reasoning.close, *call_markers])
        self._call_scanner = Scanner(call_markers)
        self._held = ""
        self._at_start = True

    def feed(self, text: str, last: bool = False) -> Parts:
        parts = Parts()
        self._stage(text, last, parts)
        return parts

    def _opening(self, text: str, last: bool, parts: Parts) -> None:
        self._held += text
        start, marker = self._held.lstrip(), self._form.reasoning.open
        if marker.startswith(start) and start != marker and not last:
            return
        thinks = start.startswith(marker)
        text, self._held = (start.removeprefix(marker) if thinks else self._held), ""
        self._stage = self._reasoning if thinks else self._content
        self._stage(text, last, parts)

    def _reasoning(self, text: str, last: bool, parts: Parts) -> None:
        parts.reasoning += self._scanner.feed(text)
        if self._scanner.found == self._form.reasoning.close:
            self._stage = self._after_reasoning
            self._stage(self._scanner.held, last, parts)
        elif self._scanner.found:
            self._stage = self._call_in_reasoning
            self._stage(self._scanner.found + self._scanner.held, last, parts)
        elif last:
            parts.reasoning += self._scanner.held

    def _call_in_reasoning(self, text: str, last: bool, parts: Parts) -> None:
        """A model may call without closing its reasoning. If it does close it, it was only thinking of the call."""
        self._held += text
        thought, closed, rest = self._held.partition(self._form.reasoning.close)
        if closed:
            parts.reasoning += thought
            self._held, self._stage = "", self._after_reasoning
            self._stage(rest, last, parts)
        elif last:
            parts.reasoning += self._read_calls(parts)

    def _after_reasoning(self, text: str, last: bool, parts: Parts) -> None:
        if text := text.lstrip():
            self._stage = self._content
            self._stage(text, last, parts)

    def _content(self, text: str, last: bool, parts: Parts) -> None:
        form = self._form
        if self._at_start and text.strip():
            self._at_start = False
            if form.tools and not form.calls.open and text.lstrip().startswith("{"):
                self._stage = self._calls
                parts.content += text[: text.index("{")]
                self._stage(text.lstrip(), last, parts)
                return
            if form.json_answer and not text.startswith(form.calls.open[:1]):
                # The grammar has chosen the JSON answer, inside which a marker is only data.
                self._call_scanner = Scanner([])
        parts.content += self._call_scanner.feed(text)
        if self._call_scanner.found:
            self._stage = self._calls
            self._stage(form.calls.open + self._call_scanner.held, last, parts)
        elif last:
            parts.content += self._call_scanner.held

    def _calls(self, text: str, last: bool, parts: Parts) -> None:
        self._held += text
        if last:
            parts.content += self._read_calls(parts)

    def _read_calls(self, parts: Parts) -> str:
        """The held text that is no call."""
        calls, rest = parse_calls(self._held, self._form.tools, self._form.calls)
        parts.calls = calls[:1] if self._form.single_call else calls
        return rest


class HarmonyParser:
    """gpt-oss writes a row of messages, each with a header that names its channel, and for a call its function."""

    _BODY, _END = "<|message|>", "<|end|>"

    def __init__(self, form: ReplyFormat) -> None:
        self._form = form
        self._in_body = form.thinking == "open"
        self._header = HARMONY.open if self._in_body else ""
        self._arguments = ""
        self._scanner = Scanner([self._END if self._in_body else self._BODY])

    def feed(self, text: str, last: bool = False) -> Parts:
        parts = Parts()
        while True:
            self._take(self._scanner.feed(text), parts)
            if not self._scanner.found:
                break
            text = self._scanner.held
            self._next_part(parts)
        if last:
            self._take(self._scanner.held, parts)
            if not self._in_body and "<|" not in self._header:
                parts.content += self._header  # It wrote no header at all.
            self._next_part(parts)
        return parts

    def _take(self, text: str, parts: Parts) -> None:
        if not self._in_body:
            self._header += text
        elif "to=" in self._header:
            self._arguments += text
        elif "analysis" in self._header:
            parts.reasoning += text
        else:
            parts.content += text

    def _next_part(self, parts: Parts) -> None:
        if self._in_body:
            if called := re.search(r"to=(?:functions\.)?([^\s<]*)", self._header):
                with suppress(ValueError, RecursionError):
                    parts.calls.append(call_of(called[1], json.loads(self._arguments), self._form.tools))
                    self._arguments = ""
            parts.content += self._arguments
            self._header = self._arguments = ""
        self._in_body = not self._in_body
        ends_answer = self._form.json_answer and "final" in self._header  # Inside which a marker is only data.
        self._scanner = Scanner([] if ends_answer else [self._END if self._in_body else self._BODY])


Parser = ReplyParser | HarmonyParser
