"""Carry the edits in a table of items over to the cells of their parents' lists, where `edited.py` finds them."""

import json
from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

from reame.batch.journal import Journal
from reame.batch.stored_job import AnsweredRow, StoredJob
from reame.errors import InvalidRequest
from reame.review import items
from reame.review.item_copy import Group, ItemCopy, column_of
from reame.review.matching import FORCE, CopiedRow, paths_of
from reame.review.respelling import is_respelling
from reame.schema.cell_text import from_json
from reame.schema.spellings import CellConventions
from reame.schema.validate import Values
from reame.tables.readers import open_table
from reame.tables.readers.table import Table
from reame.tables.writers.item_tables import file_beside

Pair = tuple[CopiedRow, bytes]
Outline = frozenset[object]  # Of a list of items.
_ANY = CellConventions(expects_points=True)


class Version(NamedTuple):
    """A row as some output has shown it."""

    values: Values
    cells: list[str]  # One for each of the job's columns.
    is_checked: bool


class EditedItems:
    def __init__(
        self,
        job: StoredJob,
        journal: Journal,
        checked: Container[bytes],
        versions_of: Callable[[AnsweredRow], list[Version]],
    ) -> None:
        self._job, self._journal, self._checked = job, journal, checked
        self._versions_of = versions_of
        self._known_versions: dict[bytes, list[Version]] = {}
        self.passed_over: list[str] = []

    def _row(self, key: bytes) -> AnsweredRow:
        found = self._journal.row(key)
        assert found
        return self._job.answered(found)

    def _versions(self, key: bytes) -> list[Version]:
        """The one that the row has now comes first."""
        if key not in self._known_versions:
            *others, last = self._versions_of(self._row(key))
            self._known_versions[key] = [last, *others] if key in self._checked else [*others, last]
        return self._known_versions[key]

    def _lists(self, copy: ItemCopy, key: bytes) -> list[list[Any]]:
        return [copy.list_in(each.values[column_of(copy.field, self._job)]) for each in self._versions(key)]

    def merged(self, copies: Sequence[ItemCopy], table: Table, pairs: list[Pair]) -> list[Pair]:
        """`pairs` are the rows of `table`, the copy of the output that the items came with. There may be none."""
        rows = {key: row for row, key in pairs}
        numbers = {record.line: str(at) for at, record in enumerate(table.records(), 1)}
        as_copied = {numbers[row.line]: key for row, key in pairs}
        edits: dict[bytes, dict[ItemCopy, Group]] = defaultdict(dict)
        for copy in copies:
            if (groups := self._groups(copy, rows, as_copied)) is not None:
                for key, group in (self._emptied(copy, groups, rows) | groups).items():
                    edits[key][copy] = group
        for key, by_copy in edits.items():
            if row := rows.get(key) or self._row_for(key, *next(iter(by_copy.items()))):
                for name in {column_of(copy.field, self._job) for copy in by_copy}:
                    own = {copy: group for copy, group in by_copy.items() if column_of(copy.field, self._job) == name}
                    row = self._with_items(row, key, name, own)
                rows[key] = row
        return [(row, key) for key, row in rows.items()]

    def _groups(
        self, copy: ItemCopy, paired: Mapping[bytes, CopiedRow], as_copied: dict[str, bytes]
    ) -> dict[bytes, Group] | None:
        """The groups of items by their parent's key. None if the table has no edits, and its row numbers are stale."""
        stored = list(map(self._job.answered, self._journal.rows()))
        outlines = {
            row.key: {copy.outlines(items.rows_of(copy.field, each)) for each in self._lists(copy, row.key)}
            for row in stored
        }
        known = set[frozenset[object]]().union(*outlines.values())
        own = {name: copy.outlines(group.rows) for name, group in copy.groups.items()}

        def fitting(parents: Mapping[str, bytes]) -> set[str]:
            """The groups that share an item with the parent that they would have."""
            return {name for name in own.keys() & parents if any(own[name] & each for each in outlines[parents[name]])}

        if self._job.description.unit == "file":
            parents = self._files_of(own, outlines, stored) | {row.inputs["path"]: key for key, row in paired.items()}
        else:
            parents = max(self._input_numbering(), as_copied, key=lambda each: len(fitting(each)))
            fit = fitting(parents)
            astray = known - {own[name] for name in fit} - {frozenset()}
            shifted = [name for name in own if own[name] in astray and not copy.groups[name].is_forced]
            if shifted:
                where = copy.table.where(copy.groups[shifted[0]].line)
                message = f"{where}: these items belong to another row than {shifted[0]}, as if the input had changed."
                if set(own.values()) <= known:
                    self.passed_over.append(f"{message} Nothing is taken from that table.")
                    return None
                raise InvalidRequest(f"{message} Make your edits in a new copy of the output.")
        for name, group in copy.groups.items():
            if name in parents:
                copy.learn_from(group, self._lists(copy, parents[name])[0])
            elif own[name] not in known:
                raise InvalidRequest(f"{copy.table.where(group.line)}: there is no answered row {name!r}.")
        return {parents[name]: group for name, group in copy.groups.items() if name in parents}

    def _files_of(
        self, groups: Mapping[str, Outline], outlines: Mapping[bytes, set[Outline]], stored: list[AnsweredRow]
    ) -> dict[str, bytes]:
        """The key of each path. Where several rows have had it, that of the one that shares the most items."""
        placed = {key for key, _ in self._journal.placed()}
        candidates = defaultdict(list)
        for row in stored:
            for path in groups.keys() & paths_of(row, groups):
                shared = max(len(groups[path] & each) for each in outlines[row.key])
                is_same = groups[path] in outlines[row.key]
                candidates[path].append((is_same, shared, row.key in placed, path == row.title, row.key))
        return {path: max(rows)[-1] for path, rows in candidates.items()}

    def _input_numbering(self) -> dict[str, bytes]:
        """The key of each row of the input, by its number. It is empty if the input cannot be read."""
        job = self._job
        by_line = {row.line: row.key for row in self._journal.rows()}
        with suppress(InvalidRequest):
            wanted = dict.fromkeys(job.prompt.columns, "the job")
            table = open_table(job.description.source_beside(job.output), wanted, job.description.reading())
            return {str(at): by_line[each.line] for at, each in enumerate(table.records(), 1) if each.line in by_line}
        return {}

    def _emptied(self, copy: ItemCopy, groups: Container[bytes], rows: dict[bytes, CopiedRow]) -> dict[bytes, Group]:
        """The parents whose items were all deleted, unless the table may just be a part of the whole."""
        name = column_of(copy.field, self._job)
        keys = rows or [key for key, _ in self._journal.placed() if self._journal.row(key)]
        absent = []
        for key in (key for key in keys if key not in groups):
            shown = self._versions_shown(rows[key], key, name) if rows else self._versions(key)
            if shown and copy.list_in(shown[0].values[name]):
                absent.append(key)
        own_file = file_beside(self._job.output, copy.field)
        is_whole = bool(rows) or (own_file.exists() and own_file.samefile(copy.table.path))
        if is_whole and len(absent) <= max(1, len(copy.groups)):
            return {key: Group() for key in absent}
        if absent:
            first = self._row(absent[0]).title
            self.passed_over.append(
                f"{copy.table.path}: rows that have no {copy.field.name} here, and keep theirs: {len(absent)}, such as "
                f"{first}. To empty a list, leave one line for it with only its first cell."
            )
        return {}

    def _row_for(self, key: bytes, copy: ItemCopy, group: Group) -> CopiedRow | None:
        """Make up the parent of a group that came without it, as the output most likely had it then."""
        distances = [copy.distance(group, each) for each in self._lists(copy, key)]
        nearest = distances.index(min(distances))
        if nearest and not distances[nearest] and not group.is_forced:
            where = copy.table.where(group.line)
            self.passed_over.append(f"{where}: these items are what the row held earlier.")
            return None
        places = self._job.columns.places
        others = set(places.values()) - {places[column_of(copy.field, self._job)]}
        cells = {at: cell for at, cell in enumerate(self._versions(key)[nearest].cells) if at not in others}
        return CopiedRow(group.line, {}, cells, "")

    def _versions_shown(self, row: CopiedRow, key: bytes, name: str) -> list[Version]:
        """The versions of the row that its cell in this column may show."""
        at = self._job.columns.places[name]
        cell = row.added.get(at)
        return [each for each in self._versions(key) if cell is None or is_respelling(cell, each.cells[at], _ANY)]

    def _with_items(self, row: CopiedRow, key: bytes, name: str, groups: dict[ItemCopy, Group]) -> CopiedRow:
        """The row with its groups' edits in the column of that name."""
        at, shown = self._job.columns.places[name], self._versions_shown(row, key, name)
        value = shown[0].values[name] if shown else _json_in(row.added[at])
        edited = value
        for copy, group in groups.items():
            listed = copy.list_in(value)
            same = [each for each in (listed, *self._lists(copy, key)) if not copy.distance(group, each)]
            self.passed_over += copy.respelt_texts(group, listed)
            if same and (same[0] is listed or not shown):
                continue
            where = copy.table.where(group.line) if group.line else copy.table.path
            if not shown:
                raise InvalidRequest(f"{where}: these items and their row's cell {name} are both edited. Undo one.")
            try:
                new = same[0] if same else copy.corrected(group, listed, self._row(key).text)
                if not self._job.schema.allows_part(copy.field.schema, new):
                    self._job.schema.validate(self._job.schema.from_columns(_with(shown[0].values, copy, name, new)))
            except InvalidRequest as error:
                raise InvalidRequest(f"{where}: {error}") from error
            edited = _with({name: edited}, copy, name, new)[name]
        # Indented, since a list that has lost its last items would otherwise pass for a cell that a sheet has cut.
        added = row.added if edited is value else row.added | {at: json.dumps(edited, indent=1, ensure_ascii=False)}
        if row.is_forced or not any(group.is_forced for group in groups.values()):
            return row._replace(added=added)
        # The row's other answers are not forced, so those that nobody edited are left out.
        places = self._job.columns.places.items()
        unedited = [place for other, place in places if other != name and self._versions_shown(row, key, other)]
        return row._replace(added={place: cell for place, cell in added.items() if place not in unedited}, mark=FORCE)


def _json_in(cell: str) -> Any:
    with suppress(ValueError):
        return from_json(cell.encode())
    return None


def _with(values: Values, copy: ItemCopy, name: str, listed: list[Any]) -> Values:
    """The columns with this list in its place."""
    changed = within = deepcopy(values)
    *outer, last = name, *copy.field.path[1:]
    for key in outer:
        within[key] = within.get(key) or {}
        within = within[key]
    within[last] = listed
    return changed
