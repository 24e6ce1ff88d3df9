"""The real Embedder over a bag of words, so that texts which share words are near. It needs no model and no engine."""

import re
import zlib
from concurrent.futures import Future
from functools import cache
from pathlib import Path

import numpy as np

from reame.engine.embedding_steps import EmbeddingSteps
from reame.service.embeddings import Embedder, LoadedEmbedder

VOCABULARY_SIZE = 30000
DIMENSIONS = 96


@cache
def _word_vector(token):
    return np.random.default_rng(token).standard_normal(DIMENSIONS, np.float32)


def _tokenize(text):
    """Token 0 opens every text, so that an empty one has a vector too."""
    return [0, *(1 + zlib.crc32(word.encode()) % (VOCABULARY_SIZE - 1) for word in re.findall(r"\w+", text.lower()))]


class BagOfWords:
    max_texts = 64
    dimensions = DIMENSIONS

    def __init__(self, max_tokens=512):
        self.max_tokens = max_tokens
        self.texts_embedded = 0

    def run(self, texts):
        assert len(texts) <= self.max_texts
        assert sum(map(len, texts)) <= self.max_tokens
        self.texts_embedded += len(texts)
        return np.stack([np.mean([_word_vector(token) for token in tokens], axis=0) for tokens in texts])

    def close(self):
        pass


def run_at_once(function):
    future = Future()
    future.set_result(function())
    return future


class FakeEmbedder(Embedder):
    def __init__(self, max_tokens=512, identity=b"bag of words"):
        super().__init__(runtime=None, config=None)
        self.identity = identity
        self.backend = BagOfWords(max_tokens)

    def _load(self, resources):
        steps = EmbeddingSteps(self.backend, run_at_once)
        path, limit = Path("bag-of-words.gguf"), self.backend.max_tokens
        return LoadedEmbedder(path, limit, DIMENSIONS, VOCABULARY_SIZE, _tokenize, steps, limit, ([0], []))
