"""A stored value that was made from some files, and that holds until one of them changes."""

import os
import stat
from contextlib import closing, suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from reame import __version__
from reame.cache import keys
from reame.cache.folder import CacheFolder
from reame.cache.lru import LruStore

T = TypeVar("T")
Stamps = dict[bytes, list[int] | None]  # By path. None is for anything but a regular file.


def _stamp(path: bytes) -> list[int] | None:
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116 (Path takes no bytes)
        if stat.S_ISREG(status.st_mode):
            return [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return None


class FromFiles(Generic[T]):
    def __init__(self, folder: CacheFolder, part: str, kind: type[T], facts: object) -> None:
        """`facts` name all that the value depends on, besides the files."""
        self._folder = folder
        self._part = part
        self._kind = kind
        self._name = keys.digest("from files", __version__, facts)
        self._stamps: Stamps = {}

    @property
    def paths(self) -> list[Path]:
        return [Path(os.fsdecode(path)) for path in self._stamps]

    def find(self) -> T | None:
        with closing(LruStore(self._folder, self._part)) as store, suppress(msgspec.DecodeError):
            stamps, encoded = msgspec.msgpack.decode(store.peek(self._name) or b"", type=tuple[Stamps, bytes])
            if all(_stamp(path) == stamp for path, stamp in stamps.items()):
                value = msgspec.json.decode(encoded, type=self._kind)
                store.note_lookup(self._name, hit=True)
                self._stamps = stamps
                return value
        return None

    def depends_on(self, path: Path) -> None:
        """Call this before the file is read."""
        self._stamps.setdefault(os.fsencode(path), _stamp(os.fsencode(path)))

    def keep(self, value: T) -> None:
        """Nothing is kept of a pipe or a folder, whose changes cannot be told, nor of a file that has just changed."""
        if all(stamp and stamp == _stamp(path) for path, stamp in self._stamps.items()):
            with closing(LruStore(self._folder, self._part)) as store, suppress(UnicodeError):
                store.put(self._name, msgspec.msgpack.encode((self._stamps, msgspec.json.encode(value))))
