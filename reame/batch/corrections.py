"""What the checked rows do to a job: they stand in its output, and with --relearn they are among its examples."""

import json
import logging
from pathlib import Path
from typing import Any

from reame.batch.answer_form import AnswerForm
from reame.batch.cells import to_json
from reame.batch.checked import Check, CheckedRows
from reame.batch.columns import Columns
from reame.batch.journal import Entry, Journal, State
from reame.batch.results import Results
from reame.batch.worklist import Worklist
from reame.errors import InvalidRequest
from reame.jobs.answers import Answer
from reame.jobs.prompt import Prompt, Segments
from reame.jobs.records.places import Sources
from reame.jobs.spec import Example, JobSpec

log = logging.getLogger(__name__)


def why_not_relearn(spec: JobSpec) -> str | None:
    if spec.docs:
        return "--relearn does not go with --docs: a checked row lacks the passages that each question is given."
    if spec.kind == "text":
        return "--relearn needs a job with --labels, --examples or --schema: no other learns."
    if spec.kind == "labels" and spec.passages:
        return "In a label job, --relearn does not go with --passages: it learns whole texts."
    return None


class Corrections:
    def __init__(self, spec: JobSpec, output: Path) -> None:
        """`spec` is checked."""
        self.form = AnswerForm(spec)
        self._spec = spec
        self._output = output
        self._prompt = Prompt(spec.prompt)
        self._file = CheckedRows(output)
        self.checks = [each for each in self._file.by_key.values() if self.form.fits(each.values)]
        if unfit := len(self._file.by_key) - len(self.checks):
            log.warning(
                "checked rows that do not fit this job's labels or schema: %d. They stay in %s, and are not used.",
                *(unfit, self._file.path),
            )

    def examples(self) -> tuple[Example, ...]:
        if why := why_not_relearn(self._spec):
            raise InvalidRequest(why)
        if not self.checks:
            raise InvalidRequest(f"--relearn needs checked rows. To check some, run `reame review {self._output}`.")
        numbers = {key: number for number, key in enumerate(self._file.by_key, 1)}
        return tuple(
            Example(text, self.form.answer(each.values), f"{self._file.path.name}, line {numbers[each.key]}")
            for each in self.checks
            if (text := self._text(each)).strip()
        )

    def _text(self, check: Check) -> str:
        return "".join(self._segments(check))

    def _segments(self, check: Check) -> Segments:
        """In the prompt's present wording, if the row has the cells for it."""
        if not check.cells.keys() >= set(self._prompt.columns):
            return ["", check.text, ""]
        return self._prompt.around([check.cells[name] for name in self._prompt.columns])

    def apply(self, worklist: Worklist, journal: Journal, columns: Columns) -> None:
        self._follow_moved(worklist)
        present = [each for each in self.checks if each.key in worklist]
        worklist.given = {each.key: self._result(each, columns, journal) for each in present}
        # Nobody asks the model for these, but review must know of them.
        if unasked := {each.key for each in present if journal.state(each.key) is None}:
            blank = to_json([None] * (len(columns.names) + 1))
            entries = [Entry(key, line, State.STALE, blank) for line, key in worklist.lines() if key in unasked]
            journal.record(entries, map(worklist.input, unasked))

    def _follow_moved(self, worklist: Worklist) -> None:
        """A row with a new cell, or a file with a new name, has a new key. Its text tells which row it was."""
        lost: dict[str, list[Check]] = {}
        for check in self.checks:
            if check.key not in worklist and check.text.strip():
                lost.setdefault(self._text(check), []).append(check)
        moved: dict[bytes, Check] = {}
        for position, key in worklist.asking() if lost else ():
            if key not in self._file.by_key and (same := lost.get("".join(json.loads(worklist.questions[position])))):
                check = same.pop(0)
                moved[check.key] = check._replace(key=key)
        if moved:
            with self._file.locked():
                self._file.move({old: check.key for old, check in moved.items()})
            self.checks = [moved.get(each.key, each) for each in self.checks]

    def _sources(self, check: Check, columns: Columns, journal: Journal) -> Any:
        if self._spec.sources:
            return Sources(self._segments(check), self._prompt.columns, self._spec.locale).of(check.values)
        # An answer from a folder keeps its passages for as long as it is the job's own answer too.
        if self._spec.docs and (own := json.loads(journal.result(check.key) or "[]")):
            results = Results(self.form, columns.held)
            return results.passages(own) if results.values(own) == check.values else None
        return None

    def _result(self, check: Check, columns: Columns, journal: Journal) -> str:
        sure, sources = dict.fromkeys(self.form.fields, 1.0), self._sources(check, columns, journal)
        values = columns.values(Answer(self.form.answer(check.values), 1.0, "person", sources, sure))
        held = zip(columns.held, values, strict=True)
        return to_json([*(None if holds == "consensus" else value for (_, holds, _), value in held), None])

    def report_changes(self, worklist: Worklist, journal: Journal, columns: Columns) -> None:
        results, compared, changed = Results(self.form, columns.held), 0, 0
        for key, result in journal.answers():
            if key not in worklist.given and (earlier := journal.earlier(key)):
                compared += 1
                changed += results.values(json.loads(result)) != results.values(json.loads(earlier[0]))
        log.info("learnt from %d checked rows: %d of the other %d rows changed", len(self.checks), changed, compared)
