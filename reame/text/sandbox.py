"""Compile a chat template in Jinja's sandbox, with the tags and functions that templates expect."""

import json
from datetime import date
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from reame.errors import ReameError

# A date that followed the clock would make every cached prompt useless at midnight. This is Llama 3's own default.
DEFAULT_DATE = date(2024, 7, 26)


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


def compiled(source: str, bos: str, eos: str, today: date | None) -> jinja2.Template:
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
        return sandbox.from_string(source)
    except jinja2.TemplateError as error:
        raise ReameError(f"The chat template is not valid Jinja: {error}") from error
