"""The page at /: plain HTML with an inline plot, and no outside assets."""

import base64
import functools
import hashlib
import json
import shlex
from pathlib import Path
from typing import NamedTuple

import jinja2

from reame.jobs.service import JobService
from reame.server.metrics import Metrics
from reame.service.events import Json

_SCRIPT = Path(__file__).with_suffix(".js").read_text("utf-8")
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
POLICY = (
    f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'sha256-{_SCRIPT_HASH}'; "
    "connect-src 'self'; frame-ancestors 'none'"
)


class Example(NamedTuple):
    """A command, in three parts so that its key can be kept off the screen."""

    start: str
    key: str = ""
    end: str = ""


@functools.cache
def _template() -> jinja2.Template:
    return jinja2.Environment(autoescape=True).from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))


def _example(base_url: str, needs_key: bool, typed_key: str) -> Example:
    """The URL comes from the request's headers, so it is quoted for the shell."""
    body = json.dumps({"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 32})
    start = f"curl {shlex.quote(f'{base_url}/chat/completions')} \\\n  -H 'Content-Type: application/json'"
    end = f" \\\n  -d {shlex.quote(body)}"
    if typed_key:
        return Example(f"{start} \\\n  -H 'Authorization: Bearer '", shlex.quote(typed_key), end)
    if needs_key:
        start += ' \\\n  -H "Authorization: Bearer $REAME_API_KEY"'
    return Example(start + end)


def render(service: JobService, metrics: Metrics, jobs: list[Json], health: str, origin: str, typed_key: str) -> str:
    """`typed_key` is the key that the reader gave at the browser's prompt, if any."""
    base_url, needs_key = f"{origin}/v1", bool(service.config.server.keys_by_scope)
    running, waiting = metrics.requests_inside()
    return _template().render(
        runtime=service.runtime,
        jobs=jobs,
        health=health,
        base_url=base_url,
        needs_key=needs_key,
        example=_example(base_url, needs_key, typed_key),
        engine=service.engine.snapshot(),
        running=running,
        waiting=waiting,
        results=metrics.results,
        timeline=metrics.timeline,
        rows=metrics.rows_answered(),
        script=_SCRIPT,
    )
