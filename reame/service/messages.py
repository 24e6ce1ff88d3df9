"""Chat messages as templates expect them."""

import json
from typing import Any

from reame.errors import InvalidRequest
from reame.service import bodies
from reame.service.events import WholeChoice
from reame.text.template import Message


def text_of(content: str | list[bodies.Part] | None, param: str = "messages") -> str:
    if not isinstance(content, list):
        return content or ""
    for part in content:
        if part.type not in ("text", "refusal") or (part.text is None and part.refusal is None):
            raise InvalidRequest(f"Reame reads text only, and a content part of type {part.type!r} holds none.", param)
    return "\n".join(part.text or part.refusal or "" for part in content)


def plain(message: bodies.Message) -> Message:
    """The message in OpenAI's simplest form, which is also how a session keeps it."""
    role = "system" if message.role == "developer" else message.role
    optional = {name: getattr(message, name) for name in ("name", "reasoning_content", "tool_call_id")}
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.function.name, "arguments": _as_text(call.function.arguments)},
        }
        for call in message.tool_calls or []
    ]
    extras = {name: value for name, value in {**optional, "tool_calls": calls}.items() if value}
    return {"role": role, "content": text_of(message.content), **extras}


def spoken(choice: WholeChoice) -> Message:
    """An answer as the next turn's history holds it."""
    calls = [bodies.ToolCall(bodies.FunctionCall(call.name, call.arguments), call.id) for call in choice.calls]
    return plain(bodies.Message("assistant", choice.text, reasoning_content=choice.reasoning, tool_calls=calls))


def with_answer(messages: list[Message], answer: Message, continued: bool) -> list[Message]:
    """The history after a turn."""
    if not continued:
        return [*messages, answer]
    return [*messages[:-1], {**messages[-1], **answer, "content": messages[-1]["content"] + answer["content"]}]


def _as_text(arguments: str | dict[str, Any] | None) -> str:
    return arguments if arguments and isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)


def for_template(messages: list[Message], instructions: list[str]) -> list[Message]:
    """One system turn, with `instructions` at its end so that they cache, and tool arguments as objects."""
    leading = next((at for at, message in enumerate(messages) if message["role"] != "system"), len(messages))
    system = [*(message["content"] for message in messages[:leading]), *instructions]
    turns = [{"role": "system", "content": "\n\n".join(system)}] if system else []
    for message in messages[leading:]:
        if calls := message.get("tool_calls"):
            message = {**message, "tool_calls": [{**call, "function": _parsed(call["function"])} for call in calls]}
        turns.append(message)
    return turns


def _parsed(function: dict[str, Any]) -> dict[str, Any]:
    try:
        arguments = bodies.decode(function["arguments"].encode())
    except InvalidRequest:
        arguments = None
    if not isinstance(arguments, dict) or bodies.depth(arguments) > bodies.MAX_DEPTH:
        arguments = {}  # Templates need an object. A refusal would end the chat for good, with no second try.
    return {**function, "arguments": arguments}
