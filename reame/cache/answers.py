"""Stored answers to deterministic requests."""

import time
from contextlib import suppress

from reame.cache import frame
from reame.cache.database import Database, used_bytes
from reame.cache.folder import CacheFolder
from reame.cache.keys import digest
from reame.cache.worker import Worker

VERSION = 1
SCHEMA = """
CREATE TABLE answers (name BLOB PRIMARY KEY, sealed BLOB, used REAL);
CREATE INDEX by_use ON answers (used);
CREATE TABLE totals (hits, misses);
INSERT INTO totals VALUES (0, 0)
"""


def open_database(folder: CacheFolder) -> Database:
    return Database(folder, folder.root / f"answers-v{VERSION}.sqlite", VERSION, SCHEMA)


class AnswerStore:
    def __init__(self, folder: CacheFolder, worker: Worker, root: bytes) -> None:
        self._folder = folder
        self._worker = worker
        self._root = root.hex()
        self._budget = folder.budget("answers")
        self._lookups, self._database = open_database(folder), open_database(folder)
        # So that an answer is found from the moment it is given, however slow the disk.
        self._unwritten: dict[bytes, bytes] = {}

    def name(self, *facts: object) -> bytes:
        return digest(self._root, *facts)

    def get(self, name: bytes) -> bytes | None:
        answer = self._unwritten.get(name) or self._read(name)
        self._worker.submit(lambda: self._count(name, hit=answer is not None))
        return answer

    def _read(self, name: bytes) -> bytes | None:
        with self._folder.tolerant(), self._lookups.transaction(write=False) as db:
            for [sealed] in db.execute("SELECT sealed FROM answers WHERE name = ?", (name,)):
                with suppress(frame.Damaged, frame.LaterVersion):
                    return bytes(frame.unseal(name, VERSION, sealed))
        return None

    def _count(self, name: bytes, hit: bool) -> None:
        with self._database.transaction() as db:
            db.execute("UPDATE totals SET hits = hits + ?, misses = misses + ?", (hit, not hit))
            db.execute("UPDATE answers SET used = ? WHERE name = ?", (time.time(), name))

    def put(self, name: bytes, answer: bytes) -> None:
        if len(answer) < self._budget // 4 and self._worker.has_room:
            self._unwritten[name] = answer
            self._worker.submit(lambda: self._write(name, answer), len(answer))

    def _write(self, name: bytes, answer: bytes) -> None:
        try:
            self._folder.require_space()
            with self._database.transaction() as db:
                db.execute(
                    "REPLACE INTO answers VALUES (?, ?, ?)", (name, frame.seal(name, VERSION, answer), time.time())
                )
                oldest = "DELETE FROM answers WHERE name = (SELECT name FROM answers ORDER BY used LIMIT 1)"
                while used_bytes(db) > self._budget and db.execute(oldest).rowcount:
                    pass
        finally:
            self._unwritten.pop(name, None)

    def close(self) -> None:
        self._lookups.close()
        self._database.close()
