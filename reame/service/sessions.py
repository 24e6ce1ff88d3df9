"""Sessions as a caller sees them: histories that the server keeps from turn to turn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from reame import host
from reame.cache.data import data_folder
from reame.cache.responses import Responses
from reame.cache.saved_sessions import SavedSessions, session_name
from reame.cache.sessions import (
    MAX_SESSION_BYTES,
    MAX_TOTAL_BYTES,
    Listed,
    Session,
    Sessions,
    SessionStore,
    check_size,
    not_found,
)
from reame.config import Config
from reame.engine.engine import Engine
from reame.engine.request import Request
from reame.errors import ReameError
from reame.fleet.responses import SharedResponses
from reame.fleet.sessions import SharedSessions
from reame.service import bodies
from reame.service.events import Caller
from reame.service.prompter import Prompter
from reame.text.template import Message

MAX_WARM_BACKLOG = 64  # Under steady load warming never gets a turn, and must not pile up.


class Turn(NamedTuple):
    messages: list[Message]  # The history, then the new ones.
    keep: Callable[[list[Message]], None]  # Makes these the history.


class SessionService:
    def __init__(self, engine: Engine, prompter: Prompter, config: Config) -> None:
        self._engine = engine
        self._prompter = prompter
        folder = data_folder(config)
        saved = SavedSessions(folder, config.server.saved_sessions_mb << 20)
        room = max(4 * MAX_SESSION_BYTES, host.available_memory() // 4)
        local, remote = Sessions(saved, config.server.session_idle_seconds, room), engine.stores.remote
        self.store: SessionStore = (
            SharedSessions(local, saved, remote, folder, config.arca.autosave) if remote else local
        )
        bounds = config.server.session_idle_seconds, min(room, MAX_TOTAL_BYTES) // 2
        self.responses = SharedResponses(*bounds, remote) if remote and config.arca.autosave else Responses(*bounds)

    def __len__(self) -> int:
        return len(self.store)

    def create(self, messages: list[Message], caller: Caller, cache_scope: str | None = None) -> Session:
        session = self.store.create(messages, caller.scope)
        session.cache_scope = cache_scope
        return session

    def listing(self, after: str, limit: int, caller: Caller) -> list[Listed]:
        return self.store.listing(caller.scope, after, limit)

    def get(self, session_id: str, caller: Caller) -> Session:
        return self.store.get(_name(session_id, caller))

    @contextmanager
    def turn(
        self, session_id: str, new: list[Message], caller: Caller, cache_scope: str | None = None
    ) -> Iterator[Turn]:
        """Hold a session for one turn. A later save caches its KV in `cache_scope`, unless that is None."""
        with self.store.holding(_name(session_id, caller)) as session:
            messages, session.cache_scope = session.messages + new, cache_scope
            check_size(messages)
            yield Turn(messages, lambda history: self.store.replace(session, history))

    def save(self, session_id: str, caller: Caller, force: bool = False) -> Session:
        session, engine = self.store.save(_name(session_id, caller), force), self._engine
        # The history is what must be durable. Its KV follows in the background, and can be computed again.
        has_room = engine.stores.blocks and engine.snapshot().warming < MAX_WARM_BACKLOG
        if has_room and session.cache_scope is not None and (messages := session.messages):
            with suppress(ReameError):
                tokens = self._prompter.chat_prefix(bodies.Warm(), messages)
                engine.submit(Request(tokens, kind="warm", scope=session.cache_scope))
        return session

    def load(self, session_id: str, caller: Caller) -> Session:
        return self.store.load(_name(session_id, caller))

    def delete(self, session_id: str, caller: Caller) -> bool | None:
        """Returns whether the other nodes of a fleet know of the deletion, or None outside a fleet."""
        return self.store.delete(_name(session_id, caller))

    def close(self) -> None:
        self.store.close()


def _name(session_id: str, caller: Caller) -> str:
    if "/" in session_id:  # It would name another scope's session.
        raise not_found()
    return session_name(caller.scope, session_id)
