"""Find passages in a folder of documents, with an index that follows the folder."""

import logging
import os
import sqlite3
import threading
import time
import unicodedata
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from reame.cache import indexes, keys, texts
from reame.cache.database import DamagedDatabase, Database
from reame.cache.folder import CacheFolder
from reame.documents import index_tables as tables
from reame.documents import passages, word_search
from reame.documents.folder import stamped_files
from reame.documents.passages import Embed, Vectors
from reame.documents.read import READERS_VERSION, read
from reame.errors import Cancelled, InvalidRequest

log = logging.getLogger(__name__)

ALL_EMBEDDED = 300  # In a folder of up to so many passages, each is compared by its meaning.
SHORTLIST = 12  # In a larger one, so many of the best by words, beyond those asked for.
EMBEDDED_AT_ONCE = 64
# Work is saved so often, which also keeps other processes' waits short.
SAVE_SECONDS, SAVE_PASSAGES = 2, 2000
PROGRESS_SECONDS = 10
TRIES = 3
VECTOR = np.dtype("<f4")

T = TypeVar("T")


class Found(NamedTuple):
    path: str  # From the folder down.
    page: int
    text: str
    cosine: float
    score: float  # By words and meaning together.

    @property
    def with_path(self) -> str:
        """The passage's text after its file's path, which also tells what the passage is about."""
        return f"{self.path}\n{self.text}"


class Storage(NamedTuple):
    cache: CacheFolder
    scope: str
    embedder: bytes  # Its identity.
    on_growth: Callable[[], None] | None = None  # Has the blocks give up the room that the index takes.
    forget_answers: Callable[[], None] | None = None  # Erases all that the model has stored from these passages.


class _Stale(Exception):
    """The index was cleared, or another process has changed it."""


class _TooLarge(Exception):
    """The index is too large for the cache's budget."""


