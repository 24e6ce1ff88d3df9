"""Let a model end a JSON value in its own way.

A token such as `",` ends a string and asks for another field. Where the schema has none, the grammar bans the token,
and the model would go on inside the string. So a banned token's probability goes to an allowed one that ends the value.
"""

import re
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from reame.arrays import Logits
from reame.sampling.likeliest import NEGLIGIBLE

MAX_MOVED = 16
# What comes before the end of the value, and the punctuation from there on.
_AFTER_STRING = re.compile(rb'([^"\\]*")([\s,\]}]*).*', re.DOTALL)
_AFTER_OTHER = re.compile(rb"()( *[\n,\]}][\s,\]}]*).*", re.DOTALL)
_ENDS_OF_VALUES = b'0123456789"]}el'


class Closers:
    def __init__(self, piece: Callable[[int], bytes], tokens: Iterable[int], ends: list[int]) -> None:
        self._piece = piece
        # For each closing token, the groups of tokens that could stand in for it, the closest first.
        self._stand_ins: dict[int, list[bytes]] = {end: [b"]", b""] for end in ends}
        self._quote = 0
        groups: dict[bytes, list[int]] = {}
        for token in tokens:
            text = piece(token)
            if found := _AFTER_OTHER.fullmatch(text) or _AFTER_STRING.fullmatch(text):
                marks = _meaning(found[2])
                self._stand_ins[token] = [found[1] + marks[:length] for length in range(len(marks), -1, -1)]
                for name in self._stand_ins[token]:
                    groups.setdefault(name, []).append(token)
                self._quote = token if text == b'"' else self._quote
        self._groups = {name: np.array(group) for name, group in groups.items()}
        self._tokens = np.array(list(self._stand_ins), np.intp)

    def redirect(self, logits: Logits, masked: Logits, allowed: NDArray[np.bool_], last: int | None) -> None:
        """Add to `masked` the probability of the closing tokens that it bans. `last` is the token before."""
        wanted = self._tokens[(logits[self._tokens] > masked.max() - NEGLIGIBLE) & ~allowed[self._tokens]]
        if not len(wanted):
            return
        # Anywhere else, a bracket or a line break is text, or is spacing before a value.
        after_value = last is not None and not allowed[self._quote] and self._piece(last)[-1:] in _ENDS_OF_VALUES
        for token in wanted[np.argsort(-logits[wanted], kind="stable")[:MAX_MOVED]].tolist():
            names = self._stand_ins[token]
            for name in names if names[-1] or after_value else ():
                group = self._groups.get(name)
                if group is not None and allowed[group].any():
                    best = group[masked[group].argmax()]
                    masked[best] = np.logaddexp(masked[best], logits[token])
                    break


def _meaning(punctuation: bytes) -> bytes:
    """Commas and closing brackets alone. A line break with no comma before it comes before a bracket."""
    marks = re.sub(rb"\s", b"", punctuation).replace(b"}", b"]")
    if not marks and b"\n" in punctuation:
        return b"]"
    return marks
