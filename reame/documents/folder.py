"""The files below a folder, in the order of their paths."""

import logging
import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path

from reame.errors import InvalidRequest
from reame.private_files import stamp_of

log = logging.getLogger(__name__)

# What Windows and macOS leave in folders, besides hidden files.
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")
_BESIDE_A_DOCUMENT = re.compile(r"~\$.*|~WR\w+\.tmp|.*:Zone\.Identifier")

Skip = Callable[[Path], bool]
Unreadable = Callable[[InvalidRequest], None] | None


def is_lock_file(path: Path) -> bool:
    """Office keeps one beside each document that is open. WSL likewise keeps a note on each that was downloaded."""
    return bool(_BESIDE_A_DOCUMENT.fullmatch(path.name))


def files_in(
    root: Path, skip: Skip = is_lock_file, unreadable: Unreadable = None, follow_links: bool = False
) -> Iterator[tuple[str, Path]]:
    """Each file's name from `root` down, fit to print, and its path. Hidden files are left out.

    With `unreadable`, a subfolder that cannot be listed is reported to it, and the walk goes on.
    A link that leaves the folder is skipped with a warning, unless `follow_links`.
    """
    names = _Walk(root, skip, unreadable, follow_links).names("")
    # Sorted on disk, so that a million names take no memory.
    with closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE files (path BLOB PRIMARY KEY) WITHOUT ROWID")
        db.executemany("INSERT INTO files VALUES (?)", ([os.fsencode(name)] for name in names))
        for [stored] in db.execute("SELECT path FROM files ORDER BY path"):
            yield stored.decode(errors="replace"), root / os.fsdecode(stored)


def stamped_files(root: Path, unreadable: Unreadable, follow_links: bool = False) -> Iterator[tuple[str, Path, str]]:
    """The name and path of each file, as `files_in` gives them, and its stamp."""
    for name, path in files_in(root, unreadable=unreadable, follow_links=follow_links):
        if stamp := stamp_of(path):  # Otherwise it has just been deleted.
            yield name, path, stamp


class _Walk:
    def __init__(self, root: Path, skip: Skip, unreadable: Unreadable, follow_links: bool) -> None:
        self._root, self._skip, self._unreadable, self._follow_links = root, skip, unreadable, follow_links
        self._real_root = Path(os.path.realpath(root))
        # Each folder is walked once, however many links lead to it, so that links make no loop.
        self._walked = {self._real_root}

    def names(self, prefix: str) -> Iterator[str]:
        folders = []
        try:
            with os.scandir(self._root / prefix) as entries:
                for entry in entries:
                    if _is_hidden(entry.name) or (entry.is_symlink() and not self._may_follow(Path(entry.path))):
                        continue
                    if entry.is_dir():
                        folders.append(entry.name)
                    elif entry.is_file() and not self._skip(Path(entry.path)):
                        yield prefix + entry.name
        except OSError as error:
            problem = InvalidRequest(f"Could not read {self._root / prefix}: {error.strerror}.")
            if not (self._unreadable and prefix):
                raise problem from error
            self._unreadable(problem)
        # Sorted, so that a folder with two links always gets the same name.
        for name in sorted(folders):
            if self._is_new(self._root / prefix / name):
                yield from self.names(f"{prefix}{name}/")

    def _may_follow(self, link: Path) -> bool:
        target = Path(os.path.realpath(link))
        is_inside = target.is_relative_to(self._real_root)
        if self._skip(link):
            return False
        if not (is_inside or self._follow_links):
            reason = "it leads out of the folder. To read what links lead to, give --follow-links (`follow_links`)"
        elif not os.path.exists(link):  # noqa: PTH110 (Path.exists raises if access is denied.)
            reason = "it leads to nothing that can be read"
        elif is_inside and target.is_dir() and not any(map(_is_hidden, target.relative_to(self._real_root).parts)):
            reason = f"its files are read under their own folder, {self._root / target.relative_to(self._real_root)}"
        else:
            return True
        _warn_once(link, reason)
        return False

    def _is_new(self, folder: Path) -> bool:
        target = Path(os.path.realpath(folder))
        if target in self._walked:
            _warn_once(folder, "its files are read under another name")
            return False
        self._walked.add(target)
        return True


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


@lru_cache(maxsize=1 << 16)
def _warn_once(link: Path, reason: str) -> None:
    """Warn of a link only once, since a job walks its folder several times, and a server again and again."""
    log.warning("the link %s is left out: %s", link, reason)
