"""What label jobs have learnt: one checksummed file for each name. The least recently used goes first."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from reame.cache import frame, keys
from reame.cache.folder import CacheFolder

log = logging.getLogger(__name__)

VERSION = 1
MAX_ENTRIES = 1024  # The folder is listed at every write to the cache.
OVERHEAD_PER_FILE = 4 << 10  # Its last disk page.


def files_folder(folder: CacheFolder) -> Path:
    return folder.root / f"learnt-v{VERSION}"


def _sizes(folder: CacheFolder) -> dict[Path, int]:
    """The most recently used first."""
    statuses = {}
    for path in files_folder(folder).glob("*.job"):
        with suppress(FileNotFoundError):  # Another process may have just evicted it.
            statuses[path] = path.stat()
    newest_first = sorted(statuses, key=lambda path: -statuses[path].st_mtime_ns)
    return {path: statuses[path].st_size + OVERHEAD_PER_FILE for path in newest_first}


def usage(folder: CacheFolder) -> tuple[int, int]:
    """How many entries there are, and their bytes."""
    sizes = _sizes(folder)
    return len(sizes), sum(sizes.values())


def clear(folder: CacheFolder) -> None:
    if (files := files_folder(folder)).exists():
        with folder.tolerant(), folder.locked(files):
            for path in files.iterdir():
                path.unlink(missing_ok=True)


class LearntStore:
    """Reads and writes happen on the caller's thread, so never call these from the scheduler's."""

    def __init__(self, folder: CacheFolder, on_growth: Callable[[], None]) -> None:
        """`on_growth` has the blocks give up the room that an entry takes."""
        self._folder = folder
        self._files = files_folder(folder)
        self._budget = folder.budget("learnt")
        self._on_growth = on_growth
        self._warned = False
        if self._files.exists():
            with folder.tolerant(), folder.locked(self._files):
                self._evict()

    def _path(self, name: bytes) -> Path:
        return self._files / f"{keys.digest(name.hex()).hex()}.job"

    def get(self, name: bytes) -> bytes | None:
        with self._folder.tolerant(), suppress(FileNotFoundError, frame.Damaged, frame.LaterVersion):
            data = bytes(frame.unseal(name, VERSION, self._path(name).read_bytes()))
            with suppress(OSError):  # A read-only cache can still be read.
                os.utime(self._path(name))
            return data
        return None

    def put(self, name: bytes, data: bytes) -> None:
        """Replaces the entry whole. Once this returns, killing the process loses nothing."""
        sealed = frame.seal(name, VERSION, data)
        if len(sealed) + OVERHEAD_PER_FILE > self._budget:
            if not self._warned:
                log.warning(
                    "what a job has learnt (%d kB) is too large to keep: raise cache.max_size_mb", len(data) >> 10
                )
            self._warned = True
            return
        with self._folder.tolerant(), self._folder.locked(self._files):
            self._folder.require_space()
            self._folder.write(self._path(name), [sealed])
            self._evict(spared=self._path(name))
        self._on_growth()

    def _evict(self, spared: Path | None = None) -> None:
        sizes, left = _sizes(self._folder), self._budget
        # File times are coarse, so the entry that was just written may not sort first.
        for count, path in enumerate(sorted(sizes, key=lambda path: path != spared), 1):
            left -= sizes[path]
            if left < 0 or count > MAX_ENTRIES:
                path.unlink(missing_ok=True)
