"""The examples that clients have added to served jobs. They are user data: durable, checksummed and never evicted."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from reame.cache import frame, keys
from reame.cache.data import DAMAGE_REMEDY, DataFile, DataFolder
from reame.cache.database import DamagedDatabase
from reame.errors import InvalidRequest, NotFound, StorageError

VERSION = 1
# `key` is a digest of the example's text, and `sealed` is a frame of the JSON that the client sent.
_SCHEMA = """
CREATE TABLE examples (
    id INTEGER PRIMARY KEY AUTOINCREMENT, account TEXT, scope TEXT, job TEXT, key BLOB, sealed BLOB, size INTEGER,
    UNIQUE (scope, job, key)
);
CREATE INDEX by_job ON examples (scope, job, id)
"""


class Added(NamedTuple):
    id: int
    example: Any  # As the client sent it. None if it is damaged.


class AddedExamples:
    """An account is an API key's name. Its scopes are its own, and one for each salt that it uses."""

    def __init__(self, folder: DataFolder, quota: int) -> None:
        """`quota` is in bytes, for each account."""
        self._database = DataFile(folder, "examples.sqlite", VERSION, _SCHEMA, "examples/added.sqlite", _copy_unsealed)
        self._quota = quota

    @contextmanager
    def _transaction(self, write: bool) -> Iterator[sqlite3.Connection]:
        try:
            with self._database.transaction(write) as db:
                yield db
        except DamagedDatabase as error:
            # Not a server error, which clients would retry in vain.
            message = f"The jobs' added examples cannot be read: {error}. {DAMAGE_REMEDY}"
            raise InvalidRequest(message, code="examples_unreadable") from error
        except (OSError, sqlite3.Error) as error:
            raise StorageError(
                f"The jobs' added examples cannot be {'written' if write else 'read'}: {error}."
            ) from error

    def add(self, account: str, scope: str, job: str, by_text: Mapping[str, Any]) -> None:
        """Add all of the examples or none. Each replaces any of the same text."""
        with self._transaction(write=True) as db:
            for text, example in by_text.items():
                _insert(db, account, scope, job, keys.digest(text), json.dumps(example).encode())
            [size] = db.execute("SELECT total(size) FROM examples WHERE account = ?", [account]).fetchone()
            if size > self._quota:
                raise InvalidRequest(
                    f"This key's added examples would take more than jobs.examples_mb, which is {self._quota >> 20} "
                    "MB. None of these were added. Delete some with DELETE /v1/jobs/NAME/examples.",
                    "examples",
                    "quota_exceeded",
                )

    def delete(self, scopes: Sequence[str], job: str, ids: Sequence[int] | None) -> int:
        """Delete the examples with these ids, or with None all, and return how many. An unknown id deletes none."""
        held = {row_id for scope in scopes for [row_id] in self._select("id", scope, job)}
        doomed = held if ids is None else set(ids)
        if unknown := doomed - held:
            raise NotFound(f"No added example has the id {min(unknown)}, so none was deleted.", "ids")
        if doomed:
            with self._transaction(write=True) as db:
                db.executemany("DELETE FROM examples WHERE id = ?", [[row_id] for row_id in doomed])
        return len(doomed)

    def scopes(self, account: str, job: str) -> list[str]:
        """The account's scopes that have added examples to the job."""
        rows = self._query("SELECT DISTINCT scope FROM examples WHERE account = ? AND job = ?", account, job)
        return [scope for [scope] in rows]

    def count(self, scope: str, job: str) -> int:
        return self.version(scope, job)[0]

    def version(self, scope: str, job: str) -> tuple[int, int]:
        """The examples' count and highest id, which together change with every addition and deletion."""
        rows = self._select("count(*), coalesce(max(id), 0)", scope, job)
        return rows[0] if rows else (0, 0)

    def of(self, scope: str, job: str) -> list[Added]:
        return [
            Added(row_id, _unsealed(scope, job, sealed)) for row_id, sealed in self._select("id, sealed", scope, job)
        ]

    def _select(self, columns: str, scope: str, job: str) -> list[Any]:
        return self._query(f"SELECT {columns} FROM examples WHERE scope = ? AND job = ? ORDER BY id", scope, job)

    def _query(self, query: str, *values: str) -> list[Any]:
        if not self._database.exists():
            return []
        with self._transaction(write=False) as db:
            return db.execute(query, values).fetchall()

    def close(self) -> None:
        self._database.close()


def _insert(db: sqlite3.Connection, account: str, scope: str, job: str, key: bytes, example: bytes) -> None:
    row = account, scope, job, key, frame.seal(keys.digest(scope, job), VERSION, example), len(example) + len(scope)
    db.execute("REPLACE INTO examples VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)


def _unsealed(scope: str, job: str, sealed: object) -> Any:
    try:
        return json.loads(bytes(frame.unseal(keys.digest(scope, job), VERSION, sealed)))
    except (frame.Damaged, frame.LaterVersion, ValueError):
        return None


def _copy_unsealed(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    """In the cache folder's file, an example was bare JSON."""
    columns = "account, CAST(scope AS TEXT), CAST(job AS TEXT), key, coalesce(CAST(example AS BLOB), x'')"
    for row in old.execute(f"SELECT {columns} FROM examples ORDER BY id"):
        _insert(new, *row)
