"""Parse documents in processes of their own, so that a file which crashes or hangs a library fails alone."""

import atexit
import os
import re
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe

import msgspec

from reame import host
from reame.documents import limits
from reame.documents.document import Page
from reame.documents.formats import kinds
from reame.documents.formats.source import Source
from reame.errors import InvalidRequest

# Then it exits, and the model has its memory.
IDLE_SECONDS = 3
NICENESS = 5  # So that OCR does not hold up the model's steps.
MOST_OCR_THREADS = 4

# The parent's import path, so that both run the same code.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\xad\ud800-\udfff\ufeff\ufffe\uffff]")
_SPACES = str.maketrans("\f\v\xa0", "\n\n ")


class Parsed(msgspec.Struct):
    pages: list[Page] = []
    omissions: list[str] = []
    png: bytes = b""
    error: str = ""


class _Request(msgspec.Struct):
    source: Source
    picture: tuple[int, int] | None = None  # In place of the text: a page's number, and its long side in pixels.
    threads: int = 1


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            # A session of its own, since Ctrl-C is for the parent to act on.
            self.process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            )

    def ask(self, request: _Request) -> Parsed | None:
        """Send a request to the worker, and wait for its reply. None if the process has ended."""
        try:
            self.connection.send_bytes(msgspec.msgpack.encode(request))
            return msgspec.msgpack.decode(self.connection.recv_bytes(), type=Parsed)
        except (EOFError, OSError):
            self.process.wait()
            return None

    def stop(self) -> None:
        self.connection.close()
        self.process.kill()
        self.process.wait()


class _Pool:
    """Workers are started as callers need them, up to one a core, and as many as there is memory for."""

    def __init__(self) -> None:
        asked = os.environ.get("OMP_NUM_THREADS", "")
        self.cores = int(asked) if asked.isdigit() and int(asked) else host.thread_count()
        self.size = max(1, min(self.cores, host.available_memory() // (limits.MEMORY_MB << 20)))
        self._places = threading.Semaphore(self.size)
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._busy: set[_Worker] = set()

    def ask(self, request: _Request) -> Parsed:
        with self._places:
            while True:
                with self._worker() as worker:
                    request.threads = max(1, min(self.cores // max(len(self._busy), 1), MOST_OCR_THREADS))
                    parsed = worker.ask(request)
                if parsed and parsed.error:
                    raise InvalidRequest(parsed.error)
                if parsed:
                    return parsed
                if code := worker.process.returncode:  # With 0, it went idle just as we asked.
                    raise InvalidRequest(_cause_of_death(request.source.name, code))

    @contextmanager
    def _worker(self) -> Iterator[_Worker]:
        with self._lock:
            while self._idle and self._idle[-1].process.poll() is not None:
                self._idle.pop().stop()
            worker = self._idle.pop() if self._idle else _Worker()
            self._busy.add(worker)
        try:
            yield worker
        except BaseException:
            worker.stop()  # Or its answer would be taken for the next file's.
            raise
        finally:
            with self._lock:
                self._busy.remove(worker)
                self._idle.append(worker)

    def stop(self) -> None:
        with self._lock:
            for worker in self._busy:
                worker.process.kill()
            while self._idle:
                self._idle.pop().stop()


_pools: dict[int, _Pool] = {}  # By process, since a forked child must not share its parent's workers.


def _pool() -> _Pool:
    return _pools.get(os.getpid()) or _pools.setdefault(os.getpid(), _Pool())


def count() -> int:
    """How many files can be parsed at once."""
    return _pool().size


def parse(source: Source) -> Parsed:
    return _pool().ask(_Request(source))


def render(source: Source, page: int, long_side: int) -> bytes:
    return _pool().ask(_Request(source, picture=(page, long_side))).png


@atexit.register
def stop() -> None:
    if pool := _pools.get(os.getpid()):
        pool.stop()


def _cause_of_death(name: str, code: int) -> str:
    if code == -signal.SIGPROF:
        return f"A page of {name} took over {limits.PAGE_CPU_SECONDS} seconds to read, which is the limit."
    return (
        f"{name} is damaged, or needs more memory than there is, or than the limit of {limits.MEMORY_MB} MB: "
        f"its reader crashed (exit code {code})."
    )


def serve(descriptor: int) -> None:
    os.nice(NICENESS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # The limit is lower already, or the system has none.
        resource.setrlimit(resource.RLIMIT_DATA, (limits.MEMORY_MB << 20,) * 2)
    threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()
    with Connection(descriptor) as connection, suppress(EOFError):
        while connection.poll(IDLE_SECONDS):
            request = msgspec.msgpack.decode(connection.recv_bytes(), type=_Request)
            connection.send_bytes(msgspec.msgpack.encode(_answer(request)))


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(0)


def _answer(request: _Request) -> Parsed:
    source, limits.ocr_threads = request.source, request.threads
    try:
        if request.picture:
            return Parsed(png=kinds.png_of(source, *request.picture))
        pages = kinds.pages_with_boxes(source)
    except InvalidRequest as error:
        return Parsed(error=_UNPRINTABLE.sub("", str(error)))
    for page in pages:
        if not page.boxes:  # Words with boxes are printable already, and must keep their number.
            page.text = _UNPRINTABLE.sub("", page.text).translate(_SPACES)
    omissions = [_UNPRINTABLE.sub("", omission) for omission in source.omissions]
    if not any(page.text.strip() for page in pages):
        return Parsed(error=" ".join([f"No text was found in {source.name}.", *omissions[:1]]))
    return Parsed(pages, omissions)