class FolderIndex:
    """A searchable index of a folder's passages.

    It is safe to use from several threads and processes. With no `storage`, or none that works, it lives in memory.
    """

    def __init__(self, root: Path, embed: Embed, storage: Storage | None, follow_links: bool = False) -> None:
        self.root = root.resolve()
        self._follow_links = follow_links
        self._unreadable: dict[bytes, tuple[str, str]] = {}  # Not stored, since installing a reader may mend them.
        self._warnings: set[str] = set()
        self.file_count = 0
        self._embed, self._storage = embed, storage
        self._lock = threading.Lock()
        self._walked_at: float | None = None  # None while the index may lack some file.
        self._memory: sqlite3.Connection | None = None
        self._database: Database | None = None
        if storage:
            versions = tables.VERSION, READERS_VERSION, unicodedata.unidata_version, storage.embedder.hex()
            name = keys.digest(*versions, storage.scope, str(self.root), follow_links)
            path = indexes.path_of(storage.cache, name)
            self._database = Database(storage.cache, path, tables.VERSION, tables.SCHEMA)
            weakref.finalize(self, self._database.close)

    def refresh(self, abandoned: Callable[[], bool] = bool) -> None:
        """Catch up with the files that were added, changed or deleted."""
        asked_at = time.monotonic()
        with self._lock:
            if self._walked_at and self._walked_at <= asked_at:  # Callers that waited together share one walk.
                self._walked_at = None
            self._when_whole(lambda: None, abandoned)

    def find(self, query: str, count: int, abandoned: Callable[[], bool] = bool) -> list[Found]:
        """The best first, as of the last `refresh`. A passage that several files have comes once."""
        with self._lock:
            return self._when_whole(lambda: self._find(query, count, abandoned), abandoned)

    def _when_whole(self, work: Callable[[], T], abandoned: Callable[[], bool]) -> T:
        """An index that is damaged or gone is made again, and one that the disk will not keep moves to memory."""

        def attempt() -> T:
            if not self._walked_at:
                self._catch_up(abandoned)
            return work()

        if self._storage and self._database:
            with self._storage.cache.tolerant(), suppress(_TooLarge):
                for _ in range(TRIES):
                    with suppress(_Stale, DamagedDatabase):
                        return attempt()
                    self._walked_at = None
            self._database.close()
            self._database = self._walked_at = None
        return attempt()

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        if not (self._storage and self._database):
            if not self._memory:
                self._memory = sqlite3.connect(":memory:", check_same_thread=False)
                weakref.finalize(self, self._memory.close)
                self._memory.executescript(tables.SCHEMA)
            with self._memory:
                yield self._memory
            return
        if write:
            self._storage.cache.require_space()
        with self._database.transaction(write) as db:
            yield db
        indexes.note_use(self._database.path)
        if write:
            if not indexes.make_room(self._storage.cache, self._database.path):
                log.warning("the index of %s is too large to keep: raise cache.max_size_mb", self.root)
                raise _TooLarge
            if self._storage.on_growth:
                self._storage.on_growth()

    def _catch_up(self, abandoned: Callable[[], bool]) -> None:
        started = told = saved = time.monotonic()
        present = dict(self._walk())
        self._unreadable = dict(self._unreadable.items() & present.items())
        with self._transaction(write=False) as db:
            known = tables.stamps(db)
        due = [path for path in present if known.get(path) != present[path][1] and path not in self._unreadable]
        files: list[tables.File] = []
        waiting = 0
        if due and not known:
            self._forget_answers()  # An earlier index may have had files that are gone by now.
        self._save([], gone=[path for path in known if path not in present])
        for number, path in enumerate(due, 1):
            if abandoned():
                raise Cancelled
            if file := self._read(path, *present[path]):
                files.append(file)
                waiting += len(file.passages)
            elif path in known:
                self._save([], gone=[path])
            now = time.monotonic()
            if number == len(due) or waiting > SAVE_PASSAGES or now > saved + SAVE_SECONDS:
                self._save(files, gone=[])
                files, waiting, saved = [], 0, time.monotonic()
            if now > told + PROGRESS_SECONDS:
                log.info("indexing %s: %d of %d files", self.root, number, len(due))
                told = now
        self.file_count, self._walked_at = len(present) - len(self._unreadable), started

    def _save(self, files: list[tables.File], gone: list[bytes]) -> None:
        """Text that has left the folder is erased from the cache. The index forgets last, so a kill loses no task."""
        if not (files or gone):
            return
        with self._transaction(write=False) as db:
            loses_text = bool(gone) or any(tables.loses_text(db, file) for file in files)
            old_texts = tables.cache_keys(db, [*gone, *(file.path for file in files)])
        if self._storage:
            for key in old_texts - {file.cache_key for file in files}:
                texts.remove(self._storage.cache, key)
        if loses_text:
            self._forget_answers()
        with self._transaction(write=True) as db:
            for path in gone:
                tables.remove(db, path)
            for file in files:
                tables.put(db, file)
            if loses_text:
                word_search.purge(db)
        if loses_text and self._database:
            self._database.empty_log()

    def _forget_answers(self) -> None:
        if self._storage and self._storage.forget_answers:
            self._storage.forget_answers()

    def _walk(self) -> Iterator[tuple[bytes, tuple[str, str]]]:
        """Each file's path, with its name and stamp."""
        cache = f"{self._storage.cache.root.resolve()}/" if self._storage else None
        for name, path, stamp in stamped_files(self.root, self._warn_of_folder, self._follow_links):
            if not (cache and str(path).startswith(cache)):
                yield os.fsencode(path), (name, stamp)

    def _warn_of_folder(self, error: InvalidRequest) -> None:
        if str(error) not in self._warnings:
            self._warnings.add(str(error))
            log.warning("a folder is left out: %s", error)

    def _read(self, path: bytes, name: str, stamp: str) -> tables.File | None:
        try:
            document = read(os.fsdecode(path), cache=self._storage.cache if self._storage else None)
        except InvalidRequest as error:
            log.warning("%s is left out: %s", name, error)
            self._unreadable[path] = name, stamp
            return None
        return tables.File(path, name, stamp, document.cache_key, tables.paged_passages(document.pages))

    def _find(self, query: str, count: int, abandoned: Callable[[], bool]) -> list[Found]:
        with self._transaction(write=False) as db:
            if self._database and tables.file_count(db) != self.file_count:
                raise _Stale
            scores = word_search.matches(db, query, count + SHORTLIST)
            most = ALL_EMBEDDED if len(scores) >= count else passages.MAX_BY_MEANING
            candidates = tables.candidates(db, scores, everything=tables.passage_count(db) <= most)
        if not candidates:
            return []
        cosines = self._vectors(candidates, abandoned) @ self._embed([query])[0]
        found: dict[str, Found] = {}
        for place, score in passages.ranked([each.by_words for each in candidates], cosines).items():
            best = candidates[place]
            found.setdefault(best.text, Found(best.name, best.page, best.text, float(cosines[place]), score))
        return list(found.values())[:count]

    def _vectors(self, candidates: list[tables.Candidate], abandoned: Callable[[], bool]) -> Vectors:
        """The candidates' embeddings. A passage is embedded when it is first a candidate."""
        vectors = {candidate.id: candidate.vector for candidate in candidates}
        missing = [candidate for candidate in candidates if not candidate.vector]
        for start in range(0, len(missing), EMBEDDED_AT_ONCE):
            if abandoned():
                raise Cancelled
            some = missing[start : start + EMBEDDED_AT_ONCE]
            if len(missing) > EMBEDDED_AT_ONCE:
                log.info("indexing %s: %d of %d passages", self.root, start, len(missing))
            made = self._embed([candidate.text for candidate in some]).astype(VECTOR)
            vectors |= {candidate.id: vector.tobytes() for candidate, vector in zip(some, made, strict=True)}
            with self._transaction(write=True) as db:
                tables.keep_vectors(db, [(candidate, vectors[candidate.id]) for candidate in some])
        return np.frombuffer(b"".join(vectors.values()), VECTOR).reshape(len(vectors), -1)
