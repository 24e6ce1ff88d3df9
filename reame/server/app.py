"""The Falcon app: routes, and nothing that they do."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import falcon
import msgspec
from falcon import Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from reame.config import ServerConfig
from reame.errors import InvalidRequest, NotFound
from reame.jobs.service import JobService
from reame.protocols import (
    anthropic,
    chat_completions,
    completions,
    embeddings,
    failures,
    jobs,
    models,
    prompts,
    responses,
    sessions,
)
from reame.protocols.wire import Envelope
from reame.server import request_body, status_page
from reame.server.auth import AccessCheck
from reame.server.exchange import Bookkeeping, Exchange
from reame.server.gate import Gate
from reame.server.local_users import Address
from reame.server.metrics import Metrics
from reame.server.sse import EventStream
from reame.service import bodies
from reame.service.events import Caller, Json

RETRY_AFTER_SECONDS = 2


class Route(NamedTuple):
    method: str
    path: str
    # Takes the service, the decoded body (or else the query), the caller, and the path's fields by name.
    handler: Callable[..., Json | Envelope]
    describe_error: Callable[[Exception], tuple[int, Json]] = failures.describe
    queues: bool = False  # It may wait for the model, as any POST may.
    takes_form: bool = False  # Its body may be a multipart form with files.


ROUTES = (
    Route("POST", "/v1/chat/completions", chat_completions.create),
    Route("POST", "/v1/completions", completions.create),
    Route("POST", "/v1/responses", responses.create),
    Route("DELETE", "/v1/responses/{id}", responses.delete),
    Route("POST", "/v1/messages", anthropic.create, anthropic.describe_error),
    Route("POST", "/v1/messages/count_tokens", anthropic.count_tokens, anthropic.describe_error),
    Route("POST", "/v1/classify", jobs.classify, takes_form=True),
    Route("POST", "/v1/extract", jobs.extract, takes_form=True),
    Route("GET", "/v1/jobs", jobs.listing),
    Route("POST", "/v1/jobs/{name}", jobs.run, takes_form=True),
    Route("GET", "/v1/jobs/{name}", jobs.report, queues=True),
    Route("POST", "/v1/jobs/{name}/examples", jobs.add_examples),
    Route("GET", "/v1/jobs/{name}/examples", jobs.list_examples),
    Route("DELETE", "/v1/jobs/{name}/examples", jobs.delete_examples, queues=True),
    Route("POST", "/v1/embeddings", embeddings.create),
    Route("GET", "/v1/models", models.listing),
    Route("GET", "/v1/models/{name:path}", models.get),
    Route("POST", "/v1/warm", prompts.warm),
    Route("POST", "/tokenize", prompts.tokenize),
    Route("POST", "/detokenize", prompts.detokenize),
    Route("GET", "/tokenizer_info", prompts.tokenizer_info),
    Route("POST", "/v1/sessions", sessions.create),
    Route("GET", "/v1/sessions", sessions.listing),
    Route("GET", "/v1/sessions/{id}", sessions.get),
    Route("DELETE", "/v1/sessions/{id}", sessions.delete),
    Route("POST", "/v1/sessions/{id}/save", sessions.save),
    Route("POST", "/v1/sessions/{id}/load", sessions.load),
)
MONITORING = {"/": "page", "/health": "health", "/metrics": "metrics"}


def create_app(
    service: JobService, settings: ServerConfig, gate: Gate, address: Address | None = None
) -> falcon.App[Request, Response]:
    metrics = Metrics(service, gate)
    middleware: list[Any] = [Bookkeeping(metrics)]
    if origins := settings.cors_origins:
        middleware.append(falcon.CORSMiddleware("*" if "*" in origins else origins, expose_headers="Retry-After"))
    middleware.append(AccessCheck(settings, address))
    app: falcon.App[Request, Response] = falcon.App(middleware=middleware)
    app.req_options.strip_url_path_trailing_slash = True
    app.req_options.media_handlers[falcon.MEDIA_MULTIPART] = request_body.form_handler()
    app.add_error_handler(Exception, _send_error)
    app.add_error_handler(falcon.HTTPRouteNotFound, _send_routes)
    app.set_error_serializer(_send_http_error)
    api, monitoring = Api(service, settings, gate), Monitoring(service, gate, metrics)
    for path in dict.fromkeys(route.path for route in ROUTES):
        responders = {f"on_{one.method.lower()}": partial(api.respond, one) for one in ROUTES if one.path == path}
        app.add_route(path, SimpleNamespace(**responders))
    for path, suffix in MONITORING.items():
        app.add_route(path, monitoring, suffix=suffix)
    return app


def _send(resp: Response, body: Json) -> None:
    resp.data = msgspec.json.encode(body)


def _send_error(req: Request, resp: Response, error: Exception, params: dict[str, Any]) -> None:
    # By path, since a key is refused before the request is routed.
    describe = next((route.describe_error for route in ROUTES if route.path == req.path), failures.describe)
    resp.status, body = describe(error)
    if resp.status_code in (409, 429, 503):
        resp.retry_after = RETRY_AFTER_SECONDS
    _send(resp, body)


def _send_routes(req: Request, resp: Response, error: Exception, params: dict[str, Any]) -> None:
    known = [
        *(f"{route.method} {route.path.replace(':path', '')}" for route in ROUTES),
        *map("GET {}".format, MONITORING),
    ]
    message = f"There is no route {req.method} {req.path}. The routes are: {', '.join(known)}."
    _send_error(req, resp, NotFound(message, code="unknown_route"), params)


def _send_http_error(req: Request, resp: Response, error: falcon.HTTPError) -> None:
    message = f"{error.description or error.title}: {req.method} {req.path}"
    _send(resp, failures.error_body(message, "invalid_request_error"))


class Api:
    def __init__(self, service: JobService, settings: ServerConfig, gate: Gate) -> None:
        self._service = service
        self._keepalive = settings.keepalive_seconds
        self._gate = gate

    def respond(self, route: Route, req: Request, resp: Response, **in_path: str) -> None:
        exchange: Exchange = req.context.exchange
        caller = Caller(req.context.scope, req.env.get("waitress.client_disconnected", bool))
        if route.queues or route.method == "POST":
            # It holds its place in the queue until the reply is sent.
            exchange.cleanup.enter_context(self._gate.admitting(request_body.checked_size(req)))
        # A DELETE that queues may have a body in place of a query.
        if route.method == "POST" or (route.queues and req.content_length):
            if req.params and route.method == "DELETE":
                raise InvalidRequest("Send this request's fields in its body or in its query, not in both.")
            fields = request_body.read_fields(req, route.takes_form)
        else:
            fields = req.params
        answer = route.handler(self._service, fields, caller, **in_path)
        if not isinstance(answer, Envelope):
            _send(resp, answer)
            return
        exchange.reply = answer.reply
        exchange.cleanup.callback(answer.reply.close)
        if answer.streaming:
            resp.content_type = "text/event-stream; charset=utf-8"
            resp.set_headers({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})
            resp.stream = EventStream(answer, self._keepalive, exchange.finish)
        else:
            _send(resp, answer.whole())


class Monitoring:
    def __init__(self, service: JobService, gate: Gate, metrics: Metrics) -> None:
        self._service = service
        self._gate = gate
        self._metrics = metrics

    def _health(self) -> str:
        if self._service.engine.stopped.is_set():
            return "stopped"
        return "draining" if self._gate.draining else "ok"

    def on_get_health(self, req: Request, resp: Response) -> None:
        state = self._health()
        resp.status = 200 if state == "ok" else 503
        _send(resp, {"status": state})

    on_head_health = on_get_health

    def on_get_metrics(self, req: Request, resp: Response) -> None:
        resp.content_type = CONTENT_TYPE_LATEST
        resp.data = self._metrics.render()

    def on_get_page(self, req: Request, resp: Response) -> None:
        resp.content_type = falcon.MEDIA_HTML
        resp.set_header("Content-Security-Policy", status_page.POLICY)
        scheme = "https" if req.forwarded_scheme == "https" else "http"
        origin = f"{scheme}://{req.forwarded_host}"
        jobs = self._service.named.statuses(bodies.Warm(), Caller(req.context.scope))
        resp.text = status_page.render(
            self._service, self._metrics, jobs, self._health(), origin, req.context.typed_key
        )
