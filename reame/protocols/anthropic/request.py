"""Read a request of the Messages API as a chat request."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from reame.errors import InvalidRequest
from reame.protocols import translation
from reame.service import bodies
from reame.service.events import Json
from reame.text.template import Message

CHAT_NAMES = {"stop": "stop_sequences", "response_format": "output_config.format", "reasoning_effort": "thinking"}
_LACKING = ("mcp_servers", "container")
_NEED_AN_ANSWER = ("session_id", "labels", "quote", "confidence")
# Claude Code begins its system prompt with this. It changes with every request, so nothing after it would be reused.
_BILLING_HEADER = re.compile(r"^x-anthropic-billing-header:(?:(?: *\w+=[^;\s]*;?)+|.*)\s*", re.MULTILINE)


class Block(Struct):
    type: str
    text: str | None = None
    thinking: str = ""
    id: str | None = None
    name: str = ""
    input: dict[str, Any] = {}
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None
    source: Any = None
    title: str | None = None


class Turn(Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[Block]


class Tool(Struct):
    name: str = ""
    type: str | None = None
    description: str | None = None
    input_schema: dict[str, Any] | None = None
    strict: bool | None = None


class ToolChoice(Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class Format(Struct):
    schema: dict[str, Any]
    type: Literal["json_schema"] = "json_schema"


class OutputConfig(Struct):
    format: Format | None = None
    effort: str | None = None


class Thinking(Struct):
    type: str
    budget_tokens: Annotated[int, Meta(ge=0)] | None = None


class Body(Struct):
    messages: Annotated[list[Turn], Meta(min_length=1, max_length=bodies.MAX_MESSAGES)]
    system: str | list[Block] = ""
    stop_sequences: list[str] | None = None
    tools: list[Tool] = []
    tool_choice: ToolChoice | None = None
    output_config: OutputConfig | None = None
    output_format: Format | None = None  # Where the SDK's earlier releases put it.
    thinking: Thinking | None = None


def chat_of(fields: Any) -> bodies.Chat:
    body, others = translation.read(fields, Body)
    if name := next(filter(others.get, _LACKING), None):
        raise InvalidRequest(f"Reame does not support `{name}`.", name, "unsupported_parameter")
    messages = [{"role": "system", "content": _text(body.system, "system")}] if body.system else []
    for index, turn in enumerate(body.messages):
        _add(messages, turn, f"messages[{index}]")
    messages = _without_billing(messages)
    output, last = body.output_config or OutputConfig(), messages[-1] if messages else {}
    asked = {
        "messages": messages,
        "stop": body.stop_sequences,
        "tools": [_function(tool, f"tools[{index}]") for index, tool in enumerate(body.tools)],
        "continue_final_message": last.get("role") == "assistant" and not last.get("tool_calls"),
        **_tool_choice(body.tool_choice),
        **_thinking(body.thinking, output.effort, others),
    }
    if shape := output.format or body.output_format:
        asked["response_format"] = {"type": "json_schema", "json_schema": {"schema": shape.schema}}
    if only_warms := others.get("max_tokens") == 0:
        if name := next(filter(others.get, _NEED_AN_ANSWER), None):
            raise InvalidRequest(f"With max_tokens 0 there is no answer, so it does not go with `{name}`.", name)
        del others["max_tokens"]  # A chat's own limit is 1 or more.
    chat = bodies.parse(others | {name: value for name, value in asked.items() if value is not None}, bodies.Chat)
    return structs.replace(chat, max_tokens=0) if only_warms else chat


def _without_billing(messages: list[Message]) -> list[Message]:
    kept = []
    for message in messages:
        if message["role"] != "system":
            kept.append(message)
        elif (text := _BILLING_HEADER.sub("", message["content"])) or not message["content"]:
            kept.append({**message, "content": text})
    return kept


def _thinking(thinking: Thinking | None, effort: str | None, others: Json) -> Json:
    """The chat's reasoning fields. Thinking is off unless asked for, since clients read only the first block."""
    if thinking and thinking.type != "disabled":
        level = effort or "medium"
        if level not in ("low", "medium"):
            level = "high"
        return {"reasoning_effort": level, "thinking_token_budget": thinking.budget_tokens}
    return {} if not thinking and "reasoning_effort" in others else {"reasoning_effort": "none"}


def _function(tool: Tool, param: str) -> Json:
    if tool.type not in (None, "custom"):
        message = f"Reame knows no tools of its own, so a tool of type {tool.type!r} cannot be used."
        raise InvalidRequest(message, param, "unsupported_tool")
    described = {"name": tool.name, "description": tool.description, "strict": tool.strict}
    return {"function": {**described, "parameters": tool.input_schema}}


def _tool_choice(choice: ToolChoice | None) -> Json:
    if not choice:
        return {}
    kinds = {"any": "required", "tool": {"function": {"name": choice.name}}}
    return {
        "tool_choice": kinds.get(choice.type, choice.type),
        "parallel_tool_calls": not choice.disable_parallel_tool_use,
    }


def _add(messages: list[Message], turn: Turn, param: str) -> None:
    """Add a turn to the chat. A tool's result becomes a message of its own, and turns of one role are joined."""

    def current() -> Message:
        if not messages or messages[-1]["role"] != turn.role:
            messages.append({"role": turn.role, "content": ""})
        return messages[-1]

    for block in (
        [Block("text", turn.content)] if isinstance(turn.content, str) else turn.content or [Block("text", "")]
    ):
        if block.type == "tool_result":
            result = _text(bodies.convert({"content": block.content or ""}, _Result, param).content, param)
            result = f"Error: {result}" if block.is_error else result
            messages.append({"role": "tool", "tool_call_id": block.tool_use_id, "content": result})
        elif block.type == "tool_use" and turn.role == "assistant":
            call = {"id": block.id, "function": {"name": block.name, "arguments": block.input}}
            current().setdefault("tool_calls", []).append(call)
        elif block.type == "thinking":
            current()["reasoning_content"] = block.thinking
        elif block.type != "redacted_thinking":
            message = current()
            message["content"] = "\n".join(filter(None, [message["content"], _text([block], param)]))


class _Result(Struct):
    content: str | list[Block]


def _text(content: str | list[Block], param: str) -> str:
    return content if isinstance(content, str) else "\n".join(_text_of(block, param) for block in content)


def _text_of(block: Block, param: str) -> str:
    if block.type == "text" and block.text is not None:
        return block.text
    source = block.source if block.type == "document" and isinstance(block.source, dict) else {}
    if source.get("type") == "text" and isinstance(source.get("data"), str):
        return "\n".join(filter(None, [block.title, source["data"]]))
    raise InvalidRequest(f"Reame reads text only, and a block of type {block.type[:100]!r} holds none.", param)
