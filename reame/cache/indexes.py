"""The indexes of folders that are asked about: one SQLite file each. The least recently used goes first."""

import os
from contextlib import suppress
from pathlib import Path

from reame.cache.folder import CacheFolder

VERSION = 2
MAX_ENTRIES = 64  # The folder is listed at every write to the cache.
_PARTS = ("", "-wal", "-shm")


def files_folder(folder: CacheFolder) -> Path:
    return folder.root / f"indexes-v{VERSION}"


def path_of(folder: CacheFolder, name: bytes) -> Path:
    return files_folder(folder) / f"{name.hex()}.sqlite"


def _sizes(folder: CacheFolder) -> dict[Path, int]:
    """The most recently used first."""
    sizes, used = {}, {}
    for path in files_folder(folder).glob("*.sqlite"):
        with suppress(FileNotFoundError):  # It may just have been evicted, and a closed file has no log.
            status = path.stat()
            sizes[path], used[path] = status.st_size, status.st_mtime_ns
            sizes[path] += sum(Path(f"{path}{part}").stat().st_size for part in _PARTS[1:])
    return {path: sizes[path] for path in sorted(used, key=lambda path: -used[path])}


def usage(folder: CacheFolder) -> tuple[int, int]:
    """How many indexes there are, and their bytes."""
    sizes = _sizes(folder)
    return len(sizes), sum(sizes.values())


def note_use(path: Path) -> None:
    with suppress(OSError):  # A read-only cache can still be read.
        os.utime(path)


def make_room(folder: CacheFolder, grown: Path) -> bool:
    """Evict others until all fit the budget. If `grown` is too large alone, it goes instead, and this is False."""
    with folder.locked(files_folder(folder)):
        sizes = _sizes(folder)
        left = folder.budget("indexes") - sizes.pop(grown, 0)
        if left < 0:
            _remove(grown)
            return False
        for count, (path, size) in enumerate(sizes.items(), 2):
            if (left := left - size) < 0 or count > MAX_ENTRIES:
                _remove(path)
    return True


def clear(folder: CacheFolder) -> None:
    if (files := files_folder(folder)).exists():
        with folder.tolerant(), folder.locked(files):
            for path in files.iterdir():
                path.unlink(missing_ok=True)


def _remove(path: Path) -> None:
    for part in _PARTS:
        Path(f"{path}{part}").unlink(missing_ok=True)
