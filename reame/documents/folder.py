"""The files below a folder, in the order of their paths."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from reame.errors import InvalidRequest

# What Windows and macOS leave in folders, besides hidden files.
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")
_BESIDE_A_DOCUMENT = re.compile(r"~\$.*|~WR\w+\.tmp|.*:Zone\.Identifier")

Skip = Callable[[Path], bool]
Unreadable = Callable[[InvalidRequest], None] | None


def is_lock_file(path: Path) -> bool:
    """Office keeps one beside each document that is open. WSL likewise keeps a note on each that was downloaded."""
    return bool(_BESIDE_A_DOCUMENT.fullmatch(path.name))


def files_in(root: Path, skip: Skip = is_lock_file, unreadable: Unreadable = None) -> Iterator[tuple[str, Path]]:
    """Each file's name from `root` down, fit to print, and its path. Hidden files are left out.

    With `unreadable`, a subfolder that cannot be listed is reported to it, and the walk goes on.
    """
    names = _walk(root, "", skip, unreadable)
    # Sorted on disk, so that a million names take no memory.
    with closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE files (path BLOB PRIMARY KEY) WITHOUT ROWID")
        db.executemany("INSERT INTO files VALUES (?)", ([os.fsencode(name)] for name in names))
        for [stored] in db.execute("SELECT path FROM files ORDER BY path"):
            yield stored.decode(errors="replace"), root / os.fsdecode(stored)


def stamped_files(root: Path, unreadable: Unreadable) -> Iterator[tuple[str, Path, str]]:
    """As `files_in`, and each with a stamp that changes whenever the file does."""
    for name, path in files_in(root, unreadable=unreadable):
        with suppress(OSError):  # It has just been deleted.
            status = path.stat()
            yield name, path, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _walk(root: Path, prefix: str, skip: Skip, unreadable: Unreadable) -> Iterator[str]:
    try:
        with os.scandir(root / prefix) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    yield from _walk(root, f"{prefix}{entry.name}/", skip, unreadable)
                elif entry.is_file() and not skip(Path(entry.path)):
                    yield prefix + entry.name
    except OSError as error:
        problem = InvalidRequest(f"Could not read {root / prefix}: {error.strerror}.")
        if not (unreadable and prefix):
            raise problem from error
        unreadable(problem)
