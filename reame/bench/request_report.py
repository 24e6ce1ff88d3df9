"""Show the times of replayed requests to a person."""

import numpy as np

from reame.bench.drawing import figure, percent, plot, table
from reame.bench.replay import RequestResults, RequestRun


def render(results: RequestResults) -> str:
    run = results.runs[0]
    picture = plot([each.first_token_seconds for each in run.requests], [each.seconds for each in run.requests])
    parts = [f"Seconds per request, from an empty cache\n{picture}", _times(run), _tokens(run), _drafts(run)]
    return "\n\n".join([*parts, _comparison(results.runs)] if results.runs[1:] else parts)


def _times(run: RequestRun) -> str:
    def line(name: str, seconds: list[float]) -> list[str]:
        return [name, *map(figure, [seconds[0], *np.percentile(seconds, [50, 95]), sum(seconds)])]

    left_out = f", and {len(run.refused)} refused" if run.refused else ""
    outside = percent(run.engine.step_seconds - run.engine.model_seconds, run.engine.step_seconds)
    times = table(
        ["SECONDS", "REQUEST 1", "MEDIAN", "95TH", "SUM"],
        line("first token", [each.first_token_seconds for each in run.requests]),
        line("whole answer", [each.seconds for each in run.requests]),
    )
    summary = f"Requests: {len(run.requests)} answered{left_out}. Kernels: {run.kernels}."
    return f"{summary}\n{times}\n{outside} of the time in {run.engine.steps} steps was spent outside the model."


def _tokens(run: RequestRun) -> str:
    total = sum(each.prompt_tokens for each in run.requests)
    reused = sum(each.reused_tokens for each in run.requests)
    replayed = sum(each.reused_tokens for each in run.requests if each.replayed)
    counts = {
        "computed": total - reused,
        "reused": reused,
        "  from disk": run.engine.tokens_from_disk,
        "  by stored answers": replayed,
    }
    lines = [[name, count, percent(count, total)] for name, count in counts.items()]
    return table(["PROMPT TOKENS", "COUNT", "SHARE"], *lines)


def _drafts(run: RequestRun) -> str:
    stats = run.engine
    lines = [
        [source, accepted, stats.drafts_rejected[source], percent(accepted, accepted + stats.drafts_rejected[source])]
        for source, accepted in stats.drafts_accepted.items()
        if accepted or stats.drafts_rejected[source]
    ]
    drafted = percent(sum(stats.drafts_accepted.values()), stats.tokens_generated)
    if not lines:
        return f"None of the {stats.tokens_generated} tokens generated was drafted."
    summary = f"Drafts gave {drafted} of the {stats.tokens_generated} tokens generated."
    return f"{table(['DRAFT SOURCE', 'ACCEPTED', 'REJECTED', 'RATE'], *lines)}\n{summary}"


def _comparison(runs: list[RequestRun]) -> str:
    totals = [sum(each.seconds for each in run.requests) for run in runs]
    lines = [
        [
            run.name,
            figure(float(np.median([each.first_token_seconds for each in run.requests]))),
            figure(total),
            f"{total / totals[0]:.2f}x",
            percent(sum(each.reused_tokens for each in run.requests), sum(each.prompt_tokens for each in run.requests)),
            sum(each.completion_tokens for each in run.requests),
        ]
        for run, total in zip(runs, totals, strict=True)
    ]
    header = ["RUN", "FIRST TOKEN", "ALL REQUESTS", "AS LONG", "REUSED", "ANSWER TOKENS"]
    return f"Seconds with features turned off, each run from an empty cache\n{table(header, *lines)}"
