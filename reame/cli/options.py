"""Turn the options that commands share into a config and a request body."""

import argparse
from pathlib import Path
from typing import Any

from reame import config
from reame.batch.readers.table import Layout
from reame.errors import InvalidRequest
from reame.service import bodies, structured

_KEYS = {"model": "model.path", "cache_dir": "cache.directory", "host": "server.host", "port": "server.port"}


def load_config(args: argparse.Namespace) -> config.Config:
    flags = [f"{key}={value}" for name, key in _KEYS.items() if (value := getattr(args, name, None)) is not None]
    return config.load(args.config, [*args.set, *flags])


def decode(data: bytes, what: object) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"{what} is not UTF-8 text: {error}") from error


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise InvalidRequest(f"Could not read {path}: {error.strerror}.") from error


def read_json_object(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        value = bodies.decode(text.encode())
    except InvalidRequest as error:
        raise InvalidRequest(f"{path} is not valid JSON: {error.__cause__}") from error
    if not isinstance(value, dict):
        raise InvalidRequest(f"{path} should hold a JSON object.")
    return value


def read_schema(path: Path) -> dict[str, Any]:
    """The file may also hold the schema as OpenAI's API wraps it, which read as a schema would allow anything."""
    schema = read_json_object(path)
    for wrapper in ("json_schema", "schema"):
        if isinstance(schema.get(wrapper), dict):
            schema = schema[wrapper]
    return schema


def layout(args: argparse.Namespace) -> Layout:
    return Layout(args.encoding, args.delimiter, args.header_line, args.sheet)


def system_messages(args: argparse.Namespace) -> list[dict[str, Any]]:
    return [{"role": "system", "content": args.system}] if args.system else []


def generation_fields(args: argparse.Namespace, temperature: float) -> dict[str, Any]:
    """A chat body without its messages, checked before the model loads."""
    effort, budget = args.reasoning or (None, None)
    fields = {
        "reasoning_effort": effort,
        "thinking_token_budget": budget,
        "temperature": temperature if args.temp is None else args.temp,
        "max_tokens": args.max_tokens,
        "seed": args.seed,
        "best_of": args.best_of,
        "vote_on": args.vote_on,
        "response_format": args.schema and {"type": "json_schema", "json_schema": {"schema": read_schema(args.schema)}},
    }
    if args.vote_on and (args.best_of or 1) < 2:
        raise InvalidRequest("--vote-on needs --best-of 2 or more.")
    structured.check(bodies.parse(fields, bodies.Warm))
    return {name: value for name, value in fields.items() if value is not None}
