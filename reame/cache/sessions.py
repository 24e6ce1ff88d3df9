"""Sessions: chat histories that the server holds. One lives in memory until it is saved."""

import json
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from reame.cache.saved_sessions import Messages, Save, SavedSessions, scope_of, session_name
from reame.errors import Conflict, InvalidRequest, NotFound

MAX_SESSIONS = 100_000
MAX_SESSION_BYTES = 4 << 20
MAX_TOTAL_BYTES = 1 << 30
TURN_WAIT_SECONDS = 30.0


@dataclass(slots=True)
class Session:
    name: str  # Its scope and its id.
    history: bytes = b"[]"  # As JSON, which is compact and whose size is known.
    saved_messages: int | None = None
    in_fleet: bool = False  # It has been in Redis, so other nodes may have added turns.
    shared: bool | None = None  # In a fleet: whether Redis is known to hold the last save.
    cache_scope: str | None = None  # Where its KV is cached. None if nowhere, or if no turn here has said.
    used_at: float = 0.0
    turn: threading.Lock = field(default_factory=threading.Lock)

    @property
    def id(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def messages(self) -> Messages:
        messages: Messages = json.loads(self.history)
        return messages


class Listed(NamedTuple):
    id: str
    saved_bytes: int  # 0 if it was never saved.


class SessionStore(Protocol):
    """The sessions of one node, or of a fleet. A session's name comes from `session_name`."""

    def __len__(self) -> int: ...

    def create(self, messages: Messages, scope: str = "") -> Session: ...

    def get(self, name: str) -> Session: ...

    def listing(self, scope: str, after: str, limit: int) -> list[Listed]: ...

    def holding(self, name: str) -> AbstractContextManager[Session]: ...

    def replace(self, session: Session, messages: Messages) -> None: ...

    def save(self, name: str, force: bool = False) -> Session:
        """`force` accepts this node's copy where the fleet cannot confirm that it is whole."""

    def load(self, name: str) -> Session: ...

    def delete(self, name: str) -> bool | None:
        """Returns whether the other nodes of a fleet know of the deletion, or None outside a fleet."""

    def close(self) -> None: ...


def check_size(messages: Messages) -> bytes:
    history = json.dumps(messages, ensure_ascii=False).encode()
    if len(history) > MAX_SESSION_BYTES:
        raise InvalidRequest(f"A session holds {MAX_SESSION_BYTES >> 20} MiB at most.", "messages", "session_too_large")
    return history


class Sessions:
    def __init__(
        self, saved: SavedSessions, idle_seconds: float, max_bytes: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._saved = saved
        self._idle_seconds = idle_seconds
        self._max_bytes = min(max_bytes, MAX_TOTAL_BYTES)
        self._clock = clock
        self._lock = threading.Lock()
        self._disk = threading.Lock()  # Or a save or a read could bring back a session that is being deleted.
        self._live: OrderedDict[str, Session] = OrderedDict()  # Least recently used first.
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._live)

    def create(self, messages: Messages, scope: str = "") -> Session:
        return self._keep(Session(session_name(scope, f"sess_{secrets.token_hex(16)}"), check_size(messages)))

    def listing(self, scope: str, after: str, limit: int) -> list[Listed]:
        """The scope's first sessions after the id `after`, in order of id."""
        start, prefix = session_name(scope, after), session_name(scope, "")
        with self._lock:
            self._expire()
            live = [name for name in self._live if name > start and scope_of(name) == scope]
        sizes = dict.fromkeys(live, 0) | self._saved.sizes(scope, start, limit)
        return [Listed(name.removeprefix(prefix), sizes[name]) for name in sorted(sizes)[:limit]]

    def get(self, name: str) -> Session:
        """The session in memory, or else as it was last saved."""
        with self._lock:
            self._expire()
            if session := self._live.get(name):
                return self._touch(session)
        with self._disk:
            if (save := self._saved.load(name)) is None:
                raise not_found()
            return self._keep(Session(name, check_size(save.messages), len(save.messages), save.in_fleet))

    @contextmanager
    def holding(self, name: str) -> Iterator[Session]:
        """Turns, saves and loads of one session happen one after another."""
        session = self.get(name)
        if not session.turn.acquire(timeout=TURN_WAIT_SECONDS):
            raise Conflict("Another turn of this session is still running.", "session_id", "session_busy")
        try:
            if self._live.get(name) is not session:
                raise not_found()
            yield session
        finally:
            session.turn.release()

    def replace(self, session: Session, messages: Messages) -> None:
        history = check_size(messages)
        with self._lock:
            if self._live.get(session.name) is session:
                self._bytes += len(history) - len(session.history)
                self._touch(session).history = history
                self._expire()

    def save(self, name: str, force: bool = False) -> Session:
        with self.holding(name) as session, self._disk:
            if self._live.get(name) is not session:
                raise not_found()
            save = Save(session.messages, session.in_fleet)
            self._saved.check_room(name, save)
            self._saved.save(name, save)
            session.saved_messages = len(save.messages)
            return session

    def load(self, name: str) -> Session:
        """Go back to the last save."""
        with self.holding(name) as session:
            if (save := self._saved.load(name)) is None:
                raise NotFound("This session has never been saved.", "session_id", "session_not_found")
            self.replace(session, save.messages)
            session.saved_messages = len(save.messages)
            return session

    def delete(self, name: str) -> None:
        self.remove(name)

    def remove(self, name: str) -> bool:
        """Delete a session, and return whether it had been saved. It is not read first, since it may be damaged."""
        with self._disk:
            was_saved = self._saved.delete(name)
            with self._lock:
                if session := self._live.pop(name, None):
                    self._bytes -= len(session.history)
        if not (session or was_saved):
            raise not_found()
        return was_saved

    def close(self) -> None:
        self._saved.close()

    def _keep(self, session: Session) -> Session:
        with self._lock:
            if self._live.setdefault(session.name, session) is session:
                self._bytes += len(session.history)
            session = self._touch(self._live[session.name])
            self._expire()
            return session

    def _touch(self, session: Session) -> Session:
        session.used_at = self._clock()
        self._live.move_to_end(session.name)
        return session

    def _expire(self) -> None:
        for _ in range(len(self._live)):
            oldest = next(iter(self._live.values()))
            crowded = len(self._live) > MAX_SESSIONS or self._bytes > self._max_bytes
            if not crowded and self._clock() - oldest.used_at <= self._idle_seconds:
                return
            if oldest.turn.locked():
                self._touch(oldest)
            else:
                self._bytes -= len(self._live.pop(oldest.name).history)


def not_found() -> NotFound:
    return NotFound("There is no such session. One that was never saved expires.", "session_id", "session_not_found")
