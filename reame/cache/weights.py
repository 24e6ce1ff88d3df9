"""Packed weights on disk, so that a start maps them and does no packing, and processes share one copy.

Steps are up to a fifth slower on small pages, so a file is used only where the system maps it in huge ones.
"""

import logging
import mmap
import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from reame import host
from reame.cache import keys
from reame.cache.folder import MIN_FREE_DISK, CacheFolder

log = logging.getLogger(__name__)

VERSION = 1
HUGE_PAGE = 2 << 20
# Fewer weights than this are packed in a tenth of a second.
LEAST_BYTES = 200 << 20
LEAST_HUGE_SHARE = 0.95
# Weights that were used more recently keep their place, so that two models do not push each other out by turns.
IDLE_SECONDS = 86400
# The note of a model that has been loaded, and whose weights are not stored.
SEEN = b"seen"


def files_folder(folder: CacheFolder) -> Path:
    return folder.root / f"weights-v{VERSION}"


def usage(folder: CacheFolder) -> tuple[int, int]:
    """How many files there are, and their bytes."""
    sizes = []
    for path in files_folder(folder).glob("*"):
        with suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    return len(sizes), sum(sizes)


def clear(folder: CacheFolder) -> None:
    """A process that has a file mapped keeps it until it ends."""
    with folder.tolerant():
        for path in files_folder(folder).glob("*"):
            path.unlink(missing_ok=True)


class PackedWeights:
    """One model's. A file counts only while it is exactly as a note describes it, which is written after it."""

    def __init__(self, folder: CacheFolder, model: Path) -> None:
        self._folder = folder
        self._model = model
        self._content = keys.model_digest(model, folder)
        self._mapped: NDArray[np.uint8] | None = None

    def find(self, layout: str) -> NDArray[np.uint8] | None:
        name = self._name(layout)
        with suppress(OSError), self._path(name).open("rb") as file:
            status = os.fstat(file.fileno())
            if keys.read_note(self._folder, name) == _description(status):
                self._mapped = _map_in_huge_pages(file)
                os.utime(file.fileno(), ns=(time.time_ns(), status.st_mtime_ns))
        return self._mapped

    def offer(self, layout: str, weights: NDArray[np.uint8]) -> None:
        """Store them at the model's second load. A cache folder that is used once would not repay the writing."""
        if not LEAST_BYTES <= len(weights) <= self._folder.budget("weights"):
            return
        if keys.model_digest(self._model, self._folder) != self._content:  # It was replaced while it was loading.
            return
        name = self._name(layout)
        if keys.read_note(self._folder, name) is None:
            keys.write_note(self._folder, name, SEEN)
            return
        files = files_folder(self._folder)
        with self._folder.tolerant(), self._folder.locked(files):
            if not self._is_stored(name) and _has_huge_pages(files) and self._make_room(name, len(weights)):
                log.info("storing the packed weights (%d MB), so that later starts are faster", len(weights) >> 20)
                self._write(name, weights)

    def _name(self, layout: str) -> bytes:
        return keys.digest("weights", VERSION, self._content.hex(), layout)

    def _path(self, name: bytes) -> Path:
        return files_folder(self._folder) / name.hex()

    def _is_stored(self, name: bytes) -> bool:
        path = self._path(name)
        return path.exists() and keys.read_note(self._folder, name) == _description(path.stat())

    def _make_room(self, name: bytes, size: int) -> bool:
        files = files_folder(self._folder)
        self._path(name).unlink(missing_ok=True)
        (files / "writing.tmp").unlink(missing_ok=True)

        def fits() -> bool:
            in_budget = usage(self._folder)[1] + size <= self._folder.budget("weights")
            return in_budget and shutil.disk_usage(files).free >= size + MIN_FREE_DISK

        for path in sorted(files.iterdir(), key=lambda path: path.stat().st_atime):
            if not fits() and path.stat().st_atime < time.time() - IDLE_SECONDS:
                path.unlink()
        return fits()

    def _write(self, name: bytes, weights: NDArray[np.uint8]) -> None:
        path = self._path(name)
        # A huge page at a time, so that Ctrl-C need not wait for all of them.
        self._folder.write(path, (page.tobytes() for page in weights.reshape(-1, HUGE_PAGE)))
        with path.open("rb") as file:
            os.fsync(file.fileno())
            keys.write_note(self._folder, name, _description(os.fstat(file.fileno())))


def _description(status: os.stat_result) -> bytes:
    return keys.digest(status.st_ino, status.st_size, status.st_mtime_ns)


def _map_in_huge_pages(file: IO[bytes]) -> NDArray[np.uint8] | None:
    if not hasattr(mmap, "MADV_HUGEPAGE"):
        return None
    before = host.huge_file_bytes()
    mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    mapping.madvise(mmap.MADV_HUGEPAGE)
    weights = np.frombuffer(mapping, np.uint8)
    weights[::HUGE_PAGE].sum()  # This touches every page.
    if host.huge_file_bytes() - before < LEAST_HUGE_SHARE * len(weights):
        return None
    # Until the first step, so that they do not count as memory while libllama has the model's own file mapped.
    mapping.madvise(mmap.MADV_DONTNEED)
    return weights


def _has_huge_pages(files: Path) -> bool:
    """Whether the system maps this folder's files in huge pages."""
    with suppress(OSError), tempfile.TemporaryFile(dir=files, buffering=0) as file:
        # Not zeros: their memory is untouched, and Linux takes smaller pages for a write that faults.
        file.write(b"x" * HUGE_PAGE)
        return _map_in_huge_pages(file) is not None
    return False
