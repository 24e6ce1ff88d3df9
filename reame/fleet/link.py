"""The connection to Redis. No caller waits past a deadline, and while Redis is down none waits at all.

Only a watcher thread looks for its return, so no request pays for a retry.
"""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from reame.errors import ReameError
from reame.fleet import address

log = logging.getLogger(__name__)

T = TypeVar("T")
Client = Any  # A redis.Redis, whose declared types also cover its asynchronous twin.

PING_SECONDS = 1.0
FIRST_BACK_OFF_SECONDS = 0.25
MAX_BACK_OFF_SECONDS = 8.0
REFUSAL_SECONDS = 2.0  # A Redis that refuses a write is sent no cache entry for this long.
SOCKET_SECONDS = 30.0  # This only ends calls that nobody waits for any more.


class Unreachable(Exception):
    """Redis is down, late, or refused."""


class Link:
    def __init__(self, remote: str, timeout: float) -> None:
        settings = address.parse(remote)
        try:
            import redis
        except ImportError:
            raise ReameError("arca.remote needs the redis package. Install it: pip install 'reame[fleet]'") from None
        self._refusal = redis.ResponseError
        self._client: Client = redis.Redis(
            **settings,
            protocol=2,
            retry=redis.retry.Retry(redis.backoff.NoBackoff(), 0),
            socket_timeout=SOCKET_SECONDS,
            socket_connect_timeout=SOCKET_SECONDS,
            max_connections=4096,
        )
        self._password: str | None = settings["password"]
        self.name = f"{settings['host']}:{settings['port']}"
        self.timeout = timeout
        self.up = False
        self.counts: Counter[str] = Counter()
        self.changed = threading.Condition()
        self._round_trips: deque[float] = deque([0.0], maxlen=3)
        self._refused_until = 0.0
        self._last_problem: str | None = None
        self._closed = False
        self._tried, self._ping_now = threading.Event(), threading.Event()
        threading.Thread(target=self._watch, name="reame-arca-watch", daemon=True).start()

    @property
    def writable(self) -> bool:
        return self.up and time.monotonic() >= self._refused_until

    @property
    def state(self) -> str:
        return "up" if self.writable else "refusing" if self.up else "down"

    @property
    def round_trip(self) -> float:
        """The best of the last few, since a busy node delays its own pings."""
        return min(self._round_trips.copy())

    def wait_for_first_contact(self) -> None:
        self._tried.wait()

    def count(self, what: str, amount: int = 1) -> None:
        with self.changed:
            self.counts[what] += amount

    def call(self, action: Callable[[Client], T], extra_seconds: float = 0.0) -> T:
        return self.start(action, extra_seconds).result()

    def start(self, action: Callable[[Client], T], extra_seconds: float = 0.0) -> "PendingCall[T]":
        """`extra_seconds` is what the action may take beyond the timeout, for its bulk."""
        if not self.up:
            raise Unreachable
        self.count("calls")
        return PendingCall(self, lambda: action(self._client), self.timeout + extra_seconds)

    def check_soon(self) -> None:
        self._ping_now.set()

    def failed(self, error: Exception) -> None:
        with self.changed:
            self.counts["failures"] += 1
            if self.up and isinstance(error, self._refusal):
                self._refused_until, problem = time.monotonic() + REFUSAL_SECONDS, "refuses commands"
            else:
                self.up, problem = False, "is out of reach"
            self.changed.notify_all()
            is_news, self._last_problem = problem != self._last_problem, problem
        if is_news and not self._closed:
            # The arguments that an error goes on to quote may be users' text or the password.
            reason = str(error).partition("with args")[0]
            reason = reason.replace(self._password, "***") if self._password else reason
            log.warning("Redis at %s %s, and serving goes on: %s", self.name, problem, reason)

    def _watch(self) -> None:
        back_off = FIRST_BACK_OFF_SECONDS
        while not self._closed:
            try:
                self._ping()
            except Unreachable:
                self._tried.set()
                time.sleep(back_off)
                back_off = min(2 * back_off, MAX_BACK_OFF_SECONDS)
            else:
                self._tried.set()
                back_off = FIRST_BACK_OFF_SECONDS
                self._ping_now.wait(PING_SECONDS)
                self._ping_now.clear()
        self._client.connection_pool.disconnect(inuse_connections=False)

    def _ping(self) -> None:
        returning = not self.up
        if returning:
            # Connections from before an outage may be dead without knowing it. A new one takes a few round trips.
            self._client.connection_pool.disconnect(inuse_connections=False)
            PendingCall(self, self._client.ping, 4 * self.timeout).result(while_up=False)
        ping = PendingCall(self, self._client.ping, self.timeout)
        ping.result(while_up=False)
        with self.changed:
            if returning:
                self._round_trips = deque([ping.seconds], maxlen=3)
                self.up = not self._closed
                if self._last_problem:
                    log.info("Redis at %s is back", self.name)
                self._last_problem = None
            else:
                self._round_trips.append(ping.seconds)

    def close(self) -> None:
        with self.changed:
            self._closed, self.up = True, False
            self.changed.notify_all()
        self._ping_now.set()


class PendingCall(Generic[T]):
    """Runs on a thread of its own, since a socket's timeout bounds neither a name lookup nor a reply that trickles."""

    def __init__(self, link: Link, action: Callable[[], T], timeout: float) -> None:
        self.seconds = 0.0
        self._link = link
        self._timeout = timeout
        self._began = time.monotonic()
        self._results: list[T] = []
        self._error: Exception | None = None
        threading.Thread(target=self._run, args=(action,), name="reame-arca-call", daemon=True).start()

    def _run(self, action: Callable[[], T]) -> None:
        began = time.monotonic()
        try:
            result = action()
            self.seconds = time.monotonic() - began
            self._results.append(result)
        except Exception as error:
            self._error = error
        with self._link.changed:
            self._link.changed.notify_all()

    def result(self, while_up: bool = True) -> T:
        link = self._link

        def over() -> bool:
            return bool(self._results or self._error or (while_up and not link.up))

        with link.changed:
            while not over() and (left := self._began + self._timeout - time.monotonic()) > 0:
                # A ping tells a long transfer from a frozen server.
                if not link.changed.wait_for(over, min(left, link.timeout)):
                    link.check_soon()
        if self._results:
            return self._results[0]
        self.seconds = time.monotonic() - self._began
        if link.up or not while_up:
            link.failed(self._error or TimeoutError(f"no answer within {self._timeout * 1000:.0f} ms"))
        raise Unreachable
