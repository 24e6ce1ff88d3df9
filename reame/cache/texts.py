"""The text of documents, compressed. The least recently used goes first."""

import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import cachetools
import zstandard

from reame.cache import frame
from reame.cache.database import DamagedDatabase, Database, used_bytes
from reame.cache.folder import CacheFolder

VERSION = 1
# `used` stands before the text, so that changing it does not mean walking through the text's pages.
SCHEMA = """
CREATE TABLE texts (name BLOB PRIMARY KEY, used REAL, sealed BLOB);
CREATE INDEX by_use ON texts (used)
"""


def path_of(folder: CacheFolder) -> Path:
    return folder.root / f"texts-v{VERSION}.sqlite"


def _open(folder: CacheFolder) -> Database:
    return Database(folder, path_of(folder), VERSION, SCHEMA)


# Opening the file costs more than reading most documents.
_kept_open = cachetools.cached(cachetools.LRUCache(1), key=lambda folder: folder.root, lock=threading.Lock())(_open)


def get(folder: CacheFolder, name: bytes) -> bytes | None:
    text, database = None, _kept_open(folder)
    with folder.tolerant(), suppress(frame.Damaged, frame.LaterVersion):
        with database.transaction(write=False) as db:
            found = db.execute("SELECT sealed FROM texts WHERE name = ?", [name]).fetchone()
        if found:
            text = zstandard.decompress(frame.unseal(name, VERSION, found[0]))
            with database.transaction() as db:
                db.execute("UPDATE texts SET used = ? WHERE name = ?", [time.time(), name])
    return text


def put(folder: CacheFolder, name: bytes, text: bytes) -> None:
    sealed, budget = frame.seal(name, VERSION, zstandard.compress(text)), folder.budget("texts")
    if len(sealed) > budget // 4:
        return
    with folder.tolerant():
        folder.require_space()
        with _kept_open(folder).transaction() as db:
            db.execute("REPLACE INTO texts VALUES (?, ?, ?)", [name, time.time(), sealed])
            oldest = "DELETE FROM texts WHERE name = (SELECT name FROM texts ORDER BY used LIMIT 1)"
            while used_bytes(db) > budget and db.execute(oldest).rowcount:
                pass


def usage(folder: CacheFolder) -> tuple[int, int]:
    """How many texts there are, and their bytes."""
    if not (database := _open(folder)).path.exists():
        return 0, 0
    with closing(database), database.transaction(write=False) as db:
        return db.execute("SELECT count(*) FROM texts").fetchone()[0], used_bytes(db)


def clear(folder: CacheFolder) -> None:
    if (database := _open(folder)).path.exists():
        # A damaged database is removed whole, which empties it just as well.
        with closing(database), folder.tolerant(), suppress(DamagedDatabase):
            with database.transaction() as db:
                db.execute("DELETE FROM texts")
            database.empty_log()
