"""Render a GGUF's chat template in a sandbox."""

import json
from datetime import date
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from reame.errors import InvalidRequest, ReameError
from reame.text import formats

Message = dict[str, Any]

# A date that followed the clock would make every cached prompt useless at midnight. This is Llama 3's own default.
DEFAULT_DATE = date(2024, 7, 26)
_PROBE = "f3a9c1"
_USER, _ASSISTANT = {"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}


class _GenerationTag(Extension):
    """Training templates mark the assistant's text with this tag. Its body renders as it is."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class ChatTemplate:
    def __init__(self, source: str, bos: str = "", eos: str = "", today: date | None = None) -> None:
        self.source = source
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
        )
        sandbox.filters["tojson"] = _to_json
        sandbox.globals.update(
            bos_token=bos, eos_token=eos, raise_exception=_refuse, strftime_now=(today or DEFAULT_DATE).strftime
        )
        if today:
            sandbox.globals["date_string"] = today.strftime("%d %b %Y")  # Where Llama 3.1 looks for it.
        try:
            self._template = sandbox.from_string(source)
        except jinja2.TemplateError as error:
            raise ReameError(f"The chat template is not valid Jinja: {error}") from error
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
