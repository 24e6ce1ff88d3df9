"""Sessions that any node can continue once they are saved.

A history only grows, so two copies need no version numbers: one extends the other, or they have diverged.
A copy that is behind catches up, and one that has diverged is refused.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from reame.cache.data import DataFolder
from reame.cache.saved_sessions import Messages, Save, SavedSessions
from reame.cache.sessions import Listed, Session, Sessions, check_size, not_found
from reame.errors import Conflict, InvalidRequest, NotFound, Unavailable
from reame.fleet.histories import Gone, Histories, extends
from reame.fleet.link import Unreachable
from reame.fleet.recovery import Recovery
from reame.fleet.remote import Remote


class Unconfirmed(Conflict):
    """Another node may hold later turns, and cannot be asked."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"{reason}, so this node cannot tell whether it has all of this session's turns. Try again later, "
            'or accept the turns that GET shows by sending {"force": true} to /save.',
            "session_id",
            "session_unconfirmed",
        )


class SharedSessions:
    def __init__(
        self, local: Sessions, saved: SavedSessions, remote: Remote, folder: DataFolder, autosave: bool
    ) -> None:
        """`autosave` saves every session as it is made and after each turn, for routers that send turns anywhere."""
        self._local = local
        self._saved = saved
        self._histories = Histories(remote)
        self._autosave = autosave
        self._recovery = Recovery(remote, folder, self._offer_all)

    def __len__(self) -> int:
        return len(self._local)

    def listing(self, scope: str, after: str, limit: int) -> list[Listed]:
        return self._local.listing(scope, after, limit)

    def create(self, messages: Messages, scope: str = "") -> Session:
        session = self._local.create(messages, scope)
        try:
            return self.save(session.name) if self._autosave else session
        except InvalidRequest:
            self._local.remove(session.name)
            raise

    def replace(self, session: Session, messages: Messages) -> None:
        """Keep a turn. The caller is holding the session."""
        if self._autosave:
            check_size(messages)
            self._save(session, messages)
        else:
            self._local.replace(session, messages)

    def get(self, name: str) -> Session:
        """A copy that has diverged, or is unconfirmed, is shown as it is, so that its turns can be rescued."""
        session = self._find(name)
        if session.turn.acquire(blocking=False):
            try:
                # One that left memory before it was held would pass for deleted.
                if self._local.get(name) is session:
                    with suppress(Unconfirmed):
                        self._catch_up(session)
            finally:
                session.turn.release()
        return session

    @contextmanager
    def holding(self, name: str) -> Iterator[Session]:
        with self._holding(name) as session:
            if self._catch_up(session) is not None:
                raise _conflict()
            yield session

    def save(self, name: str, force: bool = False) -> Session:
        with self._holding(name) as session:
            try:
                with suppress(Unreachable):
                    self._confirm(session)
            except Unconfirmed:
                if not force:
                    raise
            self._save(session, session.messages, force)
            return session

    def _save(self, session: Session, messages: Messages, force: bool = False) -> None:
        self._saved.check_room(session.name, Save(messages, session.in_fleet))
        try:
            theirs = self._unless_deleted(session, self._histories.save(session.name, messages, confirming=True))
        except Unreachable:
            if force:
                session.in_fleet = False  # It goes on here alone, until Redis is back.
            elif self._autosave and session.in_fleet:
                # The next turn may go to another node, which would not know of this one.
                raise Unavailable("The turn was not kept, since Redis did not take it. Send it again.") from None
            self._keep(session, messages, shared=False)
            return
        if not extends(theirs, messages):
            raise _conflict()
        self._keep(session, theirs, shared=True)

    def load(self, name: str) -> Session:
        """Go back to the last save, which is another node's where the two have diverged."""
        with self._holding(name) as session:
            if (theirs := self._catch_up(session)) is not None:
                self._keep(session, theirs, shared=True)
        return self._local.load(name)

    def delete(self, name: str) -> bool:
        """Returns whether the other nodes know of the deletion. If not, they are told once Redis is back."""
        try:
            was_saved, is_here = self._local.remove(name), True
        except NotFound:
            was_saved = is_here = False
        try:
            # Where Redis has lost a saved session, other nodes may still have copies.
            marked = self._histories.delete(name, even_if_absent=was_saved)
        except Unreachable:
            if not is_here:
                raise _cannot_tell() from None
            if was_saved:
                self._recovery.note_deleted(name, shared=False)
            return False
        if marked or was_saved:
            self._recovery.note_deleted(name, shared=True)
            with suppress(Unreachable):
                self._recovery.complete()  # This node must be among those that the others wait for.
        elif not is_here:
            raise not_found()
        return True

    @contextmanager
    def _holding(self, name: str) -> Iterator[Session]:
        self._find(name)
        with self._local.holding(name) as session:
            yield session

    def _find(self, name: str) -> Session:
        try:
            return self._local.get(name)
        except NotFound:
            if self._recovery.is_deleted(name):
                raise
            try:
                record = self._histories.load(name)
            except Unreachable:
                raise _cannot_tell() from None
            if not record or record.messages is Gone.DELETED:
                raise
        self._saved.save(name, Save(record.messages, in_fleet=True))
        return self._local.get(name)

    def _confirm(self, session: Session) -> None:
        """Make sure that Redis holds the latest save of any node. Raises Unconfirmed or Unreachable if not."""
        complete = self._recovery.complete()
        if not session.in_fleet:
            return
        if not (record := self._histories.load(session.name)):
            complete = self._recovery.complete(lost=True)
            ours = session.messages[: session.saved_messages]
            self._unless_deleted(session, self._histories.save(session.name, ours, restoring=True))
        if not complete and (not record or record.restored):
            raise Unconfirmed("Redis has lost data and another node is away")

    def _catch_up(self, session: Session) -> Messages | None:
        """Take what other nodes have saved. Returns their history if this copy has diverged from it."""
        if session.saved_messages is None:
            return None
        session.shared, ours = False, session.messages
        try:
            self._confirm(session)
            # Offering the last save again also shares one that Redis has missed.
            theirs = self._unless_deleted(session, self._histories.save(session.name, ours[: session.saved_messages]))
        except Unreachable:
            if self._autosave and session.in_fleet:
                raise Unconfirmed("Redis is out of reach") from None
            return None
        if not (extends(ours, theirs) or extends(theirs, ours)):
            return theirs
        if len(theirs) > session.saved_messages or not session.in_fleet:
            self._keep(session, theirs, shared=True, history=max(ours, theirs, key=len))
        session.shared = True
        return None

    def _keep(self, session: Session, saved: Messages, shared: bool, history: Messages | None = None) -> None:
        session.in_fleet |= shared
        self._saved.save(session.name, Save(saved, session.in_fleet))
        if self._local.get(session.name) is not session:
            self.delete(session.name)
            raise NotFound("This session was deleted while it was being saved.", "session_id", "session_not_found")
        self._local.replace(session, history or saved)
        session.saved_messages, session.shared = len(saved), shared

    def _unless_deleted(self, session: Session, theirs: Messages | Gone) -> Messages:
        if theirs is Gone.DELETED:
            self._recovery.note_deleted(session.name, shared=True)
            self._local.remove(session.name)
            raise NotFound("This session was deleted on another node.", "session_id", "session_not_found")
        return theirs

    def _offer_all(self) -> None:
        for name in self._recovery.deleted():
            self._histories.delete(name, even_if_absent=True)
        for name in self._saved.names():
            with suppress(InvalidRequest):  # It is damaged.
                if (save := self._saved.load(name)) and save.in_fleet:
                    self._histories.save(name, save.messages, restoring=True)

    def close(self) -> None:
        self._recovery.close()
        self._local.close()


def _conflict() -> Conflict:
    return Conflict(
        "Another node has saved different turns of this session. "
        "GET shows this node's turns, and /load replaces them with the other's.",
        "session_id",
        "session_conflict",
    )


def _cannot_tell() -> Unavailable:
    return Unavailable("This node has no such session, and cannot ask the shared store now.")
