"""A real redis-server on loopback, and a proxy that makes the way to it slow."""

import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress

import redis

from tests.harness import wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class RedisServer:
    def __init__(self, folder, *options, password=None):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self._command = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", "", "--dir", folder]
        self._command += [*options, *(["--requirepass", password] if password else [])]
        no_retry = redis.retry.Retry(redis.backoff.NoBackoff(), 0)
        self.client = redis.Redis("127.0.0.1", self.port, password=password, protocol=2, retry=no_retry)
        self.start()

    def start(self):
        self._process = subprocess.Popen([*map(str, self._command)], stdout=subprocess.DEVNULL)

        def answers():
            assert self._process.poll() is None, "redis-server did not start"
            with suppress(redis.ConnectionError):
                return self.client.ping()

        wait_until(answers)

    def stop(self):
        self._process.kill()
        self._process.wait()
        self.client.close()

    def freeze(self):
        self._process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self._process.send_signal(signal.SIGCONT)

    def entries(self, kind="*"):
        return self.client.keys(f"reame:*:{kind}:*")


class SlowWay:
    """Replies pass 16 KiB at a time, each piece after `pause` seconds."""

    def __init__(self, server):
        self.pause = 0.0
        self._port = server.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self._port))
                for ends in ((near, far, False), (far, near, True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, target, slowly):
        with source, suppress(OSError):
            while data := source.recv(16 << 10):
                time.sleep(self.pause * slowly)
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
