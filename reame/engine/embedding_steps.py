"""Packs texts into embedding steps, and runs them on the scheduler thread in turns with decode steps."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from reame.errors import Cancelled, Unavailable

Vectors = NDArray[np.float32]

# More rows share the fixed cost of a step, but attention and its mask grow with their square.
STEP_TOKENS = 128
# A turn holds several steps, so that waking the caller costs little. Streams wait this long for their next token.
TURN_SECONDS = 0.025


class EmbeddingBackend(Protocol):
    max_tokens: int
    max_texts: int
    dimensions: int

    def run(self, texts: Sequence[Sequence[int]]) -> Vectors: ...

    def close(self) -> None: ...


@dataclass(eq=False)
class _Request:
    texts: Sequence[Sequence[int]]
    vectors: Vectors
    done: int = 0

    @property
    def finished(self) -> bool:
        return self.done == len(self.texts)


class EmbeddingSteps:
    def __init__(self, backend: EmbeddingBackend, run_between_steps: Callable[[Callable[[], None]], Future[None]]):
        self._backend = backend
        self._run_between_steps = run_between_steps
        self._requests: list[_Request] = []
        self._running = threading.Lock()
        self._closed = False

    def embed(self, texts: Sequence[Sequence[int]], abandoned: Callable[[], bool]) -> Vectors:
        """The backend's vector for each text. Called from any thread but the scheduler's."""
        request = _Request(texts, np.empty((len(texts), self._backend.dimensions), np.float32))
        self._requests.append(request)
        try:
            while not request.finished:
                if abandoned():
                    raise Cancelled
                self._run_between_steps(partial(self._take_turn, request)).result()
        finally:
            self._requests.remove(request)
        return request.vectors

    def _take_turn(self, request: _Request) -> None:
        deadline = time.perf_counter() + TURN_SECONDS
        with self._running:
            if self._closed:
                raise Unavailable("The engine has stopped.")
            while not request.finished:
                # Spare rows go to other callers, so that many requests of one text each share a step too.
                self._step([request, *(other for other in self._requests.copy() if other is not request)])
                if time.perf_counter() > deadline:
                    break

    def _step(self, requests: list[_Request]) -> None:
        texts: list[Sequence[int]] = []
        counts, room = [], min(STEP_TOKENS, self._backend.max_tokens)
        for request in requests:
            before = len(texts)
            for tokens in request.texts[request.done : request.done + self._backend.max_texts - before]:
                if texts and len(tokens) > room:
                    break
                texts.append(tokens)
                room -= len(tokens)
            counts.append(len(texts) - before)
        vectors, start = self._backend.run(texts), 0
        for request, count in zip(requests, counts, strict=True):
            request.vectors[request.done : request.done + count] = vectors[start : start + count]
            request.done += count
            start += count

    def close(self) -> None:
        with self._running:
            self._closed = True
            self._backend.close()
