"""Look at the whole cache, or empty it. Both are safe beside a running server."""

from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from reame.cache import answers, archive_store, blocks, indexes, keys, learnt, ngrams, texts
from reame.cache.database import DamagedDatabase, Database
from reame.cache.folder import CacheFolder
from reame.cache.saved_sessions import SavedSessions


class Usage(NamedTuple):
    part: str
    entries: str
    size: int
    hits: int = 0
    lookups: int = 0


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


def usage(folder: CacheFolder) -> list[Usage]:
    count, size, found, asked = _ask(
        blocks.open_index(folder), "SELECT blocks, bytes, found_tokens, prompt_tokens FROM totals", (0, 0, 0, 0)
    )
    stored = answers.open_database(folder)
    replies, hits, misses = _ask(stored, "SELECT (SELECT count(*) FROM answers), hits, misses FROM totals", (0, 0, 0))
    journal, files = archive_store.open_journal(folder), list(archive_store.files_folder(folder).glob("*-*"))
    tables = _size(*files)
    archived = max(0, tables - ngrams.HEADER.size * len(files)) // ngrams.BYTES_PER_TOKEN
    [recent] = _ask(journal, "SELECT coalesce(sum(tokens), 0) FROM journal", (0,))
    with closing(SavedSessions(folder)) as saved:
        sessions, session_bytes = saved.usage()
    jobs, job_bytes = learnt.usage(folder)
    of_documents = [("documents", "texts", *texts.usage(folder)), ("folder indexes", "folders", *indexes.usage(folder))]
    return [
        Usage("prefixes", f"{count} blocks", size, found, asked),
        Usage("answers", f"{replies} answers", _size(stored.path), hits, hits + misses),
        Usage("archive", f"{recent + archived} tokens", tables + _size(journal.path)),
        Usage("learnt jobs", f"{jobs} entries", job_bytes),
        *(Usage(part, f"{held} {unit}", taken) for part, unit, held, taken in of_documents if held),
        Usage("saved sessions", f"{sessions} sessions", session_bytes),
    ]


def clear(folder: CacheFolder) -> None:
    """Saved sessions stay, and so does whatever this release did not write."""
    _empty(
        folder,
        blocks.files_folder(folder),
        blocks.open_index(folder),
        "DELETE FROM blocks",
        "DELETE FROM seen",
        "UPDATE totals SET spent = 0, prompt_tokens = 0, found_tokens = 0",
    )
    _empty(folder, archive_store.files_folder(folder), archive_store.open_journal(folder), "DELETE FROM journal")
    learnt.clear(folder)
    texts.clear(folder)
    indexes.clear(folder)
    stored = answers.open_database(folder)
    _empty(folder, keys.notes_folder(folder), stored, "DELETE FROM answers", "UPDATE totals SET hits = 0, misses = 0")


def _empty(folder: CacheFolder, files: Path, database: Database, *statements: str) -> None:
    if not (files.exists() or database.path.exists()):
        return
    with folder.locked(files), closing(database):
        for path in files.iterdir():
            path.unlink(missing_ok=True)
        # A damaged database is removed whole, which empties it just as well.
        with folder.tolerant(), suppress(DamagedDatabase):
            with database.transaction() as db:
                for statement in statements:
                    db.execute(statement)
            database.empty_log()
