"""Sessions: chat histories that the server holds. One lives in memory until it is saved."""

import json
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from reame.cache.saved_sessions import SavedSessions
from reame.errors import Conflict, InvalidRequest, NotFound

MAX_SESSIONS = 100_000
MAX_SESSION_BYTES = 4 << 20
MAX_TOTAL_BYTES = 1 << 30
TURN_WAIT_SECONDS = 30.0

Messages = list[dict[str, Any]]


@dataclass(slots=True)
class Session:
    id: str
    history: bytes = b"[]"  # As JSON, which is compact and whose size is known.
    saved_messages: int | None = None
    shared: bool | None = None  # In a fleet: whether Redis is known to hold the last save.
    used_at: float = 0.0
    turn: threading.Lock = field(default_factory=threading.Lock)

    @property
    def messages(self) -> Messages:
        messages: Messages = json.loads(self.history)
        return messages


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

    def create(self, messages: Messages) -> Session:
        return self._keep(Session(f"sess_{secrets.token_hex(16)}", check_size(messages)))

    def get(self, session_id: str) -> Session:
        """The session in memory, or else as it was last saved."""
        with self._lock:
            self._expire()
            if session := self._live.get(session_id):
                return self._touch(session)
        with self._disk:
            if (messages := self._saved.load(session_id)) is None:
                raise _not_found()
            return self._keep(Session(session_id, check_size(messages), len(messages)))

    @contextmanager
    def holding(self, session_id: str) -> Iterator[Session]:
        """Turns, saves and loads of one session happen one after another."""
        session = self.get(session_id)
        if not session.turn.acquire(timeout=TURN_WAIT_SECONDS):
            raise Conflict("Another turn of this session is still running.", "session_id", "session_busy")
        try:
            if self._live.get(session_id) is not session:
                raise _not_found()
            yield session
        finally:
            session.turn.release()

    def replace(self, session: Session, messages: Messages) -> None:
        history = check_size(messages)
        with self._lock:
            if self._live.get(session.id) is session:
                self._bytes += len(history) - len(session.history)
                self._touch(session).history = history
                self._expire()

    def save(self, session_id: str) -> Session:
        with self.holding(session_id) as session, self._disk:
            if self._live.get(session_id) is not session:
                raise _not_found()
            messages = session.messages
            self._saved.save(session_id, messages)
            session.saved_messages = len(messages)
            return session

    def load(self, session_id: str) -> Session:
        """Go back to the last save."""
        with self.holding(session_id) as session:
            if (messages := self._saved.load(session_id)) is None:
                raise NotFound("This session has never been saved.", "session_id", "session_not_found")
            self.replace(session, messages)
            session.saved_messages = len(messages)
            return session

    def delete(self, session_id: str) -> bool:
        """Whether it had been saved. A damaged save can be deleted too, so it is not read first."""
        with self._disk:
            was_saved = self._saved.delete(session_id)
            with self._lock:
                if session := self._live.pop(session_id, None):
                    self._bytes -= len(session.history)
        if not (session or was_saved):
            raise _not_found()
        return was_saved

    def _keep(self, session: Session) -> Session:
        with self._lock:
            if self._live.setdefault(session.id, session) is session:
                self._bytes += len(session.history)
            session = self._touch(self._live[session.id])
            self._expire()
            return session

    def _touch(self, session: Session) -> Session:
        session.used_at = self._clock()
        self._live.move_to_end(session.id)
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
                self._bytes -= len(self._live.pop(oldest.id).history)


def _not_found() -> NotFound:
    return NotFound("There is no such session. One that was never saved expires.", "session_id", "session_not_found")
