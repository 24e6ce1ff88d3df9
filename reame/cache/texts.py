"""The text of documents, compressed."""

import threading

import cachetools
import zstandard

from reame.cache.folder import CacheFolder
from reame.cache.lru import LruStore


# It stays open, since opening the file costs more than reading most documents.
@cachetools.cached(cachetools.LRUCache(1), key=lambda folder: (folder.root, folder.max_bytes), lock=threading.Lock())
def _store(folder: CacheFolder) -> LruStore:
    return LruStore(folder, "texts")


def get(folder: CacheFolder, name: bytes) -> bytes | None:
    packed = _store(folder).get(name)
    return zstandard.decompress(packed) if packed else None


def put(folder: CacheFolder, name: bytes, text: bytes, scope: str = "") -> None:
    _store(folder).put(name, zstandard.compress(text), scope)


def remove(folder: CacheFolder, name: bytes) -> None:
    _store(folder).remove(name)
