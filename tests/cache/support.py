"""Short ways to fill a cache folder and to look into it."""

import random
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

from reame.cache.archive_store import ArchiveStore
from reame.cache.blocks import BlockStore
from reame.cache.folder import CacheFolder
from reame.cache.worker import Worker
from reame.engine.request import Request
from tests.fakes import FakeBackend, plain_run
from tests.harness import fake_service, make_config, make_engine, run_all, serving

ROOT = b"fake".ljust(32)  # The identity of the harness's fake model.


def text(seed, length):
    """Different seeds begin with different tokens."""
    return [seed % 250, *random.Random(seed).choices(b"abcdefgh", k=length - 1)]


def engine_on(folder, *settings, backend=None, **options):
    config = make_config(folder, "cache.answers=false", *settings)
    return closing(make_engine(backend or FakeBackend(), config, **options))


def ask(engine, prompt, **fields):
    """How many tokens were reused. The answer must be right, whatever the cache did."""
    [outcome] = run_all(engine, Request(prompt, max_tokens=4, **fields))
    assert outcome.answer.choices[0].text == plain_run(prompt, 4)
    if engine.stores.worker:
        engine.stores.worker.flush()
    return outcome.cached_tokens


def ask_afresh(folder, prompt, *settings, **options):
    with engine_on(folder, *settings, **options) as engine:
        return ask(engine, prompt)


@contextmanager
def server_on(folder, *settings, backend=None):
    config = make_config(folder, *settings)
    with fake_service(backend or FakeBackend(), config) as service, serving(service, config) as client:
        yield client


@contextmanager
def _opened(path, megabytes, make):
    folder = CacheFolder(Path(path), megabytes << 20)
    worker = Worker(folder)
    with closing(make(folder, worker)) as store:
        try:
            yield store, worker
        finally:
            assert worker.close(60)


@contextmanager
def block_store(path, megabytes=64):
    with _opened(path, megabytes, lambda folder, worker: BlockStore(folder, worker, ROOT, 0, False)) as (store, _):
        yield store


def archive_store(path, megabytes=64, vocabulary=b"bytes"):
    """The store and its worker."""
    return _opened(path, megabytes, lambda folder, worker: ArchiveStore(folder, worker, vocabulary))


def state_of(prefix, stop, size):
    """Bytes that do not compress, and that only this prefix has."""
    return random.Random(prefix.chain.key(stop)).randbytes(size)


def visit(store, tokens, size=100_000, force=False):
    """Do as a request does, with `size` bytes a block. Gives the number of tokens that were found."""
    prefix = store.locate(tokens)
    store.note_use(prefix)
    start = prefix.length
    while start < len(tokens):
        stop = min(len(tokens), start - start % 64 + 64)
        store.offer(prefix, start, stop, state_of(prefix, stop, size), force)
        start = stop
    store.worker.flush()
    return prefix.length


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()


def block_files(folder):
    return sorted((folder / "blocks-v2").glob("*"))


def disk_usage(folder):
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*"))


def files_holding(folder, needle):
    return [path.name for path in folder.rglob("*") if path.is_file() and needle in path.read_bytes()]


def flipped(data, at, bit=0):
    return data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :]


@contextmanager
def process(code, *arguments):
    """Another process, which has this module's names and its arguments as `args`."""
    source = f"import os, signal, sys\nfrom tests.cache.support import *\nargs = sys.argv[1:]\n{code}"
    command = [sys.executable, "-c", source, *map(str, arguments)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


# For `process`: die as the Nth file is about to get its name, with half of it written.
DIE_AT_RENAME = """
renames, rename = iter(range(int(args[1]) - 1)), Path.replace
def replace(path, target):
    if next(renames, None) is None:
        os.truncate(path, path.stat().st_size // 2)
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(path, target)
Path.replace = replace
"""
