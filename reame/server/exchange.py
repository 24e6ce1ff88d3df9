"""What happens around every request: its clean-up, its metrics and its one log line."""

import logging
import time
from contextlib import ExitStack

import falcon

from reame.server.metrics import Metrics
from reame.service.events import Usage
from reame.service.reply import Reply

log = logging.getLogger(__name__)

POLLED_ROUTES = ("/", "/health", "/metrics")


class Exchange:
    def __init__(self, req: falcon.Request, metrics: Metrics) -> None:
        self.cleanup = ExitStack()
        self.reply: Reply | None = None
        self._req = req
        self._metrics = metrics
        self._began = time.perf_counter()

    def finish(self, status: int) -> None:
        self.cleanup.close()
        seconds, outcomes = time.perf_counter() - self._began, self.reply.outcomes if self.reply else []
        # The route's pattern, not its path, which is a client's text and may hold a session's id.
        route = self._req.uri_template or "(no route)"
        self._metrics.record(self._req.method, route, status, seconds, outcomes)
        tokens = ""
        if outcomes:
            usage = Usage.of(outcomes)
            tokens = f" prompt={usage.prompt} cached={usage.cached} completion={usage.completion}"
        level = logging.DEBUG if route in POLLED_ROUTES and status == 200 else logging.INFO
        log.log(level, "%s %s %d %.3fs%s", self._req.method, route, status, seconds, tokens)


class Bookkeeping:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def process_request(self, req: falcon.Request, resp: falcon.Response) -> None:
        req.context.exchange = Exchange(req, self._metrics)

    def process_response(self, req: falcon.Request, resp: falcon.Response, resource: object, succeeded: bool) -> None:
        # A stream finishes its own exchange, when it is closed.
        if resp.stream is None:
            req.context.exchange.finish(resp.status_code)
