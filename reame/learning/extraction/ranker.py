"""The one learner: a linear score for each candidate, fitted so that a softmax picks the right ones."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from reame.learning.extraction.options import Vectors

Keys = NDArray[np.uint32]  # Hashed features, each below SLOTS.
Indices = NDArray[np.intp]
Scores = NDArray[np.float32]

SLOTS = 1 << 19
NOTHING = -1  # The candidate "no value", whose score is 0.
ITERATIONS = 40
OPTIONS = 24  # How many of its best candidates a reader offers.
HOPELESS = 4  # One that scores this much less than both the best and "no value" would change nothing.


class Weights(Struct, frozen=True, dict=True):
    slots: bytes
    values: bytes
    dense: bytes

    @cached_property
    def _table(self) -> Scores:
        table = np.zeros(SLOTS, np.float32)
        table[np.frombuffer(self.slots, "<u4")] = np.frombuffer(self.values, "<f4")
        return table

    def of(self, keys: Keys) -> Scores:
        weights: Scores = self._table.take(keys)
        return weights

    def of_vectors(self, vectors: Sequence[Vectors]) -> Scores:
        """A score for each vector in each of its roles."""
        scores: Scores = np.array(vectors) @ np.frombuffer(self.dense, "<f4").reshape(len(vectors[0]), -1)
        return scores


class RankingExample:
    """One example's candidates. Each adds up some parts, so that features which they share are stored once."""

    def __init__(self, row: int, candidates: int, vectors: Sequence[Vectors]) -> None:
        self.row, self.vectors = row, vectors
        self.priors = np.zeros(candidates, np.float32)
        self.keys: list[Keys] = []
        self.widths: list[Indices] = []
        self.uses: list[tuple[Indices, Indices]] = []
        self.vector_uses: list[tuple[Indices, Indices, Indices | int]] = []
        self.questions: list[tuple[Indices, Indices]] = []
        self.parts = 0

    def add(self, keys: Keys | Sequence[Keys], candidates: Indices, parts: Indices) -> None:
        """`keys` has a row for each new part. Each of `candidates` gets the part at the same place in `parts`."""
        even = isinstance(keys, np.ndarray)
        self.keys.append(np.ravel(keys) if even else np.concatenate(keys))
        self.widths.append(np.full(len(keys), len(keys[0])) if even else np.array([len(row) for row in keys]))
        self.uses.append((candidates, parts + self.parts))
        self.parts += len(keys)

    def add_vectors(self, candidates: Indices, rows: Indices, roles: Indices | int) -> None:
        if self.vectors:
            self.vector_uses.append((candidates, rows, roles))

    def ask(self, right: Indices | list[int], wrong: Indices | list[int]) -> None:
        """Any of `right` should beat all of `wrong`. A value may stand in several places, and any may count."""
        if len(right) and len(wrong):
            self.questions.append((np.asarray(right), np.asarray(wrong)))


class Questions(NamedTuple):
    candidates: Indices  # Each question's right ones, and then its wrong ones.
    sizes: Indices  # How many are right and how many wrong, by turns.


