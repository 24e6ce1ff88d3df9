"""A finished or stopped job, read from its journal alone: no model, and no pass over the input."""

import json
import re
import shlex
from collections.abc import Container, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from reame.batch import migrate, results
from reame.batch.columns import Columns
from reame.batch.corrections import why_not_relearn
from reame.batch.folder_source import FORMER_PATHS
from reame.batch.journal import Journal, WholeRow, damaged, has_content, open_journal, path_for
from reame.errors import InvalidRequest
from reame.jobs.answers import Answer
from reame.jobs.prompt import Prompt
from reame.jobs.spec import schema_of
from reame.schema.validate import Values

COPIES_PASSED = 10  # So many times as many rows as are wanted are read, to find ones with different texts.


class AnsweredRow(NamedTuple):
    key: bytes
    title: str
    text: str
    cells: dict[str, str]  # Of the columns that the prompt names.
    others: dict[str, str]
    answer: Answer
    values: Values  # The answer's, by column.
    former_paths: tuple[str, ...] = ()  # Of a file that was renamed or moved.


class StoredJob:
    """The journal is open only for a moment at a time, so that the job can be run meanwhile."""

    def __init__(self, output: Path) -> None:
        self.output = output
        with self.journal() as journal:
            if journal.settings().get("the input's format"):
                raise InvalidRequest(f"{output} answers a file of requests. Only a table or a folder can be reviewed.")
            if (description := migrate.description(journal)) is None:
                raise InvalidRequest(
                    f"{output} is from an earlier release. Run its `reame batch` command once more, which answers no "
                    "finished row again, and then it can be reviewed."
                )
            migrate.upgrade_alone(journal, description)
            self._stamp = self._stamp_now()
            self.row_count = journal.count()
            self.unanswered = max(0, description.row_count - sum(1 for _ in journal.placed()))
        self.description, self.round = description, description.round
        self.schema = schema_of(description.spec)
        self.columns = Columns(description.columns, self.schema)
        self.prompt = Prompt(description.spec.prompt)
        self.learns = not why_not_relearn(description.spec)

    @property
    def next_command(self) -> str:
        """The command that answers every row of this output, after learning from the checked ones if it can."""
        words, kept = iter(shlex.split(self.description.command)), []
        for word in words:
            if word in ("-o", "--output", "--limit"):
                next(words, None)
            elif not re.match(r"-o|--output=|--limit=", word):
                kept.append(word)
            if re.match(r"-o|--output(=|$)", word):
                kept += ["-o", str(self.output)]
        return shlex.join([*kept, "--relearn"] if self.learns else kept)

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
        with open_journal(self.output) as journal:
            yield journal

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
        try:
            segments, others = json.loads(row.question), json.loads(row.others)
        except (TypeError, ValueError) as error:
            raise damaged(path_for(self.output), "a row's text cannot be read") from error
        is_file = self.description.unit == "file"
        title = others["path"] if is_file else f"{self.description.unit.title()} {row.line}"
        former_paths = tuple(others.pop(FORMER_PATHS, ())) if is_file else ()
        cells = dict(zip(self.prompt.columns, segments[1::2] or [""] * len(self.prompt.columns), strict=True))
        answer = results.load(row.result)
        values = self.schema.columns_of(answer.value)
        return AnsweredRow(row.key, title, "".join(segments), cells, others, answer, values, former_paths)


def _rows(journal: Journal, keys: list[bytes], without: Container[bytes]) -> Iterator[WholeRow]:
    return filter(None, (journal.row(key) for key in keys if key not in without))
