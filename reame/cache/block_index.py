"""The index of stored blocks: which tokens each holds, and which block should go first.

A block hangs from the key of the tokens before it. It may begin in the middle of another, where two
prompts part ways, so the blocks form a tree in which each token stands once.
"""

import sqlite3
from typing import NamedTuple

import numpy as np

from reame.arrays import shared_length
from reame.cache.chain import TOKEN, Chain

SCHEMA = """
CREATE TABLE blocks (
    name BLOB PRIMARY KEY, anchor BLOB, tokens BLOB, size INTEGER, rank REAL, scope BLOB
) WITHOUT ROWID;
CREATE INDEX by_tokens ON blocks (anchor, tokens);
CREATE INDEX by_rank ON blocks (rank);
CREATE TABLE seen (id INTEGER PRIMARY KEY, name BLOB UNIQUE);
CREATE TABLE totals (blocks, bytes, spent, spent_at, prompt_tokens, found_tokens, swept);
INSERT INTO totals VALUES (0, 0, 0, 0, 0, 0, 0);
CREATE TRIGGER added AFTER INSERT ON blocks
    BEGIN UPDATE totals SET blocks = blocks + 1, bytes = bytes + new.size; END;
CREATE TRIGGER removed AFTER DELETE ON blocks
    BEGIN UPDATE totals SET blocks = blocks - 1, bytes = bytes - old.size; END
"""
# A block that was used twice outranks single-use ones, until it has lain unused for this long.
REUSE_BONUS_SECONDS = 7 * 86400
REFILL_BYTES_PER_SECOND = 20e9 / 86400


class BlockRef(NamedTuple):
    """Positions [start, stop) of a prompt, which the block `name` holds."""

    name: bytes
    start: int
    stop: int

    @property
    def remote(self) -> bool:
        """Whether reading it waits on the network."""
        return False


def rank(used_at: float, start: int, reused: bool) -> float:
    """A block's eviction rank: the lowest goes first. The small last term evicts a prompt's tail before its head."""
    bonus = REUSE_BONUS_SECONDS if reused else 0
    return used_at + bonus - start * 1e-6


def walk(db: sqlite3.Connection, chain: Chain, start: int, stop: int) -> list[BlockRef]:
    """The blocks that cover `chain` from `start` on, for as far as there is no gap."""
    found = []
    while start < stop:
        wanted = chain.tokens(start, min(stop, chain.block_start(start) + chain.block))
        # In sorted order, the longest match is next to where the wanted tokens would stand.
        neighbours = db.execute(
            """SELECT * FROM (SELECT name, tokens FROM blocks WHERE anchor = ?1 AND tokens >= ?2 ORDER BY 2 LIMIT 1)
            UNION ALL SELECT * FROM
            (SELECT name, tokens FROM blocks WHERE anchor = ?1 AND tokens < ?2 ORDER BY 2 DESC LIMIT 1)""",
            (chain.key(start), wanted),
        )
        matches = [(_shared(tokens, wanted), name) for name, tokens in neighbours if _are_bytes(name, tokens)]
        length, name = max(matches, default=(0, b""))
        if not length:
            break
        found.append(BlockRef(name, start, start + length))
        start += length
    return found


def latest_checkpoint(db: sqlite3.Connection, chain: Chain, stop: int) -> list[BlockRef]:
    """The longest whole state that is a prefix of `chain`. It is indexed by its last tokens."""
    for start in range(chain.block_start(max(0, stop - 1)), -1, -chain.block):
        wanted = chain.tokens(start, min(stop, start + chain.block))
        rows = db.execute(
            "SELECT name, tokens FROM blocks WHERE anchor = ? AND tokens <= ? ORDER BY 2 DESC",
            (chain.key(start), wanted),
        )
        for name, tokens in rows:
            if _are_bytes(name, tokens) and wanted.startswith(tokens):
                return [BlockRef(name, 0, start + len(tokens) // TOKEN.itemsize)]
    return []


def _are_bytes(*columns: object) -> bool:
    """One flipped bit can change a column's type."""
    return all(isinstance(column, bytes) for column in columns)


def _shared(first: bytes, second: bytes) -> int:
    if first == second:
        return len(first) // TOKEN.itemsize
    return shared_length(
        *(np.frombuffer(tokens, np.int32, len(tokens) // TOKEN.itemsize) for tokens in (first, second))
    )


def seen_before(db: sqlite3.Connection, name: bytes, remembered: int) -> bool:
    """Note that a block was offered, and say whether it had been before."""
    cursor = db.execute("INSERT OR IGNORE INTO seen (name) VALUES (?)", (name[:12],))
    if cursor.rowcount:
        db.execute("DELETE FROM seen WHERE id <= ?", ((cursor.lastrowid or 0) - remembered,))
    return not cursor.rowcount


def spent_write_budget(db: sqlite3.Connection, now: float) -> float:
    spent, at = db.execute("SELECT spent, spent_at FROM totals").fetchone()
    return float(max(0.0, spent - max(0.0, now - at) * REFILL_BYTES_PER_SECOND))


def victims(db: sqlite3.Connection, limit: int, below: float) -> list[bytes] | None:
    """The blocks to drop to get down to `limit` bytes, or None if some would not rank `below`."""
    [total] = db.execute("SELECT bytes FROM totals").fetchone()
    names = []
    for name, size, standing in db.execute("SELECT name, size, rank FROM blocks ORDER BY rank"):
        if total <= limit or standing >= below:
            break
        names.append(name)
        total -= size
    return names if total <= limit else None
