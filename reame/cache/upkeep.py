"""Measure the whole cache, empty it, or remove one scope from it. All are safe beside a running server."""

import shutil
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from reame.cache import archive_store, blocks, indexes, keys, lru, ngrams, weights
from reame.cache.database import DamagedDatabase, Database
from reame.cache.folder import CacheFolder
from reame.cache.lru import LruStore


class Usage(NamedTuple):
    part: str
    entries: str
    size: int
    hits: int = 0
    lookups: int = 0


def usage(folder: CacheFolder) -> list[Usage]:
    query = "SELECT blocks, bytes, found_tokens, prompt_tokens FROM totals"
    count, size, found, asked = _ask(blocks.open_index(folder), query, (0, 0, 0, 0))
    answers, learnt, texts = (_totals(folder, part) for part in ("answers", "learnt", "texts"))
    parts = [
        Usage("prefixes", f"{count} blocks", size, found, asked),
        Usage("answers", f"{answers.entries} answers", answers.size, answers.hits, answers.lookups),
        _archive_usage(folder),
        Usage("learnt jobs", f"{learnt.entries} entries", learnt.size),
    ]
    if texts.entries:
        parts.append(Usage("documents", f"{texts.entries} texts", texts.size))
    folders, index_bytes = indexes.usage(folder)
    if folders:
        parts.append(Usage("folder indexes", f"{folders} folders", index_bytes))
    models, weight_bytes = weights.usage(folder)
    if models:
        parts.append(Usage("packed weights", f"{models} models", weight_bytes))
    return parts


def _totals(folder: CacheFolder, part: str) -> lru.Totals:
    with closing(LruStore(folder, part)) as store:
        return store.totals()


def _archive_usage(folder: CacheFolder) -> Usage:
    journal, tables = archive_store.open_journal(folder), list(archive_store.files_folder(folder).glob("*-*"))
    table_bytes = _size(*tables)
    in_tables = max(0, table_bytes - ngrams.HEADER.size * len(tables)) // ngrams.BYTES_PER_TOKEN
    [in_journal] = _ask(journal, "SELECT coalesce(sum(tokens), 0) FROM journal", (0,))
    return Usage("archive", f"{in_journal + in_tables} tokens", table_bytes + _size(journal.path))


def _ask(database: Database, query: str, default: tuple[int, ...]) -> tuple[int, ...]:
    if not database.path.exists():
        return default
    with closing(database), database.transaction(write=False) as db:
        return tuple(db.execute(query).fetchone())


def _size(*paths: Path) -> int:
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):  # A running server may have just merged it away.
            total += path.stat().st_size
    return total


def clear(folder: CacheFolder) -> None:
    """Files that are not the cache's own stay, and so do those of a later release."""
    remove_outdated(folder)
    reset_totals = "UPDATE totals SET spent = 0, prompt_tokens = 0, found_tokens = 0"
    block_files, block_index = blocks.files_folder(folder), blocks.open_index(folder)
    _erase(folder, block_files, "*", block_index, "DELETE FROM blocks", "DELETE FROM seen", reset_totals)
    _erase(folder, archive_store.files_folder(folder), "*", archive_store.open_journal(folder), "DELETE FROM journal")
    for part in lru.PARTS:
        with closing(LruStore(folder, part)) as store:
            store.clear()
    indexes.clear(folder)
    weights.clear(folder)
    with folder.tolerant():
        for note in keys.notes_folder(folder).glob("*"):
            note.unlink(missing_ok=True)


def forget(folder: CacheFolder, scope: str) -> None:
    """Remove a scope's blocks, archive, answers, learnt jobs and uploaded texts, whichever model they are for."""
    blocks.forget(folder, scope)
    tag = keys.scope_tag(scope).hex()
    tables, journal = archive_store.files_folder(folder), archive_store.open_journal(folder)
    _erase(folder, tables, f"*{tag}", journal, f"DELETE FROM journal WHERE archive LIKE '%{tag}'")
    for part in lru.PARTS:
        with closing(LruStore(folder, part)) as store:
            store.forget(scope)


def _erase(folder: CacheFolder, files: Path, pattern: str, database: Database, *statements: str) -> None:
    """Remove the files that match, and run the statements on their index."""
    if not (files.exists() or database.path.exists()):
        return
    # A damaged database is removed whole, which erases its rows just as well.
    with folder.tolerant(), suppress(DamagedDatabase), folder.locked(files), closing(database):
        for path in files.glob(pattern):
            path.unlink(missing_ok=True)
        with database.transaction() as db:
            for statement in statements:
                db.execute(statement)
        database.empty_log()


def remove_outdated(folder: CacheFolder) -> None:
    """Remove the earlier versions of each part. They hold users' text, and are outside the budget."""
    versions = {"archive": archive_store.VERSION, "blocks": blocks.VERSION, "indexes": indexes.VERSION}
    versions |= dict.fromkeys(lru.PARTS, lru.VERSION)
    with folder.tolerant():
        for part, current in versions.items():
            for version in range(1, current):
                shutil.rmtree(folder.root / f"{part}-v{version}", ignore_errors=True)
                for path in folder.root.glob(f"{part}-v{version}.sqlite*"):
                    path.unlink(missing_ok=True)
