"""Run the app on waitress, and stop without cutting requests off."""

import ipaddress
import logging
import resource
import socket
import threading
import time
from typing import Any

from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import create_server

from reame.config import ServerConfig
from reame.errors import ReameError
from reame.jobs.service import JobService
from reame.protocols import uploads
from reame.server.app import create_app
from reame.server.gate import Gate

SPARE_THREADS = 8  # For /health, /metrics and refusals.
IDLE_CONNECTIONS = 512  # Each costs time in every turn of the HTTP thread's loop.
SPARE_CONNECTIONS = 8
IDLE_CONNECTION_SECONDS = 120
LAST_BYTES_SECONDS = 2.0


def bind(settings: ServerConfig) -> socket.socket:
    """Bind the server's socket. Call this before the model loads, so that a bad address is reported at once."""
    try:
        found = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, kind, _, _, address = min(found, key=lambda option: option[0] != socket.AF_INET)
        _check_exposure(str(address[0]), settings)
        listener = socket.socket(family, kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise ReameError(f"Could not listen on {settings.host} port {settings.port}: {error}.") from error
    return listener


def _check_exposure(address: str, settings: ServerConfig) -> None:
    if settings.keys_by_scope or settings.allow_keyless or ipaddress.ip_address(address).is_loopback:
        return
    raise ReameError(
        f"{settings.host} can be reached from other machines, and no API key is set. Set REAME_API_KEY to a secret "
        "(with docker run, add -e REAME_API_KEY=SECRET). To serve anyone who can reach it, add "
        "--set server.allow_keyless=true."
    )


def _connection_limit(requests: int) -> int:
    """Room for every request and some idle connections, as far as the limit on open files can be raised."""
    wanted = requests + IDLE_CONNECTIONS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = max(soft, min(hard, 2 * wanted))
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return min(wanted, files // 2)


class Channel(HTTPChannel):
    """At its connection limit waitress accepts nobody, so near it each new connection closes the longest idle one."""

    def __init__(self, server: Any, *args: Any, **kwargs: Any) -> None:
        if len(server.active_channels) >= server.adj.connection_limit - SPARE_CONNECTIONS:
            idle = (each for each in server.active_channels.values() if not (_is_busy(each) or each.will_close))
            if oldest := min(idle, key=lambda each: each.last_activity, default=None):
                oldest.will_close = True
        super().__init__(server, *args, **kwargs)


def _is_busy(channel: Any) -> bool:
    return bool(channel.requests or channel.total_outbufs_len)


class HttpServer:
    def __init__(self, service: JobService, settings: ServerConfig, listener: socket.socket) -> None:
        service.load()
        self._service = service
        self._settings = settings
        self._gate = Gate(settings.parallel + settings.queue)
        self._channels: dict[int, Any] = {}
        address, port = listener.getsockname()[:2]
        self.url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        logging.getLogger("waitress").setLevel(logging.ERROR)
        server: Any = create_server(  # Its type stubs have the attributes wrong.
            create_app(service, settings, self._gate, (address, port)),
            map=self._channels,
            sockets=[listener],
            threads=self._gate.capacity + SPARE_THREADS,
            connection_limit=_connection_limit(self._gate.capacity),
            channel_timeout=IDLE_CONNECTION_SECONDS,
            channel_request_lookahead=1,  # Without it, waitress does not notice a client that has gone.
            asyncore_use_poll=True,
            # waitress's own 413 is plain text, so ours comes first.
            max_request_body_size=2 * uploads.MAX_BODY_BYTES,
            ident="reame",
            clear_untrusted_proxy_headers=False,  # For the check of host names, and the status page's address.
        )
        self._server = server
        self._server.channel_class = Channel
        self.thread = threading.Thread(target=self._server.run, name="reame-http", daemon=True)
        self.thread.start()

    def stop(self, hurry: threading.Event) -> None:
        """Refuse new requests, let running ones finish until the deadline or `hurry`, and fail the rest."""
        self._gate.draining = True
        self._wait_until_quiet(self._settings.shutdown_seconds, hurry)
        self._service.engine.close()
        self._wait_until_quiet(LAST_BYTES_SECONDS, threading.Event())
        self._server.task_dispatcher.shutdown(timeout=1)
        self._server.trigger.pull_trigger(lambda: wasyncore.close_all(self._channels))
        self.thread.join(1)

    def _wait_until_quiet(self, seconds: float, hurry: threading.Event) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not hurry.wait(0.02):
            channels = list(self._server.active_channels.values())
            if not any(map(_is_busy, channels)):
                return
