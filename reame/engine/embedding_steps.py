"""Packs texts into embedding steps, and runs them on the scheduler thread in turns with decode steps."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from operator import attrgetter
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
    served_at: int  # The number of the last step that took some of it, or that ran before it came.
    done: int = 0
    error: Exception | None = None

    @property
    def left(self) -> int:
        return 0 if self.error else len(self.texts) - self.done


class EmbeddingSteps:
    def __init__(self, backend: EmbeddingBackend, run_between_steps: Callable[[Callable[[], None]], Future[None]]):
        self._backend = backend
        self._run_between_steps = run_between_steps
        self._requests: list[_Request] = []
        self._steps = 0
        self._turn_ended = threading.Condition()
        self._turn_queued = False
        self._running = threading.Lock()
        self._closed = False

    def embed(self, texts: Sequence[Sequence[int]], abandoned: Callable[[], bool]) -> Vectors:
        """The backend's vector for each text. Called from any thread but the scheduler's."""
        request = _Request(texts, np.empty((len(texts), self._backend.dimensions), np.float32), self._steps)
        self._requests.append(request)
        try:
            while request.left:
                if abandoned():
                    raise Cancelled
                self._await_turn(request)
        finally:
            self._requests.remove(request)
        if request.error:
            raise request.error
        return request.vectors

    def _await_turn(self, request: _Request) -> None:
        """One turn is queued at a time, for all callers. With one each, a newcomer would wait behind them all."""
        with self._turn_ended:
            if not request.left:
                return
            if self._turn_queued:
                self._turn_ended.wait()
                return
            self._turn_queued = True
        try:
            self._run_between_steps(self._take_turn).result()
        finally:
            with self._turn_ended:
                self._turn_queued = False
                self._turn_ended.notify_all()

    def _take_turn(self) -> None:
        deadline = time.perf_counter() + TURN_SECONDS
        with self._running:
            if self._closed:
                raise Unavailable("The engine has stopped.")
            while waiting := [request for request in self._requests.copy() if request.left]:
                self._steps += 1
                # Steps alternate between shortest first and longest wait first, so a list neither blocks nor starves.
                waiting.sort(key=attrgetter("left" if self._steps % 2 else "served_at"))
                try:
                    self._step(waiting)
                except Exception as error:
                    waiting[0].error = error
                if time.perf_counter() > deadline or not all(request.left for request in waiting):
                    break

    def _step(self, requests: list[_Request]) -> None:
        """Spare rows go to the later requests, so that many of one text each share a step too."""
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
            request.served_at = self._steps if count else request.served_at
            start += count

    def close(self) -> None:
        with self._running:
            self._closed = True
            self._backend.close()
