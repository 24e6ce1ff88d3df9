"""Render a GGUF's chat template in a sandbox."""

from datetime import date
from typing import Any

from reame.errors import InvalidRequest
from reame.text import formats

Message = dict[str, Any]

_PROBE = "f3a9c1"
_USER, _ASSISTANT = {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}


class ChatTemplate:
    def __init__(self, source: str, bos: str = "", eos: str = "", today: date | None = None) -> None:
        from reame.text import sandbox  # Here, so that a job that needs no model does not import Jinja.

        self.source = source
        self._template = sandbox.compiled(source, bos, eos, today)
        system = {"role": "system", "content": _PROBE}
        self._takes_system = self._shows_probe([system, _USER])
        self._takes_later_system = self._shows_probe([_USER, _ASSISTANT, system, _USER])
        function = {"name": "f", "description": _PROBE, "parameters": {"type": "object", "properties": {}}}
        self.lists_tools = self._shows_probe([_USER], tools=[{"type": "function", "function": function}])
        call = {"id": "call12345", "type": "function", "function": {"name": _PROBE, "arguments": {}}}
        shows_calls = self._shows_probe([_USER, {**_ASSISTANT, "tool_calls": [call]}])
        self._calls_to_write = None if shows_calls else formats.tool_format(source)

    def _shows_probe(self, messages: list[Message], **variables: Any) -> bool:
        try:
            return _PROBE in self._render(messages, variables, True)
        except InvalidRequest:
            return False

    def render(self, messages: list[Message], variables: dict[str, Any], opens_turn: bool = True) -> str:
        """The prompt for the assistant's next turn."""
        if not (self._takes_system and self._takes_later_system):
            kept = int(self._takes_system and bool(messages) and messages[0]["role"] == "system")
            messages = [*messages[:kept], *_without_system(messages[kept:])]
        if form := self._calls_to_write:
            messages = [_with_calls_as_text(message, form) for message in messages]
        return self._render(messages, variables, opens_turn)

    def _render(self, messages: list[Message], variables: dict[str, Any], opens_turn: bool) -> str:
        try:
            return self._template.render({**variables, "messages": messages, "add_generation_prompt": opens_turn})
        # A template is foreign code run on a client's data, and may raise anything.
        except Exception as error:
            raise InvalidRequest(f"The model's chat template refused these messages: {error}", "messages") from error


def _with_calls_as_text(message: Message, form: formats.ToolFormat) -> Message:
    if not (form.write and message.get("tool_calls")):
        return message
    written = form.write([(call["function"]["name"], call["function"]["arguments"]) for call in message["tool_calls"]])
    return {"role": message["role"], "content": f"{message['content']}{form.open}{written}{form.close}"}


def _without_system(messages: list[Message]) -> list[Message]:
    """Each system message becomes part of the user's turn beside it, so that turns still alternate."""
    turns: list[Message] = []
    joins = False
    for message in messages:
        is_system = message["role"] == "system"
        if is_system:
            message = {"role": "user", "content": message["content"]}
        if (is_system or joins) and message["role"] == "user" and turns and turns[-1]["role"] == "user":
            message = {**message, "content": f"{turns.pop()['content']}\n\n{message['content']}"}
        turns.append(message)
        joins = is_system
    return turns
