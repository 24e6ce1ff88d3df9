"""An edited table of items: a workbook's further sheet, or a file like out.items.csv."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from reame.batch.stored_job import StoredJob
from reame.errors import InvalidRequest
from reame.review import items
from reame.review.matching import FORCE, MARK
from reame.review.respelling import is_respelling, learn_conventions, outline, tidy
from reame.schema.cell_text import plain_name
from reame.schema.cells import CellReader
from reame.schema.field import Field
from reame.schema.spellings import CellConventions
from reame.tables.cells import added_column, unguarded
from reame.tables.readers import WORKBOOKS, open_table
from reame.tables.readers.table import Layout, Table, UnknownColumn, Wanted
from reame.tables.readers.workbook import NoSuchSheet
from reame.tables.writers.item_tables import MAIN_SHEET, file_beside, parent_column, sheet_names

Rows = list[list[str]]


@dataclasses.dataclass
class Group:
    """The rows of one parent."""

    line: int = 0
    rows: Rows = dataclasses.field(default_factory=list)
    is_forced: bool = False


class ItemCopy:
    def __init__(self, field: Field, table: Table, locale: str | None) -> None:
        """The table's wanted columns are the parent's, and then the item's."""
        self.field, self.table = field, table
        self.groups: dict[str, Group] = defaultdict(Group)  # By the parent's path or number.
        self._locale = locale
        self._conventions = CellConventions(expects_points=True)
        mark = added_column(table.columns, MARK, table.places.values())
        parent_name = next(iter(table.places))
        for record in table.records():
            cells = table.exact_cells(record)
            parent, *row = (unguarded(cells[at]) for at in table.places.values())
            if record.error or (any(row) and not parent.strip()):
                problem = record.error or f"the item has no {parent_name}. Fill that in, or delete the row."
                raise InvalidRequest(f"{table.where(record.line)}: {problem}")
            if parent.strip():
                group = self.groups[parent if parent_name.endswith("path") else parent.strip().removesuffix(".0")]
                group.line = group.line or record.line
                group.is_forced |= mark is not None and plain_name(cells[mark]) == FORCE
                if any(map(str.strip, row)):
                    group.rows.append(row)
            for cell, child in zip(row, field.children, strict=True):
                if child.kind in ("date", "number"):
                    self._conventions.note(cell)

    def list_in(self, column: Any) -> list[Any]:
        """The list within a column's value, which may be an object that holds it."""
        found = self.field.but(path=self.field.path[1:]).value_in(column)
        return found if isinstance(found, list) and all(isinstance(item, dict) for item in found) else []

    def learn_from(self, group: Group, listed: list[Any]) -> None:
        """Learn how the table spells things."""
        if len(group.rows) == len(listed):
            for row, original in zip(group.rows, items.rows_of(self.field, listed), strict=True):
                for cell, before in zip(row, original, strict=True):
                    if cell != before:
                        learn_conventions(self._conventions, cell, before)

    def outlines(self, rows: Rows) -> frozenset[object]:
        """What no respelling or sorting changes, to tell whose items these are."""
        return frozenset(tuple(map(outline, row)) for row in rows)

    def distance(self, group: Group, listed: list[Any]) -> int:
        """How many cells were changed, added or removed. The order of the rows does not count."""
        originals = items.rows_of(self.field, listed)
        pairs = self._pairs(group, originals)
        alike = sum(sum(self._alike(group, group.rows[at], originals[origin])) for at, origin in pairs.items())
        return (len(group.rows) + len(originals) - len(pairs)) * len(self.field.children) - alike

    def _alike(self, group: Group, row: list[str], original: list[str]) -> list[bool]:
        pairs = zip(row, original, strict=True)
        if group.is_forced:
            return [cell == before for cell, before in pairs]
        return [is_respelling(cell, before, self._conventions) for cell, before in pairs]

    def _pairs(self, group: Group, originals: Rows) -> dict[int, int]:
        """For each of the group's rows, the original that it was. An edited row has at least half its cells left."""
        pairs, free = {}, dict(enumerate(originals))
        for least in len(self.field.children), len(self.field.children) / 2:
            for at, row in enumerate(group.rows):
                if at not in pairs:
                    alike = (origin for origin, each in free.items() if sum(self._alike(group, row, each)) >= least)
                    if (origin := next(alike, None)) is not None:
                        pairs[at] = origin
                        del free[origin]
        return pairs

    def corrected(self, group: Group, listed: list[Any], text: str) -> list[Any]:
        """The list as the group has it. Since the table may have been sorted, the old items keep their order."""
        originals = items.rows_of(self.field, listed)
        pairs, rows, place = self._pairs(group, originals), [], -1
        for at, row in enumerate(group.rows):
            if at in pairs:
                place = pairs[at]
                cells = zip(row, originals[place], self._alike(group, row, originals[place]), strict=True)
                row = [before if is_alike else cell for cell, before, is_alike in cells]
            rows.append((place, row))
        rows.sort(key=lambda placed: placed[0])
        reader = CellReader(self._locale, self._conventions)
        return items.items_of(
            self.field, [row for _, row in rows], listed, lambda child, cell: reader.read(child, cell, text)
        )

    def respelt_texts(self, group: Group, listed: list[Any]) -> Iterator[str]:
        """A message for each text or date that passes for respelt, though a person may have meant another value."""
        originals = items.rows_of(self.field, listed)
        for at, origin in self._pairs(group, originals).items():
            row, original = group.rows[at], originals[origin]
            cells = zip(self.field.children, row, original, self._alike(group, row, original), strict=True)
            for child, cell, before, is_alike in cells:
                if is_alike and tidy(cell) != tidy(before) and self._may_mean_otherwise(child, cell, before):
                    reason = f"is taken for {before!r:.80}, as a spreadsheet may have respelt it"
                    yield f"{self.table.where(group.line + at)}: {child.name}: {cell!r:.80} {reason}."

    def _may_mean_otherwise(self, child: Field, cell: str, before: str) -> bool:
        with suppress(InvalidRequest):
            return bool(CellReader(None, self._conventions).read(child, cell) != CellReader().read(child, before))
        return False


