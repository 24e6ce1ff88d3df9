"""What the checked rows do to a job: they stand in its output, and with --relearn they are among its examples."""

import json
import logging
from dataclasses import replace
from pathlib import Path

from reame.batch import results
from reame.batch.checked import Check, CheckedRows
from reame.batch.journal import Entry, Input, Journal, State
from reame.batch.worklist import Worklist
from reame.errors import InvalidRequest
from reame.jobs.answers import Answer
from reame.jobs.job import answer_of_person
from reame.jobs.prompt import Prompt, Segments
from reame.jobs.spec import Example, JobSpec
from reame.schema.validate import Schema

log = logging.getLogger(__name__)


def why_not_relearn(spec: JobSpec) -> str | None:
    if spec.docs:
        return "--relearn does not go with --docs: a checked row lacks the passages that each question is given."
    if spec.kind == "text":
        return "--relearn needs a job with --labels, --examples or --schema: no other learns."
    if spec.kind == "labels" and spec.passages:
        return "In a label job, --relearn does not go with --passages: it learns whole texts."
    return None


def result_of_check(check: Check, spec: JobSpec, schema: Schema, own: Answer | None) -> str:
    """What the output shows for a checked row. `own` is the job's answer to it."""
    answer = answer_of_person(spec, schema, _segments(check, Prompt(spec.prompt)), schema.from_columns(check.values))
    # An answer from a folder keeps its passages for as long as it is the job's own answer too.
    if spec.docs and own and schema.columns_of(own.value) == check.values:
        answer = replace(answer, sources=own.sources)
    return results.dump(answer)


def _segments(check: Check, prompt: Prompt) -> Segments:
    """The row in the prompt's present wording, if it has the cells for that."""
    if not check.cells.keys() >= set(prompt.columns):
        return ["", check.text, ""]
    return prompt.around([check.cells[name] for name in prompt.columns])


class Corrections:
    def __init__(self, spec: JobSpec, schema: Schema, file: CheckedRows) -> None:
        """`spec` is checked."""
        self._spec = spec
        self._schema = schema
        self._prompt = Prompt(spec.prompt)
        self.file = file
        self._lost: dict[str, list[Check]] = {}  # By text: those whose keys are not in the input.
        self._unfit = {key for key, check in file.by_key.items() if not schema.allows_columns(check.values)}

    @property
    def checks(self) -> list[Check]:
        return [check for key, check in self.file.by_key.items() if key not in self._unfit]

    def examples(self) -> tuple[Example, ...]:
        numbers = {key: number for number, key in enumerate(self.file.by_key, 1)}
        return tuple(
            Example(text, self._schema.from_columns(each.values), f"{self.file.path.name}, line {numbers[each.key]}")
            for each in self.checks
            if (text := self._text(each)).strip()
        )

    def check_relearn(self, output: Path) -> None:
        if why := why_not_relearn(self._spec):
            raise InvalidRequest(why)
        if not self.checks:
            raise InvalidRequest(f"--relearn needs checked rows. To check some, run `reame review {output}`.")

    def _text(self, check: Check) -> str:
        return "".join(_segments(check, self._prompt))

    def apply(self, worklist: Worklist, journal: Journal) -> None:
        """Give the worklist the result of each checked row."""
        for check in self.checks:
            if check.key in worklist:
                own = journal.result(check.key) if self._spec.docs else None
                self._show(check, worklist, results.load(own) if own else None)
            elif check.text.strip():
                self._lost.setdefault(self._text(check), []).append(check)
        if self._lost:
            self.follow(worklist, [position for position, _ in worklist.asking()])

    def _show(self, check: Check, worklist: Worklist, own: Answer | None) -> None:
        worklist.checked[check.key] = result_of_check(check, self._spec, self._schema, own)

    def follow(self, worklist: Worklist, positions: list[int]) -> None:
        """Move a check to its row's new key, by matching the text.

        A new cell, or saving a file again, changes a key.
        """
        moved: dict[bytes, bytes] = {}
        for position in positions if self._lost else ():
            key, question = worklist.key_and_line(position)[0], worklist.questions[position]
            if question and key not in self.file.by_key and (same := self._lost.get("".join(json.loads(question)))):
                check = same.pop(0)
                moved[check.key] = key
                self._show(check._replace(key=key), worklist, None)
        if moved:
            with self.file.locked():
                self.file.move(moved)

    def note_in(self, journal: Journal, worklist: Worklist) -> None:
        """Record the checked rows in the journal. The model is never asked for them, but review must know of them."""
        journal.note_shown(worklist.checked.items())
        if not (unasked := {key for key in worklist.checked if journal.state(key) is None}):
            return
        nothing = results.dump(Answer(answered_by=None))
        entries = [Entry(key, line, State.STALE, nothing) for line, key in worklist.lines() if key in unasked]
        journal.record(entries, [self._input(worklist.input(key)) for key in unasked])

    def _input(self, row: Input) -> Input:
        """The row's input, with the text taken from its check if its file was not read."""
        segments = _segments(self.file.by_key[row.key], self._prompt)
        return row if row.question else row._replace(question=json.dumps(segments, ensure_ascii=False))

    def notes(self, worklist: Worklist) -> list[str]:
        """Sentences about the checked rows that the output does not show."""
        notes, name = [], self.file.path.name
        if self._unfit:
            notes.append(
                f"checked rows that do not fit this job's labels or schema: {len(self._unfit)}. "
                f"They stay in {name}, and are not used."
            )
        if aside := sum(check.key not in worklist for check in self.checks):
            notes.append(
                f"checked rows whose text has changed or is gone: {aside}. They are kept aside in {name}, and are "
                "not in the output."
            )
        return notes

    def changes(self, worklist: Worklist, journal: Journal) -> str:
        """A sentence on what --relearn did."""
        compared = changed = 0
        for key, result in journal.answers():
            earlier = (results.load(each) for each in journal.earlier(key) if each)
            before = next((each for each in earlier if each.answered_by != "person"), None)
            if before and key not in worklist.checked:
                compared += 1
                changed += self._schema.columns_of(before.value) != self._schema.columns_of(results.load(result).value)
        return f"learnt from {len(self.checks)} checked rows: {changed} of the other {compared} rows changed"
