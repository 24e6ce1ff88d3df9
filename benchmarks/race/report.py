"""A race's results as Markdown, and its plot. The first server is the one that the others are compared with."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from benchmarks.race.results import Result, Run
from reame.errors import ReameError

MISSING = "–"


def markdown(results: list[Result]) -> str:
    names = list(dict.fromkeys(run.name for result in results for run in result.runs))
    head = ["Model", "Job", "Clients", "Requests", f"{names[0]}, s", *(f"× {name}" for name in names[1:])]
    rows = [
        [*head, "Tokens written", "Hits", "Peak MB"],
        ["---"] * 2 + ["--:"] * (len(head) - 2) + ["---"] * 3,
        *(_row(result, names) for result in results),
    ]
    table = "\n".join(f"| {' | '.join(cell.replace('|', '&#124;') for cell in row)} |" for row in rows)
    hosts = "; ".join(dict.fromkeys(result.host for result in results))
    return f"{table}\n\nThe last three columns give {' / '.join(names)}. Host: {hosts}.\n\n{_commands(results)}"


def _row(result: Result, names: list[str]) -> list[str]:
    best = result.best_runs()
    ours = best.get(names[0])

    def of_each(figure: Callable[[Run], int]) -> str:
        return " / ".join(str(figure(best[name])) if name in best else MISSING for name in names)

    return [
        *(result.label, result.job, str(result.clients), str(result.requests)),
        f"{ours.seconds:.1f}" if ours else MISSING,
        *(f"**{best[name].seconds / ours.seconds:.2f}**" if ours and name in best else MISSING for name in names[1:]),
        of_each(lambda run: sum(reply.tokens_written for reply in run.replies)),
        of_each(lambda run: sum(reply.hit for reply in run.replies)),
        of_each(lambda run: run.peak_mb),
    ]


def _commands(results: list[Result]) -> str:
    """Which command line each figure came from."""
    jobs: dict[tuple[str, str], list[str]] = {}
    for result in results:
        for run in result.best_runs().values():
            jobs.setdefault((run.name, run.command), []).append(result.job)
    lines = (f"- {name} on {', '.join(dict.fromkeys(won))}: `{command}`" for (name, command), won in jobs.items())
    return "\n".join(lines)


def plot(result: Result, target: Path) -> str:
    """Draw each request's time, and return a sentence on the first server's."""
    import matplotlib
    from matplotlib.figure import Figure

    best = result.best_runs()
    if result.runs[0].name not in best:
        raise ReameError(f"{result.runs[0].name} did not finish {result.job}, so there is nothing to plot.")
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes = figure.add_subplot(xlabel="request number", ylabel="seconds", title=f"Time per request: {result.job}")
    for name, run in best.items():
        axes.plot(range(1, len(run.replies) + 1), [reply.seconds for reply in run.replies], label=name)
    axes.set_ylim(bottom=0)
    axes.grid(axis="y", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "race"}):
        figure.savefig(target, format="svg", metadata={"Date": None, "Creator": None})

    name = result.runs[0].name
    first, *later = (reply.seconds for reply in best[name].replies)
    sentence = f"On `{result.job}`, {name}'s first request takes {first:.2f} s"
    if count := min(10, len(later) // 2):
        early, late = fmean(later[:count]), fmean(later[-count:])
        sentence += f", the next {count} average {early:.2f} s, and the last {count} {late:.2f} s"
    return f"{sentence}."
