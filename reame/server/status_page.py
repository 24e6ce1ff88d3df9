"""The page at /: plain HTML with an inline plot, no script and no outside assets."""

import functools
import json
import shlex
from pathlib import Path

import jinja2

from reame.jobs.service import JobService
from reame.server.metrics import Metrics

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


@functools.cache
def _template() -> jinja2.Template:
    return jinja2.Environment(autoescape=True).from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))


def _example(base_url: str, needs_key: bool) -> str:
    """The URL comes from the request's headers, so it is quoted for the shell."""
    body = json.dumps({"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 32})
    key = ['-H "Authorization: Bearer $REAME_API_KEY"'] if needs_key else []
    url = shlex.quote(f"{base_url}/chat/completions")
    return " \\\n  ".join([f"curl {url}", "-H 'Content-Type: application/json'", *key, f"-d {shlex.quote(body)}"])


def render(service: JobService, metrics: Metrics, health: str, origin: str) -> str:
    base_url = f"{origin}/v1"
    return _template().render(
        runtime=service.runtime,
        health=health,
        base_url=base_url,
        example=_example(base_url, bool(service.config.server.keys_by_scope)),
        engine=service.engine.snapshot(),
        results=metrics.results,
        timeline=metrics.timeline,
        rows=metrics.rows_answered(),
    )
