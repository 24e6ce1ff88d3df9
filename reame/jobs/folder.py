"""A folder of job files, which is looked at anew for every request, so that an edit needs no restart."""

import logging
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rapidfuzz.distance import OSA

from reame.errors import InvalidRequest
from reame.jobs.checks import checked
from reame.jobs.runner import as_failure
from reame.jobs.spec import JobSpec

log = logging.getLogger(__name__)

SUFFIXES = (".yaml", ".yml")
# Reads a job file. It tells its second argument of every other file, before it reads that.
Load = Callable[[Path, Callable[[Path], None]], JobSpec]


@dataclass
class _Entry:
    spec: JobSpec | None = None  # The last good one.
    problem: str | None = None
    stamps: dict[Path, object] = field(default_factory=dict)
    reading: threading.Lock = field(default_factory=threading.Lock)


class JobFolder:
    def __init__(self, path: Path | None = None, load: Load | None = None) -> None:
        """Without a path there are no jobs."""
        self._path = path
        self._load = load
        self._entries: dict[str, _Entry] = {}

    def check(self) -> None:
        """Read every job, and raise at any fault. At start-up there is no last good job to fall back on."""
        if self._path and not self._path.is_dir():
            raise InvalidRequest(f"jobs.dir: there is no folder {self._path}.")
        for name, path in self._files().items():
            if twin := next((each for each in self._paths() if each.stem == name and each != path), None):
                raise InvalidRequest(f"jobs.dir: {twin.name} and {path.name} would both be the job {name!r}.")
            self.spec(name)

    def names(self) -> list[str]:
        return list(self._files())

    def means_a_job(self, name: str) -> bool:
        """Whether the name is a job's, even one whose file is gone, or is one edit from it, in any letter case."""
        known = [*self._entries, *self._files()]
        return any(OSA.distance(name, job, processor=str.casefold, score_cutoff=1) <= 1 for job in known)

    def problem(self, name: str) -> str | None:
        return self._entries[name].problem

    def spec(self, name: str) -> JobSpec | None:
        """The same object for as long as its files stay the same. None if there is no such job."""
        if not (self._load and (path := self._files().get(name))):
            return None
        entry = self._entries.setdefault(name, _Entry())
        with entry.reading:
            if path not in entry.stamps or any(_stamp(each) != stamp for each, stamp in entry.stamps.items()):
                self._read(entry, path, self._load)
            if entry.spec is None:
                raise InvalidRequest(f"The job {name!r} is not valid. {entry.problem}")
            return entry.spec

    def _read(self, entry: _Entry, path: Path, load: Load) -> None:
        entry.stamps = {path: _stamp(path)}
        try:
            spec = load(path, lambda other: entry.stamps.update({other: _stamp(other)}))
            checked(spec)
            entry.spec, entry.problem = spec, None
        except Exception as failure:
            error = as_failure(failure)
            # Clients read it too, and need not know where the folder is.
            entry.problem = str(error).replace(f"{path.parent}{os.sep}", "")
            if entry.spec:
                log.warning("the job %s is not valid, so its last good version answers: %s", path.stem, error)

    def _files(self) -> dict[str, Path]:
        return {path.stem: path for path in self._paths()}

    def _paths(self) -> list[Path]:
        with suppress(OSError):
            paths = sorted(self._path.iterdir()) if self._path else []
            return [path for path in paths if path.suffix.lower() in SUFFIXES and path.name[0] != "."]
        return []


def _stamp(path: Path) -> object:
    with suppress(OSError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
