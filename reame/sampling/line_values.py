"""What may follow a key in `key: value` lines."""

import json
import math
from collections.abc import Sequence
from typing import Protocol

import regex

from reame.sampling.runs import Runs

REFUSED = math.inf
ITEM_MARK = "|"


class Value(Protocol):
    source: str  # Equal values have equal sources, for one prompt.
    highest_cost: float

    def cost(self, written: bytes, whole: bool) -> float:
        """In logits, of writing this as the value or as its beginning."""

    def rest(self, written: bytes) -> str | None:
        """What is left of it, if that is decided."""


class Choices:
    """One of some texts, in any letter case."""

    highest_cost = REFUSED

    def __init__(self, choices: Sequence[str]) -> None:
        self.source = json.dumps(choices)
        self._spelt = {choice.encode(): choice.encode().lower() for choice in choices}

    def _begun_by(self, written: bytes) -> list[bytes]:
        lower = written.lower()
        return [choice for choice, folded in self._spelt.items() if folded.startswith(lower)]

    def cost(self, written: bytes, whole: bool) -> float:
        return 0.0 if any(not whole or len(each) == len(written) for each in self._begun_by(written)) else REFUSED

    def rest(self, written: bytes) -> str | None:
        left = [choice[len(written) :] for choice in self._begun_by(written)] if written else []
        # Not in the middle of a character, whose rest no text could spell.
        return left[0].decode() if len(left) == 1 and not b"\x80" <= left[0][:1] < b"\xc0" else None


class Copied:
    """A run of the text's words. At a cost, it may be any other text, or one that fits a pattern."""

    def __init__(self, runs: Runs | None, cost_of_other: float, pattern: str = "") -> None:
        self.source = json.dumps([runs and runs.source, str(cost_of_other), pattern])
        self.highest_cost = REFUSED if pattern else cost_of_other
        self._runs = runs
        self._other = cost_of_other
        self._pattern = regex.compile(pattern.encode()) if pattern else None

    def cost(self, written: bytes, whole: bool) -> float:
        if not written or (self._runs and (self._runs.holds if whole else self._runs.begins)(written)):
            return 0.0
        return self._other if not self._pattern or self._pattern.fullmatch(written, partial=not whole) else REFUSED

    def rest(self, written: bytes) -> None:
        return None


class Items:
    """A list, parted by bars."""

    highest_cost = REFUSED

    def __init__(self, item: Value, most: int | None) -> None:
        self.source = json.dumps([item.source, most])
        self._item = item
        self._most = most

    def cost(self, written: bytes, whole: bool) -> float:
        *done, last = written.split(ITEM_MARK.encode())
        last = last.removeprefix(b" ")
        if len(done) == self._most or not all(map(bytes.strip, done)) or last[:1].isspace() or (whole and not last):
            return REFUSED
        return sum(self._item.cost(each.strip(), True) for each in done) + self._item.cost(last, whole)

    def rest(self, written: bytes) -> None:
        return None
