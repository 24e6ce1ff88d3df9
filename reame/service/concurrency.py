"""Keep the model busy with many texts at once."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from queue import SimpleQueue
from threading import Event, Thread
from typing import TypeVar

from reame.errors import BackendError, Cancelled, InvalidRequest, ReameError, Unavailable
from reame.service.events import Caller

log = logging.getLogger(__name__)

R = TypeVar("R")

# Rows are sorted in windows, which start small so that a job shows its first rows soon.
FIRST_WINDOW, LARGEST_WINDOW = 32, 4096
WINDOW_CHARACTERS = 4 << 20


@contextmanager
def cancelling(caller: Caller) -> Iterator[Caller]:
    """A caller whose requests are cancelled when the block ends."""
    ended = Event()
    try:
        yield replace(caller, abandoned=lambda: ended.is_set() or caller.abandoned())
    finally:
        ended.set()


def map_rows(
    function: Callable[[str], R], texts: Sequence[str], rows: Iterable[int], width: int
) -> Generator[list[tuple[int, R | ReameError]], None, None]:
    """Rows with their results, in groups as they finish. A row's own error is its result.

    `texts` is read on the calling thread. Closing does not wait: cancel running calls by their `Caller`.
    """
    waiting = _shared_prefixes_together(texts, iter(rows))
    # Not an executor: Ctrl-C inside its Python code can leave a lock held, and the process then never exits.
    asked: SimpleQueue[tuple[str, int] | None] = SimpleQueue()
    answered: SimpleQueue[tuple[int, Future[R]]] = SimpleQueue()

    def work() -> None:
        for text, row in iter(asked.get, None):
            outcome: Future[R] = Future()
            try:
                outcome.set_result(function(text))
            except BaseException as error:
                outcome.set_exception(error)
            answered.put((row, outcome))

    def ask(count: int) -> int:
        batch = list(islice(waiting, count))
        for each in batch:
            asked.put(each)
        return len(batch)

    try:
        running = ask(width)
        for _ in range(running):
            Thread(target=work, name="reame-row", daemon=True).start()
        while running:
            finished = [answered.get()]
            finished += [answered.get() for _ in range(answered.qsize())]
            running += ask(len(finished)) - len(finished)
            yield [(row, result_of(outcome)) for row, outcome in finished]
    finally:
        for _ in range(width):
            asked.put(None)


def in_order(
    groups: Iterable[list[tuple[int, R | ReameError]]], name: str, on_progress: Callable[[int], object] = bool
) -> list[R]:
    """Every row's result. The first failure is raised, with the row's index after the `name` of their list."""
    results = {}
    for group in groups:
        for index, result in group:
            if isinstance(result, InvalidRequest):
                raise InvalidRequest(f"{name}[{index}]: {result}", name, result.code) from result
            if isinstance(result, ReameError):
                raise result
            results[index] = result
        on_progress(len(group))
    return [results[index] for index in range(len(results))]


def _shared_prefixes_together(texts: Sequence[str], rows: Iterator[int]) -> Iterator[tuple[str, int]]:
    size = FIRST_WINDOW
    while True:
        window, characters = [], 0
        for row in islice(rows, size):
            window.append((texts[row], row))
            if (characters := characters + len(window[-1][0])) > WINDOW_CHARACTERS:
                break
        if not window:
            return
        yield from sorted(window)
        size = min(2 * size, LARGEST_WINDOW)


def result_of(future: Future[R]) -> R | ReameError:
    try:
        return future.result()
    except (Cancelled, Unavailable):
        raise  # No fault of the row's.
    except ReameError as error:
        return error
    except Exception:
        log.exception("unexpected failure")
        return BackendError("An internal error occurred. The log has the details.")
