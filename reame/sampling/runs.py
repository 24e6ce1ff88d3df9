"""Follow what a model writes through a text, as a run of its words.

Case, spacing and punctuation may differ, so that a right answer is never steered away for writing a comma where the
text has a line break. `locate` then gives the text's own spelling.
"""

import json
import string
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import regex

Span = tuple[int, int]
BETWEEN_TEXTS = "\0"  # No run crosses it.

# These scripts put no spaces between words, or join particles to them, so a run may start and end at any character.
_JOINED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Arabic}\p{Hebrew}"
    r"\p{Bengali}\p{Tamil}\p{Telugu}\p{Kannada}\p{Malayalam}"
)
# The group holds what may not be skipped.
_PIECE = regex.compile(rf"(\d+|[^\W\d_{_JOINED}]+|(?=[^\W_]|\x00)\X)|\s+|\X")
_FOLDED = bytes.maketrans(
    (string.ascii_uppercase + string.whitespace).encode(), string.ascii_lowercase.encode() + b" " * 6
)
_LOOSE = frozenset(f"{string.punctuation} ".encode())
MOST_ADDED = 3  # Spaces and punctuation marks in a row that the text does not have.


class _State(NamedTuple):
    runs: frozenset[Span]  # In bytes. Empty once the writing has left the text.
    added: int = 0


class Runs:
    def __init__(self, text: str, only: Iterable[Span] | None = None) -> None:
        """With `only`, a run must be one of those spans of the text."""
        self._starts: dict[int, list[int]] = defaultdict(list)  # By their first byte.
        self._ends: set[int] = set()
        self._states: dict[bytes, _State] = {}
        data, self._firm = bytearray(), bytearray()  # 1 for each byte that may not be skipped.
        starts = []
        for piece in _PIECE.finditer(text):
            encoded = _encoded(piece[0])
            if not (piece[0].isspace() or piece[0] == BETWEEN_TEXTS):
                starts.append(len(data))
                self._ends.add(len(data) + len(encoded))
            data += encoded
            self._firm += (b"\1" if piece[1] else b"\0") * len(encoded)
        self._bytes, self._folded = bytes(data), bytes(data).translate(_FOLDED)
        self._firm.append(1)
        self._only: dict[int, list[int]] | None = None  # The ends, by their start.
        if only is not None:
            self._only, offset, character = defaultdict(list), 0, 0
            for start, end in sorted(only):
                offset, character = offset + len(_encoded(text[character:start])), start
                self._only[offset].append(offset + len(_encoded(text[start:end])))
        self.source = json.dumps([text, self._only])
        for start in starts if self._only is None else self._only:
            self._starts[self._folded[start]].append(start)

    @property
    def is_empty(self) -> bool:
        return not self._starts

    def begins(self, written: bytes) -> bool:
        """Whether some run begins so."""
        return not written or bool(self._state(written).runs)

    def holds(self, written: bytes) -> bool:
        return bool(self._whole(written))

    def locate(self, value: str) -> Span | None:
        """In characters: the first run that is spelt as the value, or else the closest."""
        written = _encoded(value)

        def closeness(run: Span) -> tuple[bool, int, int]:
            return self._bytes[run[0] : run[1]] == written, -abs(run[1] - run[0] - len(written)), -run[0]

        if not (run := max(self._whole(written), key=closeness, default=None)):
            return None
        start = len(self._bytes[: run[0]].decode())
        return start, start + len(self._bytes[run[0] : run[1]].decode())

    def _whole(self, written: bytes) -> list[Span]:
        runs, only = self._state(written).runs if written else (), self._only
        return [(start, end) for start, end in runs if end in (self._ends if only is None else only[start])]

    def _state(self, written: bytes) -> _State:
        known = bisect_left(range(len(written)), True, key=lambda last: written[: last + 1] not in self._states)
        state = self._states[written[:known]] if known else None
        for length in range(known + 1, len(written) + 1):
            if state and not state.runs:
                break
            state = self._states[written[:length]] = self._step(state, _FOLDED[written[length - 1]])
        assert state
        return state

    def _step(self, state: _State | None, byte: int) -> _State:
        if state is None:
            return _State(frozenset((start, start + 1) for start in self._starts.get(byte, ())))
        longer = set()
        for start, end in state.runs if byte else ():
            last = self._firm.index(1, end) + 1
            if (
                at := self._folded.find(byte, end, last if self._only is None else min(last, self._only[start][-1]))
            ) >= 0:
                longer.add((start, at + 1))
        if byte in _LOOSE and state.added < MOST_ADDED:
            return _State(state.runs | longer, 0 if longer else state.added + 1)
        return _State(frozenset(longer))


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
