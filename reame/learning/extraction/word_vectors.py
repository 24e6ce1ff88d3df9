"""Embeddings as features. With them, a few examples that say "Ohio" also teach "Texas"."""

import threading
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from cachetools import LRUCache
from msgspec import Struct

from reame.learning.extraction.options import Embedder, Vectors
from reame.learning.extraction.page import Page

# A longer vector weighs more against the other features.
WORD_SCALE, TEXT_SCALE = 4.0, 8.0
KEPT_WORDS = 10_000
MAX_WORDS = 1000  # A text's later words have no vector.

_keeping = threading.Lock()


class WordVectors(Struct, frozen=True, dict=True):
    """Which embeddings the readers use. Each word is embedded alone, and so only once."""

    of_words: bool
    of_texts: bool

    @cached_property
    def _kept(self) -> LRUCache[str, Vectors]:
        return LRUCache(KEPT_WORDS)

    @property
    def used(self) -> bool:
        return self.of_words or self.of_texts

    def add(self, pages: Sequence[Page], embedder: Embedder) -> None:
        if self.of_texts:
            for page, vector in zip(pages, embedder.embed([page.text for page in pages]), strict=True):
                page.text_vectors = [vector * np.float32(TEXT_SCALE)]
        if self.of_words:
            words = [["0" if word.isdecimal() else word.lower() for word in page.words[:MAX_WORDS]] for page in pages]
            vectors = self._vectors(
                sorted({"0", *(word for own in words for word in own if word[0].isalpha())}), embedder
            )
            zeros = np.zeros_like(vectors["0"])
            for page, own in zip(pages, words, strict=True):
                page.word_vectors = [vectors.get(word, zeros) for word in own] + [zeros] * (len(page) - len(own))

    def _vectors(self, words: list[str], embedder: Embedder) -> dict[str, Vectors]:
        with _keeping:
            vectors = {word: self._kept[word] for word in words if word in self._kept}
        if new := [word for word in words if word not in vectors]:
            made = {word: row * np.float32(WORD_SCALE) for word, row in zip(new, embedder.embed(new), strict=True)}
            with _keeping:
                self._kept.update(made)
            vectors |= made
        return vectors
