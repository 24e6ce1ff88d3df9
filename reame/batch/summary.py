"""How a job went: its rows, labels and tokens, and how long the rest will take."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable

from reame.batch.journal import State
from reame.batch.results import Finished
from reame.jobs.answers import Tokens

log = logging.getLogger(__name__)

LABELS_SHOWN = 12
# One label has taken nearly everything at this share, of at least so many rows.
LOPSIDED_SHARE, LOPSIDED_ROWS = 0.9, 10


class Summary:
    def __init__(self) -> None:
        self.states: Counter[State] = Counter()
        self.left = 0  # Past --limit.
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._labels: dict[str, Counter[str]] = defaultdict(Counter)
        self._tokens = Tokens()
        self._rows_run = self._first_rows = 0  # The first rows are the first group that the model answered.
        self._started = self._first = self._last = 0.0

    def start(self, now: float) -> None:
        self._started = now

    def add(self, row: Finished, now: float) -> None:
        self.states[row.state] += 1
        self._tokens = self._tokens.plus(row.tokens)
        self._rows_run += 1
        self._last = now
        if row.tokens.prompt:
            self._first = self._first or now
            if now == self._first:
                self._first_rows += 1

    def count(self, labels: Iterable[tuple[str, str]]) -> None:
        for column, label in labels:
            self._labels[column][label] += 1

    @property
    def failed(self) -> int:
        return self.states[State.FAILED]

    @property
    def is_complete(self) -> bool:
        return not (self.failed or self.states[State.INCOMPLETE])

    def report(self, where: str) -> None:
        asked = self.states.total() - self.states[State.BLANK]
        answered, total = asked - self.failed, asked + self.left
        log.info("%d of %d rows are answered%s%s", answered, total, where, self._rest())
        for column, counts in self._labels.items():
            commonest = sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:LABELS_SHOWN]
            more = f", and {len(counts) - LABELS_SHOWN} more" if len(counts) > LABELS_SHOWN else ""
            log.info("%s: %s%s", column, ", ".join(f"{label} {count}" for label, count in commonest), more)
            label, count = commonest[0]
            if column != "answered_by" and answered >= LOPSIDED_ROWS and count >= LOPSIDED_SHARE * answered:
                log.warning(
                    "%s is %r in %d of %d rows. Unless the data is like that, one label has taken nearly everything: "
                    "give --examples, describe the labels, or try a larger model.",
                    *(column, label, count, answered),
                )
        if self._rows_run:
            prompt, cached, completion = self._tokens
            log.info(
                "this run: %d rows in %s; tokens: %d of prompt (%d cached), %d generated",
                *(self._rows_run, _duration(self._last - self._started), prompt, cached, completion),
            )
        if cut_off := self.states[State.CUT_OFF]:
            log.warning("answers cut off at the token limit: %d. A higher --max-tokens runs those rows again.", cut_off)
        self.report_notes()

    def report_notes(self) -> None:
        for note in self.notes:
            log.info("%s", note)
        for warning in self.warnings:
            log.warning("%s", warning)
        if incomplete := self.states[State.INCOMPLETE]:
            log.error("rows whose text lacks a required value: %d. Their `error` names the fields.", incomplete)

    def _rest(self) -> str:
        if not self.left:
            return ""
        if not self._rows_run:
            return f"; {self.left} are left"
        each = (self._last - self._started) / self._rows_run
        # The first rows also read the shared prefix, which the rest will find in the cache.
        if self._last > self._first > 0 and (others := self._rows_run - self._first_rows) >= 20:
            each = (self._last - self._first) / others
        return f"; {self.left} are left, which will take about {_duration(each * self.left)}"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
