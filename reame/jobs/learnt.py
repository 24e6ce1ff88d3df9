"""What jobs have learnt: in memory for the requests that share it, and on disk for the next start."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar, cast

import msgspec

from reame.cache import keys
from reame.cache.learnt import LearntStore

log = logging.getLogger(__name__)

MOST_IN_MEMORY = 32


class Learnt(Protocol):
    def save(self) -> None: ...


T = TypeVar("T", bound=Learnt)
V = TypeVar("V")


class _Fixed(NamedTuple):
    value: object

    def save(self) -> None:
        """It was stored when it was made."""


@dataclass
class _Entry:
    learnt: Learnt | None = None
    making: threading.Lock = field(default_factory=threading.Lock)


class LearntJobs:
    def __init__(self, store: LearntStore | None) -> None:
        self.store = store
        self._entries: OrderedDict[bytes, _Entry] = OrderedDict()
        self._lock = threading.Lock()
        self._trainer = ThreadPoolExecutor(1, "reame-trainer")

    def shared(self, name: bytes, make: Callable[[], T]) -> T:
        """The one object of this name. While one request makes it, the others wait."""
        with self._lock:
            entry = self._entries.setdefault(name, _Entry())
            self._entries.move_to_end(name)
            evicted = self._entries.popitem(last=False)[1] if len(self._entries) > MOST_IN_MEMORY else None
        if evicted and evicted.learnt:
            evicted.learnt.save()
        with entry.making:
            if entry.learnt is None:
                entry.learnt = make()
            return cast(T, entry.learnt)

    def kept(
        self,
        may_cache: bool,
        facts: object,
        make: Callable[[], V],
        dump: Callable[[V], bytes | None],
        load: Callable[[bytes], V],
    ) -> V:
        """Something that never changes, made once for these `facts`. It is not kept if `dump` gives None."""
        if not may_cache:
            return make()
        name = keys.digest(facts)

        def find() -> _Fixed:
            with suppress(ValueError, msgspec.DecodeError):  # What cannot be loaded is made again.
                if self.store and (data := self.store.get(name)):
                    return _Fixed(load(data))
            made = make()
            if not (data := dump(made)):
                with self._lock:
                    self._entries.pop(name, None)
            elif self.store:
                self.store.put(name, data)
            return _Fixed(made)

        return cast(V, self.shared(name, find).value)

    def in_background(self, work: Callable[[], None]) -> None:
        self._trainer.submit(work).add_done_callback(_log_failure)

    def close(self) -> None:
        self._trainer.shutdown()
        for entry in list(self._entries.values()):
            if entry.learnt:
                entry.learnt.save()


def _log_failure(done: Future[None]) -> None:
    if error := done.exception():
        log.error("training a classifier failed, so the model goes on answering", exc_info=error)
