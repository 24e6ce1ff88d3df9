"""Parse documents in a process of their own, so that a file which crashes or hangs a library fails alone."""

import atexit
import os
import re
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

import msgspec

from reame.documents import limits
from reame.documents.document import Page
from reame.documents.formats import kinds
from reame.documents.formats.source import Source
from reame.errors import InvalidRequest

# Then it exits, and the model has its memory.
IDLE_SECONDS = 3

# The parent's import path, so that both run the same code.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\xad\ud800-\udfff\ufeff\ufffe\uffff]")
_SPACES = str.maketrans("\f\v\xa0", "\n\n ")


class Parsed(msgspec.Struct):
    pages: list[Page] = []
    omissions: list[str] = []
    error: str = ""


class _Worker:
    def __init__(self) -> None:
        self.owner = os.getpid()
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

    def ask(self, source: Source) -> Parsed | None:
        """None if the process has ended."""
        try:
            self.connection.send_bytes(msgspec.msgpack.encode(source))
            return msgspec.msgpack.decode(self.connection.recv_bytes(), type=Parsed)
        except (EOFError, OSError):
            self.process.wait()
            return None


_lock = threading.Lock()
_worker: _Worker | None = None


def parse(source: Source) -> Parsed:
    global _worker
    with _lock:
        while True:
            if not _worker or _worker.owner != os.getpid() or _worker.process.poll() is not None:
                stop()
                _worker = _Worker()
            try:
                parsed = _worker.ask(source)
            except BaseException:
                stop()  # Or its answer would be taken for the next file's.
                raise
            if parsed and parsed.error:
                raise InvalidRequest(parsed.error)
            if parsed:
                return parsed
            if code := _worker.process.returncode:  # With 0, it went idle just as we asked.
                raise InvalidRequest(_cause_of_death(source.name, code))


def _cause_of_death(name: str, code: int) -> str:
    if code == -signal.SIGPROF:
        return f"A page of {name} took over {limits.PAGE_CPU_SECONDS} seconds to read, which is the limit."
    return f"{name} is damaged, or needs more memory than there is: its reader crashed (exit code {code})."


@atexit.register
def stop() -> None:
    global _worker
    if _worker and _worker.owner == os.getpid():
        _worker.connection.close()
        _worker.process.kill()
        _worker.process.wait()
    _worker = None


def serve(descriptor: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # The limit is lower already, or the system has none.
        resource.setrlimit(resource.RLIMIT_DATA, (limits.MEMORY_MB << 20,) * 2)
    threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()
    with Connection(descriptor) as connection, suppress(EOFError):
        while connection.poll(IDLE_SECONDS):
            source = msgspec.msgpack.decode(connection.recv_bytes(), type=Source)
            connection.send_bytes(msgspec.msgpack.encode(_answer(source)))


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(0)


def _answer(source: Source) -> Parsed:
    try:
        pages = [_UNPRINTABLE.sub("", page).translate(_SPACES) for page in kinds.pages_of(source)]
    except InvalidRequest as error:
        return Parsed(error=_UNPRINTABLE.sub("", str(error)))
    if not any(map(str.strip, pages)):
        return Parsed(error=f"No text was found in {source.name}.")
    return Parsed([Page(page) for page in pages], [_UNPRINTABLE.sub("", omission) for omission in source.omissions])
