"""Puts a catalog model on disk.

All work happens in a hidden folder beside the target, and the result is renamed into place. After an
interruption that folder stays, and the next run goes on from what it holds.
"""

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reame import host
from reame.errors import ReameError
from reame.ffi.quantize import quantize
from reame.models import convert, convert_bert
from reame.models.catalog import Entry, format_size
from reame.models.download import RemoteFile, describe, download
from reame.models.safetensors import WEIGHTS_FILE


def install(entry: Entry, target: Path) -> None:
    with _only_installer(entry):
        if target.is_file():
            return  # The process that we waited for has done the work.
        staging = target.with_name(f".{entry.name}.partial")
        staging.mkdir(parents=True, exist_ok=True)
        try:
            if entry.gguf_file:
                _download_all(entry, [entry.gguf_file], staging, copies=1)
                finished = staging / entry.gguf_file
            else:
                finished = _import(entry, staging)
        finally:
            if not any(staging.iterdir()):
                staging.rmdir()
        # Without this, a power cut could leave the final name on a file whose data never reached the disk.
        with finished.open("rb") as file:
            os.fsync(file.fileno())
        finished.replace(target)
        shutil.rmtree(staging)
    _report(f"saved {target} ({format_size(target.stat().st_size)})")


def _import(entry: Entry, staging: Path) -> Path:
    unquantized, quantized = staging / "unquantized.gguf", staging / "quantized.gguf"
    unfinished = staging / "converting.gguf"
    # Half-written outputs of an earlier run cannot be resumed, and would count against the free space.
    unfinished.unlink(missing_ok=True)
    quantized.unlink(missing_ok=True)
    if not unquantized.exists():
        converter = convert_bert if entry.embeds else convert
        _download_all(entry, list(converter.SOURCE_FILES), staging, copies=2)
        _report(f"converting {entry.name} to GGUF")
        converter.write_gguf(staging, unfinished, name=entry.name)
        with unfinished.open("rb") as file:
            os.fsync(file.fileno())
        unfinished.replace(unquantized)
    # The quantised file takes the download's room, so the disk never holds more than two copies.
    (staging / WEIGHTS_FILE).unlink(missing_ok=True)
    _report(f"quantising {entry.name} to {entry.quantization}")
    quantize(unquantized, quantized, entry.quantization, host.thread_count())
    return quantized


def _download_all(entry: Entry, names: list[str], staging: Path, copies: int) -> None:
    """Downloads the files from one commit, if the disk has room for `copies` times their size."""
    first = describe(entry.repository, names[0])
    files = [first, *(describe(entry.repository, name, first.commit) for name in names[1:])]
    total = sum(file.size for file in files)
    kept = sum(_kept_bytes(file, staging) for file in files)
    needed, free = copies * total - kept, shutil.disk_usage(staging).free
    if needed > free:
        raise ReameError(
            f"{entry.name} needs {format_size(needed)} of free disk space, but {staging.parent} has "
            f"{format_size(free)}. Make room, or set REAME_HOME to a folder on another disk."
        )
    resuming = f", resuming after {format_size(kept)}" if kept else ""
    _report(f"downloading {entry.name} from {entry.repository} ({format_size(total)}{resuming})")
    for file in files:
        download(file, staging / file.name)


def _kept_bytes(file: RemoteFile, staging: Path) -> int:
    path = staging / file.name
    return path.stat().st_size if path.exists() else 0


@contextmanager
def _only_installer(entry: Entry) -> Iterator[None]:
    # The lock file is never removed: a waiter would hold the old file while a newcomer locked a new one.
    locks = host.home() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / f"{entry.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _report(f"waiting for another process that is fetching {entry.name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _report(message: str) -> None:
    print(f"reame: {message}", file=sys.stderr, flush=True)
