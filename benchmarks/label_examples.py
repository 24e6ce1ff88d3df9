"""A classifier learnt from examples: its accuracy in five folds, its cost, and texts from elsewhere.

python -m benchmarks.label_examples MODEL TABLE.csv [--examples TABLE.csv] [--strangers TABLE.csv]

The tables have the columns `text` and `label`. Without `--examples`, each fifth of the table is labelled from the rest.
Times are CPU seconds on one thread.
"""

import argparse
import time
from pathlib import Path

import numpy as np

import reame
from benchmarks.label_choice import read

FOLDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("table", type=Path)
    parser.add_argument("--examples", type=Path)
    parser.add_argument("--strangers", type=Path, help="texts that none of the labels fits")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--answer-with", choices=("model", "classifier"))
    args = parser.parse_args()
    rows = read(args.table)[: args.rows]
    folds = [([row for at, row in enumerate(rows) if at % FOLDS != fold], rows[fold::FOLDS]) for fold in range(FOLDS)]
    results, fitting, answering = [], 0.0, 0.0
    with reame.load(args.model, settings={"cache.max_size_mb": 0, "model.threads": 1}, progress=False) as model:
        for examples, tested in [(read(args.examples), rows)] if args.examples else folds:
            began = time.process_time()
            job = model.job(examples=examples, answer_with=args.answer_with)
            fitted = time.process_time()
            answers = job.run([text for text, _ in tested])
            fitting, answering = fitted - began, answering + time.process_time() - fitted
            results += [
                (each.label == label, each.confidence, each.answered_by == "model")
                for each, (_, label) in zip(answers, tested, strict=True)
            ]
            print(*job.report["notes"], flush=True)
        right, confidence, by_model = np.array(results).T
        surer, near = np.argsort(-confidence)[: len(rows) // 2], abs(confidence - 0.9) <= 0.05
        print(
            f"Right: {right.mean():.1%}, and {right[surer].mean():.1%} of the surer half. Model: {by_model.mean():.0%}."
        )
        print(f"Of the {near.sum()} rows with a confidence from 0.85 to 0.95, {right[near].sum():.0f} were right.")
        print(f"Fitting took {fitting:.1f} s, and a row {1000 * answering / len(rows):.1f} ms.")
        if args.strangers:
            sure = np.array([each.confidence for each in job.run([text for text, _ in read(args.strangers)])])
            print(f"Of {len(sure)} strangers, {(sure >= 0.9).sum()} got 0.9 or more, and {(sure >= 0.5).sum()} 0.5.")


if __name__ == "__main__":
    main()
