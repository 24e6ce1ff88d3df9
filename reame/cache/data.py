"""The data folder. It holds what users wrote, such as saved sessions and added examples, and is never evicted from."""

import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from reame import host
from reame.cache.database import BUSY_SECONDS, Database, is_disk_trouble, remove_database
from reame.cache.folder import PrivateFolder
from reame.config import Config

log = logging.getLogger(__name__)

DAMAGE_REMEDY = "Restore that file in data.directory from a backup, or move it away to go on without it."
# Copies the rows of a file that was kept in the cache folder into the data folder's file.
CopyRows = Callable[[sqlite3.Connection, sqlite3.Connection], None]


class DataFolder(PrivateFolder):
    def __init__(self, root: Path, cache: Path) -> None:
        """`cache` is the cache folder, in which earlier releases kept these files."""
        super().__init__(root)
        self.cache = cache


def data_folder(config: Config) -> DataFolder:
    default_cache = host.home() / "cache"
    cache = Path(config.cache.directory or default_cache)
    if config.data.directory:
        return DataFolder(Path(config.data.directory), cache)
    if cache.resolve() == default_cache.resolve():
        return DataFolder(host.home() / "data", cache)
    # A cache folder that the user named may be their only lasting volume.
    return DataFolder(cache / "data", cache)


def copy_tables(old: sqlite3.Connection, new: sqlite3.Connection) -> None:
    for [table] in new.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
        rows = old.execute(f"SELECT * FROM {table}")
        places = ", ".join("?" for _ in rows.description)
        new.executemany(f"REPLACE INTO {table} VALUES ({places})", rows)


class DataFile(Database):
    """A durable database, which takes in the rows of its forerunner in the cache folder before any other use.

    The old file goes only after its rows are committed here, so after a kill the move is simply made again.
    """

    def __init__(
        self,
        folder: DataFolder,
        name: str,
        version: int,
        schema: str,
        name_in_cache: str | None = None,
        copy_rows: CopyRows = copy_tables,
    ) -> None:
        super().__init__(folder, folder.root / name, version, schema, durable=True)
        self._old = folder.cache / (name_in_cache or name)
        self._copy_rows = copy_rows
        with folder.tolerant():  # If it fails now, each use tries again and reports the error.
            self._migrate()

    def exists(self) -> bool:
        return os.path.exists(self._old) or os.path.exists(self.path)  # noqa: PTH110 - Path's can raise

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[sqlite3.Connection]:
        self._migrate()
        with super().transaction(write) as db:
            yield db

    def _migrate(self) -> None:
        if not self._old.exists() or self._old.resolve() == self.path.resolve():
            return
        # The write transaction keeps other processes out, and one of them may have just finished the move.
        with super().transaction() as db:
            if not self._old.exists():
                return
            whole = self._copy_into(db)
            db.commit()
            db.execute("BEGIN IMMEDIATE")
            if self._old.exists():
                self._remove_old(whole)

    def _copy_into(self, db: sqlite3.Connection) -> bool:
        """Whether all of the old file could be read. The rows before any damage are copied either way."""
        address = f"{self._old.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(address, BUSY_SECONDS, uri=True)) as old:
            try:
                if old.execute("PRAGMA user_version").fetchone()[0] > 1:
                    raise sqlite3.NotSupportedError(f"{self._old} is from a later release of Reame, and is left alone")
                self._copy_rows(old, db)
            except (sqlite3.Error, UnicodeError) as error:
                if is_disk_trouble(error):
                    raise
                return False
        return True

    def _remove_old(self, whole: bool) -> None:
        if whole:
            log.info("moved %s to %s", self._old, self.path)
        else:
            kept = self.path.with_name(f"{self.path.name}.damaged-{time.time_ns()}")
            kept.touch(0o600)
            shutil.copyfile(self._old, kept)
            _sync(kept)
            log.warning(
                "%s is damaged. What could be read is in %s, and the file is kept as %s", self._old, self.path, kept
            )
        remove_database(self._old)
        # Or a power cut could bring the old rows back, to replace newer ones.
        _sync(self._old.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
