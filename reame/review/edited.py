"""Find a person's corrections in a copy of the output that a spreadsheet has saved."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from reame.batch.cells import added_column, cell_of, distinct_names, plain_name, tick_in, unguarded
from reame.batch.checked import Check
from reame.batch.journal import Journal
from reame.batch.readers import open_table
from reame.batch.readers.table import Layout
from reame.batch.spellings import Habits
from reame.batch.stored_job import AnsweredRow, StoredJob, check_of
from reame.batch.truth import exact_cells
from reame.errors import InvalidRequest
from reame.review.matching import CopiedRow, pair_up
from reame.review.respelling import is_respelling

MARK = "checked"
PROBLEMS_SHOWN = 10


class EditedCopy:
    def __init__(
        self, path: Path, layout: Layout, job: StoredJob, journal: Journal, checked: dict[bytes, Check]
    ) -> None:
        self._job, self._journal, self._checked = job, journal, checked
        self._habits = Habits()
        self._age = 0  # Above 0 if more of its rows are as the job once answered them than as it does now.
        self._answers = job.results.places
        held = job.description.held
        self._answerer = next((at for at, (_, holds, _) in enumerate(held) if holds == "answered_by"), -1)
        # A row is known by what was asked of it, and a file by its path.
        self._known_by = ["path"] if job.description.unit == "file" else list(dict.fromkeys(job.prompt.columns))
        if path.is_dir():
            raise InvalidRequest(f"{path} is a folder. --from takes a table.")
        self._table = open_table(path, dict.fromkeys(self._known_by, "the job"), layout)

    def checks(self) -> list[Check]:
        """The rows that are changed or marked. Refuses the whole file if any of them cannot be taken."""
        pairs, lost = pair_up(list(self._copies()), self._known_by, self._job, self._journal, self._distance)
        if not pairs:
            raise InvalidRequest(f"{self._table.path} has none of the answered rows of {self._job.output}.")
        unknown = (
            f"no answered row has this {' and '.join(self._known_by)}. Undo the change to that, or delete the row."
        )
        problems = [
            (copy.line, unknown) for copy in lost if copy.is_marked or any(map(copy.added.get, self._answers.values()))
        ]
        for copy, key in pairs:
            self._learn_from(copy, self._row(key))
        found = []
        for copy, key in pairs:
            try:
                found.append(self._check(copy, self._row(key)))
            except InvalidRequest as error:
                problems.append((copy.line, str(error)))
        if problems:
            listed = [f"{self._table.where(line)}: {problem}" for line, problem in sorted(problems)[:PROBLEMS_SHOWN]]
            more = [f"And {len(problems) - PROBLEMS_SHOWN} more."] * (len(problems) > PROBLEMS_SHOWN)
            raise InvalidRequest("\n".join([*listed, *more, "Nothing was imported. Mend the copy, and run again."]))
        return list(filter(None, found))

    def _copies(self) -> Iterator[CopiedRow]:
        """Rows with no text are left out, such as a row of totals."""
        table, described = self._table, self._job.description
        names = [plain_name(unguarded(name)) for name in distinct_names(table.columns)]
        copied = [plain_name(name) for name in distinct_names(described.copied)]
        inputs = {name: names.index(name) for name in copied if name in names}
        inputs |= {plain_name(name): table.places[name] for name in self._known_by}
        added = {at: names.index(name) for at, name in enumerate(map(plain_name, described.added)) if name in names}
        if not added.keys() & self._answers.values():
            listed = ", ".join(described.added[at] for at in self._answers.values())
            raise InvalidRequest(f"{table.path} has no column of answers. They must keep their names: {listed}.")
        mark = added_column(table.columns, MARK, [*inputs.values(), *added.values()])
        for record in table.records():
            cells = exact_cells(table, record)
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

    def _learn_from(self, copy: CopiedRow, row: AnsweredRow) -> None:
        """How the copy spells things, and how old it is."""
        for at, cell in copy.added.items():
            if cell != (original := cell_of(row.result[at])):
                self._habits.note(cell, original)
        if len(versions := self._versions(row)) > 1:
            latest, *older = (len(self._differing(copy, result, copy.added)) for result in versions)
            self._age += (min(older) < latest) - (latest < max(older) and latest <= min(older))

    def _versions(self, row: AnsweredRow) -> list[list[Any]]:
        """The results that an output has shown for the row, latest first."""
        versions = [row.result, *map(json.loads, self._journal.earlier(row.key))]
        return [each for each in versions if any(value is not None for value in each)] or versions

    def _differing(self, copy: CopiedRow, result: list[Any], places: Iterable[int]) -> list[int]:
        cells = ((at, copy.added[at]) for at in places if at in copy.added)
        return [at for at, cell in cells if not is_respelling(cell, cell_of(result[at]), self._habits)]

    def _distance(self, copy: CopiedRow, row: AnsweredRow) -> int:
        if (copy.added.get(self._answerer) == "person") != (row.key in self._checked):
            return len(row.result) + 1
        return len(self._differing(copy, self._as_copied(copy, row), self._answers.values()))

    def _as_copied(self, copy: CopiedRow, row: AnsweredRow) -> list[Any]:
        """The result that the row had when the copy was made. The job may have answered it again since."""
        if copy.added.get(self._answerer) == "person" and (check := self._checked.get(row.key)):
            given = {at: check.values.get(name) for name, at in self._answers.items()}
            return [given.get(at) for at in range(len(row.result))]
        if len(versions := self._versions(row)) == 1:
            return versions[0]
        # Nobody edits the confidence and its like, so they tell which. Where they do not, the copy's age does.
        telling = [at for at in copy.added if at not in self._answers.values()]
        clues = [telling, self._answers.values()] if self._age > 0 else [telling]
        return min(versions, key=lambda result: [len(self._differing(copy, result, places)) for places in clues])

    def _check(self, copy: CopiedRow, row: AnsweredRow) -> Check | None:
        if tick_in(copy.mark) is None:  # Such as "wrong" or "?", which must not pass for "right".
            raise InvalidRequest(f"{MARK}: {copy.mark!r} is neither yes nor no. Write x for a right row, or nothing.")
        results, earlier = self._job.results, self._checked.get(row.key)
        seen = self._as_copied(copy, row)
        differing = self._differing(copy, seen, self._answers.values())
        cells = {name: copy.added[at] for name, at in self._answers.items() if at in differing}
        if (
            results.whole is not None
            and not cells
            and seen[results.whole]
            and self._differing(copy, seen, [results.whole])
        ):
            raise InvalidRequest("the column with the whole answer is changed. Change the field's own column instead.")
        if not (cells or copy.is_marked):
            return None
        # An edit adds to an earlier one. A mark says that the whole row is right as it stands.
        kept = earlier.values if earlier and not copy.is_marked else {}
        values = self._job.form.corrected(row.values | results.values(seen) | kept, cells, self._habits)
        if (earlier and earlier.values == values) or (values == results.values(seen) and not copy.is_marked):
            return None
        return check_of(row, values, changed=values != results.values(seen) or bool(earlier and earlier.changed))
