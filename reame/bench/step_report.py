"""Show step costs to a person."""

from reame.bench.drawing import figure, percent, table
from reame.bench.steps import MANY_ROWS, StepResults, StepRun


def render(results: StepResults, threads: int) -> str:
    return "\n\n".join([_steps(results.runs), _prefill(results.runs), _threads(results, threads), _ceilings(results)])


def _steps(runs: list[StepRun]) -> str:
    ours = runs[0]
    lines = [["KERNELS", "CONTEXT", *dict.fromkeys(step.rows for step in ours.steps)]]
    for context in dict.fromkeys(step.context for step in ours.steps):
        times = [[step.seconds for step in run.steps if step.context == context] for run in runs]
        for run, seconds in zip(runs, times, strict=True):
            lines.append([run.kernels, context, *(figure(1000 * each) for each in seconds)])
        for rival in times[1:]:
            lines.append(["gain", context, *(f"{b / a:.2f}x" for a, b in zip(times[0], rival, strict=True))])
    return f"Milliseconds for a step of so many rows ({ours.kv_cache_type} KV)\n{table(*lines)}"


def _prefill(runs: list[StepRun]) -> str:
    lines = [[run.kernels, *(figure(each.tokens_per_second) for each in run.prefill)] for run in runs]
    header = ["KERNELS", *(each.tokens for each in runs[0].prefill)]
    return f"Tokens a second, reading a prompt of so many tokens\n{table(header, *lines)}"


def _threads(results: StepResults, current: int) -> str:
    lines = [
        [trial.threads, figure(1000 * trial.one_row_seconds), figure(1000 * trial.many_rows_seconds)]
        for trial in results.runs[0].thread_trials
    ]
    best = results.best_threads
    advice = "which is in use" if best == current else f"not {current}. Use --set model.threads={best}"
    header = ["THREADS", "1 ROW", f"{MANY_ROWS} ROWS"]
    return f"Milliseconds for a step, by threads\n{table(header, *lines)}\nThe best thread count is {best}, {advice}."


def _ceilings(results: StepResults) -> str:
    memory, arithmetic = results.peak_bytes_per_second, results.peak_multiply_adds_per_second

    def share(rate: float, peak: float | None) -> list[str]:
        return [figure(rate / 1e9), percent(rate, peak)]

    peaks = [cell for peak in (memory, arithmetic) for cell in (figure(peak / 1e9) if peak else "not measured", "")]
    lines = [
        [run.kernels, *share(run.bytes_per_second, memory), *share(run.multiply_adds_per_second, arithmetic)]
        for run in results.runs
    ]
    header = ["", "MEMORY GB/S", "OF PEAK", "INT8 GMAC/S", "OF PEAK"]
    title = "The host's ceilings: memory bounds a step of one row, and arithmetic bounds a prompt"
    return f"{title}\n{table(header, ['peak', *peaks], *lines)}"
