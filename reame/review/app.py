"""The page and its few calls. Only the page itself, on this machine, may make them."""

import logging
import re
import socket
import threading
from pathlib import Path
from typing import Annotated, Any

import falcon
import msgspec
from waitress.server import create_server

from reame.errors import Conflict, InvalidRequest, ReameError
from reame.review.session import Json, Session

USUAL_PORT = 8765
FILES = {
    "": ("page.html", "text/html"),
    "page.js": ("page.js", "text/javascript"),
    "page.css": ("page.css", "text/css"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# Any port, so that an SSH tunnel works. No other name, since its owner could point it at this machine.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")


class Decision(msgspec.Struct):
    key: Annotated[str, msgspec.Meta(pattern=r"^([0-9a-f]{2})*\Z")] = ""
    shown: str = "{}"
    cells: dict[str, str] = {}
    drawn: str | None = None
    replace: bool = False


class Page:
    def __init__(self, session: Session, lock: threading.Lock) -> None:
        self._session = session
        self._lock = lock

    def process_request(self, req: falcon.Request, resp: falcon.Response) -> None:
        resp.set_headers(HEADERS)
        host = req.get_header("Host", default="")
        if not _OWN_HOST.fullmatch(host) or req.get_header("Origin") not in (None, f"http://{host}"):
            raise falcon.HTTPForbidden(description="This page answers only itself, at 127.0.0.1 or localhost.")

    def on_get(self, req: falcon.Request, resp: falcon.Response, name: str = "") -> None:
        if name not in FILES:
            raise falcon.HTTPNotFound
        file, kind = FILES[name]
        resp.data, resp.content_type = Path(__file__).with_name(file).read_bytes(), f"{kind}; charset=utf-8"

    def on_post(self, req: falcon.Request, resp: falcon.Response, name: str = "") -> None:
        # Another site's form cannot send this type.
        if not (req.content_type or "").startswith(falcon.MEDIA_JSON):
            raise falcon.HTTPUnsupportedMediaType
        try:
            decision = msgspec.json.decode(req.bounded_stream.read(), type=Decision)
            shown = msgspec.json.decode(decision.shown, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError) as error:
            raise InvalidRequest(f"The request is not one that the page makes: {error}.") from error
        with self._lock:
            resp.media = self._act(name, decision, shown)

    def _act(self, name: str, decision: Decision, shown: Json) -> Json:
        session, key = self._session, bytes.fromhex(decision.key)
        match name:
            case "read":
                return session.read(key, decision.cells)
            case "undo":
                return session.undo(key)
            case "accept":
                session.accept(key, shown, decision.cells, decision.drawn, decision.replace)
            case "skip":
                session.skip(key)
            case "unskip":
                return session.unskip(key)
            case "next":
                return session.view()
            case _:
                raise falcon.HTTPNotFound
        # The next row is a call of its own, so that a failure to find one is never taken for a failure to save.
        return {}


def _refuse(req: falcon.Request, resp: falcon.Response, error: Exception, params: Json) -> None:
    resp.status = 409 if isinstance(error, Conflict) else 400 if isinstance(error, InvalidRequest) else 500
    resp.media = {"error": str(error), "field": getattr(error, "param", None), "code": getattr(error, "code", None)}


def create_app(session: Session, lock: threading.Lock) -> falcon.App[falcon.Request, falcon.Response]:
    """Whoever holds `lock` has the session."""
    page = Page(session, lock)
    app = falcon.App(middleware=[page])
    app.add_route("/{name}", page)
    app.add_error_handler((ReameError, OSError), _refuse)
    return app


def listen(session: Session, lock: threading.Lock, port: int | None) -> Any:
    """The usual port if it is free, so that an open page still works after a restart."""
    logging.getLogger("waitress").setLevel(logging.ERROR)
    for each in [USUAL_PORT, 0] if port is None else [port]:
        try:
            listener = socket.create_server(("127.0.0.1", each))
        except OSError as error:
            failure = error
        else:
            return create_server(create_app(session, lock), sockets=[listener], ident="reame")
    raise ReameError(f"Could not listen on port {port}: {failure.strerror}. Choose another with --port.")
