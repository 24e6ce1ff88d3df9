"""Tool-call formats: how calls are described to a model, and read back from its text.

Between the markers, Qwen2.5 writes `{"name": …, "arguments": {…}}` and Qwen3.5 writes
`<function=name><parameter=key>value</parameter></function>`. Other models are taught the first form.
"""

import json
import re
from typing import Any, Literal, NamedTuple

from reame.text.template import Message

CALL_OPEN, CALL_CLOSE = "<tool_call>", "</tool_call>"

ToolFormat = Literal["json", "xml", "taught"]
_FUNCTION = re.compile(r"<function=([^>\n]+)>(.*?)</function>", re.DOTALL)
_PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)


class ToolCall(NamedTuple):
    name: str
    arguments: str


def tool_format(template: str) -> ToolFormat:
    if CALL_OPEN in template and "<function=" in template:
        return "xml"
    return "json" if CALL_OPEN in template and re.search(r'\\?"arguments\\?":', template) else "taught"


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


def _written(name: str, arguments: Any) -> str:
    return f"{CALL_OPEN}\n{json.dumps({'name': name, 'arguments': arguments}, ensure_ascii=False)}\n{CALL_CLOSE}"


def parse_calls(text: str, tools: dict[str, dict[str, Any]]) -> tuple[list[ToolCall], str]:
    """The whole calls of known functions that `text` begins with, and the text after them."""
    calls = []
    while text.startswith(CALL_OPEN):
        body = text.removeprefix(CALL_OPEN).lstrip()
        try:
            name, arguments, end = _read_xml(body, tools) if body.startswith("<") else _read_json(body)
            if name not in tools:
                break
            # An infinity is no JSON, and half a character is no text.
            written = json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode(errors="backslashreplace")
        except (ValueError, KeyError, TypeError, RecursionError):
            break
        calls.append(ToolCall(name, written.decode()))
        text = body[end:].lstrip().removeprefix(CALL_CLOSE).lstrip()
    return calls, text


def _read_json(body: str) -> tuple[str, Any, int]:
    call, end = json.JSONDecoder().raw_decode(body)
    return call["name"], call["arguments"], end


def _read_xml(body: str, tools: dict[str, dict[str, Any]]) -> tuple[str, Any, int]:
    function = _FUNCTION.match(body)
    if not function:
        raise ValueError("not a whole call")
    properties = tools[function[1]].get("properties")
    schemas = properties if isinstance(properties, dict) else {}
    arguments = {key: _typed(value, schemas.get(key)) for key, value in _PARAMETER.findall(function[2])}
    return function[1], arguments, function.end()


def _typed(value: str, schema: Any) -> Any:
    """This form writes strings bare, so only the schema tells 007 the string from 7 the number."""
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    kinds = str([option.get("type") for option in options if isinstance(option, dict)])
    if "string" in kinds and not ("null" in kinds and value in ("null", "None")):
        return value
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return value
