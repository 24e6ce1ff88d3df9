"""One of libllama's sequence ids, with the tokens and cells that it holds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class Slot:
    def __init__(self, number: int, capacity: int) -> None:
        self.number = number
        self.length = 0
        self.busy = False  # An idle slot keeps its tokens as a prefix for later requests.
        self.scope: object = None  # Only requests of this scope may take its tokens.
        self.used_at = 0
        self.generation = 0  # Changes whenever the slot is given to other tokens.
        self.rolled_back = False  # Its tail was cut off, and nothing has been added since.
        self._tokens = np.empty(capacity, np.int32)
        self._cells = np.empty(capacity, np.int32)

    @property
    def tokens(self) -> NDArray[np.int32]:
        return self._tokens[: self.length]

    @property
    def cells(self) -> NDArray[np.int32]:
        return self._cells[: self.length]

    def append(self, tokens: Sequence[int] | NDArray[np.int32], cells: Sequence[int] | NDArray[np.int32]) -> None:
        start, self.length, self.rolled_back = self.length, self.length + len(tokens), False
        self._tokens[start : self.length] = tokens
        self._cells[start : self.length] = cells
