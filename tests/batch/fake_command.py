"""`reame batch` over the fake backend. As a program, it prints its peak memory in KiB to stdout.

python -m tests.batch.fake_command batch MODEL INPUT -o OUTPUT
"""

import re
import sys
from collections import deque
from contextlib import contextmanager
from pathlib import Path

from reame.cli import batch, batch_stdin, main
from tests.fake_embedder import FakeEmbedder
from tests.fake_reader import FakeReader
from tests.fakes import FakeBackend, last_user_message, replying
from tests.harness import fake_service


def echo(prompt):
    """In a label job, the text's first word."""
    question = last_user_message(prompt)
    return question[7:].split()[0].strip('"') if "Label the text with" in prompt else question


def opener(answer=echo, prepare=lambda service: None):
    """What stands in for `open_service`. The model says its question back, unless told otherwise."""

    @contextmanager
    def open_service(config, users, lazy=False):
        backend = FakeBackend(replying(answer))
        backend.batches = deque(maxlen=1)
        with fake_service(backend, config, lazy=lazy) as service:
            service.embedder, service.reader = FakeEmbedder(), FakeReader()
            prepare(service)
            yield service

    return open_service


if __name__ == "__main__":
    batch.open_service = batch_stdin.open_service = opener()
    code = main()
    # getrusage would count the parent's memory at the fork too.
    if (status := Path("/proc/self/status")).exists():
        print(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1])
    sys.exit(code)
