"""Folders that are private to their owner and shared by processes, and the cache's budget."""

import fcntl
import logging
import os
import shutil
import sqlite3
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reame import host, private_files
from reame.config import Config

log = logging.getLogger(__name__)

MIN_FREE_DISK = 512 << 20
# Each store's share of the byte budget. The rest covers SQLite's logs and small files.
# Texts and the parts after them borrow from the blocks' share, and only as much as they fill.
SHARES = {
    "blocks": 0.92,
    "archive": 0.04,
    "answers": 0.03,
    "texts": 0.03,
    "learnt": 0.25,
    "indexes": 0.25,
    "weights": 0.35,
}
FIXED_OVERHEAD = 1 << 20


class PrivateFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.failures = 0

    def make(self, path: Path) -> Path:
        """Make a folder under the root. Called before every write, since users delete caches."""
        if path != self.root:
            self.make(path.parent)
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
        if status.st_mode & 0o077 and status.st_uid == os.getuid():
            # A root that serves others too, such as /tmp or a home, keeps its mode. What we put in it is private.
            shared = path == self.root and (status.st_mode & stat.S_ISVTX or any(path.iterdir()))
            if not shared:
                path.chmod(status.st_mode & 0o700)
        return path

    @contextmanager
    def locked(self, path: Path) -> Iterator[None]:
        """Keep other threads and processes from changing one folder."""
        descriptor = os.open(self.make(path), os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    def write(self, path: Path, chunks: Iterable[bytes]) -> None:
        """Write, then rename, holding the folder's lock. A killed writer leaves one file, which the next replaces."""
        partial = path.with_name("writing.tmp")
        try:
            with open(partial, "wb", opener=private_files.private) as file:
                file.writelines(chunks)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    @contextmanager
    def tolerant(self) -> Iterator[None]:
        """Swallow the disk's errors, and warn of the first one."""
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self.failures += 1
            if self.failures == 1:
                log.warning("the folder %s is not fully usable, and serving goes on: %s", self.root, error)


class CacheFolder(PrivateFolder):
    def __init__(self, root: Path, max_bytes: int) -> None:
        super().__init__(root)
        self.max_bytes = max_bytes

    def budget(self, store: str) -> int:
        return int(max(0, self.max_bytes - FIXED_OVERHEAD) * SHARES[store])

    def require_space(self) -> None:
        if shutil.disk_usage(self.make(self.root)).free < MIN_FREE_DISK:
            raise OSError(f"less than {MIN_FREE_DISK >> 20} MB of disk is free")


def cache_folder(config: Config) -> CacheFolder:
    return CacheFolder(Path(config.cache.directory or host.home() / "cache"), config.cache.max_size_mb << 20)
