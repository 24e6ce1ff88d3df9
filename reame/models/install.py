"""Puts a model on disk.

All work happens in a hidden folder beside the target, and the result is renamed into place. After an
interruption that folder stays, and the next run goes on from what it holds.
"""

import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from reame import host
from reame.errors import ReameError
from reame.ffi import split_files
from reame.ffi.quantize import quantize
from reame.models import convert, convert_bert, hub_models
from reame.models.catalog import Entry, format_size
from reame.models.download import RemoteFile, describe, download, list_files
from reame.models.hub_models import HubName
from reame.models.safetensors import WEIGHTS_FILE


def install(entry: Entry, target: Path, on_download: Callable[[], None]) -> None:
    with _only_installer(entry.name):
        if target.is_file():
            return  # The process that we waited for has done the work.
        with _staging(target.with_name(f".{entry.name}.partial")) as staging:
            if entry.gguf_file:
                _download_all(entry.name, entry.repository, [entry.gguf_file], staging, on_download)
                _move_when_written(staging / entry.gguf_file, target)
            else:
                _move_when_written(_import(entry, staging, on_download), target)
    _report(f"saved {target} ({format_size(target.stat().st_size)})")


def install_from_hub(name: HubName, folder: Path, on_download: Callable[[], None]) -> Path:
    """Fetches every part of the model into its repository's folder, and returns the first."""
    with _only_installer(name.repository):
        if stored := hub_models.find_stored(folder, name):
            return stored
        parts = hub_models.choose(name, list_files(name.repository))
        target = folder / parts[0]
        if not all((folder / part).is_file() for part in parts):
            with _staging(folder / f".{target.stem}.partial") as staging:
                # Parts that are left from an earlier download are verified again, and need not be fetched.
                for part in parts:
                    if (folder / part).is_file():
                        _move_when_written(folder / part, staging / part)
                _download_all(split_files.stem(target.name), name.repository, parts, staging, on_download)
                for part in parts:
                    _move_when_written(staging / part, folder / part)
            _report(f"saved {target} ({format_size(split_files.total_size(target))})")
        if not name.tag:
            hub_models.write_default(folder, parts[0])
    return target


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """After an error, the folder stays only if it holds something to resume from."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    except BaseException:
        if not any(path.is_file() for path in folder.rglob("*")):
            shutil.rmtree(folder)
        raise
    shutil.rmtree(folder)


def _move_when_written(source: Path, target: Path) -> None:
    # Without this, a power cut could leave the final name on a file whose data never reached the disk.
    with source.open("rb") as file:
        os.fsync(file.fileno())
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _import(entry: Entry, staging: Path, on_download: Callable[[], None]) -> Path:
    unquantized, quantized = staging / "unquantized.gguf", staging / "quantized.gguf"
    unfinished = staging / "converting.gguf"
    # Half-written outputs of an earlier run cannot be resumed, and would count against the free space.
    unfinished.unlink(missing_ok=True)
    quantized.unlink(missing_ok=True)
    if not unquantized.exists():
        converter = convert if entry.kind == "language model" else convert_bert
        _download_all(entry.name, entry.repository, list(converter.SOURCE_FILES), staging, on_download, copies=2)
        _report(f"converting {entry.name} to GGUF")
        converter.write_gguf(staging, unfinished, name=entry.name)
        _move_when_written(unfinished, unquantized)
    # The quantised file takes the download's room, so the disk never holds more than two copies.
    (staging / WEIGHTS_FILE).unlink(missing_ok=True)
    _report(f"quantising {entry.name} to {entry.quantization}")
    quantize(unquantized, quantized, entry.quantization, host.thread_count())
    return quantized


def _download_all(
    model: str, repository: str, names: list[str], staging: Path, on_download: Callable[[], None], copies: int = 1
) -> None:
    """Downloads the files from one commit, if the disk has room for `copies` times their size."""
    first = describe(repository, names[0])
    files = [first, *(describe(repository, name, first.commit) for name in names[1:])]
    total = sum(file.size for file in files)
    kept = sum(_kept_bytes(file, staging) for file in files)
    needed, free = copies * total - kept, shutil.disk_usage(staging).free
    if needed > free:
        raise ReameError(
            f"{model} needs {format_size(needed)} of free disk space, but {staging.parent} has "
            f"{format_size(free)}. Make room, or set REAME_HOME to a folder on another disk."
        )
    resuming = f", resuming after {format_size(kept)}" if kept else ""
    _report(f"downloading {model} from {repository} ({format_size(total)}{resuming})")
    on_download()
    for file in files:
        download(file, staging / file.name)


def _kept_bytes(file: RemoteFile, staging: Path) -> int:
    path = staging / file.name
    return path.stat().st_size if path.exists() else 0


@contextmanager
def _only_installer(name: str) -> Iterator[None]:
    # The lock file is never removed: a waiter would hold the old file while a newcomer locked a new one.
    locks = host.home() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / f"{name.lower().replace('/', '--')}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _report(f"waiting for another process that is fetching {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _report(message: str) -> None:
    print(f"reame: {message}", file=sys.stderr, flush=True)
