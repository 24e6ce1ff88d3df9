"""Choose the rows that are most worth a person's time: doubtful ones, and unlike those that are checked."""

import re
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

DIMENSIONS = 4096
CHARACTERS_READ = 2000

Vector = NDArray[np.float32]


class Chooser:
    """A row is worth its own doubt, times the doubt of all the rows like it that no checked row is as near to."""

    def __init__(self, texts: Sequence[str], doubts: Sequence[float]) -> None:
        present = np.array([_words(text) for text in texts], np.float32).reshape(len(texts), DIMENSIONS)
        self._rarity = np.log((1 + len(texts)) / (0.5 + present.sum(axis=0)))
        self._vectors = _unit(present * self._rarity)
        self._doubts = np.array(doubts, np.float32)
        # By words alone, since the answers of doubtful rows are often wrong.
        self._likeness = self._vectors @ self._vectors.T
        self._covered = np.zeros(len(texts), np.float32)

    def cover(self, text: str) -> None:
        """Take note of a checked row."""
        self._covered = np.maximum(self._covered, self._vectors @ _unit(_words(text) * self._rarity))

    def ranking(self) -> list[int]:
        gains = np.maximum(self._likeness - self._covered, 0) @ self._doubts
        return [int(at) for at in np.argsort(-self._doubts * (gains + 1e-6), kind="stable")]


def _words(text: str) -> Vector:
    present = np.zeros(DIMENSIONS, np.float32)
    words = set(re.findall(r"[^\W\d_]+|\d+", text[:CHARACTERS_READ].lower()))
    present[[zlib.crc32(word.encode()) % DIMENSIONS for word in words]] = 1
    return present


def _unit(vectors: Vector) -> Vector:
    unit: Vector = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return unit
