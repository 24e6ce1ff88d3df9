"""What a shared Redis gains, and what a frozen one costs. Starts redis-server and its own nodes, on loopback.

python -m benchmarks.fleet MODEL [--rounds 3] [--only first-token | frozen]
"""

import argparse
import json
import random
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from reame import host

WORDS = "river ledger copper harbour winter signal orchard engine letter market garden stone".split()  # noqa: SIM905
DOCUMENT_TOKENS = 2000
SHARING_SECONDS = 2.0
REQUESTS = 16


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def process(*command: object) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def redis_server() -> Iterator[tuple[subprocess.Popen[bytes], str]]:
    port = free_port()
    with process("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "") as child:
        yield child, f"arca.remote=127.0.0.1:{port}"


def ask(url: str, body: dict[str, Any] | None = None) -> bytes:
    request = urllib.request.Request(url, body and json.dumps(body).encode())
    with urllib.request.urlopen(request, timeout=300) as reply:
        return bytes(reply.read())


@contextmanager
def node(model: str, *settings: str) -> Iterator[str]:
    """A server with an empty cache folder, which has answered once so that its weights are in memory."""
    port = free_port()
    url, flags = f"http://127.0.0.1:{port}", [f"--set={setting}" for setting in settings]
    command = sys.executable, "-m", "reame", "run", model, "--serve", "--host", "127.0.0.1", "--port", port
    with tempfile.TemporaryDirectory() as cache, process(*command, "--cache-dir", cache, *flags) as child:
        for _ in range(1200):
            with suppress(OSError):
                ask(f"{url}/health")
                break
            if child.poll() is not None:
                raise SystemExit(f"`reame run {model} --serve` did not start.")
            time.sleep(0.1)
        complete(url, f"Hello {port}", 4)
        yield url


def complete(url: str, prompt: str | list[int], max_tokens: int) -> tuple[float, dict[str, Any]]:
    began = time.perf_counter()
    reply = ask(f"{url}/v1/completions", {"prompt": prompt, "max_tokens": max_tokens, "temperature": 0})
    return time.perf_counter() - began, json.loads(reply)["usage"]


def text(seed: int, words: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def metric(url: str, name: str) -> float:
    lines = ask(f"{url}/metrics").decode().splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(name + " "))


def first_token(model: str, rounds: int) -> None:
    """The two nodes ask different questions, so that no stored answer helps."""
    print("| Cold | On a new node | Ratio | Tokens reused | MB fetched |\n|---|---|---|---|---|")
    for seed in range(rounds):
        with redis_server() as (_, remote), node(model, remote) as first, node(model, remote) as second:
            tokens = json.loads(ask(f"{first}/tokenize", {"prompt": text(seed, DOCUMENT_TOKENS)}))["tokens"]
            document = tokens[:DOCUMENT_TOKENS]
            cold, _ = complete(first, document + tokens[10:20], 1)
            time.sleep(SHARING_SECONDS)
            warm, usage = complete(second, document + tokens[30:40], 1)
            reused = usage["prompt_tokens_details"]["cached_tokens"]
            fetched = metric(second, "reame_arca_bytes_received_total") / 1e6
            print(f"| {cold:.2f} s | {warm:.2f} s | {cold / warm:.1f} | {reused} | {fetched:.0f} |", flush=True)


def frozen(model: str, rounds: int) -> None:
    """Both nodes get the same requests, turn about. Redis freezes just before the first, so its timeout counts."""
    print("| Lone node | Redis frozen | Ratio |\n|---|---|---|")
    for seed in range(rounds):
        with redis_server() as (redis, remote), node(model) as lone, node(model, remote) as stranded:
            seconds, tokens = dict.fromkeys((lone, stranded), 0.0), dict.fromkeys((lone, stranded), 0)
            redis.send_signal(signal.SIGSTOP)
            for number in range(REQUESTS):
                for url in (lone, stranded) if number % 2 else (stranded, lone):
                    took, usage = complete(url, text(seed * REQUESTS + number, 300), 32)
                    seconds[url] += took
                    tokens[url] += usage["total_tokens"]
            alone, beside = (tokens[url] / seconds[url] for url in (lone, stranded))
            print(f"| {alone:.0f} tokens/s | {beside:.0f} tokens/s | {beside / alone:.3f} |", flush=True)


def main() -> None:
    parts = {"first-token": first_token, "frozen": frozen}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=parts)
    args = parser.parse_args()
    print(f"{args.model} on {host.cpu_name()}, {host.thread_count()} threads")
    for name, measure in parts.items():
        if args.only in (None, name):
            print()
            measure(args.model, args.rounds)


if __name__ == "__main__":
    main()
