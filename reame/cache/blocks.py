"""The prefix cache on disk: immutable block files, and an index that all processes share."""

import math
import sqlite3
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from reame.cache import block_format, block_index, frame, indexes, lru, weights
from reame.cache.block_index import BlockRef
from reame.cache.chain import Chain
from reame.cache.database import DamagedDatabase, Database
from reame.cache.folder import CacheFolder
from reame.cache.keys import BLOCK_TOKENS, scope_tag
from reame.cache.worker import Worker

VERSION = 2  # Of the index and of the folder that it lists. A block's own format is in block_format.
# Reading a whole block for fewer tokens than this costs more than computing them.
MIN_TOKENS = 8
# A file's last disk page, its name, and its index rows.
OVERHEAD_PER_BLOCK = 6 << 10


def files_folder(folder: CacheFolder) -> Path:
    return folder.root / f"blocks-v{VERSION}"


def open_index(folder: CacheFolder) -> Database:
    path = folder.root / f"blocks-v{VERSION}.sqlite"
    return Database(folder, path, VERSION, block_index.SCHEMA)


def forget(folder: CacheFolder, scope: str) -> None:
    """Remove a scope's blocks, of every model."""
    files, index = files_folder(folder), open_index(folder)
    if not index.path.exists():
        return
    with folder.tolerant(), suppress(DamagedDatabase), folder.locked(files), closing(index):
        with index.transaction() as db:
            for [name] in db.execute("SELECT name FROM blocks WHERE scope = ?", [scope_tag(scope)]):
                (files / name.hex()).unlink(missing_ok=True)
            db.execute("DELETE FROM blocks WHERE scope = ?", [scope_tag(scope)])
        index.empty_log()


def _lent(folder: CacheFolder) -> int:
    """The bytes of the blocks' share that other stores fill."""
    lent = indexes.usage(folder)[1] + weights.usage(folder)[1]
    for part in ("learnt", "texts"):
        with suppress(FileNotFoundError):
            lent += lru.path_of(folder, part).stat().st_size
    return lent


def _raise_ranks(db: sqlite3.Connection, refs: list[BlockRef], used_at: float, reused: bool) -> None:
    ranks = [(block_index.rank(used_at, ref.start, reused), ref.name) for ref in refs]
    db.executemany("UPDATE blocks SET rank = ?1 WHERE name = ?2 AND rank < ?1", ranks)


@dataclass(eq=False)
class StoredPrefix:
    """What the disk held of one prompt when its request arrived."""

    chain: Chain
    blocks: list[BlockRef]
    length: int
    found_at: float
    writes_completed: int


