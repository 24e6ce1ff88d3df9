"""The page and its calls. They answer only at an address that holds this session's random token."""

import logging
import re
import secrets
import socket
import threading
from pathlib import Path
from typing import Annotated, Any, TypeVar

import falcon
import msgspec
from waitress.server import create_server

from reame.errors import Conflict, InvalidRequest, ReameError
from reame.review.original import Original
from reame.review.session import Json, Session

USUAL_PORT = 8765
MOST_BODY_BYTES = 64 << 20
FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
WRONG_ADDRESS = (
    "This is not the address of the review that is running. `reame review` prints a new one each time it starts. "
    "Open that in this tab, which keeps what you typed."
)
# Any port, so that an SSH tunnel works. No other name, since its owner could point it at this machine.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")

T = TypeVar("T")


class Call(msgspec.Struct):
    """The arguments of all the page's calls."""

    key: Annotated[str, msgspec.Meta(pattern=r"^([0-9a-f]{2})*\Z")] = ""
    shown: str = "{}"
    checked: str | None = None
    cells: dict[str, str] = {}
    drawn: str | None = None
    replace: bool = False
    field: str = ""
    kind: str = ""
    text: str = ""
    state: str = ""
    start: Annotated[int, msgspec.Meta(ge=0, le=1 << 31)] = 0
    page: int = 1
    box: tuple[float, float, float, float] = (0, 0, 0, 0)
    whole: bool = False


class Gate:
    """Refuses whoever lacks the token, and takes it off the path, so that no log has it.

    It is not a cookie, which a browser would also send to whatever listens on another port.
    """

    def __init__(self, token: str) -> None:
        self._token = token.encode()

    def process_request(self, req: falcon.Request, resp: falcon.Response) -> None:
        resp.set_headers(HEADERS)
        token, slash, rest = req.path.removeprefix("/").partition("/")
        req.path = f"/{rest}"
        host = req.get_header("Host", default="")
        if not _OWN_HOST.fullmatch(host) or req.get_header("Origin") not in (None, f"http://{host}"):
            _forbid(req, resp, "This page answers only itself, at 127.0.0.1 or localhost.")
        elif not secrets.compare_digest(token.encode(), self._token):
            _forbid(req, resp, WRONG_ADDRESS)
        elif not slash:  # The page's own addresses are relative to it.
            raise falcon.HTTPFound(f"/{token}/")


def _forbid(req: falcon.Request, resp: falcon.Response, message: str) -> None:
    resp.status, resp.complete = 403, True
    if req.method == "GET":
        resp.text, resp.content_type = message, falcon.MEDIA_TEXT
    else:
        resp.media = {"error": message}


class Page:
    def __init__(self, session: Session, lock: threading.Lock) -> None:
        self._session = session
        self._lock = lock

    def on_get(self, req: falcon.Request, resp: falcon.Response, name: str = "") -> None:
        if name == "picture":
            call = _parsed(msgspec.json.encode({"key": req.get_param("key", default="")}), Call)
            resp.data = self._original(call).picture(req.get_param_as_int("page", default=1))
            resp.content_type = falcon.MEDIA_PNG
        elif file := FILES.get(name or "page.html"):
            resp.data, resp.content_type = file.read_bytes(), f"{MEDIA_TYPES[file.suffix]}; charset=utf-8"
        else:
            raise falcon.HTTPNotFound

    def on_post(self, req: falcon.Request, resp: falcon.Response, name: str = "") -> None:
        # Another site's form cannot send this type.
        if not (req.content_type or "").startswith(falcon.MEDIA_JSON):
            raise falcon.HTTPUnsupportedMediaType
        call = _parsed(req.bounded_stream.read(), Call)
        if name == "boxes":
            with self._lock:
                values, _ = self._session.values_typed(bytes.fromhex(call.key), call.cells)
            resp.media = self._original(call).boxes(values)
        elif name == "pick":
            resp.media = {"text": self._original(call).text_at(call.page, call.box, call.kind, call.whole)}
        else:
            with self._lock:
                resp.media = self._act(name, call)

    def _original(self, call: Call) -> Original:
        """Open the row's file. That is done outside the lock, so that no decision waits for a scan."""
        with self._lock:
            job, row = self._session.job, self._session.row(bytes.fromhex(call.key))
        return Original(job, row)

    def _act(self, name: str, call: Call) -> Json:
        session, key = self._session, bytes.fromhex(call.key)
        match name:
            case "next":
                return session.view()
            case "open":
                return session.open(key)
            case "rows":
                return session.find(call.text, call.state, call.start)
            case "read":
                return session.read(key, call.cells)
            case "split":
                return {"rows": session.form.split_lines(call.field, call.text)}
            # After these two the page asks for the next row, so that a failure to find one is no failure to save.
            case "accept":
                shown = _parsed(call.shown.encode(), dict[str, Any])
                return {"checked": session.accept(key, shown, call.cells, call.drawn, call.replace, call.checked)}
            case "skip":
                session.skip(key)
                return {}
            case "unskip":
                return session.unskip(key)
            case "withdraw":
                return session.withdraw(key, call.checked)
            case "undo":
                return session.undo(key)
        raise falcon.HTTPNotFound


def _parsed(body: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidRequest(f"The request is not one that the page makes: {error}.") from error


def _refuse(req: falcon.Request, resp: falcon.Response, error: Exception, params: Json) -> None:
    if isinstance(error, Conflict):
        resp.status = 409
    elif isinstance(error, InvalidRequest):
        resp.status = 400
    else:
        resp.status = 500
    resp.media = {"error": str(error), "field": getattr(error, "param", None), "code": getattr(error, "code", None)}


def create_app(session: Session, lock: threading.Lock, token: str) -> falcon.App[falcon.Request, falcon.Response]:
    """Whoever holds `lock` has the session."""
    app = falcon.App(middleware=[Gate(token)])
    app.add_route("/{name}", Page(session, lock))
    app.add_error_handler((ReameError, OSError), _refuse)
    return app


def listen(session: Session, lock: threading.Lock, port: int | None) -> tuple[Any, str]:
    """The server and its address. It takes the usual port if that is free, since a tab keeps typed text by port."""
    logging.getLogger("waitress").setLevel(logging.CRITICAL)  # Its errors quote the path, and so the token.
    token = secrets.token_hex(16)
    for each in [USUAL_PORT, 0] if port is None else [port]:
        try:
            listener = socket.create_server(("127.0.0.1", each))
        except OSError as error:
            failure = error
        else:
            app = create_app(session, lock, token)
            server = create_server(app, sockets=[listener], ident="reame", max_request_body_size=MOST_BODY_BYTES)
            return server, f"http://127.0.0.1:{listener.getsockname()[1]}/{token}/"
    raise ReameError(f"Could not listen on port {port}: {failure.strerror}. Choose another with --port.")
