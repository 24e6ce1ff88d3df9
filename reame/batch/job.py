"""One run of a job: answer the rows that need it, and keep the journal and the output up to date."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
from tqdm import tqdm

from reame.batch.formats import Finished, Format
from reame.batch.journal import Entry, Journal, State
from reame.batch.output import LineOutput, WholeOutput
from reame.batch.summary import Summary
from reame.batch.worklist import Worklist
from reame.jobs.service import JobService

log = logging.getLogger(__name__)

FAILURES_SHOWN = 5
_FINISHED = (State.ANSWERED, State.CUT_OFF)


class BatchJob:
    def __init__(
        self, form: Format, worklist: Worklist, journal: Journal, output: LineOutput | WholeOutput, limit: int | None
    ) -> None:
        self._form = form
        self._worklist = worklist
        self._journal = journal
        self._output = output
        self._pending = np.zeros(worklist.length + 1, np.bool_)  # By position.
        self._first_pending = self._last_finished = 0
        self.summary = summary = Summary()
        for number, (position, key) in enumerate(worklist.asking(), 1):
            state = journal.state(key)
            is_checked = key in worklist.given
            if state in (*_FINISHED, State.STALE):
                self._last_finished = position
            if is_checked or state in _FINISHED:
                summary.states[State.ANSWERED if is_checked or not state else state] += 1
            elif limit and number > limit:
                summary.left += 1
            else:
                self._pending[position] = True
        self.done = summary.states.total()
        if unread := [(position, each) for position, each in worklist.failures.items() if self._pending[position]]:
            summary.start(time.monotonic())
            self._keep(unread, None)
        self.wanted = int(self._pending.sum())

    def run(self, service: JobService, open_bar: Callable[[], "tqdm[Any]"]) -> None:
        pending = self._pending
        # Each row is read before it is answered, so clearing its mark does not disturb this.
        wanted = (position for position in range(len(pending)) if pending[position])
        with closing(self._form.answer(service, self._worklist.questions, wanted)) as groups:
            self.summary.start(time.monotonic())
            with open_bar() as bar:
                for group in groups:
                    self._keep(group, bar)
                    bar.update(len(group))

    def _keep(self, group: list[tuple[int, Finished]], bar: "tqdm[Any] | None") -> None:
        entries = [
            Entry(*self._worklist.key_and_line(row), each.state, each.result, each.confidence, each.field_confidence)
            for row, each in group
        ]
        inputs = (self._worklist.input(entry.key) for entry in entries)
        self._journal.record(entries, (each for each in inputs if each.others is not None))
        self._pending[[row for row, _ in group]] = False
        while self._first_pending < len(self._pending) and not self._pending[self._first_pending]:
            self._first_pending += 1
        # A row that is tried again rewrites all that follows it, so the file waits for the last of those.
        if self._first_pending > self._last_finished:
            self._output.write_through(self._first_pending - 1)
        now = time.monotonic()
        for entry, (_, each) in zip(entries, group, strict=True):
            self.summary.add(each, now)
            if each.error:
                self._show_failure(entry.line, each.error, bar)

    def _show_failure(self, line: int, error: str, bar: "tqdm[Any] | None") -> None:
        failed = self.summary.states[State.FAILED]
        if bar is not None:
            bar.set_postfix(failed=failed, refresh=False)
        if failed <= FAILURES_SHOWN:
            if bar is not None:
                bar.clear()
            log.warning("%s %d failed: %s", self._form.unit, line, error)

    def finish(self) -> Summary:
        self._output.finish()
        given = self._worklist.given
        for result in chain(given.values(), (result for key, result in self._journal.answers() if key not in given)):
            self.summary.count(self._form.labels_in(result))
        return self.summary
