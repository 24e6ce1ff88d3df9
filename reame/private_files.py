"""Users' files: create and replace them so that nobody else can read them at any moment; hash and stamp them."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from blake3 import blake3

OWNER_ONLY = 0o600
PARTIAL_SUFFIX = ".reame-partial"


def private(path: str | os.PathLike[str], flags: int) -> int:
    """An `opener` for `open`. A file that exists keeps its mode."""
    return os.open(path, flags, OWNER_ONLY)


def make_private(path: Path) -> None:
    """Take other users' access away from a file, if it exists and we may."""
    with suppress(OSError):
        if (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
            path.chmod(mode & 0o700)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file that takes the place, and the mode, of `path` once it is whole and on the disk."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    partial.unlink(missing_ok=True)
    try:
        with open(partial, "xb", opener=private) as file:
            yield file
            file.flush()
            os.fsync(file)
        with suppress(FileNotFoundError, PermissionError):
            status = path.stat()
            os.chown(partial, -1, status.st_gid)  # Otherwise the mode would let another group in.
            partial.chmod(stat.S_IMODE(status.st_mode))
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def file_digest(path: Path) -> bytes:
    digest = blake3()
    with path.open("rb") as file:
        while data := file.read(1 << 20):
            digest.update(data)
    return digest.digest()


def file_stamp(status: os.stat_result) -> str:
    """A text that changes whenever the file does. Journals and folder indexes store it, so its form must stay."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def stamp_of(path: Path) -> str | None:
    """The file's stamp, or None if there is no such file."""
    try:
        return file_stamp(path.stat())
    except OSError:
        return None
