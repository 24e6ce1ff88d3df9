"""The Falcon app: routes, and nothing that they do."""

import time
from collections.abc import Callable
from typing import Any

import falcon
import msgspec
from falcon import Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from reame.cache.sessions import Session
from reame.config import ServerConfig
from reame.protocols.failures import TooLarge, describe, error_body
from reame.server import status_page
from reame.server.auth import KeyCheck
from reame.server.exchange import Bookkeeping, Exchange
from reame.server.gate import Gate
from reame.server.metrics import Metrics
from reame.server.sse import EventStream
from reame.service import bodies
from reame.service.call import Call
from reame.service.replies import Json
from reame.service.service import Abandoned, Service

RETRY_AFTER_SECONDS = 2
ROUTES = {
    "/": "page",
    "/health": "health",
    "/metrics": "metrics",
    "/tokenize": "tokenize",
    "/v1/models": "models",
    "/v1/models/{name:path}": "model",
    "/v1/chat/completions": "chat",
    "/v1/completions": "completions",
    "/v1/warm": "warm",
    "/v1/sessions": "sessions",
    "/v1/sessions/{id}": "session",
    "/v1/sessions/{id}/save": "save",
    "/v1/sessions/{id}/load": "load",
}


def create_app(service: Service, settings: ServerConfig, gate: Gate) -> falcon.App[Request, Response]:
    metrics = Metrics(service, gate)
    middleware: list[Any] = [Bookkeeping(metrics)]
    if origins := settings.cors_origins:
        middleware.append(falcon.CORSMiddleware("*" if "*" in origins else origins, expose_headers="Retry-After"))
    if settings.api_key:
        middleware.append(KeyCheck(settings.api_key))
    app: falcon.App[Request, Response] = falcon.App(middleware=middleware)
    app.req_options.strip_url_path_trailing_slash = True
    app.add_error_handler(Exception, _send_error)
    app.set_error_serializer(_send_http_error)
    routes = Routes(service, settings, gate, metrics)
    for path, suffix in ROUTES.items():
        app.add_route(path, routes, suffix=suffix)
    return app


def _send(resp: Response, body: Json) -> None:
    resp.data = msgspec.json.encode(body)


def _send_error(req: Request, resp: Response, error: Exception, params: dict[str, Any]) -> None:
    resp.status, body = describe(error)
    if resp.status_code in (409, 429, 503):
        resp.retry_after = RETRY_AFTER_SECONDS
    _send(resp, body)


def _send_http_error(req: Request, resp: Response, error: falcon.HTTPError) -> None:
    _send(resp, error_body(f"{error.description or error.title}: {req.method} {req.path}", "invalid_request_error"))


def _abandoned(req: Request) -> Abandoned:
    gone: Abandoned = req.env.get("waitress.client_disconnected", bool)
    return gone


def _session(session: Session) -> Json:
    messages = session.messages
    saved = session.saved_messages == len(messages)
    shared = {} if session.shared is None else {"shared": session.shared}
    return {"id": session.id, "object": "session", "saved": saved, **shared, "messages": messages}


class Routes:
    def __init__(self, service: Service, settings: ServerConfig, gate: Gate, metrics: Metrics) -> None:
        self._service = service
        self._keepalive = settings.keepalive_seconds
        self._gate = gate
        self._metrics = metrics
        self._started = int(time.time())

    def _admit(self, req: Request) -> Any:
        """Take a place in the queue until the reply is sent, and return the body."""
        size = req.content_length or 0
        if size > bodies.MAX_BODY_BYTES:
            raise TooLarge(
                f"The body has {size} bytes, and the limit is {bodies.MAX_BODY_BYTES}.", code="body_too_large"
            )
        req.context.exchange.cleanup.enter_context(self._gate.admitting(size))
        return bodies.decode(req.bounded_stream.read() or b"{}")

    def _generate(self, req: Request, resp: Response, start: Callable[[Any, Abandoned], Call]) -> None:
        exchange: Exchange = req.context.exchange
        call = exchange.call = start(self._admit(req), _abandoned(req))
        exchange.cleanup.callback(call.close)
        if call.streaming:
            resp.content_type = "text/event-stream; charset=utf-8"
            resp.set_headers({"Cache-Control": "no-cache", "X-Accel-Buffering": "no"})
            resp.stream = EventStream(call, self._keepalive, exchange.finish)
        else:
            _send(resp, call.reply())

    def on_post_chat(self, req: Request, resp: Response) -> None:
        self._generate(req, resp, self._service.chat)

    def on_post_completions(self, req: Request, resp: Response) -> None:
        self._generate(req, resp, self._service.complete)

    def on_post_warm(self, req: Request, resp: Response) -> None:
        _send(resp, self._service.warm(self._admit(req), _abandoned(req)))

    def on_post_tokenize(self, req: Request, resp: Response) -> None:
        _send(resp, self._service.tokenize(self._admit(req)))

    def on_post_sessions(self, req: Request, resp: Response) -> None:
        _send(resp, _session(self._service.create_session(self._admit(req))))

    def on_get_session(self, req: Request, resp: Response, id: str) -> None:
        _send(resp, _session(self._service.sessions.get(id)))

    def on_delete_session(self, req: Request, resp: Response, id: str) -> None:
        _send(resp, self._service.delete_session(id))

    def on_post_save(self, req: Request, resp: Response, id: str) -> None:
        self._admit(req)
        _send(resp, _session(self._service.save_session(id)))

    def on_post_load(self, req: Request, resp: Response, id: str) -> None:
        self._admit(req)
        _send(resp, _session(self._service.sessions.load(id)))

    def _model(self) -> Json:
        facts = {"created": self._started, "owned_by": "reame", "max_model_len": self._service.engine.context_limit}
        return {"id": self._service.runtime.name, "object": "model", **facts}

    def on_get_models(self, req: Request, resp: Response) -> None:
        _send(resp, {"object": "list", "data": [self._model()]})

    def on_get_model(self, req: Request, resp: Response, name: str) -> None:
        _send(resp, self._model())

    def on_get_health(self, req: Request, resp: Response) -> None:
        state = "stopped" if self._service.engine.stopped.is_set() else "draining" if self._gate.draining else "ok"
        resp.status = 200 if state == "ok" else 503
        _send(resp, {"status": state})

    on_head_health = on_get_health

    def on_get_metrics(self, req: Request, resp: Response) -> None:
        resp.content_type = CONTENT_TYPE_LATEST
        resp.data = self._metrics.render()

    def on_get_page(self, req: Request, resp: Response) -> None:
        resp.content_type = falcon.MEDIA_HTML
        resp.set_header("Content-Security-Policy", status_page.POLICY)
        resp.text = status_page.render(self._service, self._metrics)
