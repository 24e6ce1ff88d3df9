"""Give every server the same requests, a few at a time, so that a host whose speed drifts slows all alike."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.race.results import Reply, Run
from benchmarks.race.server import Server, ServerError
from reame.errors import ReameError

# In each turn. With fewer, the end of a turn would leave several clients idle for much of it.
REQUESTS_PER_CLIENT = 4


class Request(msgspec.Struct):
    """A line in OpenAI's batch format, with the strings of which a good reply holds one."""

    body: dict[str, Any]
    url: str = "/v1/chat/completions"
    expect: list[str] = []


def read_requests(path: Path, limit: int | None, model: str | None) -> list[Request]:
    requests = []
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        try:
            requests += [msgspec.json.decode(line, type=Request)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise ReameError(f"{path}, line {number}: {error}") from error
    if not requests:
        raise ReameError(f"{path} holds no requests.")
    for request in requests:
        request.body.update({"stream": False, "model": model or request.body.get("model", "model")})
    return requests[:limit]


def race(entries: list[tuple[str, str]], requests: list[Request], clients: int, folder: Path) -> list[Run]:
    """Start each (name, command), time it and stop it. A second race in one `folder` finds the first one's state."""
    runs = [Run(name, command) for name, command in entries]
    started: list[tuple[Run, Server]] = []
    # The servers stop first, which ends any request that a client is still waiting for.
    with ThreadPoolExecutor(clients) as pool, ExitStack() as stack:
        for number, run in enumerate(runs):
            with _recording_failure(run):
                server = Server(run.command, folder / str(number))
                stack.callback(server.close)
                server.wait_until_ready()
                started.append((run, server))
        size = REQUESTS_PER_CLIENT * clients
        for turn, first in enumerate(range(0, len(requests), size)):
            # The order reverses each time, so that a steady drift cancels out.
            for run, server in started[:: -1 if turn % 2 else 1]:
                if not run.error:
                    with _recording_failure(run), server.turn():
                        began = time.perf_counter()
                        run.replies += pool.map(partial(_ask, server), requests[first : first + size])
                        run.seconds += time.perf_counter() - began
    for run, server in started:
        run.peak_mb = server.peak_mb
    return runs


@contextmanager
def _recording_failure(run: Run) -> Iterator[None]:
    try:
        yield
    except ServerError as error:
        run.error = str(error)
        print(f"race: {run.name} is out: {error}", file=sys.stderr)


def _ask(server: Server, request: Request) -> Reply:
    body = msgspec.json.encode(request.body)
    began = time.perf_counter()
    status, content = server.send(request.url, body)
    seconds = time.perf_counter() - began
    try:
        answer = msgspec.json.decode(content)
        choice, tokens = answer["choices"][0], answer["usage"]["completion_tokens"]
        text = (choice["message"]["content"] if "message" in choice else choice["text"]) or ""
    except (msgspec.DecodeError, LookupError, TypeError):
        raise ServerError(f"it answered HTTP {status}: {content[:300].decode(errors='replace')}") from None
    return Reply(seconds, text, tokens, any(each.casefold() in text.casefold() for each in request.expect))
