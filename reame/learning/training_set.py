"""The model's answers that a shortcut learns from."""

import threading
from typing import NamedTuple

import numpy as np
from blake3 import blake3
from numpy.typing import NDArray

from reame.learning.classifier import Classifier, Labels, Vectors, train

MOST_ROWS = 4000
NO_ANSWER = -1  # The label of a row that the model failed on.


class Answers(NamedTuple):
    keys: NDArray[np.uint64]  # A hash of each text.
    vectors: NDArray[np.float16]
    labels: Labels
    seen: int  # How many were ever added.


def key_of(text: str) -> int:
    return int.from_bytes(blake3(text.encode(errors="surrogatepass")).digest(8), "little")


class TrainingSet:
    """A uniform sample of the distinct texts, in bounded memory: the rows with the smallest keys are kept."""

    def __init__(self, names: Vectors, answers: Answers | None = None, layer_width: int = 0) -> None:
        self.names = names
        self._lock = threading.Lock()
        no_vectors = np.empty((0, names.shape[1] + layer_width), np.float16)
        self._none = Answers(np.empty(0, np.uint64), no_vectors, np.empty(0, np.intp), 0)
        self.answers = answers or self._none

    def __len__(self) -> int:
        return len(self.answers.keys)

    def add(self, keys: NDArray[np.uint64], vectors: Vectors, labels: Labels) -> None:
        usable = labels != NO_ANSWER
        with self._lock:
            old = self.answers
            # The new rows go first, so that a text's latest answer is kept.
            all_keys, kept = np.unique(np.concatenate([keys[usable], old.keys]), return_index=True)
            kept = kept[:MOST_ROWS]
            self.answers = Answers(
                all_keys[:MOST_ROWS],
                np.concatenate([vectors[usable].astype(np.float16), old.vectors])[kept],
                np.concatenate([labels[usable], old.labels])[kept],
                old.seen + len(labels),
            )

    def clear(self) -> None:
        with self._lock:
            self.answers = self._none._replace(seen=self.answers.seen)

    def train(self) -> Classifier:
        answers = self.answers
        return train(answers.vectors.astype(np.float32), answers.labels, self.names).classifier

    def share_taken(self, rate: float) -> float:
        """Cross-validated: the share of rows that a classifier could take, and differ on at most `rate` of all."""
        answers = self.answers
        held_out = train(answers.vectors.astype(np.float32), answers.labels, self.names).held_out
        differing = np.cumsum((held_out.labels != answers.labels)[np.argsort(-held_out.confidence)])
        return float((differing <= rate * len(differing)).mean())
