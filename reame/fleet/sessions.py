"""Sessions that any node can continue once they are saved.

A history only grows, so two copies need no version numbers: one extends the other, or they have parted ways.
A copy that is behind catches up, and one that has parted ways is refused.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from reame.cache.saved_sessions import SavedSessions
from reame.cache.sessions import Messages, Session, Sessions, check_size
from reame.errors import Conflict, NotFound, Unavailable
from reame.fleet.histories import Gone, Histories, extends
from reame.fleet.link import Unreachable
from reame.fleet.remote import Remote


class SharedSessions:
    def __init__(self, local: Sessions, saved: SavedSessions, remote: Remote, autosave: bool) -> None:
        """`autosave` saves every session as it is made and after each turn, for routers that send turns anywhere."""
        self._local = local
        self._saved = saved
        self._histories = Histories(remote)
        self._autosave = autosave

    def __len__(self) -> int:
        return len(self._local)

    def create(self, messages: Messages) -> Session:
        session = self._local.create(messages)
        return self.save(session.id) if self._autosave else session

    def replace(self, session: Session, messages: Messages) -> None:
        """Keep a turn. The caller is holding the session."""
        if self._autosave:
            check_size(messages)
            self._save(session, messages)
        else:
            self._local.replace(session, messages)

    def get(self, session_id: str) -> Session:
        """A copy that has parted ways is shown as it is, so that its turns can be rescued."""
        session = self._find(session_id)
        if session.turn.acquire(blocking=False):
            try:
                # One that left memory before it was held would pass for deleted.
                if self._local.get(session_id) is session:
                    self._catch_up(session)
            finally:
                session.turn.release()
        return session

    @contextmanager
    def holding(self, session_id: str) -> Iterator[Session]:
        with self._holding(session_id) as session:
            if self._catch_up(session) is not None:
                raise _conflict()
            yield session

    def save(self, session_id: str) -> Session:
        with self._holding(session_id) as session:
            self._save(session, session.messages)
            return session

    def _save(self, session: Session, messages: Messages) -> None:
        try:
            theirs = self._unless_deleted(session, self._histories.save(session.id, messages))
        except Unreachable:
            self._keep(session, messages, shared=False)
            return
        if not extends(theirs, messages):
            raise _conflict()
        self._keep(session, theirs, shared=True)

    def load(self, session_id: str) -> Session:
        """Go back to the last save, which is another node's where the two have parted ways."""
        with self._holding(session_id) as session:
            if (theirs := self._catch_up(session)) is not None:
                self._keep(session, theirs, shared=True)
        return self._local.load(session_id)

    def delete(self, session_id: str) -> bool:
        """Whether the other nodes will know."""
        try:
            held = self._histories.delete(session_id)
        except Unreachable:
            try:
                self._local.delete(session_id)
            except NotFound:
                raise _cannot_tell() from None
            return False
        try:
            if self._local.delete(session_id) and not held:
                # Redis has lost the session, but other nodes may have copies.
                self._histories.delete(session_id, even_if_absent=True)
        except NotFound:
            if not held:
                raise
        except Unreachable:
            return False
        return True

    @contextmanager
    def _holding(self, session_id: str) -> Iterator[Session]:
        self._find(session_id)
        with self._local.holding(session_id) as session:
            yield session

    def _find(self, session_id: str) -> Session:
        try:
            return self._local.get(session_id)
        except NotFound:
            try:
                theirs = self._histories.load(session_id)
            except Unreachable:
                raise _cannot_tell() from None
            if not isinstance(theirs, list):
                raise
        self._saved.save(session_id, theirs)
        return self._local.get(session_id)

    def _catch_up(self, session: Session) -> Messages | None:
        """Take what other nodes have saved. Returns their history if this copy has parted ways with it."""
        if session.saved_messages is None:
            return None
        session.shared, ours = False, session.messages
        with suppress(Unreachable):
            # Offering the last save again also shares one that Redis has missed or lost.
            theirs = self._unless_deleted(session, self._histories.save(session.id, ours[: session.saved_messages]))
            if not (extends(ours, theirs) or extends(theirs, ours)):
                return theirs
            if len(theirs) > session.saved_messages:
                self._keep(session, theirs, shared=True, history=max(ours, theirs, key=len))
            session.shared = True
        return None

    def _keep(self, session: Session, saved: Messages, shared: bool, history: Messages | None = None) -> None:
        self._saved.save(session.id, saved)
        if self._local.get(session.id) is not session:
            self.delete(session.id)
            raise NotFound("This session was deleted while it was being saved.", "session_id", "session_not_found")
        self._local.replace(session, history or saved)
        session.saved_messages, session.shared = len(saved), shared

    def _unless_deleted(self, session: Session, theirs: Messages | Gone) -> Messages:
        if theirs is Gone.DELETED:
            self._local.delete(session.id)
            raise NotFound("This session was deleted on another node.", "session_id", "session_not_found")
        return theirs


def _conflict() -> Conflict:
    return Conflict(
        "Another node has saved different turns of this session. "
        "GET shows this node's turns, and /load replaces them with the other's.",
        "session_id",
        "session_conflict",
    )


def _cannot_tell() -> Unavailable:
    return Unavailable("This node has no such session, and cannot ask the shared store now.")
