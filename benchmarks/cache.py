"""What the cache saves and what it costs. Each command makes its own input, in a temporary folder.

python -m benchmarks.cache restart [MODEL]    first token of a 2,000-token document, cold and after a restart
python -m benchmarks.cache overhead [MODEL]   30 unrelated prompts, with the cache on and off
python -m benchmarks.cache blocks             start-up, lookup and memory at 1,000 and 100,000 blocks
python -m benchmarks.cache archive            start-up and lookup at one and ten million tokens
"""

import argparse
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from reame import config, host
from reame.cache import ngrams
from reame.cache.archive_store import JOURNAL_TOKENS, ArchiveStore
from reame.cache.blocks import BlockStore
from reame.cache.folder import CacheFolder
from reame.cache.keys import BLOCK_TOKENS
from reame.cache.worker import Worker
from reame.drafting.archive import Archive
from reame.engine.engine import Engine
from reame.engine.request import Request
from reame.engine.runtime import running

WORDS = (
    "the a of and in to was with for river market engine winter letter garden council harbour school bridge report "
    "built carried opened measured followed repaired sold early narrow public quiet northern old several each"
)
VOCABULARY = 49152
BLOCKS_PER_PROMPT = 32


def prose(engine: Engine, seed: int, tokens: int) -> list[int]:
    words = random.Random(seed).choices(WORDS.split(), k=tokens)
    return engine.vocab.tokenize(f"{seed} " + " ".join(words))[:tokens]


@contextmanager
def engine_on(model: str, folder: Path, *settings: str) -> Iterator[Engine]:
    with running(config.load(None, [f"model.path={model}", f"cache.directory={folder}", *settings])) as runtime:
        yield runtime.engine


