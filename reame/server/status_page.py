"""The page at /: plain HTML with an inline plot, no script and no outside assets."""

import functools
from pathlib import Path

import jinja2

from reame.server.metrics import Metrics
from reame.service.service import Service

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


@functools.cache
def _template() -> jinja2.Template:
    return jinja2.Environment(autoescape=True).from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))


def render(service: Service, metrics: Metrics) -> str:
    scheduler = service.engine.scheduler
    return _template().render(
        runtime=service.runtime,
        stats=scheduler.stats,
        running=len(scheduler.roster.running),
        queued=metrics.queued(),
        requests=metrics.timeline.requests,
        points=metrics.timeline.points(),
    )
