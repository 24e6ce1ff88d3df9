"""Read many files on all cores, a little ahead of the caller, and give them back in their order."""

import itertools
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import TypeVar

from reame.documents import worker
from reame.errors import InvalidRequest

File = TypeVar("File")
Read = TypeVar("Read")

# For each worker. Files are taken in bursts, since a worker that waits for a slow caller exits, and must start again.
AHEAD = 8


def read_ahead(
    files: Iterable[File], read: Callable[[File], Read]
) -> Generator[tuple[File, Read | InvalidRequest], None, None]:
    """Each file with what `read` gave, or with why it could not be read. Once closed, it starts on no more files.

    `files` is drawn from in the caller's thread, and `read` is called from several others.
    """
    count, files = worker.count(), iter(files)
    waiting: queue.SimpleQueue[tuple[File, Future[Read]] | None] = queue.SimpleQueue()
    pending: deque[tuple[File, Future[Read]]] = deque()

    def work() -> None:
        for file, future in iter(waiting.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(read(file))
                except BaseException as error:
                    future.set_exception(error)

    # An executor's threads would keep the program from exiting until a long scan is read.
    for _ in range(count):
        threading.Thread(target=work, name="reame-read", daemon=True).start()
    try:
        while True:
            if len(pending) <= 2 * count:
                for file in itertools.islice(files, AHEAD * count - len(pending)):
                    pending.append((file, Future()))
                    waiting.put(pending[-1])
            if not pending:
                return
            file, future = pending.popleft()
            error = future.exception()
            yield file, error if isinstance(error, InvalidRequest) else future.result()
    finally:
        for _, future in pending:
            future.cancel()
        for _ in range(count):
            waiting.put(None)
