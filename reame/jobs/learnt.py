"""What jobs have learnt: in memory for the requests that share it, and on disk for the next start."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from reame.cache import keys
from reame.cache.learnt import LearntStore
from reame.learning import codec

log = logging.getLogger(__name__)

MOST_IN_MEMORY = 32


T = TypeVar("T")


@dataclass
class _Entry:
    learnt: Any = None
    save: Callable[[Any], None] | None = None
    scope: str | None = None  # Set for what never changes.
    making: threading.Lock = field(default_factory=threading.Lock)

    def leave(self) -> None:
        if self.save and self.learnt is not None:
            self.save(self.learnt)


class LearntJobs:
    def __init__(self, store: LearntStore | None) -> None:
        self.store = store
        self._entries: OrderedDict[bytes, _Entry] = OrderedDict()
        self._lock = threading.Lock()
        self._trainer = ThreadPoolExecutor(1, "reame-trainer")

    def shared(
        self, name: bytes, make: Callable[[], T], save: Callable[[T], None] | None = None, scope: str | None = None
    ) -> T:
        """The one object of this name. While one request makes it, the others wait.

        One that goes on learning needs `save`, which is called when it leaves the memory.
        """
        with self._lock:
            entry = self._entries.setdefault(name, _Entry(save=save, scope=scope))
            self._entries.move_to_end(name)
            evicted = self._entries.popitem(last=False)[1] if len(self._entries) > MOST_IN_MEMORY else None
        if evicted:
            evicted.leave()
        with entry.making:
            if entry.learnt is None:
                entry.learnt = make()
            return cast(T, entry.learnt)

    def kept(
        self,
        kind: type[T],
        scope: str,
        facts: object,
        make: Callable[[], T],
        still_holds: Callable[[T], bool],
        is_worth_keeping: Callable[[T], bool],
    ) -> T:
        """Something that never changes: from the memory, from the disk if it `still_holds`, or newly made."""
        name = keys.digest(scope, facts)

        def find() -> T:
            if (found := self.load(name, kind)) is not None and still_holds(found):
                return found
            made = make()
            if is_worth_keeping(made):
                self.save(name, made, scope)
            else:
                with self._lock:
                    self._entries.pop(name, None)
            return made

        return self.shared(name, find, scope=scope)

    def release(self, scope: str) -> None:
        """Let go of what `kept` holds in memory for a scope. It stays on the disk."""
        with self._lock:
            for name in [name for name, entry in self._entries.items() if entry.scope == scope]:
                del self._entries[name]

    def load(self, name: bytes, kind: type[T]) -> T | None:
        with suppress(ValueError):  # What cannot be loaded is made again.
            if self.store and (data := self.store.get(name)):
                return codec.load(data, kind)
        return None

    def save(self, name: bytes, learnt: object, scope: str) -> None:
        if self.store:
            self.store.put(name, codec.dump(learnt), scope)

    def in_background(self, work: Callable[[], None]) -> None:
        self._trainer.submit(work).add_done_callback(_log_failure)

    def close(self) -> None:
        self._trainer.shutdown()
        for entry in list(self._entries.values()):
            entry.leave()


def _log_failure(done: Future[None]) -> None:
    if error := done.exception():
        log.error("training a classifier failed, so the model goes on answering", exc_info=error)
