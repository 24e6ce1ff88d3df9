"""Keep the model busy with many rows at once, on the caller's own thread.

A row is a generator that yields each request to the engine that it waits for. The runner resumes it when that ends.
"""

import logging
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain, islice
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from reame.engine.submission import Submission
from reame.errors import BackendError, Cancelled, InvalidRequest, ReameError, Unavailable
from reame.service.events import Result
from reame.service.reply import Reply

log = logging.getLogger(__name__)

K = TypeVar("K")
R = TypeVar("R")
Steps = Generator[Submission, None, R]
Finished = list[tuple[K, R | ReameError]]

# Rows are sorted in windows, which start small so that a job shows its first rows soon.
FIRST_WINDOW, LARGEST_WINDOW = 32, 4096
WINDOW_CHARACTERS = 4 << 20
WINDOW_SECONDS = 1.0  # Rows that come slowly, as scans do, are answered while the next are read.
LARGEST_GROUP = 512
# A signal may reach any thread, and the main one acts on it only when it wakes.
WAKE_SECONDS = 0.2


class Runner:
    def __init__(self, width: int) -> None:
        """`width` is how many requests keep the model busy. Callers share them out, and each has at least one."""
        self._width = width
        self._callers: set[object] = set()

    def run(
        self, rows: Iterable[tuple[K, Steps[R]] | None], wake: "SimpleQueue[Submission | None] | None" = None
    ) -> Generator[Finished[K, R], None, None]:
        """Rows with their results, in groups as they finish. A row's own error is its result. Closing cancels the rest.

        A stream's `rows` gives None while it has no row, and its reader puts None in `wake` when one comes.
        """
        ended, source = wake or SimpleQueue(), iter(rows)
        waiting: dict[Submission, tuple[K, Steps[R]]] = {}
        group: Finished[K, R] = []

        def advance(key: K, steps: Steps[R]) -> None:
            try:
                submission = next(steps)
            except StopIteration as finished:
                group.append((key, finished.value))
            except Exception as error:
                group.append((key, as_failure(error)))
            else:
                waiting[submission] = key, steps
                submission.when_done(partial(ended.put, submission))

        try:
            self._callers.add(ended)
            more = True
            while more or waiting:
                while (
                    more and len(waiting) < math.ceil(self._width / len(self._callers)) and len(group) < LARGEST_GROUP
                ):
                    row: Any = next(source, ...)
                    if not (more := row is not ...) or row is None:
                        break
                    advance(*row)
                if group:
                    yield group
                    group = []
                elif more or waiting:
                    with suppress(Empty):
                        ended.put(ended.get(timeout=WAKE_SECONDS))
                for _ in range(ended.qsize()):
                    if (submission := ended.get()) in waiting:
                        advance(*waiting.pop(submission))
            if group:
                yield group
        finally:
            self._callers.discard(ended)
            for _, steps in waiting.values():
                steps.close()


def result_of(reply: Reply) -> Steps[Result]:
    with closing(reply):
        yield from reply.waits()
        return reply.result()


def ready(result: R) -> Steps[R]:
    """The steps of a row that needs no model."""
    yield from ()
    return result


def finish(steps: Steps[R]) -> R:
    """Run one row alone. Reading a reply waits for it."""
    with closing(steps):
        while True:
            try:
                next(steps)
            except StopIteration as finished:
                result: R = finished.value
                return result


def as_failure(error: Exception) -> ReameError:
    if isinstance(error, Cancelled | Unavailable):
        raise error  # No fault of the row's.
    if isinstance(error, ReameError):
        return error
    log.error("unexpected failure", exc_info=error)
    return BackendError("An internal error occurred. The log has the details.")


def in_order(groups: Iterable[Finished[int, R]], name: str, keep: Callable[[ReameError], R] | None = None) -> list[R]:
    """Every row's result. Without `keep`, the first failure is raised, with its index after the `name` of the list."""
    results = {}
    for index, result in chain.from_iterable(groups):
        if keep and isinstance(result, ReameError):
            result = keep(result)
        if isinstance(result, InvalidRequest):
            raise InvalidRequest(f"{name}[{index}]: {result}", name, result.code) from result
        if isinstance(result, ReameError):
            raise result
        results[index] = result
    return [results[index] for index in range(len(results))]


def sorted_windows(
    rows: Sequence[R], wanted: Iterable[int], size_of: Callable[[R], int]
) -> Iterator[list[tuple[R, int]]]:
    """The wanted rows and their indices, with those that share a prefix together."""
    size, indices = FIRST_WINDOW, iter(wanted)
    while True:
        window: list[Any] = []
        characters, deadline = 0, time.monotonic() + WINDOW_SECONDS
        for index in islice(indices, size):
            window.append((rows[index], index))
            characters += size_of(window[-1][0])
            if characters > WINDOW_CHARACTERS or time.monotonic() > deadline:
                break
        if not window:
            return
        yield sorted(window)
        size = min(2 * size, LARGEST_WINDOW)
