"""`reame bench MODEL`: step costs, prefill speed and thread counts, beside the host's ceilings."""

import logging
from collections.abc import Sequence
from contextlib import closing

from msgspec import Struct

from reame import host
from reame.bench.features import Variant
from reame.bench.stopwatch import SECONDS_PER_FIGURE, SLOTS, Stopwatch, best_of_rounds
from reame.bench.weights import token_work
from reame.config import Config
from reame.engine import sizing
from reame.errors import InvalidRequest, ReameError
from reame.ffi import peaks
from reame.ffi.context import MAX_ROWS, Context
from reame.ffi.model import Model
from reame.models.store import resolve

log = logging.getLogger(__name__)

ROWS = (1, 2, 4, 8, 16, 32, MAX_ROWS)
CONTEXTS = (512, 2048)
MANY_ROWS = 32
NOISE = 0.05  # Another thread count must win by this much.


class Step(Struct):
    context: int
    rows: int
    seconds: float


class Prefill(Struct):
    tokens: int
    tokens_per_second: float


class ThreadTrial(Struct):
    threads: int
    one_row_seconds: float
    many_rows_seconds: float


class StepRun(Struct):
    name: str
    off: tuple[str, ...]
    kernels: str
    kv_cache_type: str
    steps: list[Step]
    prefill: list[Prefill]
    bytes_per_second: float  # Of a one-row step after the shortest context.
    multiply_adds_per_second: float  # Of the shortest prefill.
    thread_trials: list[ThreadTrial]  # Only the first run has any.


class StepResults(Struct):
    runs: list[StepRun]
    best_threads: int
    peak_bytes_per_second: float | None
    peak_multiply_adds_per_second: float | None


def measure(
    config: Config, threads: int, variants: Sequence[Variant], rows: Sequence[int], contexts: Sequence[int]
) -> StepResults:
    """Empty `rows` or `contexts` stand for the usual ones. One model is in memory at a time."""
    rows = sorted({1, *(rows or ROWS)})  # One row is what the memory ceiling is compared with.
    if rows[-1] > MAX_ROWS:
        raise InvalidRequest(f"A step has at most {MAX_ROWS} rows, not {rows[-1]}.")
    runs = [_run(variant.applied_to(config), threads, variant, rows, contexts) for variant in variants]
    log.info("measuring the host's memory and arithmetic")
    best = best_threads(runs[0].thread_trials, threads)
    try:
        return StepResults(runs, best, *peaks.measure(threads, SECONDS_PER_FIGURE))
    except ReameError as error:
        log.warning("the host's ceilings were not measured, since Reame's kernels did not compile: %s", error)
        return StepResults(runs, best, None, None)


def _run(config: Config, threads: int, variant: Variant, rows: Sequence[int], contexts: Sequence[int]) -> StepRun:
    path, memory = resolve(config.model.path or ""), host.available_memory()
    with closing(Model(path, threads=threads, use_kernels=config.model.kernels)) as model:
        longest_step = max(*rows, MANY_ROWS)
        contexts = lengths_to_try(contexts, model.trained_context - longest_step)
        needs = sizing.Appetite(
            model.weight_bytes, model.kv_values_per_token, model.state_bytes_per_sequence, model.trained_context
        )
        sizes = sizing.choose(needs, memory, contexts[-1] + longest_step, config.memory.kv_cache_type, 1, 1)
        steps, prefill, trials = [], [], []
        with closing(Context(model, cells=sizes.cells, slots=SLOTS, threads=threads, kv_type=sizes.kv_type)) as context:
            watch = Stopwatch(context, model.vocab.size)
            for length in contexts:
                log.info("%s (kernels %s): timing steps after %d tokens", variant.name, model.kernels, length)
                watch.prefill_to(length)
                prefill.append(Prefill(length, length / watch.prefill_seconds))
                times = best_of_rounds(lambda: [watch.step_seconds(count) for count in rows])
                steps += [Step(length, *figure) for figure in zip(rows, times, strict=True)]
                if length == contexts[0] and not variant.off:
                    trials = _try_threads(context, watch, threads)
        work = token_work(model)
        kv_tokens = min(contexts[0], model.window or contexts[0])
        kv_bytes = kv_tokens * model.kv_values_per_token * sizing.BYTES_PER_VALUE[sizes.kv_type]
        rates = (work.bytes_read + kv_bytes) / steps[0].seconds, work.multiply_adds * prefill[0].tokens_per_second
        return StepRun(variant.name, variant.off, model.kernels, sizes.kv_type, steps, prefill, *rates, trials)


def lengths_to_try(asked: Sequence[int], room: int) -> list[int]:
    if room < 1:
        raise InvalidRequest("This model's context is too short for such steps. Ask for fewer --rows.")
    if max(asked, default=0) > room:
        raise InvalidRequest(f"With these rows, this model has room for {room} tokens of context, not {max(asked)}.")
    return sorted({min(length, room) for length in asked or CONTEXTS})


def thread_counts(current: int, cores: int, cpus: int) -> list[int]:
    """Powers of two, and the counts where the host changes: all cores but one, all cores, all their siblings."""
    powers = (1 << exponent for exponent in range(cores.bit_length()))
    return sorted({*powers, max(1, cores - 1), cores, min(cpus, 2 * cores), current})


def _try_threads(context: Context, watch: Stopwatch, current: int) -> list[ThreadTrial]:
    counts = thread_counts(current, host.thread_count(), host.logical_cpus())
    log.info("trying thread counts %s", counts)

    def step_seconds(threads: int, rows: int) -> float:
        context.set_threads(threads)
        return watch.step_seconds(rows)

    times = best_of_rounds(lambda: [step_seconds(threads, rows) for threads in counts for rows in (1, MANY_ROWS)])
    context.set_threads(current)
    return [ThreadTrial(*trial) for trial in zip(counts, times[::2], times[1::2], strict=True)]


def best_threads(trials: Sequence[ThreadTrial], current: int) -> int:
    """By the geometric mean of the two steps, so that answering and reading count alike."""
    costs = {trial.threads: (trial.one_row_seconds * trial.many_rows_seconds) ** 0.5 for trial in trials}
    costs[current] *= 1 - NOISE
    return min(costs, key=costs.__getitem__)
