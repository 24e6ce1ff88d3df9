"""Propose what the answers to the most similar earlier inputs said next.

The archive knows only the last few tokens of the answer. This source also knows the input, so it can tell which of
several continuations belongs to it.
"""

import re
import zlib
from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reame.drafting.guess import Guess, History
from reame.text.vocab import Vocab

REMEMBERED, NEIGHBOURS = 1024, 64
INPUT_TOKENS = ANSWER_TOKENS = 256
CONTEXT = 12  # The most tokens that a match counts.
FEATURE_BITS = 10
BIGRAM_WEIGHT = 0.7
WELL_ATTESTED = 4  # A match is shortened until it has been seen so often.
INTERCEPT = RIDGE = 0.3
_WORD = re.compile(rb"[a-z\x80-\xff]+|\d+")

Floats = NDArray[np.float32]


class _Answer(NamedTuple):
    scope: object
    tokens: NDArray[np.int32]  # After the prompt's last CONTEXT tokens.
    copied: NDArray[np.uint32]  # For each token, the hash of the input's word that it begins, or 0.


class AnswerMemory:
    """The latest inputs and their answers. It is not stored."""

    def __init__(self, vocab: Vocab) -> None:
        self._vocab = vocab
        self._features = np.zeros((REMEMBERED, 1 << FEATURE_BITS), np.float32)
        self._answers: list[_Answer] = []
        self._next = 0

    def add(self, history: History, length: int) -> None:
        """The answer is the history's tokens up to `length`."""
        start, words = history.prompt_length, self._input_words(history)
        answer = history.tokens[start : min(length, start + ANSWER_TOKENS)]
        tokens = np.array([*[-1] * CONTEXT, *history.tokens[:start]][-CONTEXT:] + answer, np.int32)
        pieces, copied = [*map(self._vocab.piece, answer)], np.zeros(len(tokens), np.uint32)
        ends = np.cumsum([*map(len, pieces)])
        for word in _WORD.finditer(b"".join(pieces).lower()):
            if (hashed := zlib.crc32(word[0])) in words:
                copied[CONTEXT + ends.searchsorted(word.start(), "right")] = hashed
        at, self._next = self._next, (self._next + 1) % REMEMBERED
        self._features[at] = _features_of(history)
        self._answers[at : at + 1] = [_Answer(history.scope, tokens, copied)]

    def nearest(self, history: History) -> "Similar | None":
        own = np.flatnonzero([answer.scope == history.scope for answer in self._answers])
        if not len(own):
            return None
        wanted = _features_of(history)
        used = np.flatnonzero(wanted)
        chosen = own[np.argsort(-(self._features[np.ix_(own, used)] * wanted[used]).sum(1))[:NEIGHBOURS]]
        answers = [self._answers[at] for at in chosen]
        return Similar(answers, self._features[chosen], wanted, self._input_words(history))

    def _input_words(self, history: History) -> set[int]:
        text = b"".join(map(self._vocab.piece, history.tokens[_input_of(history)]))
        return set(map(zlib.crc32, _WORD.findall(text.lower())))


def _input_of(history: History) -> slice:
    return slice(max(history.last_message, history.prompt_length - INPUT_TOKENS), history.prompt_length)


def _features_of(history: History) -> Floats:
    """Hashed tokens and pairs of tokens."""
    words = np.array([*map(ord, history.normalized[_input_of(history)])], np.uint32)
    vector = np.zeros(1 << FEATURE_BITS, np.float32)
    vector[(words[:-1] * 40503 + words[1:]) * np.uint32(2654435761) >> 32 - FEATURE_BITS] = BIGRAM_WEIGHT
    vector[words % len(vector)] = 1
    vector /= max(1.0, float(np.linalg.norm(vector)))
    return vector


def _similarities(features: Floats) -> Floats:
    """Cosines between the rows, with the features that most of them share counting for little."""
    counts = (features > 0).sum(0)
    used = np.flatnonzero(counts)
    weighted = features[:, used] * np.log((len(features) + 1) / (counts[used] + 0.5)).astype(np.float32)
    weighted /= np.linalg.norm(weighted, axis=1, keepdims=True) + 1e-9
    # Not a BLAS product, whose threads would spin against the model's.
    cosines: Floats = np.einsum("ik,jk->ij", weighted, weighted)
    return cosines


class Similar:
    """Every place in the nearest answers. Those that match the text so far vote, weighted by ridge regression."""

    def __init__(self, answers: list[_Answer], features: Floats, wanted: Floats, input_words: set[int]) -> None:
        cosines = _similarities(np.vstack([features, wanted])) + INTERCEPT
        self._between, self._to_input = cosines[:-1, :-1], cosines[-1, :-1]
        tokens = np.concatenate([answer.tokens for answer in answers])
        copied = np.concatenate([answer.copied for answer in answers])
        lengths = [len(answer.tokens) for answer in answers]
        in_answer = np.concatenate([np.arange(length) >= CONTEXT for length in lengths])
        # A word that was copied from an earlier input is no use unless this input has it too.
        places = np.flatnonzero(in_answer & np.isin(copied, [0, *input_words]))
        self._next, self._is_copy = tokens[places], copied[places] > 0
        self._owner = np.repeat(np.arange(len(answers)), lengths)[places]
        self._before = tokens[places[:, None] - np.arange(1, CONTEXT + 1)]
        self._last = self._before[:, 0].copy()

    def guesses(self, history: History) -> list[Guess]:
        tail = history.tokens[: -CONTEXT - 1 : -1]
        if not len(at := (self._last == tail[0]).nonzero()[0]):
            return []
        lengths = np.logical_and.accumulate(self._before[at, : len(tail)] == tail, axis=1).sum(1)
        order = (-lengths).argsort(kind="stable")[:NEIGHBOURS]
        level = int(max(lengths[order[:WELL_ATTESTED][-1]], min(2, lengths[order[0]])))
        order = order[lengths[order] >= level]
        at, lengths = at[order], lengths[order]
        tokens, owners = self._next[at].tolist(), self._owner[at]
        copies = dict(zip(tokens, self._is_copy[at].tolist(), strict=True))
        if len(copies) == 1:
            seen, near = min(len(at).bit_length(), 5), int(4 * self._to_input[owners[0]])
            kinds = (f"seen {seen}", f"level {level}", f"near {near}", f"copy {copies[tokens[0]]}")
            buckets = tuple(f"similar all {kind}" for kind in kinds)
            return [Guess("similar", tokens[0], 0.5 * seen + 0.15 * level - 1.5, buckets)]
        ridge = np.diag(RIDGE * lengths[0] / lengths)
        weights = np.linalg.solve(self._between[owners][:, owners] + ridge, self._to_input[owners])
        votes: Counter[int] = Counter()
        for token, weight in zip(tokens, weights.tolist(), strict=True):
            votes[token] += weight
        return [_contested(token, vote, level, copies[token]) for token, vote in votes.most_common(2)]


def _contested(token: int, vote: float, level: int, is_copy: bool) -> Guess:
    share = int(8 * min(1, max(0, vote)))
    kinds = (f"share {share}", f"share {share // 2} {min(level, 4)}", f"copy {is_copy}")
    return Guess("similar", token, 0.6 * share - 3, tuple(f"similar {kind}" for kind in kinds))
