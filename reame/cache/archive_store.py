"""Where the archive of past answers lives: a journal of recent ones, and sorted tables of the rest.

Each scope has its own rows and tables, filed under the vocabulary's hash and the scope's tag. All share one budget.
"""

import functools
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from reame.cache import frame, ngrams
from reame.cache.chain import TOKEN
from reame.cache.database import Database, used_bytes
from reame.cache.folder import CacheFolder
from reame.cache.keys import scope_tag
from reame.cache.ngrams import NgramTable
from reame.cache.worker import Worker

VERSION = 2
SCHEMA = "CREATE TABLE journal (id INTEGER PRIMARY KEY AUTOINCREMENT, archive TEXT, tokens INTEGER, sealed BLOB)"
JOURNAL_TOKENS = 1 << 15
# A table absorbs the newer ones once they reach this share of it, which keeps their number logarithmic.
MERGE_RATIO = 1 / 8
REFRESH_SECONDS = 1.0
MAX_JOURNAL_BYTES = 8 << 20
OPEN_SCOPES = 64
VOCABULARY_BYTES = 8
UNNAMED_SCOPE = scope_tag("")


def files_folder(folder: CacheFolder) -> Path:
    return folder.root / f"archive-v{VERSION}"


def open_journal(folder: CacheFolder) -> Database:
    return Database(folder, folder.root / f"archive-v{VERSION}.sqlite", VERSION, SCHEMA)


def journal_text(prompt: Sequence[int], answer: Sequence[int]) -> bytes:
    context = prompt[-ngrams.CONTEXT :]
    padding = [0] * (ngrams.CONTEXT - len(context))
    return np.array([*padding, *context, *answer], TOKEN).tobytes()


