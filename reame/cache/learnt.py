"""What jobs have learnt: classifiers, extractors and measurements."""

import logging
from collections.abc import Callable

from reame.cache.folder import CacheFolder
from reame.cache.lru import LruStore

log = logging.getLogger(__name__)


class LearntStore(LruStore):
    def __init__(self, folder: CacheFolder, on_growth: Callable[[], None]) -> None:
        """`on_growth` drops KV blocks, whose share of the budget this store borrows from."""
        super().__init__(folder, "learnt")
        self._on_growth = on_growth
        self._warned = False

    def put(self, name: bytes, value: bytes, scope: str = "") -> None:
        if self.fits(value):
            super().put(name, value, scope)
            self._on_growth()
        elif not self._warned:
            self._warned = True
            log.warning("what a job has learnt (%d kB) is too large to keep: raise cache.max_size_mb", len(value) >> 10)
