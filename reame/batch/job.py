"""One run of a job: answer the rows that need it, keep the output up to date, and say how it went."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from tqdm import tqdm

from reame.batch.formats import Format
from reame.batch.journal import Journal, State
from reame.batch.output import Output
from reame.batch.runner import answer_all
from reame.batch.worklist import Item, Worklist
from reame.service.service import Service

log = logging.getLogger(__name__)

FAILURES_SHOWN = 5
_FINISHED = (State.ANSWERED, State.CUT_OFF)


class BatchJob:
    def __init__(self, form: Format, worklist: Worklist, journal: Journal, output: Output, limit: int | None) -> None:
        self._form = form
        self._worklist = worklist
        self._journal = journal
        self._output = output
        self._limit = limit
        self._last_wanted = max(position for position, _ in worklist.questions(limit))
        finished = (position for position, key in worklist.questions() if journal.state(key) in _FINISHED)
        self._last_finished = max(finished, default=0)

    def tally(self) -> Counter[State | None]:
        """Of the rows within the limit."""
        return Counter(self._journal.state(key) for _, key in self._worklist.questions(self._limit))

    def _pending(self) -> Iterator[Item]:
        for item in self._worklist.items(through=self._last_wanted):
            if item.key and self._journal.state(item.key) not in _FINISHED:
                yield item

    def run(self, service: Service, bar: "tqdm[None]") -> None:
        failed = 0
        with closing(answer_all(service, self._form, self._pending())) as progress:
            for finished, first_unfinished in progress:
                self._journal.record(each.entry for each in finished)
                # A row that is tried again rewrites all that follows it, so the file waits for the last of those.
                if first_unfinished and first_unfinished > self._last_finished:
                    self._output.write_through(first_unfinished - 1)
                for entry, error in finished:
                    if error:
                        failed += 1
                        bar.set_postfix(failed=failed, refresh=False)
                        if failed <= FAILURES_SHOWN:
                            bar.clear()
                            log.warning("line %d failed: %s", entry.line, error)
                bar.update(len(finished))
