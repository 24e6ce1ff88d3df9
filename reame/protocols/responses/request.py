"""Read a request of the Responses API as a chat request."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from reame.errors import InvalidRequest
from reame.protocols.responses.ids import Stored
from reame.protocols.responses.tools import Toolbox
from reame.service import bodies
from reame.service.events import Json
from reame.text.template import Message

CHAT_NAMES = {
    "messages": "input",
    "max_tokens": "max_output_tokens",
    "response_format": "text.format",
    "reasoning_effort": "reasoning.effort",
}
_LACKING = ("background", "conversation", "prompt", "context_management")
_TEXT_PARTS = ("input_text", "output_text", "reasoning_text", "summary_text", "text", "refusal")

Content = str | list[bodies.Part] | None


class Item(Struct):
    type: str | None = None
    id: str | None = None
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: Content = None
    summary: Content = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: str | None = None
    output: Content = None


class Format(Struct):
    type: Literal["text", "json_object", "json_schema"] = "text"
    name: str | None = None
    schema: dict[str, Any] | None = None
    description: str | None = None


class TextOptions(Struct):
    format: Format | None = None


class ReasoningOptions(Struct):
    effort: str | None = None


class Body(Struct):
    input: str | Annotated[list[dict[str, Any]], Meta(max_length=4 * bodies.MAX_MESSAGES)] = []
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None  # Unset, it follows `cache_prompt`.
    max_output_tokens: int | None = None
    text: TextOptions | None = None
    reasoning: ReasoningOptions | None = None
    tools: list[dict[str, Any]] = []
    tool_choice: str | dict[str, Any] = "auto"
    include: list[str] = []
    metadata: dict[str, Any] = {}
    truncation: Literal["auto", "disabled"] = "disabled"


def chat_fields(body: Body, others: Json, stored: Stored, tools: Toolbox) -> Json:
    if name := next(filter(others.get, _LACKING), None):
        raise InvalidRequest(f"Reame does not support `{name}`.", name, "unsupported_parameter")
    if body.previous_response_id and "session_id" in others:
        raise InvalidRequest("previous_response_id does not go with session_id.", "previous_response_id")
    messages = [{"role": "system", "content": body.instructions}] if body.instructions else []
    messages += stored.history(body.previous_response_id) if body.previous_response_id else []
    messages += _messages(
        [{"role": "user", "content": body.input}] if isinstance(body.input, str) else body.input, stored, tools
    )
    fields = {
        "messages": messages,
        "max_tokens": body.max_output_tokens,
        "reasoning_effort": body.reasoning and body.reasoning.effort,
        "response_format": _response_format(body.text.format) if body.text and body.text.format else None,
        "tools": tools.functions,
        "tool_choice": tools.choice(body.tool_choice),
        "logprobs": "message.output_text.logprobs" in body.include or bool(others.get("top_logprobs")),
    }
    return others | {name: value for name, value in fields.items() if value is not None}


def _response_format(asked: Format) -> Json:
    if asked.type != "json_schema":
        return {"type": asked.type}
    if asked.schema is None:
        raise InvalidRequest("text.format of type json_schema needs `schema`.", "text.format")
    return {"type": asked.type, "json_schema": {"schema": asked.schema, "description": asked.description}}


def _messages(items: list[Json], stored: Stored, tools: Toolbox) -> list[Message]:
    messages: list[Message] = []
    for index, given in enumerate(items):
        param = f"input[{index}]"
        if given.get("type") not in (
            None,
            "message",
            "reasoning",
            "function_call",
            "function_call_output",
            "item_reference",
        ):
            raise InvalidRequest(f"Reame cannot read an item of type {str(given['type'])[:100]!r}.", param)
        item = bodies.convert(given, Item, param)
        if item.type == "item_reference" or (item.id and not (item.type or item.role)):
            item = bodies.convert(stored.item(item.id or ""), Item, param)
        item.name = item.name and tools.shown_name(item.namespace, item.name)
        _add(messages, item, param)
    return messages


def _add(messages: list[Message], item: Item, param: str) -> None:
    """Add an item to the chat. An answer's reasoning, text and calls are separate items here, and one message there."""
    if item.type == "function_call_output":
        messages.append({"role": "tool", "tool_call_id": item.call_id, "content": _text(item.output, param, "output")})
    elif item.type == "function_call":
        if not item.name:
            raise InvalidRequest(f"{param} has no `name`.", param)
        call = {"id": item.call_id, "function": {"name": item.name, "arguments": item.arguments}}
        _answer(messages).setdefault("tool_calls", []).append(call)
    elif item.type == "reasoning":
        if thought := _text(item.content or item.summary or "", param):
            _answer(messages, without="reasoning_content")["reasoning_content"] = thought
    elif item.role == "assistant":
        _answer(messages, without="content")["content"] = _text(item.content, param)
    elif item.role:
        messages.append({"role": item.role, "content": _text(item.content, param)})
    else:
        raise InvalidRequest(f"{param} has no `role`.", param)


def _answer(messages: list[Message], without: str = "") -> Message:
    if not messages or messages[-1]["role"] != "assistant" or messages[-1].get(without):
        messages.append({"role": "assistant", "content": ""})
    return messages[-1]


def _text(content: Content, param: str, field: str = "content") -> str:
    if content is None:
        raise InvalidRequest(f"{param} has no `{field}`.", f"{param}.{field}")
    if isinstance(content, str):
        return content
    for part in content:
        if part.type not in _TEXT_PARTS or (part.text is None and part.refusal is None):
            raise InvalidRequest(f"Reame reads text only, and a content part of type {part.type!r} holds none.", param)
    return "\n".join(part.text or part.refusal or "" for part in content)