class Problem:
    """The examples of one field as matrices, built once and fitted for each fold."""

    def __init__(self, examples: Sequence[RankingExample], penalty: float, roles: int = 0) -> None:
        from scipy.sparse import csr_array  # type: ignore[import-untyped]

        self._penalty, self._roles = penalty, roles
        self._examples = examples = [example for example in examples if example.questions]
        if not examples:
            return
        keys = np.concatenate([keys for example in examples for keys in example.keys])
        used = np.zeros(SLOTS, bool)
        used[keys] = True
        self._slots = np.flatnonzero(used)
        ends = np.concatenate([[0], *(widths for example in examples for widths in example.widths)]).cumsum()
        columns = (used.cumsum(dtype=np.int32) - 1)[keys]
        self._features = csr_array((np.ones(len(keys), np.float32), columns, ends.astype(np.int32)))
        # Pages share each word's vector, so it is multiplied once.
        vectors = {id(vector): vector for example in examples for vector in example.vectors}
        self._vectors = np.array(list(vectors.values())) if vectors else np.zeros((0, 0), np.float32)
        first_role = {identity: len(ends) - 1 + row * roles for row, identity in enumerate(vectors)}

        users, parts, self._firsts = [], [], []
        candidate, part = 0, 0
        for example in examples:
            self._firsts.append(candidate)
            own = np.array([first_role[id(vector)] for vector in example.vectors])
            users += [use[0] + candidate for use in (*example.uses, *example.vector_uses)]
            parts += [rows + part for _, rows in example.uses] + [
                own[rows] + role for _, rows, role in example.vector_uses
            ]
            candidate, part = candidate + len(example.priors), part + example.parts
        pairs = np.concatenate(users, dtype=np.int32), np.concatenate(parts, dtype=np.int32)
        shape = (candidate + 1, part + len(vectors) * roles)  # The last row stays empty, for NOTHING.
        self._uses = csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=shape)
        self._features_back, self._uses_back = self._features.T, self._uses.T
        self._priors = np.concatenate([*(example.priors for example in examples), np.zeros(1, np.float32)])

    def fit(self, rows: NDArray[np.bool_]) -> Weights:
        """Learn from the examples whose rows are marked."""
        from scipy.optimize import minimize  # type: ignore[import-untyped]

        if not any(rows[example.row] for example in self._examples):
            return Weights(b"", b"", b"")
        asked = [
            np.where(side == NOTHING, len(self._priors) - 1, side + first)
            for example, first in zip(self._examples, self._firsts, strict=True)
            if rows[example.row]
            for question in example.questions
            for side in question
        ]
        questions = Questions(np.concatenate(asked), np.array([len(side) for side in asked]))
        start = np.zeros(len(self._slots) + self._vectors.shape[1] * self._roles)
        options = {"maxiter": ITERATIONS, "maxcor": 5, "ftol": 1e-3}
        found = minimize(self._loss, start, (questions,), "L-BFGS-B", jac=True, options=options).x.astype("<f4")
        sparse, dense = np.split(found, [len(self._slots)])
        kept = np.abs(sparse) > 1e-4
        return Weights(self._slots[kept].astype("<u4").tobytes(), sparse[kept].tobytes(), dense.tobytes())

    def _loss(self, weights: NDArray[np.float64], questions: Questions) -> tuple[float, NDArray[np.float64]]:
        sparse, dense = np.split(weights.astype(np.float32), [len(self._slots)])
        by_vector = self._vectors @ dense.reshape(self._vectors.shape[1], self._roles)
        scores = self._uses @ np.concatenate([self._features @ sparse, by_vector.ravel()]) + self._priors
        scores, sizes = scores[questions.candidates], questions.sizes

        firsts = sizes.cumsum() - sizes
        most = np.maximum.reduceat(scores, firsts)
        # The floor keeps the products clear of denormal numbers, which are very slow.
        odds = np.exp(np.maximum(scores - most.repeat(sizes), -25))
        sums = np.add.reduceat(odds, firsts)
        right, wrong = (np.log(sums) + most).astype(np.float64).reshape(-1, 2).T
        losses = np.logaddexp(0, wrong - right)
        pulls = np.outer(np.maximum(-np.expm1(-losses), 1e-9), [-1, 1]).ravel() / sums
        by_candidate = np.bincount(questions.candidates, odds * pulls.repeat(sizes), len(self._priors))

        by_part, by_role = np.split(self._uses_back @ by_candidate.astype(np.float32), [self._features.shape[0]])
        by_dense = self._vectors.T @ by_role.reshape(len(self._vectors), self._roles)
        gradient = np.concatenate([self._features_back @ by_part, by_dense.ravel()]) + self._penalty * weights
        return float(losses.sum() + self._penalty / 2 * weights @ weights), gradient
