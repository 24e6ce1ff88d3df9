"""A table's job as its journal describes it: all that it takes to show its rows, or to write its output again."""

import json
import os
from pathlib import Path
from typing import Any

import msgspec

from reame.batch import checked
from reame.batch.journal import SUFFIX, Journal, path_for
from reame.batch.readers.table import Layout
from reame.cache.folder import CacheFolder
from reame.errors import Conflict
from reame.jobs.spec import Example, JobSpec

# In the name of the copy of an output that was edited in place.
EDITED_SUFFIX = ".edited"


class Description(msgspec.Struct, frozen=True):
    spec: JobSpec  # Checked, and with the learnt rows among its examples.
    learnt: tuple[Example, ...]  # The checked rows, as of the last --relearn.
    round: str  # Changes whenever the answers may.
    source: str  # From the output's folder, so that the two can be moved together.
    layout: dict[str, Any]
    cache: tuple[str, int]  # Where the text of documents is, and the most bytes that the folder may hold.
    kind: str  # The output's format.
    unit: str
    copied: list[str]  # The input's columns in the output.
    added: list[str]  # The job's, as they are named there.
    held: list[tuple[str, str, str | None]]  # What each of those holds. The last, `error`, is not listed.
    command: str
    docs_stamp: str | None = None  # Of the files of --docs, when the job began.

    @classmethod
    def read(cls, journal: Journal) -> "Description | None":
        try:
            return msgspec.json.decode(stored, type=cls) if (stored := journal.description()) else None
        except msgspec.DecodeError as error:
            raise Conflict(f"{journal.path} describes a job that this release cannot read: {error}.") from error

    def as_json(self) -> str:
        # A file's name need not be Unicode, and JSON must.
        return json.dumps(msgspec.to_builtins(self), ensure_ascii=False).encode(errors="replace").decode()

    def source_beside(self, output: Path) -> Path:
        return Path(os.path.normpath(output.resolve().parent / self.source))

    def reading(self) -> Layout:
        return Layout(**self.layout, cache=CacheFolder(Path(self.cache[0]), self.cache[1]))


def is_a_jobs_file(path: Path, output: Path) -> bool:
    """An output, or what lies beside one, is no document of the folder that it is in."""
    if SUFFIX in path.suffix or path.name.endswith(checked.SUFFIX) or path_for(path).exists():
        return True
    is_copy = (
        Path(path.stem).suffix.startswith(EDITED_SUFFIX) and path_for(path.with_name(Path(path.stem).stem)).exists()
    )
    return is_copy or path.resolve() == output.resolve()
