"""Compare an extractor with the model on the user's examples, and choose which cells of each field it answers."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, chain, zip_longest
from typing import NamedTuple

ALL_CELLS, NO_CELLS = 0.0, math.inf
ASKED_AT_ONCE, MOST_ASKED = 8, 32
# The model is far slower, so it takes cells only for a lead that is worth having and is unlikely to be luck.
LEAST_LEAD, LEAST_LEAD_SHARE, LEAST_DEVIATIONS = 2, 0.04, 1.3
# In examples. A model that falls so far from its best lead will not make that up where the extractor is surer.
CLEAR_FALL = 3
# With so many examples and this accuracy, an extractor copies values from a document better than a small model does.
PLENTY_OF_EXAMPLES, GOOD_ACCURACY = 50, 0.7
DOCUMENT_CHARACTERS = 300


class HeldOut(NamedTuple):
    """How the extractor did on one field of one example that it had not seen."""

    confidence: float
    right: float  # 1 or 0, or for a list the F1 of its items.


# For some examples, how right the model gets each field. One that it fails on is left out.
Ask = Callable[[list[int]], Mapping[int, Mapping[str, float]]]


def is_plainly_ahead(cells: Sequence[HeldOut], texts: Sequence[str]) -> bool:
    """Whether the model need not be tried on a field whose values are copied from the examples' `texts`.

    On short texts the model sometimes wins the least sure cells even so, and there it is quick to try.
    """
    return (
        len(cells) >= PLENTY_OF_EXAMPLES
        and statistics.mean(cell.right for cell in cells) >= GOOD_ACCURACY
        and statistics.median(map(len, texts)) >= DOCUMENT_CHARACTERS
    )


def thresholds(held_out: Mapping[str, Sequence[HeldOut]], candidates: Sequence[int], ask: Ask) -> dict[str, float]:
    """For each field, the confidence from which the extractor answers. `candidates` are not in the model's prompt.

    The model is asked first where the extractor is least sure, which is its best chance, and only while it may win.
    """
    contests = {name: _Contest(cells, candidates) for name, cells in held_out.items()}
    asked: set[int] = set()
    while len(asked) < MOST_ASKED:
        queues = [contest.waiting for contest in contests.values() if contest.is_open]
        if not queues:
            break
        in_turns = (row for row in chain.from_iterable(zip_longest(*queues)) if row is not None)
        rows = list(dict.fromkeys(in_turns))[:ASKED_AT_ONCE]
        asked.update(rows)
        results = ask(rows)
        for name, contest in contests.items():
            contest.add(rows, {row: right[name] for row, right in results.items()})
    return {name: contest.threshold for name, contest in contests.items()}


class _Contest:
    """The extractor against the model on one field, from the least sure cell up."""

    def __init__(self, cells: Sequence[HeldOut], candidates: Sequence[int]) -> None:
        self._cells = cells
        self._ranked = sorted(candidates, key=lambda row: cells[row].confidence)
        self._model_right: dict[int, float] = {}
        # Only `MOST_ASKED` are compared, so the lead that is needed cannot grow with the examples for ever.
        self._needed = max(LEAST_LEAD, LEAST_LEAD_SHARE * min(len(candidates), 3 * MOST_ASKED))
        self.waiting = list(self._ranked)

    def add(self, rows: list[int], model_right: Mapping[int, float]) -> None:
        self._model_right |= model_right
        self.waiting = [row for row in self.waiting if row not in rows]

    def _gains(self, rows: Sequence[int]) -> list[float]:
        """For each compared row, how much more right the model is than the extractor: from -1 to 1."""
        return [self._model_right[row] - self._cells[row].right for row in rows if row in self._model_right]

    @property
    def is_open(self) -> bool:
        """Whether more answers from the model could still change the threshold."""
        left_to_win = sum(1 - self._cells[row].right for row in self.waiting)
        if not left_to_win:
            return False
        leads = [0, *accumulate(self._gains(self._ranked[: self._ranked.index(self.waiting[0])]))]
        return leads[-1] + left_to_win >= max(self._needed, max(leads) + 1) and max(leads) - leads[-1] < CLEAR_FALL

    @property
    def threshold(self) -> float:
        compared = [row for row in self._ranked if row in self._model_right]
        gains = self._gains(compared)
        leads = [0, *accumulate(gains)]
        lead = max(leads)
        taken = leads.index(lead)
        if lead < max(self._needed, LEAST_DEVIATIONS * math.sqrt(sum(gain**2 for gain in gains[:taken]))):
            return ALL_CELLS
        last = self._cells[compared[taken - 1]].confidence
        surer = [self._cells[row] for row in self._ranked if self._cells[row].confidence > last]
        # Above what was compared, the extractor must be as good as the model was.
        model = sum(self._model_right.values()) / len(self._model_right)
        if not surer or sum(cell.right for cell in surer) < model * len(surer):
            return NO_CELLS
        return (last + surer[0].confidence) / 2
