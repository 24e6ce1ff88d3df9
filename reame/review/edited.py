"""Find a person's corrections in a copy of the output that a spreadsheet has saved."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from reame.batch import results
from reame.batch.checked import Check
from reame.batch.corrections import result_of_check
from reame.batch.journal import FINISHED, Journal
from reame.batch.stored_job import AnsweredRow, StoredJob
from reame.errors import InvalidRequest
from reame.review import item_copy
from reame.review.edited_items import EditedItems, Version
from reame.review.matching import FORCE, MARK, CopiedRow, Distance, pair_up
from reame.review.respelling import is_respelling, learn_conventions, tidy
from reame.schema.cell_text import plain_name, tick_in
from reame.schema.cells import CellReader
from reame.schema.spellings import CellConventions
from reame.tables.cells import added_column, distinct_names, unguarded
from reame.tables.readers.table import Layout

PROBLEMS_SHOWN = 10


class Imported(NamedTuple):
    checks: list[Check]
    conflicts: list[str]  # Edits that collide with a correction made elsewhere. None of them is taken.
    passed_over: list[str]  # Cells that differ, but that may never have been edited.
    replaced: list[str]  # Earlier corrections that an edit replaces.


class EditedCopy:
    def __init__(
        self, path: Path, layout: Layout, job: StoredJob, journal: Journal, checked: dict[bytes, Check]
    ) -> None:
        if path.is_dir():
            raise InvalidRequest(f"{path} is a folder. --from takes a table.")
        self._job, self._journal, self._checked = job, journal, checked
        self._answers = job.columns.places
        # A row is known by what was asked of it, and a file by its path.
        self._known_by = ["path"] if job.description.unit == "file" else list(dict.fromkeys(job.prompt.columns))
        self._items_alone = item_copy.given_alone(path, layout, job)
        if self._items_alone:
            self._table, self.item_copies = self._items_alone.table, [self._items_alone]
        else:
            self._table = item_copy.open_answers(path, dict.fromkeys(self._known_by, "the job"), layout, job)
            self.item_copies = item_copy.beside(path, layout, job)
        self._is_the_output = job.output.exists() and path.samefile(job.output)
        self._fresh_rows: set[bytes] = set()  # Those that show an answer which the job had never given before.
        # How the copy spells things: if its cells are taken for respelt ones, and by those cells alone.
        self._conventions, self._proven = CellConventions(expects_points=True), CellConventions(expects_points=True)
        self._imported = Imported([], [], [], [])

    def corrections(self) -> Imported:
        """Collect the rows that are changed or marked. Refuses the whole file if any of them cannot be read."""
        copies = [] if self._items_alone else list(self._copies())
        pairs, lost = pair_up(copies, self._known_by, self._job, self._journal, self._distance)
        if not (pairs or self._items_alone):
            raise InvalidRequest(f"{self._table.path} has none of the answered rows of {self._job.output}.")
        if self.item_copies:
            items = EditedItems(self._job, self._journal, self._checked, self._versions)
            pairs = items.merged(self.item_copies, self._table, pairs)
            self._imported.passed_over.extend(items.passed_over)
        unknown = (
            f"no answered row has this {' and '.join(self._known_by)}. Undo the change to that, or delete the row."
        )
        problems = [
            (copy.line, unknown) for copy in lost if copy.is_marked or any(map(copy.added.get, self._answers.values()))
        ]
        for copy, key in pairs:
            self._learn_from(copy, self._row(key))
        for copy, key in pairs:
            try:
                self._take(copy, self._row(key))
            except InvalidRequest as error:
                problems.append((copy.line, str(error)))
        if problems:
            listed = [f"{self._table.where(line)}: {problem}" for line, problem in sorted(problems)[:PROBLEMS_SHOWN]]
            if len(problems) > PROBLEMS_SHOWN:
                listed.append(f"And {len(problems) - PROBLEMS_SHOWN} more.")
            raise InvalidRequest("\n".join([*listed, "Nothing was imported. Mend the copy, and run again."]))
        return self._imported

    def _copies(self) -> Iterator[CopiedRow]:
        """Rows with no text are left out, such as a row of totals."""
        table, own_names = self._table, self._job.columns.names
        names = [plain_name(unguarded(name)) for name in distinct_names(table.columns)]
        copied = [plain_name(name) for name in distinct_names(self._job.description.copied)]
        inputs = {name: names.index(name) for name in copied if name in names}
        inputs |= {plain_name(name): table.places[name] for name in self._known_by}
        added = {at: names.index(name) for at, name in enumerate(map(plain_name, own_names)) if name in names}
        if not added.keys() & self._answers.values():
            listed = ", ".join(own_names[at] for at in self._answers.values())
            raise InvalidRequest(f"{table.path} has no column of answers. They must keep their names: {listed}.")
        mark = added_column(table.columns, MARK, [*inputs.values(), *added.values()])
        for record in table.records():
            cells = table.exact_cells(record)
            if any(cells[table.places[name]].strip() for name in self._known_by):
                yield CopiedRow(
                    record.line,
                    {name: cells[at] for name, at in inputs.items()},
                    {place: unguarded(cells[at]) for place, at in added.items()},
                    "" if mark is None else cells[mark],
                )

    def _row(self, key: bytes) -> AnsweredRow:
        found = self._journal.row(key)
        assert found
        return self._job.answered(found)

    def _versions(self, row: AnsweredRow) -> list[Version]:
        """The job's own answers come latest first, and so do the checked ones that an output has shown."""
        job = self._job
        answers = [row.answer, *(results.load(each) for each in self._journal.earlier(row.key) if each)]
        if check := self._checked.get(row.key):
            answers.append(results.load(result_of_check(check, job.description.spec, job.schema, row.answer)))
        answers = [each for each in answers if each.answered_by or each.error] or answers
        return [
            Version(job.schema.columns_of(each.value), job.columns.cells(each), each.answered_by == "person")
            for each in answers
        ]

    def _learn_from(self, copy: CopiedRow, row: AnsweredRow) -> None:
        """Learn how the copy spells things, and how old it is."""
        latest, *older = self._candidates(copy, row)
        for at, cell in copy.added.items():
            self._proven.note(cell)
            if cell != latest.cells[at]:
                learn_conventions(self._conventions, cell, latest.cells[at])
        # A checked or stale row has missed the latest round, so its answer tells nothing of the copy's age.
        if older and row.key not in self._checked and self._journal.state(row.key) in FINISHED:
            distances = [len(self._differing(copy, version, copy.added)) for version in (latest, *older)]
            if distances[0] < min(distances[1:]):
                self._fresh_rows.add(row.key)

    def _is_fresh(self, row: AnsweredRow) -> bool:
        """Whether the other rows show that the copy was made after the job's latest answers."""
        return any(key != row.key for key in self._fresh_rows) and row.key not in self._checked

    def _differing(self, copy: CopiedRow, version: Version, places: Iterable[int]) -> list[int]:
        cells = ((at, copy.added[at]) for at in places if at in copy.added)
        return [at for at, cell in cells if not is_respelling(cell, version.cells[at], self._conventions)]

    def _says_checked(self, copy: CopiedRow) -> bool:
        answered_by = self._job.columns.answered_by
        return answered_by is not None and copy.added.get(answered_by) == "person"

    def _distance(self, copy: CopiedRow, row: AnsweredRow) -> Distance:
        """The cells that nobody edits count first, then the answers, and then whether both are checked."""
        differing = self._differing(copy, self._as_copied(copy, row), copy.added)
        answers = sum(at in self._answers.values() for at in differing)
        return len(differing) - answers, answers, self._says_checked(copy) != (row.key in self._checked)

    def _candidates(self, copy: CopiedRow, row: AnsweredRow) -> list[Version]:
        versions = self._versions(row)
        return [each for each in versions if each.is_checked == self._says_checked(copy)] or versions

    def _as_copied(self, copy: CopiedRow, row: AnsweredRow) -> Version:
        """The version that the row had when the copy was made. The job may have answered it again since."""
        candidates = self._candidates(copy, row)
        if candidates[0].is_checked:  # Nothing tells one checked version from another.
            return candidates[0]
        alike = self._alike(copy, candidates)
        if self._is_fresh(row) or self._is_the_output:
            return alike[0]
        return min(alike, key=lambda version: len(self._differing(copy, version, self._answers.values())))

    def _alike(self, copy: CopiedRow, versions: list[Version]) -> list[Version]:
        """The versions that the copy may come from, judged by cells that nobody edits, such as the confidence."""
        telling = [at for at in copy.added if at not in self._answers.values()]
        distances = [len(self._differing(copy, version, telling)) for version in versions]
        return [version for version, distance in zip(versions, distances, strict=True) if distance == min(distances)]

    def _take(self, copy: CopiedRow, row: AnsweredRow) -> None:
        if tick_in(copy.mark) is None and not copy.is_forced:  # Such as "wrong", which must not pass for "right".
            raise InvalidRequest(f"{MARK}: {copy.mark!r} is neither yes nor no. Write x for a right row, or nothing.")
        job, check, seen = self._job, self._checked.get(row.key), self._as_copied(copy, row)
        now = self._versions(row)[-1] if check else self._alike(copy, self._candidates(copy, row))[0]
        typed = {name: copy.added[at] for name, at in self._answers.items() if at in copy.added}
        cells = {name: cell for name, cell in typed.items() if self._is_edit(copy, row, name, seen, now)}
        whole = job.columns.whole_answer
        is_unedited = not self._differing(copy, seen, self._answers.values())
        if whole is not None and is_unedited and seen.cells[whole] and self._differing(copy, seen, [whole]):
            raise InvalidRequest("the column with the whole answer is changed. Change the field's own column instead.")
        if not (cells or (copy.is_marked and not check)):
            return
        reader = CellReader(job.description.spec.locale, self._conventions)
        values = reader.corrected(job.schema, now.values, cells, row.text)
        if values == now.values and (check or not copy.is_marked):
            return
        changed = values != seen.values or bool(check and check.changed)
        source = self._table.path.name
        self._imported.checks.append(Check(row.key, row.cells, row.text, values, changed, source=source))
        if check:
            self._imported.replaced.extend(
                self._say(copy, name, f"replaces the earlier correction {now.cells[self._answers[name]]!r:.80}")
                for name in cells
                if check.changed and values[name] != now.values[name] != row.values[name]
            )

    def _is_edit(self, copy: CopiedRow, row: AnsweredRow, name: str, seen: Version, now: Version) -> bool:
        """Whether to take the cell. `seen` is the row as it was copied.

        `now` is its check, or else the latest answer that the copy could have been made from.
        """
        at, check = self._answers[name], self._checked.get(row.key)
        if copy.is_forced:
            return copy.added[at] != now.cells[at]
        if not self._differing(copy, now, [at]):
            if self._may_mean_otherwise(name, copy.added[at], now):
                reason = f"is taken for {now.cells[at]!r:.80}, as a spreadsheet may have respelt it"
                self._imported.passed_over.append(self._say(copy, name, reason))
            return False
        is_as_copied = not (copy.is_marked or self._differing(copy, seen, [at]))
        if is_as_copied and check:
            return False
        if is_as_copied or (not self._is_the_output and self._was_checked_so(copy, row, at)):
            reason = f"is what the row held earlier, and it is now {now.cells[at]!r:.80}"
            self._imported.passed_over.append(self._say(copy, name, reason))
            return False
        # Whoever goes on editing the copy that a correction came from has seen that correction.
        if check and seen.values[name] != now.values[name] and check.source != self._table.path.name:
            reason = f"conflicts with {now.cells[at]!r:.80}, to which it was corrected after this copy was made"
            self._imported.conflicts.append(self._say(copy, name, reason))
            return False
        return True

    def _was_checked_so(self, copy: CopiedRow, row: AnsweredRow, at: int) -> bool:
        """Whether the cell is as in a checked version.

        The copy may then be an old one, or have been imported before.
        """
        return any(each.is_checked and not self._differing(copy, each, [at]) for each in self._versions(row))

    def _may_mean_otherwise(self, name: str, cell: str, version: Version) -> bool:
        """Whether a cell that a spreadsheet could have respelt would be another value, had a person typed it."""
        if tidy(cell) == tidy(version.cells[self._answers[name]]):
            return False
        try:
            value: Any = CellReader(None, self._proven).read(self._job.schema.columns[name], cell)
        except InvalidRequest:
            return True
        return bool(value != version.values[name])

    def _say(self, copy: CopiedRow, name: str, what: str) -> str:
        return f"{self._table.where(copy.line)}: {name}: {copy.added[self._answers[name]]!r:.80} {what}."


HOW_TO_FORCE = f"To take a row just as it is typed, write {FORCE} beside it in a column named {MARK}, and import again."
