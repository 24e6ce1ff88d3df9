"""The thread that does the cache's writing, so that the scheduler never waits on a disk."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from reame.cache.folder import CacheFolder

log = logging.getLogger(__name__)

MAX_QUEUED_BYTES = 64 << 20
MAX_QUEUED_TASKS = 4096


class Worker:
    def __init__(self, folder: CacheFolder) -> None:
        self._folder = folder
        self._tasks: deque[tuple[Callable[[], object], int]] = deque()
        self._changed = threading.Condition()
        self._closed = False
        self.queued_bytes = 0
        self.accepted = 0
        self.completed = 0
        self._thread = threading.Thread(target=self._run, name="reame-cache", daemon=True)
        self._thread.start()

    @property
    def has_room(self) -> bool:
        return self.queued_bytes < MAX_QUEUED_BYTES and len(self._tasks) < MAX_QUEUED_TASKS

    def submit(self, task: Callable[[], object], size: int = 0) -> None:
        """Queue a task that holds `size` bytes. Callers of large tasks check `has_room`; surplus ones are dropped."""
        with self._changed:
            if len(self._tasks) < MAX_QUEUED_TASKS:
                self._tasks.append((task, size))
                self.queued_bytes += size
                self.accepted += 1
                self._changed.notify_all()

    def flush(self, timeout: float | None = None) -> bool:
        """Wait for what is queued now."""
        with self._changed:
            target = self.accepted
            self._changed.wait_for(lambda: self.completed >= target or self._closed, timeout)
            return self.completed >= target

    def close(self, timeout: float) -> bool:
        """Stop the thread, and return whether all queued tasks finished in time."""
        done = self.flush(timeout)
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        return done

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._tasks or self._closed)
                if self._closed:
                    return
                task, size = self._tasks.popleft()
            try:
                with self._folder.tolerant():
                    task()
            except Exception:
                log.exception("a cache write failed")
            del task  # It may hold a large block.
            with self._changed:
                self.queued_bytes -= size
                self.completed += 1
                self._changed.notify_all()
