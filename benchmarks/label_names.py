"""A label job with few examples or none: the names, the model and Reame's choice, and what their confidence is worth.

python -m benchmarks.label_names MODEL TABLE.csv [--rows 200] [--examples 0]

The table has the columns `text` and `label`. The examples are its last rows.
"""

import argparse
from pathlib import Path

import numpy as np

import reame
from benchmarks.label_choice import read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("table", type=Path)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--examples", type=int, default=0)
    args = parser.parse_args()
    table = read(args.table)
    labels, first_example = sorted({label for _, label in table}), len(table) - args.examples
    texts, truth = zip(*table[:first_example][: args.rows], strict=True)
    print("| Answered with | Right | Right in the surer half | Right at 0.9 or more |\n|---|--:|--:|--:|")
    with reame.load(args.model, settings={"cache.max_size_mb": 0}, progress=False) as model:
        for answer_with in "names", "model", None:
            answers = model.classify(texts, labels, examples=table[first_example:], answer_with=answer_with)
            right = np.array([each.label for each in answers]) == truth
            confidence = np.array([each.confidence for each in answers])
            surer_half, sure = right[np.argsort(-confidence)[: len(right) // 2]], right[confidence >= 0.9]
            shares = f"{right.mean():.1%} | {surer_half.mean():.1%} | {sure.sum()} of {len(sure)}"
            print(f"| {answer_with or 'the default'} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
