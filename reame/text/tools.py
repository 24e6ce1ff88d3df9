"""Tools in a prompt, for templates that cannot show them, and calls in an answer."""

import json
import re
from typing import Any, NamedTuple

from reame.text.calls import Tools, read_json
from reame.text.formats import HERMES, ToolFormat
from reame.text.template import Message


class ToolCall(NamedTuple):
    name: str
    arguments: str


def teaching(tools: list[dict[str, Any]]) -> str:
    """System text for a model whose template knows no tools."""
    listing = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
    example = _written("function name", {"parameter": "value"})
    return f"You can call these functions:\n{listing}\n\nTo call one, write:\n{example}"


def as_plain_turns(messages: list[Message]) -> list[Message]:
    """Earlier calls and their results as ordinary text, for a template that would drop or refuse them."""
    turns: list[Message] = []
    for message in messages:
        if message["role"] == "tool":
            result = f"<tool_response>\n{message['content']}\n</tool_response>"
            if turns and turns[-1]["role"] == "user":
                result = f"{turns.pop()['content']}\n{result}"
            message = {"role": "user", "content": result}
        elif message.get("tool_calls"):
            calls = [_written(**call["function"]) for call in message["tool_calls"]]
            message = {"role": message["role"], "content": "\n".join(filter(None, [message["content"], *calls]))}
        turns.append(message)
    return turns


def one_call_a_turn(messages: list[Message]) -> list[Message]:
    """Each call with its result after it, for a template that would drop or refuse a turn's second call."""
    turns: list[Message] = []
    later: list[Message] = []
    for message in messages:
        if message["role"] == "tool":
            answered = [call for call in later if call["id"] == message.get("tool_call_id")][:1]
            if turns and turns[-1]["role"] == "tool" and (call := next(iter(answered or later), None)):
                later.remove(call)
                turns.append({"role": "assistant", "content": "", "tool_calls": [call]})
        elif calls := message.get("tool_calls"):
            message, later = {**message, "tool_calls": calls[:1]}, calls[1:]
        turns.append(message)
    return turns


def _written(name: str, arguments: Any) -> str:
    return f"{HERMES.open}\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n{HERMES.close}"


def call_of(name: str, arguments: Any, tools: Tools) -> ToolCall:
    if name not in tools or not isinstance(arguments, dict):
        raise ValueError("not a call of a known function")
    # An infinity is no JSON, and half a character is no text.
    written = json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode(errors="backslashreplace")
    return ToolCall(name, written.decode())


def parse_calls(text: str, tools: Tools, form: ToolFormat) -> tuple[list[ToolCall], str]:
    """The whole calls of known functions that `text` begins with, and the text after them."""
    calls = []
    while text.startswith(form.open):
        body = text.removeprefix(form.open).lstrip()
        try:
            # Under a grammar, most families write JSON in place of their own form.
            found, end = (read_json if re.match(r"(\[\s*)?{", body) else form.read)(body, tools)
            calls += [call_of(name, arguments, tools) for name, arguments in found]
        except (ValueError, KeyError, TypeError, SyntaxError, RecursionError, MemoryError):
            break
        text = body[end:].lstrip().removeprefix(form.close).lstrip("; \n")
    return calls, text