class BlockStore:
    def __init__(self, folder: CacheFolder, worker: Worker, root: bytes, window: int, checkpoints: bool) -> None:
        """`root` names the model and its state layout. With `checkpoints`, a block is a whole recurrent state."""
        self.worker = worker
        self._folder = folder
        self._root = root
        # A save drops what is outside a sliding window, so a block must fit in one.
        self._block = min(BLOCK_TOKENS, window or BLOCK_TOKENS)
        self._checkpoints = checkpoints
        self._files = files_folder(folder)
        self._budget = folder.budget("blocks")
        # Lookups have their own connection, so that they never queue behind a write.
        self._lookups, self._index = open_index(folder), open_index(folder)
        self.trim()

    def locate(self, tokens: list[int], limit: int | None = None, scope: str = "") -> StoredPrefix:
        """Look up a prompt's longest stored prefix. A checkpoint longer than `limit` is of no use."""
        chain, blocks = Chain(self._root, tokens, self._block, scope), []
        completed = self.worker.completed
        with self._folder.tolerant(), self._lookups.transaction(write=False) as db:
            if self._checkpoints:
                blocks = block_index.latest_checkpoint(db, chain, len(tokens) if limit is None else limit)
            else:
                blocks = block_index.walk(db, chain, 0, len(tokens))
        length = blocks[-1].stop if blocks else 0
        while blocks and length < len(tokens) and blocks[-1].stop - blocks[-1].start < MIN_TOKENS:
            blocks.pop()
        return StoredPrefix(chain, blocks, length, time.time(), completed)

    def note_use(self, prefix: StoredPrefix) -> None:
        """Record a lookup, and raise the rank of the blocks that it found, even if memory serves the request."""

        def touch() -> None:
            with self._index.transaction() as db:
                _raise_ranks(db, prefix.blocks, prefix.found_at, reused=True)
                db.execute(
                    "UPDATE totals SET prompt_tokens = prompt_tokens + ?, found_tokens = found_tokens + ?",
                    (prefix.chain.length, prefix.length),
                )

        self.worker.submit(touch)

    def read(self, chain: Chain, ref: BlockRef) -> bytes | None:
        """The block's saved state, or None if it is not what it should be."""
        with self._folder.tolerant(), suppress(FileNotFoundError, frame.Damaged, frame.LaterVersion):
            return self._decode(chain, ref)
        return None

    def _decode(self, chain: Chain, ref: BlockRef) -> bytes:
        return block_format.decode((self._files / ref.name.hex()).read_bytes(), ref.name, chain, ref.stop)

    def audit(self, chain: Chain, refs: list[BlockRef]) -> None:
        """Check these blocks in the background, and remove those that are damaged or gone."""

        def remove_bad() -> None:
            for ref in refs:
                with self._folder.locked(self._files), suppress(frame.LaterVersion):
                    try:
                        self._decode(chain, ref)
                    except (FileNotFoundError, frame.Damaged):
                        with self._index.transaction() as db:
                            self._remove(db, [ref.name])

        self.worker.submit(remove_bad)

    def offer(self, prefix: StoredPrefix, start: int, stop: int, state: bytes, force: bool) -> None:
        """Queue positions [start, stop) for writing. `force` ignores the daily limit on writes."""
        self.worker.submit(lambda: self._write(prefix, start, stop, state, force), len(state))

    def _write(self, prefix: StoredPrefix, start: int, stop: int, state: bytes, force: bool) -> None:
        chain, name = prefix.chain, prefix.chain.key(stop)
        if self._checkpoints:
            start = chain.block_start(stop - 1)
        self._folder.require_space()
        with self._folder.locked(self._files):
            with self._index.transaction() as db:
                self._sweep(db)
                stored, leading = self._coverage(db, chain, start, stop)
                reused = block_index.seen_before(db, name, remembered=max(256, self._budget >> 15)) or force
                # A block is found only through those before it, so they must not go sooner.
                _raise_ranks(db, leading, prefix.found_at, reused)
                if stored == stop:
                    return
                spent = block_index.spent_write_budget(db, time.time())
                allowed = self._folder.max_bytes if reused else self._folder.max_bytes / 2
                if stored < start or (spent >= allowed and not force):
                    return
            sealed = block_format.encode(chain, start, stop, state)
            size, rank = len(sealed) + OVERHEAD_PER_BLOCK, block_index.rank(prefix.found_at, stored, reused)
            # The row goes in first: a row without a file heals itself, but a file without a row is never found.
            with self._index.transaction() as db:
                if not self._make_room(db, size, below=rank):
                    return
                self._remove(db, [name])
                row = (name, chain.key(stored), chain.tokens(stored, stop), size, rank, scope_tag(chain.scope))
                db.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", row)
                if not force:
                    db.execute("UPDATE totals SET spent = ?, spent_at = ?", (spent + size, time.time()))
            try:
                self._folder.write(self._files / name.hex(), [sealed])
            except OSError:
                with self._index.transaction() as db:
                    self._remove(db, [name])
                raise

    def _coverage(self, db: sqlite3.Connection, chain: Chain, start: int, stop: int) -> tuple[int, list[BlockRef]]:
        """How far the disk now covers the chain, and with which blocks. Another process may have added some."""
        if self._checkpoints:
            known = db.execute("SELECT 1 FROM blocks WHERE name = ?", (chain.key(stop),)).fetchone()
            return (stop, [BlockRef(chain.key(stop), start, stop)]) if known else (start, [])
        origin = chain.block_start(max(0, start - 1))
        found = block_index.walk(db, chain, origin, stop)
        return found[-1].stop if found else origin, found

    def _make_room(self, db: sqlite3.Connection, size: int, below: float) -> bool:
        names = block_index.victims(db, self._budget - _lent(self._folder) - size, below)
        self._remove(db, names or [])
        return names is not None

    def _remove(self, db: sqlite3.Connection, names: list[bytes]) -> None:
        for name in names:
            (self._files / name.hex()).unlink(missing_ok=True)
            db.execute("DELETE FROM blocks WHERE name = ?", (name,))

    def _sweep(self, db: sqlite3.Connection) -> None:
        """Delete all block files when the index is new, since it cannot find them or count them in the budget."""
        if db.execute("UPDATE totals SET swept = 1 WHERE NOT swept").rowcount:
            for path in self._files.iterdir():
                path.unlink()

    def trim(self) -> None:
        """Drop blocks, in the background, until they fit the budget."""
        self.worker.submit(self._trim)

    def _trim(self) -> None:
        with self._folder.locked(self._files), self._index.transaction() as db:
            self._make_room(db, 0, below=math.inf)

    def close(self) -> None:
        self._lookups.close()
        self._index.close()
