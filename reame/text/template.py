"""Render a GGUF's chat template in a sandbox."""

import json
from datetime import datetime
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from reame.errors import InvalidRequest, ReameError

Message = dict[str, Any]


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
    def __init__(self, source: str, bos: str = "", eos: str = "") -> None:
        self.source = source
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
        )
        sandbox.filters["tojson"] = _to_json
        sandbox.globals.update(
            bos_token=bos, eos_token=eos, raise_exception=_refuse, strftime_now=lambda how: datetime.now().strftime(how)
        )
        try:
            self._template = sandbox.from_string(source)
        except jinja2.TemplateError as error:
            raise ReameError(f"The chat template is not valid Jinja: {error}") from error

    def render(self, messages: list[Message], variables: dict[str, Any]) -> str:
        """The prompt for the assistant's next turn."""
        try:
            return self._template.render({**variables, "messages": messages, "add_generation_prompt": True})
        # A template is foreign code run on a client's data, and may raise anything.
        except Exception as error:
            if [message["role"] for message in messages[:2]] == ["system", "user"]:
                # Some models have no system turn.
                system, user, *rest = messages
                return self.render([{**user, "content": f"{system['content']}\n\n{user['content']}"}, *rest], variables)
            raise InvalidRequest(f"The model's chat template refused these messages: {error}", "messages") from error
