"""Step costs on our kernels and on the stock ones, as a Markdown table.

python -m benchmarks.kernels MODEL [--rows 1 4 8] [--contexts 512 2048]
"""

import argparse
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from reame import host
from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.ffi.model import Model
from reame.models.store import resolve

# Takes rows and cached tokens, and gives milliseconds.
Stepper = Callable[[int, int], float]


def stepper(model: Model, *, longest: int, threads: int, kv_type: str = "f16", all_logits: bool = False) -> Stepper:
    """Times steps of one sequence. Ask for the longest context first: a step cuts the cache back to its own."""
    context = Context(model, cells=longest + 256, slots=1, threads=threads, kv_type=kv_type)
    # One thread's CPU time leaves out its waits for a busy host.
    clock = time.thread_time if threads == 1 else time.perf_counter
    tokens = np.random.default_rng(0).integers(model.vocab.size, size=longest + 256).tolist()
    for start in range(0, longest, context.max_rows):
        context.run(Batch.of([Run(0, start, tokens[start : min(longest, start + context.max_rows)])]))

    def step(rows: int, cached: int) -> float:
        context.truncate(0, cached)
        outputs = rows if all_logits and rows <= context.max_outputs else 1
        batch = Batch.of([Run(0, cached, tokens[cached : cached + rows], outputs)])
        started = clock()
        context.run(batch)
        return 1000 * (clock() - started)

    return step


def print_table(steppers: Mapping[str, Stepper], contexts: Sequence[int], rows: Sequence[int], repeats: int) -> None:
    """The rivals take turns and keep their best times, since a shared host only ever adds delay."""
    print("| context | kernels | " + " | ".join(map(str, rows)) + " |\n|---|---|" + "---:|" * len(rows))
    for cached in sorted(contexts, reverse=True):
        cells: dict[str, list[str]] = {name: [] for name in steppers}
        for count in rows:
            turns = [[step(count, cached) for step in steppers.values()] for _ in range(repeats if count < 64 else 3)]
            for name, times in zip(steppers, zip(*turns, strict=True), strict=True):
                best = min(times)
                cells[name].append(f"{best:.1f}" if best < 100 else f"{best:.0f}")
        for name, line in cells.items():
            print(f"| {cached} | {name} | " + " | ".join(line) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a catalog name or a GGUF path")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 2, 4, 8, 16, 32, 256])
    parser.add_argument("--contexts", type=int, nargs="+", default=[512, 2048])
    parser.add_argument("--threads", type=int, default=host.thread_count())
    parser.add_argument("--kv-type", default="f16")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--all-logits", action="store_true", help="for every row of a short step, as drafts need")
    args = parser.parse_args()
    models = [Model(resolve(args.model), threads=args.threads, use_kernels=use) for use in (False, True)]
    settings = {"threads": args.threads, "kv_type": args.kv_type, "all_logits": args.all_logits}
    steppers = {model.kernels: stepper(model, longest=max(args.contexts), **settings) for model in models}
    print(f"{args.model} on {host.cpu_name()}, {args.threads} threads: ms for a step of so many rows\n")
    print_table(steppers, args.contexts, args.rows, args.repeats)


if __name__ == "__main__":
    main()
