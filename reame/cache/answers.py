"""Stored answers to deterministic requests. They are written in the background."""

from reame.cache.folder import CacheFolder
from reame.cache.keys import digest
from reame.cache.lru import LruStore
from reame.cache.worker import Worker


class AnswerStore:
    def __init__(self, folder: CacheFolder, worker: Worker, root: bytes) -> None:
        self._worker = worker
        self._root = root.hex()
        self._stored = LruStore(folder, "answers")
        # So that an answer is found from the moment it is given, however slow the disk.
        self._unwritten: dict[bytes, bytes] = {}

    def name(self, *facts: object) -> bytes:
        return digest(self._root, *facts)

    def get(self, name: bytes, scope: str = "") -> bytes | None:
        """`scope` is for a fleet, which stores the answer that it fetches."""
        answer = self._unwritten.get(name) or self._stored.peek(name)
        self._worker.submit(lambda: self._stored.note_lookup(name, hit=answer is not None))
        return answer

    def put(self, name: bytes, answer: bytes, scope: str = "") -> None:
        if self._stored.fits(answer) and self._worker.has_room:
            self._unwritten[name] = answer
            self._worker.submit(lambda: self._write(name, answer, scope), len(answer))

    def _write(self, name: bytes, answer: bytes, scope: str) -> None:
        try:
            self._stored.put(name, answer, scope)
        finally:
            self._unwritten.pop(name, None)

    def close(self) -> None:
        self._stored.close()
