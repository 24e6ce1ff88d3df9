"""How well `--multi` finds the labels of texts that join one to three rows of a labelled file.

    python -m benchmarks.multi_label MODEL topics.csv

The file is a CSV file with `text` and `label` columns.
"""

import argparse
import csv
import random
from pathlib import Path

import reame


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("file", type=Path)
    parser.add_argument("--texts", type=int, default=100)
    parser.add_argument("--answer-with", choices=("model", "names"))
    args = parser.parse_args()
    with args.file.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    rng = random.Random(0)
    joined = [rng.sample(rows, rng.randint(1, 3)) for _ in range(args.texts)]
    texts = [". ".join(row["text"] for row in each) for each in joined]
    with reame.load(args.model, settings={"cache.max_size_mb": 0}, progress=False) as model:
        answers = model.classify(
            texts, sorted({row["label"] for row in rows}), multi=True, answer_with=args.answer_with
        )
    given = [set(each.label) for each in answers]
    truths = [{row["label"] for row in each} for each in joined]
    pairs = list(zip(given, truths, strict=True))
    right = sum(len(one & truth) for one, truth in pairs)
    print(f"Precision {right / max(1, sum(map(len, given))):.0%}, recall {right / sum(map(len, truths)):.0%}")
    print(f"The whole set is right for {sum(one == truth for one, truth in pairs)} of {len(pairs)} texts.")
    print(f"The mean confidence is {sum(each.confidence for each in answers) / len(answers):.2f}.")


if __name__ == "__main__":
    main()
