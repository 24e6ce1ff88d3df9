"""Keep the model busy with many texts at once."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

from reame.errors import Cancelled, ReameError, Unavailable

T = TypeVar("T")
R = TypeVar("R")


def map_unordered(
    function: Callable[[T], R], items: Iterable[T], width: int
) -> Generator[tuple[int, R | ReameError], None, None]:
    """Each item's index and result, as they finish. An item's own error is its result.

    `items` is read on the calling thread, `width` ahead. Closing does not wait: cancel running calls by their `Caller`.
    """
    numbered = enumerate(items)
    running: dict[Future[R], int] = {}
    pool = ThreadPoolExecutor(width, "reame-row")

    def top_up() -> None:
        for index, item in islice(numbered, width - len(running)):
            running[pool.submit(function, item)] = index

    try:
        top_up()
        while running:
            finished = [(running.pop(future), future) for future in wait(running, return_when=FIRST_COMPLETED).done]
            top_up()
            for index, future in finished:
                yield index, _result(future)
    finally:
        pool.shutdown(wait=False)


def _result(future: Future[R]) -> R | ReameError:
    try:
        return future.result()
    except (Cancelled, Unavailable):
        raise  # No fault of the item's.
    except ReameError as error:
        return error
