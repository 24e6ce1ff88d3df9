"""A finished or stopped job, read from its journal alone: no model, and no pass over the input."""

import json
import shlex
import sqlite3
from collections.abc import Container, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from reame.batch.answer_form import AnswerForm, Values
from reame.batch.checked import Check
from reame.batch.corrections import why_not_relearn
from reame.batch.description import Description
from reame.batch.journal import Journal, WholeRow, damaged, has_content, path_for
from reame.batch.results import Results
from reame.errors import InvalidRequest, StorageError
from reame.jobs.prompt import Prompt

COPIES_PASSED = 10  # So many times as many rows as are wanted are read, to find ones with different texts.


class AnsweredRow(NamedTuple):
    key: bytes
    title: str
    text: str
    cells: dict[str, str]  # Of the columns that the prompt names.
    others: dict[str, str]
    result: list[Any]  # A value for each added column.
    values: Values
    confidence: float | None
    confidences: dict[str, float]

    @property
    def error(self) -> str | None:
        return self.result[-1] or None


class StoredJob:
    """The journal is open only for a moment at a time, so that the job can be run meanwhile."""

    def __init__(self, output: Path) -> None:
        self.output = output
        with self.journal() as journal:
            self._stamp = self._stamp_now()
            description, self.row_count = Description.read(journal), journal.count()
            if journal.settings().get("the input's format"):
                raise InvalidRequest(f"{output} answers a file of requests. Only a table or a folder can be reviewed.")
        if description is None:
            raise InvalidRequest(
                f"{output} is from an earlier release. Run its `reame batch` command once more, which answers no "
                "finished row again, and then it can be reviewed."
            )
        self.description, self.round = description, description.round
        self.form = AnswerForm(description.spec)
        self.prompt = Prompt(description.spec.prompt)
        self.results = Results(self.form, description.held)
        self.learns = not why_not_relearn(description.spec)
        self.next_command = description.command + " --relearn" * self.learns

    @contextmanager
    def journal(self) -> Iterator[Journal]:
        path = path_for(self.output)
        if not has_content(path):
            edited = shlex.quote(str(self.output))
            raise InvalidRequest(
                f"There is no job's journal ({path.name}) beside {self.output}. Give the output of `reame batch`, "
                "and if you have moved or renamed it, do the same with its journal. "
                f"For an edited copy, run `reame review OUTPUT --from {edited}`."
            )
        try:
            with closing(Journal(path)) as journal:
                yield journal
        except sqlite3.OperationalError as error:
            raise StorageError(f"Could not use {path}: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise damaged(path, error) from error

    def _stamp_now(self) -> int:
        path = path_for(self.output)
        return path.stat().st_mtime_ns if path.exists() else 0

    def has_changed(self) -> bool:
        return self._stamp_now() != self._stamp

    def row(self, key: bytes) -> AnsweredRow | None:
        with self.journal() as journal:
            return self.answered(found) if (found := journal.row(key)) else None

    def most_doubtful(self, count: int, without: set[bytes]) -> list[AnsweredRow]:
        """One row for each text."""
        found: dict[str, WholeRow] = {}
        with self.journal() as journal:
            for row in _rows(journal, journal.keys(True, COPIES_PASSED * count + len(without)), without):
                found.setdefault(row.question, row)
                if len(found) == count:
                    break
        return list(map(self.answered, found.values()))

    def at_random(self, count: int, without: set[bytes]) -> list[AnsweredRow]:
        with self.journal() as journal:
            rows = _rows(journal, journal.keys(False, count + len(without)), without)
            return list(map(self.answered, islice(rows, count)))

    def answered(self, row: WholeRow) -> AnsweredRow:
        segments, others, result = json.loads(row.question), json.loads(row.others), json.loads(row.result)
        title = others["path"] if self.description.unit == "file" else f"{self.description.unit.title()} {row.line}"
        cells = dict(zip(self.prompt.columns, segments[1::2] or [""] * len(self.prompt.columns), strict=True))
        values, confidences = self.results.values(result), json.loads(row.field_confidence or "{}")
        return AnsweredRow(
            row.key, title, "".join(segments), cells, others, result, values, row.confidence, confidences
        )


def check_of(row: AnsweredRow, values: Values, changed: bool, drawn: str | None = None) -> Check:
    return Check(row.key, row.cells, row.text, values, changed, drawn)


def _rows(journal: Journal, keys: list[bytes], without: Container[bytes]) -> Iterator[WholeRow]:
    return filter(None, (journal.row(key) for key in keys if key not in without))
