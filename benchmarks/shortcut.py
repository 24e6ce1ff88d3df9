"""The shortcut on a labelled table: who answers, agreement with the model alone, and cost against row number.

python -m benchmarks.shortcut MODEL TABLE.csv [--plot FILE.svg]

The table has the columns `text` and `label`. The model answers each row once: later runs replay its stored answers.
"""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import numpy as np

from reame import config
from reame.jobs.answers import Answer
from reame.jobs.fit import fit
from reame.jobs.service import open_service
from reame.jobs.spec import JobSpec
from reame.service.events import Caller

WINDOW = 50  # The plot averages over so many rows.


def run(model: str, cache: str, texts: list[str], spec: JobSpec) -> tuple[list[Answer], list[float]]:
    """Each text's result, and the seconds for each row in the order that they finished. Nothing learnt is kept."""
    results, seconds = {}, []
    with open_service(config.load(None, [f"model.path={model}", f"cache.directory={cache}"])) as service:
        service.learnt_jobs.store = None
        last = time.perf_counter()
        for group in fit(service, spec, Caller()).run([["", text, ""] for text in texts], Caller(), say=print):
            results.update(group)
            began, last = last, time.perf_counter()
            seconds += [(last - began) / len(group)] * len(group)
    return [results[row] for row in range(len(texts))], seconds


def plot(seconds: list[float], target: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    means = np.array(seconds[: len(seconds) // WINDOW * WINDOW]).reshape(-1, WINDOW).mean(axis=1)
    figure = Figure(figsize=(7, 2.8), layout="constrained")
    axes = figure.add_subplot(xlabel="rows answered", ylabel="ms a row", yscale="log", title="Cost with --shortcut")
    axes.step(np.arange(len(means)) * WINDOW, 1000 * means, where="post")
    axes.grid(axis="y", color="0.9")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "shortcut"}):
        figure.savefig(target, format="svg", metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("table", type=Path)
    parser.add_argument("--agreement", type=float, default=0.95)
    parser.add_argument("--cache-dir", help="keeps the model's answers (default: a temporary folder)")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the first run")
    args = parser.parse_args()
    with args.table.open(newline="", encoding="utf-8") as file:
        rows = [(row["text"], row["label"]) for row in csv.DictReader(file)]
    labels = dict.fromkeys(sorted({label for _, label in rows}), "")
    by_label = sorted(rows, key=lambda row: row[1])
    runs = {"As it comes": (rows, args.agreement), "Sorted by label": (by_label, args.agreement), "Alone": (rows, None)}
    answers = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name, (table, shortcut) in runs.items():
            texts = [text for text, _ in table]
            results, seconds = run(
                args.model, args.cache_dir or scratch, texts, JobSpec(labels=labels, shortcut=shortcut)
            )
            if not answers:
                print(f"The first run took {sum(seconds):.0f} s.", flush=True)
                if args.plot:
                    plot(seconds, args.plot)
            answers[name] = dict(zip(texts, results, strict=True))
    print("| Run | Answered by the model | Agreement with the model | Right |\n|---|--:|--:|--:|")
    for name, found in answers.items():
        marks = [
            (
                found[text].answered_by == "model",
                found[text].label == answers["Alone"][text].label,
                found[text].label == label,
            )
            for text, label in rows
        ]
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in np.mean(marks, axis=0))} |")


if __name__ == "__main__":
    main()
