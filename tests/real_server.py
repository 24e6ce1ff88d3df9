"""The real `reame run MODEL --serve` as a subprocess on loopback."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
START_SECONDS = 1200  # A first start fetches the model and builds libllama.
STOP_SECONDS = 40


class Server(NamedTuple):
    process: subprocess.Popen
    url: str
    log: Path  # Its stdout and stderr, until the block ends.


@contextmanager
def real_server(model="smollm2-135m", *arguments, cache=None, port=0, env=None):
    """Yield a Server once it listens. It has no terminal, and without `cache` a temporary one.

    `arguments` are further flags, and `env` replaces the environment. Leaving the block sends SIGTERM.
    """
    if env is None:
        env = {name: value for name, value in os.environ.items() if name != "REAME_API_KEY"}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="reame-server-")))
        log = scratch / "server.log"
        where = ["--host", "127.0.0.1", "--port", port, "--cache-dir", cache or scratch / "cache"]
        process = subprocess.Popen(
            [sys.executable, "-m", "reame", "run", *map(str, [model, "--serve", *where, *arguments])],
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(log.open("wb")),
            stderr=subprocess.STDOUT,
            cwd=ROOT,
            env=env,
            start_new_session=True,
        )
        stack.callback(_stop, process)
        yield Server(process, _url(process, log), log)


def _url(process, log):
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if found := re.search(r"listening on (\S+)\n", log.read_text(errors="replace")):
            return found[1]
        time.sleep(0.02)
    raise RuntimeError(f"The server did not start:\n{log.read_text(errors='replace')}")


def _stop(process):
    process.terminate()
    try:
        process.wait(STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
        raise
