"""A server's process: started on a free loopback port, and suspended except during its own turns."""

import contextlib
import http.client
import os
import shlex
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from reame import host

START_SECONDS = 900  # A first start may build a library or fetch a model.
STOP_SECONDS = 45
REQUEST_SECONDS = 900


class ServerError(Exception):
    """Takes this server out of the job. The others go on."""


class Server:
    def __init__(self, command: str, folder: Path) -> None:
        """`folder` holds the log, and the state that outlasts a restart."""
        (folder / "state").mkdir(parents=True, exist_ok=True)
        self.peak_mb = 0
        self._log = folder / "log"
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self._port = unused.getsockname()[1]
        words = [
            word.replace("{port}", str(self._port)).replace("{state}", str(folder / "state"))
            for word in shlex.split(command)
        ]
        try:
            with self._log.open("wb") as log:
                # A process group of its own, so that a signal reaches its children too.
                self._process = subprocess.Popen(
                    words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=os.setpgrp
                )
        except OSError as error:
            raise ServerError(f"cannot run {words[0]}: {error.strerror}") from error

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        with self.turn():
            while not self._is_ready():
                if self._has_exited() or time.monotonic() > deadline:
                    tail = "\n".join(self._log.read_text(errors="replace").splitlines()[-10:])
                    raise ServerError(f"it did not start. The end of its log:\n{tail}")
                time.sleep(0.05)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        self._signal(signal.SIGCONT)
        try:
            yield
        finally:
            self._signal(signal.SIGSTOP)

    def send(self, path: str, body: bytes | None = None, timeout: float = REQUEST_SECONDS) -> tuple[int, bytes]:
        try:
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout)) as connection:
                connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                return response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            raise ServerError(f"the connection failed: {error!r}") from error

    def close(self) -> None:
        """Gives it time to write its cache, which a restart will need."""
        self._signal(signal.SIGTERM)
        self._signal(signal.SIGCONT)
        deadline = time.monotonic() + STOP_SECONDS
        while not self._has_exited():
            if time.monotonic() > deadline:
                self._signal(signal.SIGKILL)
            time.sleep(0.02)

    def _is_ready(self) -> bool:
        """Not every server has /health, and some list their model while it still loads."""
        try:
            return self.send("/v1/models", timeout=5)[0] == 200 and self.send("/health", timeout=5)[0] != 503
        except ServerError:
            return False

    def _has_exited(self) -> bool:
        """Popen.poll would do, but for the peak memory, which comes with the exit status only."""
        if self._process.returncode is None:
            pid, status, usage = os.wait4(self._process.pid, os.WNOHANG)
            if pid:
                self._process.returncode = os.waitstatus_to_exitcode(status)
                self.peak_mb = usage.ru_maxrss >> (20 if host.MACOS else 10)
        return self._process.returncode is not None

    def _signal(self, number: int) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)