class ArchiveStore:
    """One scope's archive. `of_scope` gives the others, which share its connection to the journal."""

    def __init__(
        self,
        folder: CacheFolder,
        worker: Worker,
        vocabulary: bytes,
        tag: bytes = UNNAMED_SCOPE,
        journal: Database | None = None,
    ) -> None:
        self._folder = folder
        self._worker = worker
        self._tag = tag
        self._name = (vocabulary[:VOCABULARY_BYTES] + tag).hex()
        self._files = files_folder(folder)
        self._budget = folder.budget("archive")
        self._journal = journal or open_journal(folder)
        self._open_scope = functools.lru_cache(OPEN_SCOPES)(
            lambda other: ArchiveStore(folder, worker, vocabulary, other, self._journal)
        )
        self._mapped: dict[Path, NgramTable] = {}
        self._recent = NgramTable.of([])
        self._first_row: object = None
        self._last_row = 0
        self._refreshed_at = 0.0
        # Replaced whole, so the scheduler thread reads it without a lock.
        self.tables: tuple[NgramTable, ...] = ()
        with folder.tolerant():
            self._refresh()

    def of_scope(self, scope: str) -> "ArchiveStore":
        """Another scope's archive. Opening it reads the disk."""
        return self._tagged(scope_tag(scope))

    def _tagged(self, tag: bytes) -> "ArchiveStore":
        return self if tag == self._tag else self._open_scope(tag)

    def add(self, prompt: Sequence[int], answer: Sequence[int], scope: str = "") -> None:
        text = journal_text(prompt, answer)
        self._worker.submit(lambda: self.of_scope(scope)._append(text), len(text))

    def refresh_soon(self) -> None:
        """Pick up, in the background, what other processes have added or cleared."""
        if time.monotonic() - self._refreshed_at > REFRESH_SECONDS:
            self._refreshed_at = time.monotonic()
            self._worker.submit(self._refresh)

    def _append(self, *texts: bytes) -> None:
        self._folder.require_space()
        with self._journal.transaction() as db:
            for text in texts:
                tokens = len(text) // TOKEN.itemsize - ngrams.CONTEXT
                row = (self._name, tokens, frame.seal(self._name.encode(), VERSION, text))
                db.execute("INSERT INTO journal (archive, tokens, sealed) VALUES (?, ?, ?)", row)
        self._refresh()
        # A journal row takes up to 128 bytes a token, when answers are one token long.
        if len(self._recent.keys) >= min(JOURNAL_TOKENS, self._budget // 4 // 128):
            with self._folder.locked(self._files):
                self._refresh()
                self._move_journal_to_tables()
            self._refresh()
        self._trim_journal()

    def _trim_journal(self) -> None:
        """Drop the oldest rows of a full journal. Small scopes fill it, since they never have enough for a table."""
        with self._journal.transaction() as db:
            if used_bytes(db) > min(MAX_JOURNAL_BYTES, self._budget // 2):
                oldest_quarter = "SELECT id FROM journal ORDER BY id LIMIT (SELECT count(*) / 4 + 1 FROM journal)"
                db.execute(f"DELETE FROM journal WHERE id IN ({oldest_quarter})")

    def _refresh(self) -> None:
        self._refreshed_at = time.monotonic()
        with self._journal.transaction(write=False) as db:
            # Ids start again in a journal that was deleted, so the oldest row is known by its checksum too.
            oldest = "SELECT id, substr(sealed, 1, 40) FROM journal WHERE archive = ? LIMIT 1"
            if (first := db.execute(oldest, (self._name,)).fetchone()) != self._first_row:
                self._recent, self._first_row, self._last_row = NgramTable.of([]), first, 0
            newer = "SELECT id, sealed FROM journal WHERE id > ? AND archive = ?"
            rows = db.execute(newer, (self._last_row, self._name)).fetchall()
        texts = []
        for row_id, sealed in rows:
            self._last_row = row_id
            with suppress(frame.Damaged, frame.LaterVersion):
                texts.append(np.frombuffer(frame.unseal(self._name.encode(), VERSION, sealed), TOKEN))
        if texts:
            self._recent = self._recent.merged(NgramTable.of(texts))
        paths = sorted(self._files.glob(f"*-{self._name}"))
        self._mapped = {path: table for path in paths if (table := self._mapped.get(path) or _open(path))}
        self.tables = (*self._mapped.values(), self._recent)

    def _move_journal_to_tables(self) -> None:
        parts, paths, size = [self._recent], [], len(self._recent.keys)
        for path, table in reversed(self._mapped.items()):
            # No table outgrows a quarter of the budget, so that the oldest can go without losing much.
            too_large = (size + len(table.keys)) * ngrams.BYTES_PER_TOKEN > self._budget // 4
            if too_large or size < len(table.keys) * MERGE_RATIO:
                break
            parts.append(table)
            paths.append(path)
            size += len(table.keys)
        if 0 < size * ngrams.BYTES_PER_TOKEN <= self._budget // 2:
            self._evict(room=size * ngrams.BYTES_PER_TOKEN)
            self._folder.write(self._files / f"{time.time_ns():020}-{self._name}", ngrams.merged_file(parts))
        # A kill here leaves some n-grams counted twice, which is harmless.
        for path in paths:
            path.unlink(missing_ok=True)
        with self._journal.transaction() as db:
            db.execute("DELETE FROM journal WHERE id <= ? AND archive = ?", (self._last_row, self._name))

    def _evict(self, room: int) -> None:
        """Drop the oldest tables, of any vocabulary and scope."""
        left = self._budget - room - self._journal.path.stat().st_size
        for path in sorted(self._files.iterdir(), reverse=True):
            left -= path.stat().st_size
            if left < 0:
                path.unlink()

    def close(self) -> None:
        self._journal.close()


def _open(path: Path) -> NgramTable | None:
    try:
        return NgramTable.open(path)
    except frame.LaterVersion:
        return None
    except (frame.Damaged, FileNotFoundError):
        path.unlink(missing_ok=True)
        return None
