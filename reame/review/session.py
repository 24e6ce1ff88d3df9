"""One sitting at the page: which row comes next, and what becomes of each decision."""

import secrets
from collections import defaultdict
from typing import Any, NamedTuple

from reame.batch.checked import Check, CheckedRows
from reame.batch.columns import DOUBTFUL
from reame.batch.stored_job import AnsweredRow, StoredJob
from reame.cache import keys
from reame.errors import Conflict, InvalidRequest, NotFound
from reame.review import listing
from reame.review.choice import Chooser
from reame.review.form import Form
from reame.review.marks import pieces
from reame.review.original import has_picture
from reame.schema.cell_text import cell_of, to_json
from reame.schema.field import Field
from reame.schema.validate import Values
from reame.score.score import share

POOL = 500  # The next row is chosen among so many of the most doubtful.
DRAWN_POOL = 100
DRAW_EVERY = 4  # One row in so many is drawn at random.

Json = dict[str, Any]


class _Change(NamedTuple):
    """A change to one row's check, for undo. None stands for no check."""

    before: Check | None
    after: Check | None


class Session:
    """One person's review of a job: which row comes next, and what was decided. Not safe for two threads."""

    def __init__(self, job: StoredJob) -> None:
        self.checked = CheckedRows(job.output)
        self._name = secrets.token_hex(8)
        self._skipped: set[bytes] = set()
        self._changes: dict[bytes, list[_Change]] = defaultdict(list)  # For undo, by row.
        self._load(job)

    def _load(self, job: StoredJob) -> None:
        # A row that was checked under other labels, or another schema, is shown again.
        checks = self.checked.by_key.items()
        self._unfit = {key: each for key, each in checks if not job.schema.allows_columns(each.values)}
        seen = self._skipped | self._checks().keys()
        self._doubtful, self._drawn = job.most_doubtful(POOL, seen), job.at_random(DRAWN_POOL, seen)
        self.job, self._covered = job, set[bytes]()
        self.form = Form(job.schema, job.description.spec.locale)
        rows = self._doubtful
        self._chooser = Chooser([row.text for row in rows], [1.01 - (row.answer.confidence or 0) for row in rows])

    def _checks(self) -> dict[bytes, Check]:
        return {key: each for key, each in self.checked.by_key.items() if self._unfit.get(key) != each}

    def _unseen(self, rows: list[AnsweredRow]) -> list[AnsweredRow]:
        checks = self._checks()
        return [row for row in rows if row.key not in self._skipped and row.key not in checks]

    def next_row(self, draws: bool = True) -> tuple[AnsweredRow | None, bool]:
        """The row, and whether it was drawn at random."""
        self.checked.reload()
        has_rows = self._unseen(self._doubtful) and self._unseen(self._drawn)
        if not has_rows or self.job.has_changed() or len(self._unseen(self._doubtful)) == POOL // 2:
            try:
                self._load(StoredJob(self.job.output))
            except Conflict:
                # While another program has locked the journal, the rows in hand will do.
                if not has_rows:
                    raise
        is_turn = (len(self.checked.by_key) + len(self._skipped)) % DRAW_EVERY == DRAW_EVERY - 1
        if draws and is_turn:
            return next(iter(self._unseen(self._drawn)), None), True
        for key in self.checked.by_key.keys() - self._covered:
            self._chooser.cover(self.checked.by_key[key].text)
            self._covered.add(key)
        return next(iter(self._unseen([self._doubtful[at] for at in self._chooser.ranking()])), None), False

    def row(self, key: bytes) -> AnsweredRow:
        found = next((row for row in (*self._doubtful, *self._drawn) if row.key == key), None) or self.job.row(key)
        if not found:
            raise NotFound("This row is no longer in the job. Reload the page.", code="gone")
        return found

    def view(self) -> Json:
        return self._view(*self.next_row())

    def open(self, key: bytes) -> Json:
        self.checked.reload()
        return self._view(self.row(key))

    def find(self, query: str, state: str, start: int) -> Json:
        self.checked.reload()
        return listing.find(self.job, self._checks(), self._skipped, query, state, start)

    def accept(
        self,
        key: bytes,
        shown: Values,
        cells: dict[str, str],
        drawn: str | None,
        replace: bool,
        seen: str | None = None,
    ) -> str:
        """Save the row, and return its values as JSON.

        `shown` is the job's answer as the person saw it, and `seen` the row's checked values, if it had any then.
        """
        schema, row = self.job.schema, self.row(key)
        if not shown.keys() >= schema.columns.keys() >= cells.keys():
            raise InvalidRequest("The job's fields have changed. Reload the page.")
        with self.checked.locked():
            earlier = self._checks().get(key)
            known = [shown, earlier.values] if earlier else [shown]
            typed = {name: "" for name in schema.columns if shown[name] is None} | cells
            values = shown | {name: self.form.value(name, cell, known, row.text) for name, cell in typed.items()}
            schema.validate(schema.from_columns(values))
            if earlier and earlier.values != values and not replace:
                self._refuse_if_unseen(earlier, seen, "Accept again to replace that, or skip.")
            check = Check(row.key, row.cells, row.text, values, changed=values != shown, drawn=drawn)
            if earlier:
                # The job may have learnt the correction since, but it was wrong when the row was drawn.
                changed = earlier.changed if earlier.values == values else check.changed
                check = check._replace(changed=changed, drawn=drawn or earlier.drawn)
            self._change(key, check)
        self._skipped.discard(key)
        return to_json(values)

    def withdraw(self, key: bytes, seen: str | None) -> Json:
        """Take back the row's check, and show the row with its values still typed in."""
        row = self.row(key)
        with self.checked.locked():
            if earlier := self.checked.by_key.get(key):
                self._refuse_if_unseen(earlier, seen, "Open it again from the list of rows.")
            self._change(key, None)
        return self._view(row, typed=earlier.values if earlier else None)

    def _refuse_if_unseen(self, check: Check, seen: str | None, advice: str) -> None:
        if to_json(check.values) != seen:
            answer = cell_of(self.job.schema.from_columns(check.values))
            raise Conflict(f"This row has been checked elsewhere, as {answer}. {advice}", code="checked_elsewhere")

    def _change(self, key: bytes, check: Check | None) -> None:
        before = self.checked.by_key.get(key)
        self.checked.save([check] if check else [], without=[key])
        self._changes[key].append(_Change(before, check))

    def undo(self, key: bytes) -> Json:
        """Take back the last change to the row's check, and show the row with the person's values still typed in."""
        row, changes = self.row(key), self._changes[key]
        with self.checked.locked():
            now = self.checked.by_key.get(key)
            if not changes or _values_of(now) != _values_of(changes[-1].after):
                raise Conflict(f"{row.title} has been changed elsewhere since, and stays so.", code="changed_since")
            before, after = changes[-1]
            self.checked.save([before] if before else [], without=[key])
        changes.pop()
        if after is None:
            what = "unchecking"
        elif before:
            what = "the change to"
        else:
            what = "the check of"
        is_drawn = bool(after and after.drawn == self.job.round)
        return self._view(row, is_drawn, _values_of(after)) | {"undone": f"{what} {row.title}"}

    def skip(self, key: bytes) -> None:
        self._skipped.add(key)

    def unskip(self, key: bytes) -> Json:
        """Bring a skipped row back. With no key, all the skipped rows come up again."""
        if not key:
            self._skipped.clear()
            return self.view()
        self._skipped.discard(key)
        return self.open(key) | {"undone": f"skipping {self.row(key).title}"}

    def values_typed(self, key: bytes, cells: dict[str, str]) -> tuple[Values, dict[str, str]]:
        """What the cells mean, and the problem with each that cannot be read."""
        row, check, values, problems = self.row(key), self._checks().get(key), {}, {}
        known = [row.values, check.values] if check else [row.values]
        for name in cells.keys() & self.job.schema.columns.keys():
            try:
                values[name] = self.form.value(name, cells[name], known, row.text)
            except InvalidRequest as error:
                problems[name] = str(error)
        return values, problems

    def read(self, key: bytes, cells: dict[str, str]) -> Json:
        """What the typed cells will be saved as, and where that stands in the text."""
        values, problems = self.values_typed(key, cells)
        meant = {name: self.form.cell(name, values) for name in values}
        row = self.row(key)
        sums = self.form.sums(values, row.text)
        return {"cells": meant, "problems": problems, "pieces": self._pieces(row, values), "sums": sums}

    def _pieces(self, row: AnsweredRow, values: Values) -> list[tuple[str, str | None]]:
        """A question about a folder is judged by the passages that its answer came from, so they follow it."""
        passages = row.answer.sources if self.job.description.spec.docs else None
        cited = (f"From {each['path']}, page {each['page']}:\n{each['text']}" for each in passages or ())
        return pieces("\n\n".join([row.text, *cited]), values, self.job.schema, self.form.locale)

    def _view(self, row: AnsweredRow | None, is_drawn: bool = False, typed: Values | None = None) -> Json:
        job, checks = self.job, self._checks()
        drawn = [not check.changed for check in checks.values() if check.drawn == job.round]
        return {
            "job": keys.digest(str(job.output.resolve())).hex()[:16],
            "session": self._name,
            "name": job.output.name,
            "rows": job.row_count,
            "unanswered": job.unanswered,
            "checked": len(checks),
            "corrected": sum(check.changed for check in checks.values()),
            "skipped": len(self._skipped),
            "estimate": share(sum(drawn), len(drawn)),
            "command": job.next_command,
            "learns": job.learns,
            "row": row and self._row_view(row, checks.get(row.key), is_drawn, typed),
        }

    def _row_view(self, row: AnsweredRow, check: Check | None, is_drawn: bool, typed: Values | None) -> Json:
        stored = check.values if check else row.values
        if typed is None or not self.job.schema.allows_columns(typed):
            typed = stored
        return {
            "key": row.key.hex(),
            "title": row.title,
            "drawn": self.job.round if is_drawn else None,
            "confidence": 0 if row.answer.error and not row.answer.answered_by else row.answer.confidence,
            "error": row.answer.error or row.answer.warning,
            # These two are text, since a browser would round a long number.
            "shown": to_json(row.values),
            "checked": to_json(check.values) if check else None,
            "has_picture": has_picture(self.job, row),
            "pieces": self._pieces(row, typed),
            "sums": self.form.sums(typed, row.text),
            "fields": [self._field_view(field, row, stored, typed) for field in self.job.schema.columns.values()],
        }

    def _field_view(self, field: Field, row: AnsweredRow, stored: Values, typed: Values) -> Json:
        confidence = (row.answer.field_confidence or {}).get(field.name)
        return self.form.describe(field) | {
            "answer": self.form.cell(field.name, row.values),
            "stored": self.form.cell(field.name, stored),
            "cell": self.form.cell(field.name, typed),
            "confidence": confidence,
            "doubtful": confidence is not None and confidence < DOUBTFUL,
        }


def _values_of(check: Check | None) -> Values | None:
    return check.values if check else None