def given_alone(path: Path, layout: Layout, job: StoredJob) -> ItemCopy | None:
    """The table of items that this file or sheet is. None if it is a copy of the output itself."""
    if not job.schema.lists or (path.suffix.lower() in WORKBOOKS and layout.sheet is None and _has_answers(path, job)):
        return None
    found, answers = [], {plain_name(job.columns.names[at]) for at in job.columns.places.values()}
    for field in job.schema.lists:
        with suppress(InvalidRequest):
            table = _open(path, layout, field, job)
            if not answers & set(_other_columns(table)):
                found.append((field, table))
    # Two lists may have the same columns.
    found.sort(key=lambda each: f".{plain_name(each[0].name)}." not in plain_name(f"{path.name}.{layout.sheet}."))
    return ItemCopy(*found[0], job.description.spec.locale) if found else None


def beside(path: Path, layout: Layout, job: StoredJob) -> list[ItemCopy]:
    """The tables of items that belong to this copy of the output: its further sheets, or the files beside it."""
    copies, lists = [], job.schema.lists
    for field, sheet in zip(lists, sheet_names(lists), strict=True):
        own = dataclasses.replace(layout, header_line=None)
        with suppress(NoSuchSheet):
            if path.suffix.lower() in WORKBOOKS:
                table = _open(path, dataclasses.replace(own, sheet=sheet), field, job)
            elif file_beside(path, field).is_file():
                table = _open(file_beside(path, field), own, field, job)
            else:
                continue
            copies.append(ItemCopy(field, table, job.description.spec.locale))
    return copies


def _has_answers(workbook: Path, job: StoredJob) -> bool:
    """Whether one of its sheets is a copy of the output's first."""
    of_items = {plain_name(child.name) for field in job.schema.lists for child in field.children}
    for name in (job.columns.names[at] for at in job.columns.places.values()):
        if plain_name(name) not in of_items:
            with suppress(UnknownColumn):
                return bool(open_table(workbook, {name: "the job"}, Layout()))
    return False


def open_answers(path: Path, wanted: Wanted, layout: Layout, job: StoredJob) -> Table:
    """Open the copy's main table. In a workbook it is asked for by name, since a sheet of items has `path` too."""
    if job.schema.lists and path.suffix.lower() in WORKBOOKS and layout.sheet is None:
        with suppress(NoSuchSheet):
            return open_table(path, wanted, dataclasses.replace(layout, sheet=MAIN_SHEET))
    return open_table(path, wanted, layout)


def column_of(field: Field, job: StoredJob) -> str:
    return field.path[0] if field.path else next(iter(job.schema.columns))


def _open(path: Path, layout: Layout, field: Field, job: StoredJob) -> Table:
    parent = parent_column(field, "path" if job.description.unit == "file" else "row")
    names = [parent, *(child.name for child in field.children)]
    return open_table(path, dict.fromkeys(names, f"the list {field.name}"), layout)


def _other_columns(table: Table) -> list[str]:
    return [plain_name(name) for at, name in enumerate(table.columns) if at not in table.places.values()]
