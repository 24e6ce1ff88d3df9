"""A table's job as its journal describes it: all that it takes to show its rows, or to write its output again."""

import json
import os
from pathlib import Path
from typing import Any

import msgspec

from reame.batch.columns import Column
from reame.batch.journal import Journal, damaged
from reame.cache.folder import CacheFolder
from reame.jobs.spec import Example, JobSpec
from reame.tables.readers.table import Layout


class Description(msgspec.Struct, frozen=True):
    spec: JobSpec  # Checked, and with the learnt rows among its examples.
    learnt: tuple[Example, ...]  # The checked rows that teach the job.
    relearnt: str  # A digest of those that taught it when every row was last answered anew.
    round: str  # Changes whenever the answers may.
    source: str  # From the output's folder, so that the two can be moved together.
    layout: dict[str, Any]
    cache: tuple[str, int]  # Where the text of documents is, and the most bytes that the folder may hold.
    kind: str  # The output's format.
    unit: str
    copied: list[str]  # The input's columns in the output.
    columns: list[Column]  # The job's own.
    command: str
    row_count: int = 0  # Of the rows that ask something, answered or not.
    docs_stamp: str | None = None  # Of the files of --docs, when the answers were last compared with them.

    @classmethod
    def read(cls, journal: Journal) -> "Description | None":
        try:
            return msgspec.json.decode(stored, type=cls) if (stored := journal.description()) else None
        except msgspec.DecodeError as error:
            raise damaged(journal.path, f"its description of the job cannot be read ({error})") from error

    def as_json(self) -> str:
        # A file's name need not be Unicode, and JSON must.
        return json.dumps(msgspec.to_builtins(self), ensure_ascii=False).encode(errors="replace").decode()

    def source_beside(self, output: Path) -> Path:
        return Path(os.path.normpath(output.resolve().parent / self.source))

    def reading(self) -> Layout:
        return Layout(**self.layout, cache=CacheFolder(Path(self.cache[0]), self.cache[1]))
