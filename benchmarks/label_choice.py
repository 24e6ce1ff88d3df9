"""Who should answer: Reame's rule beside the classifier alone and the model alone, for several numbers of examples.

python -m benchmarks.label_choice MODEL TABLE.csv [--examples TABLE.csv] [--rows 300] [--sizes 50,100]

The tables have the columns `text` and `label`. The model answers each row once, with `--examples` in its prompt. Each
draw then takes some rows as the examples, and scores the others. Its prompt is the same for all draws.
"""

import argparse
import csv
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reame import config
from reame.jobs.fit import fit
from reame.jobs.runner import in_order
from reame.jobs.service import open_service
from reame.jobs.spec import Example, JobSpec
from reame.learning.classifier import Labels, Vectors, most_likely
from reame.learning.features import train_on_best
from reame.learning.names import Names
from reame.learning.routing import ALL_ROWS, Comparison, compare, is_plainly_ahead
from reame.service.events import Caller


class Collected(NamedTuple):
    truth: Labels
    names: Names
    vectors: Vectors
    layer: Vectors | None
    answers: Labels
    confidence: np.ndarray


def read(path: Path) -> list[tuple[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def collect(args: argparse.Namespace, cache: str) -> Collected:
    table = read(args.table)
    labels, (texts, truth) = sorted({label for _, label in table}), zip(*table[: args.rows], strict=True)
    examples = tuple(Example(*row, "") for row in read(args.examples)) if args.examples else ()
    spec = JobSpec(labels=dict.fromkeys(labels, ""), examples=examples, answer_with="model")
    with open_service(config.load(None, [f"model.path={args.model}", f"cache.directory={cache}"])) as service:
        model = fit(service, spec, Caller()).router.model
        asked = service.runner.run((row, model.ask(text, Caller())) for row, text in enumerate(texts))
        answers = [each.guesses["label"] for each in in_order(asked, "rows")]
        return Collected(
            np.array([labels.index(label) for label in truth]),
            model.embed_names(Caller()),
            model.embed(texts, Caller()),
            service.middle_layer.embed(texts) if model.layer_width else None,
            np.array([labels.index(answer.value) for answer in answers]),
            np.array([answer.confidence for answer in answers]),
        )


def one_draw(found: Collected, size: int, seed: int) -> tuple[float, ...]:
    """The share that is right by the model, the classifier and the rule, and the share that the model is asked."""
    given, rest = np.split(np.random.default_rng(seed).permutation(len(found.truth)), [size])
    truth, not_shown = found.truth[given], np.arange(0, size, 2)
    layer = found.layer

    def layer_of(rows: Labels) -> Vectors | None:
        return None if layer is None else layer[given[rows]]

    names = found.names
    trained = train_on_best(found.vectors[given], truth, names.vectors, given, layer_of, names.classifier).trained
    rule = Comparison(ALL_ROWS)
    if not is_plainly_ahead((trained.held_out.labels == truth).mean(), favoured=False):
        rule = compare(trained.held_out, truth, not_shown, lambda rows: found.answers[given[rows]], len(names.vectors))
    both = found.vectors if layer is None else np.hstack([found.vectors, layer])
    logits = trained.classifier.logits(both[rest, : trained.classifier.weights.shape[1]])
    predictions, by_model = most_likely(logits), found.answers[rest]
    voted = [rule.vote(*row)[0] for row in zip(logits, by_model, found.confidence[rest], strict=True)]
    asked = predictions.confidence < rule.threshold
    by_rule = np.where(asked, voted if rule.votes else by_model, predictions.labels)
    return (*((each == found.truth[rest]).mean() for each in (by_model, predictions.labels, by_rule)), asked.mean())


def report(found: Collected, sizes: list[int], draws: int) -> None:
    print("| Examples | Model | Classifier | Reame | Beside the better, in each draw | Model asked |")
    print("|--:" * 6 + "|")
    for size in sizes:
        model, classifier, rule, asked = np.array([one_draw(found, size, seed) for seed in range(draws)]).T
        shares = " | ".join(f"{each.mean():.1%}" for each in (model, classifier, rule))
        print(
            f"| {size} | {shares} | {100 * (rule - np.maximum(model, classifier)).mean():+.1f} | {asked.mean():.0%} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("table", type=Path)
    parser.add_argument("--examples", type=Path)
    parser.add_argument("--rows", type=int, default=300)
    parser.add_argument("--sizes", default="50,100", help="numbers of examples, from 40 up")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--cache-dir", help="keeps the model's answers (default: a temporary folder)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        report(collect(args, args.cache_dir or scratch), [int(size) for size in args.sizes.split(",")], args.draws)


if __name__ == "__main__":
    main()
