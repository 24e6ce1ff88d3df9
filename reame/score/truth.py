"""Pair each answer in an output with the right one, from the output's own columns or from another table."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from reame.batch.stored_job import StoredJob
from reame.errors import InvalidRequest, ReameError
from reame.schema.cell_text import plain_name
from reame.tables.cells import PREFIX, added_column, unguarded
from reame.tables.readers import open_table
from reame.tables.readers.table import Layout, Record, Table

log = logging.getLogger(__name__)

_NOT_ANSWERS = ("text", "path", "confidence", "answered_by", "consensus", "error")


@dataclass(frozen=True)
class Truth:
    """Where the user has said that the right answers are."""

    columns: Sequence[str] = ()  # Each is `COLUMN` for the label, or `FIELD=COLUMN`.
    prefix: str | None = None
    file: Path | None = None
    key: str | None = None


class Pair(NamedTuple):
    field: str | None  # None for a job's only answer.
    truth: int  # In the table that holds the truth.
    answer: int
    confidence: int | None
    is_label: bool


class PairedRow(NamedTuple):
    where: str
    cells: list[str]
    truths: list[str] | None  # One for each pair. None if the table of truth lacks the row.
    text: str  # What was asked, if the output has it as `text`.
    answered_by: str
    failed: bool


class PairedTable:
    def __init__(self, path: Path, truth: Truth, layout: Layout) -> None:
        """`layout` describes the table that holds the truth."""
        _check(path, truth)
        named = [_field_and_column(each) for each in truth.columns]
        wanted = {column: "--truth" for _, column in named}
        self._key = truth.key or "path"
        if truth.file:
            key = {self._key: "--key"}
            self.table, self._source = _open_output(path, key, Layout()), open_table(truth.file, wanted | key, layout)
        else:
            self.table = self._source = open_table(path, wanted, layout) if wanted else _open_output(path, {}, layout)
        places = [(field, self._source.places[column]) for field, column in named]
        found = self._found(truth) if truth.prefix or not named else []
        found = [(field, at) for field, at in found if all(field != other and at != place for other, place in places)]
        self._own_truths = [] if truth.file else [at for _, at in places + found]
        self.pairs = [self._pair(field, at, field is None) for field, at in places]
        self.pairs += [self._pair(field, at, plain_name(field) == "label") for field, at in found]
        self._by_key = self._index() if truth.file else {}
        self._unused = {record.line for records in self._by_key.values() for record in records}

    @property
    def truth_names(self) -> list[str]:
        return [self._source.columns[pair.truth] for pair in self.pairs]

    @property
    def truths_without_row(self) -> int:
        """Known once the rows have been read."""
        return len(self._unused)

    def added(self, name: str) -> int | None:
        return added_column(self.table.columns, name, self._own_truths)

    def rows(self) -> Iterator[PairedRow]:
        error, answered_by = self.added("error"), self.added("answered_by")
        text = next((at for at, name in enumerate(self.table.columns) if plain_name(name) == "text"), None)
        for record in filter(lambda each: each.filled, self.table.records()):
            cells = list(map(_clean, self.table.exact_cells(record)))
            source = record if self._source is self.table else self._look_up(record)
            who = "" if answered_by is None else cells[answered_by]
            # A row that lacks one field, or a part of its document, has an error beside its other answers.
            has_answers = bool(who) or any(cells[pair.answer] for pair in self.pairs)
            yield PairedRow(
                self.table.where(record.line),
                cells,
                truths=self._truths(source) if source else None,
                text="" if text is None else cells[text],
                answered_by=who,
                failed=error is not None and bool(cells[error]) and not has_answers,
            )

    def _truths(self, record: Record) -> list[str]:
        cells = self._source.exact_cells(record)
        return [_clean(cells[pair.truth]) for pair in self.pairs]

    def _found(self, truth: Truth) -> list[tuple[str, int]]:
        """The columns of truth that are named after a column of answers."""
        prefix, found, fields = plain_name(truth.prefix or ""), [], _fields_of(self.table.path)
        for at, column in enumerate(name.strip() for name in self._source.columns):
            if not plain_name(column).startswith(prefix) or at == self._source.places.get(self._key):
                continue
            field = column[len(prefix) :].strip()
            is_shared = bool(field) and added_column(self.table.columns, field) is not None
            if is_shared and (prefix or _is_answer(field, fields)):
                found.append((field, at))
            elif column and not is_shared:
                log.warning(
                    "the column %r is not scored, since %s has no answers by that name", column, self.table.path
                )
        if not found:
            how = f"{truth.prefix!r} and then a field's name" if prefix else "as a field is"
            raise InvalidRequest(
                f"{self._source.path} has no column named {how}. It has {_listed(self._source)}. "
                "Pair a field with a column by --truth FIELD=COLUMN."
            )
        return found

    def _pair(self, field: str | None, truth: int, is_label: bool) -> Pair:
        for name in [field] if field else ["label", "answer"]:
            if (answer := self.added(name)) is not None:
                plain = name.removeprefix(PREFIX)
                names = ["confidence", "label_confidence"] if plain == "label" else [f"{plain}_confidence"]
                # A job adds its columns at the end, and one before the answer is the input's own.
                confidence = next((at for at in map(self.added, names) if at is not None and at > answer), None)
                return Pair(field, truth, answer, confidence, is_label)
        path, listed = self.table.path, _listed(self.table)
        if field:
            raise InvalidRequest(f"{path} has no column of answers for the field {field!r}. It has {listed}.")
        raise InvalidRequest(
            f"{path} has no column of labels to compare with {self._source.columns[truth]!r}. It has {listed}. "
            "Score a schema's field with --truth FIELD=COLUMN."
        )

    def _parts(self, table: Table, record: Record) -> list[str]:
        """The parts of a row's key.

        A path is taken apart, since another table may name its file from another folder.
        """
        key = plain_name(_clean(record.cells[table.places[self._key]]))
        if plain_name(self._key) == "path":
            return key.replace("\\", "/").split("/")
        return [re.sub(r"^(\d+)\.0$", r"\1", key)]  # pandas writes whole numbers so, in a column that has a gap.

    def _index(self) -> dict[str, list[Record]]:
        by_key = defaultdict(list)
        first: dict[tuple[str, ...], Record] = {}
        for record in self._source.records():
            if any(parts := self._parts(self._source, record)):
                earlier = first.setdefault(tuple(parts), record)
                if earlier is record:
                    by_key[parts[-1]].append(record)
                elif self._truths(earlier) != self._truths(record):
                    raise InvalidRequest(
                        f"{self._source.where(record.line)} has the same {self._key!r} as {self._source.unit} "
                        f"{earlier.line}, and other values. Delete one, or choose a --key that no two rows share."
                    )
        return by_key

    def _look_up(self, record: Record) -> Record | None:
        parts = self._parts(self.table, record)
        keyed = ((self._parts(self._source, each), each) for each in self._by_key.get(parts[-1], ()))
        fitting = [(len(key), each) for key, each in keyed if key[-len(parts) :] == parts]
        if not fitting:
            return None
        _, found = min(fitting)
        self._unused.discard(found.line)
        return found


def _check(path: Path, truth: Truth) -> None:
    for each in path, truth.file:
        if each and each.is_dir():
            raise InvalidRequest(f"{each} is a folder. Give a table: the output of `reame batch`, or the truth.")
    if not (truth.columns or truth.prefix or truth.file):
        raise InvalidRequest("Say where the right answers are, with --truth, --truth-prefix or --truth-file.")
    if truth.key and not truth.file:
        raise InvalidRequest("--key names the column that the output shares with --truth-file, so it needs that too.")


def _fields_of(output: Path) -> set[str] | None:
    """The names of the job's fields, or None if the output has no journal to tell them."""
    with suppress(ReameError):
        return set(map(plain_name, StoredJob(output).schema.columns))
    return None


def _is_answer(column: str, fields: set[str] | None) -> bool:
    """Whether a column holds true answers. Its table may also have the input's columns, or be a corrected output."""
    name = plain_name(column)
    if fields is None:
        return name not in _NOT_ANSWERS and not name.endswith(("_confidence", "_source"))
    return name in fields


def _field_and_column(truth: str) -> tuple[str | None, str]:
    field, equals, column = truth.partition("=")
    return (field.strip(), column.strip()) if equals else (None, truth)


def _open_output(path: Path, wanted: dict[str, str], layout: Layout) -> Table:
    """Every output has an `error` column, which tells its header from a title, and its sheet from one of items."""
    with suppress(InvalidRequest):
        return open_table(path, wanted | {"error": "a job"}, layout)
    return open_table(path, wanted, layout)


def _clean(cell: str) -> str:
    return unguarded(cell.strip())


def _listed(table: Table) -> str:
    return ", ".join(map(repr, table.columns))
