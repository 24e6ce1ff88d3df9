"""The chain hash of a token prefix."""

from collections.abc import Sequence

import numpy as np
from blake3 import blake3

from reame.cache.keys import digest

TOKEN = np.dtype("<u4")


class Chain:
    """The keys of every prefix of some tokens. Each covers the root, the scope and all tokens so far."""

    def __init__(self, root: bytes, tokens: Sequence[int], block: int, scope: str = "") -> None:
        self.scope = scope
        self.block = block
        self.length = len(tokens)
        self._data = np.asarray(tokens, TOKEN).tobytes()
        self._aligned = [digest(root.hex(), scope)]
        for start in range(0, len(tokens), block):
            self._aligned.append(blake3(self._aligned[-1] + self.tokens(start, start + block)).digest())

    def tokens(self, start: int, stop: int) -> bytes:
        return self._data[start * TOKEN.itemsize : stop * TOKEN.itemsize]

    def block_start(self, position: int) -> int:
        return position - position % self.block

    def key(self, length: int) -> bytes:
        start = self.block_start(length)
        aligned = self._aligned[start // self.block]
        return aligned if start == length else blake3(aligned + self.tokens(start, length)).digest()
