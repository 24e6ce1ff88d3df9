"""Sessions as a caller sees them: histories that the server keeps from turn to turn."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from reame import host
from reame.cache.saved_sessions import SavedSessions
from reame.cache.sessions import MAX_SESSION_BYTES, Session, Sessions, check_size
from reame.config import Config
from reame.engine.engine import Engine
from reame.engine.request import Request
from reame.engine.runtime import cache_folder
from reame.errors import ReameError
from reame.fleet.sessions import SharedSessions
from reame.service import bodies
from reame.service.events import Caller, Json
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
        self._saved = SavedSessions(cache_folder(config))
        room = max(4 * MAX_SESSION_BYTES, host.available_memory() // 4)
        local, remote = Sessions(self._saved, config.server.session_idle_seconds, room), engine.stores.remote
        self.store = SharedSessions(local, self._saved, remote, config.arca.autosave) if remote else local

    def __len__(self) -> int:
        return len(self.store)

    def create(self, messages: list[Message], caller: Caller) -> Session:
        return self.store.create(messages)

    def get(self, session_id: str, caller: Caller) -> Session:
        return self.store.get(session_id)

    @contextmanager
    def turn(self, session_id: str, new: list[Message], caller: Caller) -> Iterator[Turn]:
        with self.store.holding(session_id) as session:
            messages = session.messages + new
            check_size(messages)
            yield Turn(messages, lambda history: self.store.replace(session, history))

    def save(self, session_id: str, caller: Caller) -> Session:
        session, engine = self.store.save(session_id), self._engine
        # The history is what must be durable. Its KV follows in the background, and can be computed again.
        backlog = engine.snapshot().warming
        if engine.stores.blocks and backlog < MAX_WARM_BACKLOG and (messages := session.messages):
            with suppress(ReameError):
                tokens = self._prompter.chat_prefix(bodies.Warm(), messages)
                engine.submit(Request(tokens, kind="warm", scope=caller.scope))
        return session

    def load(self, session_id: str, caller: Caller) -> Session:
        return self.store.load(session_id)

    def delete(self, session_id: str, caller: Caller) -> Json:
        """What there is to add about the deletion."""
        if isinstance(self.store, SharedSessions):
            return {"shared": self.store.delete(session_id)}
        self.store.delete(session_id)
        return {}

    def close(self) -> None:
        self._saved.close()