def seconds(action: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def drop_from_page_cache(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def restart(args: argparse.Namespace, folder: Path) -> None:
    print("| start | tokens reused | first token, s | times sooner |\n|---|---:|---:|---:|")
    cold = 0.0
    for question, start in enumerate(("cold", "restart", "restart, blocks not in the page cache")):
        if question == 2:
            drop_from_page_cache(folder)
        with engine_on(args.model, folder) as engine:
            prompt = prose(engine, 0, 2000) + prose(engine, question + 1, 16)
            outcome = engine.submit(Request(prompt, max_tokens=1)).result()
        wait = outcome.first_token_seconds
        cold = cold or wait
        print(f"| {start} | {outcome.cached_tokens} of {len(prompt)} | {wait:.3f} | {cold / wait:.1f} |", flush=True)


def overhead(args: argparse.Namespace, folder: Path) -> None:
    """Drafting is off on both sides, so that the archive's gain does not hide the cost of writing."""
    plain = "speculative.enabled=false"
    with engine_on(args.model, folder, plain) as on, engine_on(args.model, folder, plain, "cache.max_size_mb=0") as off:

        def answer(engine: Engine, seed: int) -> None:
            engine.submit(Request(prose(engine, seed, args.prompt_tokens), max_tokens=args.max_tokens)).result()
            if engine.stores.worker:  # Or its writes would fall into the other side's turn.
                engine.stores.worker.flush()

        times: dict[Engine, list[float]] = {on: [], off: []}
        for seed in range(31):
            for engine in (on, off) if seed % 2 else (off, on):
                times[engine].append(seconds(answer, engine, seed))
    with_cache, without = times[on][1:], times[off][1:]  # The first turn pages the model in.
    median = statistics.median(a / b for a, b in zip(with_cache, without, strict=True))
    written = sum(path.stat().st_size for path in folder.rglob("*"))
    print(f"30 prompts of {args.prompt_tokens} tokens, answers of up to {args.max_tokens}, {written >> 20} MB written")
    print(f"on {sum(with_cache):.2f} s, off {sum(without):.2f} s: {sum(with_cache) / sum(without) - 1:+.1%}")
    print(f"median pair: {median - 1:+.1%}")


def resident_mb() -> float:
    """Memory of the process's own, without mapped files."""
    fields = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines() if "Rss" in line)
    return int(fields["RssAnon"].split()[0]) / 1024


def numbered_prompt(number: int) -> list[int]:
    return [number, *np.random.default_rng(number).integers(VOCABULARY, size=BLOCKS_PER_PROMPT * BLOCK_TOKENS - 1)]


def open_blocks(folder: Path) -> BlockStore:
    cache = CacheFolder(folder, 1 << 40)
    return BlockStore(cache, Worker(cache), bytes(32), window=0, checkpoints=False)


def measure_blocks(folder: Path, prompts: int) -> str:
    asked = [numbered_prompt(number) for number in random.Random(0).choices(range(prompts), k=200)]
    before, began = resident_mb(), time.perf_counter()
    store = open_blocks(folder)
    store.worker.flush()
    assert store.locate(asked[0]).length == len(asked[0])
    start_up = time.perf_counter() - began
    lookup = statistics.median(seconds(store.locate, prompt) for prompt in asked)
    return f"{1000 * start_up:.1f} | {1000 * lookup:.2f} | {resident_mb() - before:.1f}"


def blocks(args: argparse.Namespace, folder: Path) -> None:
    """Real files and index rows. Each holds a few bytes for its state, which a lookup never reads."""
    print("| blocks | start-up, ms | lookup of 2,048 tokens, ms | added memory, MB |\n|---:|---:|---:|---:|")
    stored = 0
    for count in (1000, 100_000):
        prompts = -(-count // BLOCKS_PER_PROMPT)
        with closing(open_blocks(folder)) as store:
            for number in range(stored, prompts):
                prefix = store.locate(numbered_prompt(number))
                for start in range(0, prefix.chain.length, BLOCK_TOKENS):
                    store.offer(prefix, start, start + BLOCK_TOKENS, b"state", force=True)
                store.worker.flush()
            store.worker.close(60)
        stored = prompts
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            print(f"| {prompts * BLOCKS_PER_PROMPT} | {fresh.apply(measure_blocks, (folder, prompts))} |", flush=True)


def archive(args: argparse.Namespace, folder: Path) -> None:
    """Zipf-distributed tokens. Half the lookups continue archived text, and half are new."""
    print("| tokens | tables | start-up, ms | median lookup, ms | 99th percentile |\n|---:|---:|---:|---:|---:|")
    rng, cache, stored = np.random.default_rng(0), CacheFolder(folder, 16 << 30), 0
    worker = Worker(cache)

    def text(tokens: int) -> list[int]:
        return (rng.zipf(1.2, tokens) % VOCABULARY).tolist()

    contexts = [text(ngrams.CONTEXT) for _ in range(2000)]
    for count in (1_000_000, 10_000_000):
        with closing(ArchiveStore(cache, worker, b"benchmark")) as store:
            while stored < count:
                answer = text(JOURNAL_TOKENS // 4)
                store.add([], answer)
                worker.flush()
                stored += len(answer)
                for at in rng.integers(len(answer) - ngrams.CONTEXT, size=20):
                    contexts[2 * rng.integers(1000)] = answer[at : at + ngrams.CONTEXT]
        began = time.perf_counter()
        with closing(ArchiveStore(cache, worker, b"benchmark")) as store:
            start_up, source = time.perf_counter() - began, Archive(store, VOCABULARY)
            times = [1000 * seconds(source.guesses, SimpleNamespace(tokens=context)) for context in contexts]
            held = sum(len(table.keys) for table in store.tables)
        median, slowest = np.percentile(times, [50, 99])
        print(f"| {held} | {len(store.tables)} | {1000 * start_up:.1f} | {median:.3f} | {slowest:.3f} |", flush=True)


def main() -> None:
    commands = {command.__name__: command for command in (restart, overhead, blocks, archive)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=commands)
    parser.add_argument("model", nargs="?", default="smollm2-360m", help="a catalog name or a GGUF path")
    parser.add_argument("--prompt-tokens", type=int, default=128, help="for overhead")
    parser.add_argument("--max-tokens", type=int, default=64, help="for overhead")
    parser.add_argument("--folder", type=Path, help="a folder on the disk to measure (default: the temporary one)")
    args = parser.parse_args()
    print(f"{args.command} on {host.cpu_name()}, {host.thread_count()} threads\n")
    with tempfile.TemporaryDirectory(dir=args.folder) as folder:
        commands[args.command](args, Path(folder))


if __name__ == "__main__":
    main()
