"""Keep a real server busy with mixed clients, kill it halfway, and check that it stays correct and level.

python -m benchmarks.soak [--minutes 20] [--model smollm2-135m]

Exits with 1 if any check fails.
"""

import argparse
import random
import re
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks.soak_client import Client, Life, exchange
from reame import host
from reame.cli.arguments import positive
from tests.real_server import Server, real_server

SAMPLE_SECONDS = 0.5
IDLE_SECONDS = 30
CELLS = 2048  # Few enough that idle sequences are dropped all the time.
# How far a figure may rise between the second and the last quarter of a process's life.
LEVEL = {"megabytes": 24, "threads": 1, "files": 8}
CLIENT_CHECKS = {
    "5xx": "no 5xx, and no error in a stream",
    "refused": "no valid request refused",
    "dropped": "no connection dropped or hung, but by the kill",
    "foreign": "no reply holds another client's code",
    "schema": "every schema answer is valid",
    "session": "every session holds its own turns",
}


class Sample(NamedTuple):
    megabytes: float  # Anonymous resident memory: mapped files come and go with the page cache.
    threads: int
    files: int
    cache_megabytes: float


class Check(NamedTuple):
    passed: bool
    what: str


@dataclass
class Record:
    """What was seen of one server process."""

    samples: list[Sample] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    log: str = ""


def sample(pid: int, cache: Path) -> Sample:
    status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
    size = 0
    with suppress(FileNotFoundError):
        for file in cache.rglob("*"):
            with suppress(FileNotFoundError):  # Saved sessions are user data, outside the budget.
                size += file.stat().st_size if file.is_file() and "sessions" not in str(file.relative_to(cache)) else 0
    files = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    return Sample(int(status["RssAnon"]) / 1024, int(status["Threads"]), files, size / 2**20)


def watch(server: Server, cache: Path, seconds: float) -> Record:
    record, deadline = Record(), time.monotonic() + seconds
    while time.monotonic() < deadline:
        if server.process.poll() is not None:
            sys.exit(f"FAILED: the server exited with {server.process.returncode}.\n{server.log.read_text()[-4000:]}")
        record.samples.append(sample(server.process.pid, cache))
        time.sleep(SAMPLE_SECONDS)
    record.metrics = metrics(server)
    return record


def port_of(server: Server) -> int:
    return int(server.url.rpartition(":")[2])


def metrics(server: Server) -> dict[str, float]:
    with exchange(port_of(server), "GET", "/metrics") as response:
        lines = re.findall(r"^reame_(.+) (\S+)$", response.read().decode(), re.MULTILINE)
    return {name: float(value) for name, value in lines}


def comes_to_rest(server: Server) -> bool:
    deadline = time.monotonic() + IDLE_SECONDS
    while time.monotonic() < deadline:
        now = metrics(server)
        if not (now["requests_in_flight"] or now["sequences_running"] or now["queue_length"]):
            return True
        time.sleep(SAMPLE_SECONDS)
    return False


def soak(args: argparse.Namespace, cache: Path) -> tuple[list[Client], list[Record], list[Check]]:
    settings = ["--set", f"cache.max_size_mb={args.cache_mb}", "--set", f"model.context_length={CELLS}"]
    half, stop, letters = args.minutes * 30, threading.Event(), random.Random(args.seed)
    codes = ["".join(letters.choices("BCDFGHJKLMNPQRSTVWXZ", k=7)) for _ in range(args.clients)]
    with ExitStack() as stack:
        first = stack.enter_context(real_server(args.model, *settings, cache=cache))
        lives = [Life(port_of(first))]
        clients = [Client(code, codes, lives) for code in codes]
        pool = stack.enter_context(ThreadPoolExecutor(len(clients)))
        stack.callback(stop.set)
        running = [pool.submit(client.run, stop) for client in clients]
        before = watch(first, cache, half)

        lives[0].killed, killed_at = True, time.monotonic()
        first.process.kill()
        first.process.wait()
        second = stack.enter_context(real_server(args.model, *settings, cache=cache, port=lives[0].port))
        lives.append(Life(port_of(second)))
        print(f"Killed with SIGKILL, and serving again {time.monotonic() - killed_at:.1f} s later.", flush=True)
        after = watch(second, cache, half)

        stop.set()
        for client in running:
            client.result()
        rested = comes_to_rest(second)
        second.process.terminate()
        code = second.process.wait(60)
        before.log, after.log = first.log.read_text(), second.log.read_text()
    ending = [Check(rested, "nothing runs once the clients have gone"), Check(code == 0, f"SIGTERM: exit code {code}")]
    return clients, [before, after], ending


def client_checks(clients: list[Client]) -> list[Check]:
    faults = [fault.args for client in clients for fault in client.faults]
    checks = []
    for name, meaning in CLIENT_CHECKS.items():
        found = [detail for kind, detail in faults if kind == name]
        checks.append(Check(not found, f"{meaning}: {len(found)} faults, first {found[0]}" if found else meaning))
    served = all(len(client.lives_served) == 2 for client in clients)
    echoes = sum(client.counts["free texts with the client's own code"] for client in clients)
    return [
        *checks,
        Check(served, "every client was served before and after the kill"),
        Check(echoes > 0, "the model repeats codes, so a leak could show"),
    ]


def process_checks(name: str, record: Record, budget: int) -> list[Check]:
    peak = max(each.cache_megabytes for each in record.samples)
    errors = re.findall(r"^Traceback|^reame: \w+ \S+ 5\d\d .*", record.log, re.MULTILINE)
    checks = [
        Check(peak <= budget, f"{name}: the cache peaked at {peak:.1f} MB of {budget}"),
        Check(not record.metrics["cache_failures_total"], f"{name}: no cache read or write failed"),
        Check(not errors, f"{name}: tracebacks and 5xx in the log: {errors[:3] or 'none'}"),
    ]
    quarter = len(record.samples) // 4
    for figure, allowed in LEVEL.items():
        values = [getattr(each, figure) for each in record.samples]
        early, late = statistics.median(values[quarter : 2 * quarter]), statistics.median(values[-quarter:])
        checks.append(
            Check(late - early <= allowed, f"{name}: {figure} {early:.0f} to {late:.0f} (may rise {allowed})")
        )
    return checks


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=positive, default=20)
    parser.add_argument("--model", default="smollm2-135m", help="a catalog name or a GGUF path")
    parser.add_argument("--clients", type=positive, default=16)
    parser.add_argument("--cache-mb", type=positive, default=48)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(f"{args.model} on {host.cpu_name()}: {args.clients} clients for {args.minutes} minutes", flush=True)
    with tempfile.TemporaryDirectory(prefix="reame-soak-") as cache:
        clients, records, ending = soak(args, Path(cache))

    counts = sum((client.counts for client in clients), Counter())
    totals = sum((Counter(record.metrics) for record in records), Counter())
    served = ("tokens_generated", "prompt_tokens_", "answers_replayed", "sequences_parked")
    for name, count in [*sorted(counts.items()), *(item for item in totals.items() if item[0].startswith(served))]:
        print(f"{count:>9.0f}  {name}")
    checks = client_checks(clients)
    for name, record in zip(("before the kill", "after the kill"), records, strict=True):
        checks += process_checks(name, record, args.cache_mb)
    checks += ending
    print("", *(f"{'ok' if check.passed else 'FAILED':<6}  {check.what}" for check in checks), sep="\n")
    return int(not all(check.passed for check in checks))


if __name__ == "__main__":
    sys.exit(main())
