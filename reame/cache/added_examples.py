"""The examples that clients have added to served jobs. They are user data, and are never evicted."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from reame.cache import keys
from reame.cache.database import Database
from reame.cache.folder import CacheFolder
from reame.errors import InvalidRequest, StorageError

VERSION = 1
# `key` is a digest of the example's text, and `example` is the JSON that the client sent.
_SCHEMA = """
CREATE TABLE examples (
    id INTEGER PRIMARY KEY AUTOINCREMENT, account TEXT, scope TEXT, job TEXT, key BLOB, example TEXT, size INTEGER,
    UNIQUE (scope, job, key)
);
CREATE INDEX by_job ON examples (scope, job, id)
"""


class AddedExamples:
    def __init__(self, folder: CacheFolder, quota: int) -> None:
        """`quota` is in bytes, for each account."""
        self._database = Database(folder, folder.root / "examples" / "added.sqlite", VERSION, _SCHEMA, durable=True)
        self._quota = quota

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        try:
            with self._database.transaction(write) as db:
                yield db
        except (OSError, sqlite3.Error) as error:
            raise StorageError(
                f"The jobs' added examples could not be {'kept' if write else 'read'}: {error}."
            ) from error

    def add(self, account: str, scope: str, job: str, by_text: Mapping[str, Any]) -> int:
        """Each replaces any of the same text. Returns how many the job now has in this scope."""
        written = {keys.digest(text): json.dumps(example) for text, example in by_text.items()}
        with self._transaction(write=True) as db:
            rows = ((account, scope, job, key, text, len(text) + len(scope)) for key, text in written.items())
            db.executemany("INSERT OR REPLACE INTO examples VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
            [size] = db.execute("SELECT total(size) FROM examples WHERE account = ?", [account]).fetchone()
            if size > self._quota:
                raise InvalidRequest(
                    f"This key's added examples would take more than jobs.examples_mb, which is {self._quota >> 20} "
                    "MB. None of these were added.",
                    "examples",
                    "quota_exceeded",
                )
            query = "SELECT count(*) FROM examples WHERE scope = ? AND job = ?"
            return int(db.execute(query, [scope, job]).fetchone()[0])

    def version(self, scope: str, job: str) -> int:
        """It changes with every addition."""
        return next(iter(self._select("max(id)", scope, job)), None) or 0

    def of(self, scope: str, job: str) -> list[Any]:
        return list(map(json.loads, self._select("example", scope, job)))

    def _select(self, what: str, scope: str, job: str) -> list[Any]:
        if not self._database.path.exists():
            return []
        with self._transaction(write=False) as db:
            rows = db.execute(f"SELECT {what} FROM examples WHERE scope = ? AND job = ? ORDER BY id", [scope, job])
            return [value for [value] in rows]

    def close(self) -> None:
        self._database.close()
