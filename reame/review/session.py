"""One sitting at the page: which row comes next, and what becomes of each decision."""

import json
from typing import Any

from reame.batch.checked import Check, CheckedRows
from reame.batch.columns import DOUBTFUL
from reame.batch.stored_job import AnsweredRow, StoredJob
from reame.documents import values as in_text
from reame.errors import Conflict, InvalidRequest, NotFound
from reame.review.choice import Chooser
from reame.review.marks import pieces
from reame.schema.cell_text import cell_of, to_json
from reame.schema.cells import CellReader
from reame.schema.field import Field
from reame.schema.spellings import CellConventions
from reame.schema.validate import Values
from reame.score.score import share

POOL = 500  # The next row is chosen among so many of the most doubtful.
DRAWN_POOL = 100
DRAW_EVERY = 4  # One row in so many is drawn at random.

Json = dict[str, Any]


class Session:
    """Not safe for two threads."""

    def __init__(self, job: StoredJob) -> None:
        self.checked = CheckedRows(job.output)
        self._skipped: set[bytes] = set()
        self._replaced: dict[bytes, Check] = {}  # What undo puts back.
        self._load(job)

    def _load(self, job: StoredJob) -> None:
        # A row that was checked under other labels, or another schema, is shown again.
        self._unfit = {key for key, each in self.checked.by_key.items() if not job.schema.allows_columns(each.values)}
        seen = self._skipped | self._checks().keys()
        self._doubtful, self._drawn = job.most_doubtful(POOL, seen), job.at_random(DRAWN_POOL, seen)
        self.job, self._covered = job, set[bytes]()
        self._locale = job.description.spec.locale
        self._reader = CellReader(self._locale, CellConventions(expects_points=not self._locale), takes_selections=True)
        rows = self._doubtful
        self._chooser = Chooser([row.text for row in rows], [1.01 - (row.answer.confidence or 0) for row in rows])

    def _checks(self) -> dict[bytes, Check]:
        return {key: each for key, each in self.checked.by_key.items() if key not in self._unfit}

    def _unseen(self, rows: list[AnsweredRow]) -> list[AnsweredRow]:
        checks = self._checks()
        return [row for row in rows if row.key not in self._skipped and row.key not in checks]

    def next_row(self, draws: bool = True) -> tuple[AnsweredRow | None, bool]:
        """And whether it was drawn at random."""
        self.checked.reload()
        has_rows = self._unseen(self._doubtful) and self._unseen(self._drawn)
        if not has_rows or self.job.has_changed() or len(self._unseen(self._doubtful)) == POOL // 2:
            try:
                self._load(StoredJob(self.job.output))
            except Conflict:
                # While a job runs, its journal is locked, and the rows in hand will do.
                if not has_rows:
                    raise
        is_turn = (len(self.checked.by_key) + len(self._skipped)) % DRAW_EVERY == DRAW_EVERY - 1
        if draws and is_turn:
            return next(iter(self._unseen(self._drawn)), None), True
        for key in self.checked.by_key.keys() - self._covered:
            self._chooser.cover(self.checked.by_key[key].text)
            self._covered.add(key)
        return next(iter(self._unseen([self._doubtful[at] for at in self._chooser.ranking()])), None), False

    def _row(self, key: bytes) -> AnsweredRow:
        found = next((row for row in (*self._doubtful, *self._drawn) if row.key == key), None) or self.job.row(key)
        if not found:
            raise NotFound("This row is no longer in the job. Reload the page.", code="gone")
        return found

    def accept(self, key: bytes, shown: Values, cells: dict[str, str], drawn: str | None, replace: bool) -> None:
        """`shown` is the answer that the person saw, which the job may have changed since."""
        schema, row = self.job.schema, self._row(key)
        if not shown.keys() >= schema.columns.keys() >= cells.keys():
            raise InvalidRequest("The job's fields have changed. Reload the page.")
        typed = {name: cell for name, cell in cells.items() if cell != self._cell(name, shown)}
        values = self._reader.corrected(schema, shown, typed, row.text)
        check = Check(row.key, row.cells, row.text, values, changed=values != shown, drawn=drawn)
        replace = replace or key in self._unfit
        with self.checked.locked():
            if (earlier := self.checked.by_key.get(key)) and earlier.values != values and not replace:
                raise Conflict(
                    f"This row has been checked elsewhere, as {cell_of(schema.from_columns(earlier.values))}. "
                    "Accept again to replace that, or skip.",
                    code="checked_elsewhere",
                )
            self.checked.save([check])
        self._unfit.discard(key)
        if earlier:
            self._replaced[key] = earlier

    def skip(self, key: bytes) -> None:
        self._skipped.add(key)

    def unskip(self, key: bytes) -> Json:
        """With no key, all of them."""
        self._skipped -= {key} if key else self._skipped
        return self._view(self._row(key), False, None) if key else self.view()

    def undo(self, key: bytes) -> Json:
        """The row again, with the person's values still typed in."""
        row = self._row(key)
        with self.checked.locked():
            undone, earlier = self.checked.by_key.get(key), self._replaced.get(key)
            self.checked.save([earlier] if earlier else [], without=[key])
        self._replaced.pop(key, None)
        return self._view(row, bool(undone and undone.drawn == self.job.round), undone and undone.values)

    def read(self, key: bytes, cells: dict[str, str]) -> Json:
        """What the typed cells mean, and where that stands in the text."""
        schema, text, values, problems = self.job.schema, self._shown(self._row(key)), {}, {}
        for name in cells.keys() & schema.columns.keys():
            try:
                values[name] = self._reader.read(schema.columns[name], cells[name], text)
            except InvalidRequest as error:
                problems[name] = str(error)
                # The rest of the text may tell whether its dates have the day first.
                dates = in_text.dates(text, self._locale) if schema.columns[name].kind == "date" else []
                if len(selected := {each.value for each in dates if text[each.start : each.end] in cells[name]}) == 1:
                    values[name] = selected.pop()
        meant = {name: self._cell(name, values) for name in values}
        return {"cells": meant, "problems": problems, "pieces": pieces(text, values, schema, self._locale)}

    def _shown(self, row: AnsweredRow) -> str:
        """A question about a folder is judged by the passages that its answer came from."""
        passages = row.answer.sources if self.job.description.spec.docs else None
        cited = (f"From {each['path']}, page {each['page']}:\n{each['text']}" for each in passages or ())
        return "\n\n".join([row.text, *cited])

    def view(self) -> Json:
        return self._view(*self.next_row(), None)

    def _view(self, row: AnsweredRow | None, is_drawn: bool, typed: Values | None) -> Json:
        job, checks = self.job, self._checks().values()
        drawn = [not check.changed for check in checks if check.drawn == job.round]
        progress = {
            "name": job.output.name,
            "rows": job.row_count,
            "checked": len(checks),
            "corrected": sum(check.changed for check in checks),
            "skipped": len(self._skipped),
            "estimate": share(sum(drawn), len(drawn)),
            "command": job.next_command,
            "learns": job.learns,
        }
        if row is None:
            return progress | {"row": None}
        values = typed or row.values
        return progress | {
            "row": {
                "key": row.key.hex(),
                "title": row.title,
                "drawn": job.round if is_drawn else None,
                "confidence": 0 if row.answer.error and not row.answer.answered_by else row.answer.confidence,
                "error": row.answer.error or row.answer.warning,
                # As text, since a browser would round a long number.
                "shown": to_json(row.values),
                "pieces": pieces(self._shown(row), values, job.schema, self._locale),
                "fields": [self._field_view(field, row, values) for field in job.schema.columns.values()],
            }
        }

    def _field_view(self, field: Field, row: AnsweredRow, values: Values) -> Json:
        confidence = (row.answer.field_confidence or {}).get(field.name)
        return {
            "name": field.name,
            "kind": _control_for(field),
            "description": field.description,
            "choices": [*dict.fromkeys(map(cell_of, field.choices))],
            "nullable": field.nullable,
            "answer": self._cell(field.name, row.values),
            "cell": self._cell(field.name, values),
            "confidence": confidence,
            "doubtful": confidence is not None and confidence < DOUBTFUL,
        }

    def _cell(self, name: str, values: Values) -> str:
        """A list has an entry on each line."""
        value, kind = values.get(name), _control_for(self.job.schema.columns[name])
        if kind == "texts" and isinstance(value, list) and not any("\n" in each or each[:1] == "[" for each in value):
            return "".join(f"{each}\n" for each in value)
        return json.dumps(value, ensure_ascii=False, indent=1) if kind == "json" and value else cell_of(value)


def _control_for(field: Field) -> str:
    """Which of the page's controls edits the field."""
    if field.has_time:
        return "moment"
    return "json" if field.needs_json and field.kind != "choices" else field.kind
