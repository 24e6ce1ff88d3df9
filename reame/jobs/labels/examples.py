"""Learn a label job from the user's examples, and measure when to trust what was learnt."""

from collections import Counter
from itertools import chain
from typing import NamedTuple

import numpy as np

from reame.jobs.labels.model import LabelModel
from reame.learning import routing, stored
from reame.learning.classifier import Classifier, Labels, train
from reame.learning.routing import ALL_ROWS, MIN_EVIDENCE, NO_ROWS, Comparison
from reame.service.events import Caller


class Routing(NamedTuple):
    classifier: Classifier
    comparison: Comparison
    accuracy: float  # The classifier's, cross-validated on all the examples.

    def save(self) -> None:
        """It never changes, and was stored when it was made."""


def routing_of(model: LabelModel, caller: Caller) -> tuple[Routing | None, str]:
    """How rows are shared out, or None if the model answers them all, and what to tell the user."""
    spec = model.spec
    shown = {example.text for example in model.prompt.shown}
    # A repeated text would be in two folds at once.
    examples = {example.text: model.labels.index(example.answer) for example in spec.examples}
    forced = spec.answer_with == "classifier"
    if not forced and len(examples.keys() - shown) < MIN_EVIDENCE:
        return None, (
            f"{len(examples)} examples are too few to tell whether a classifier would do as well, "
            f"so the model answers every row. It takes {2 * MIN_EVIDENCE} or more."
        )
    name = model.name_of("classifier" if forced else "routing")

    def make() -> Routing:
        if model.store and (data := model.store.get(name)):
            return Routing(*stored.load_routing(data))
        made = _learn(model, examples, shown, forced, caller)
        if model.store:
            model.store.put(name, stored.dump_routing(*made))
        return made

    made = model.service.learnt_jobs.shared(name, make) if model.shares else make()
    counts = Counter(examples.values())
    thin = [label for place, label in enumerate(model.labels) if counts[place] < 2]
    return None if made.comparison.threshold == NO_ROWS else made, _describe(made, len(examples), thin)


def _learn(model: LabelModel, examples: dict[str, int], shown: set[str], forced: bool, caller: Caller) -> Routing:
    vectors = model.embed(examples, caller)
    fits = np.any(vectors != 0, axis=1)
    texts = [text for text, kept in zip(examples, list(fits), strict=True) if kept]
    truth = np.array([examples[text] for text in texts], np.intp)
    classifier, held_out = train(vectors[fits], truth, model.embed_names(caller))

    def ask(rows: Labels) -> Labels:
        asked = ((row, model.ask(texts[row], caller)) for row in rows.tolist())
        results = dict(chain.from_iterable(model.service.runner.run(asked)))
        return np.array([model.place_of(results[row]) for row in rows.tolist()], np.intp)

    candidates = np.flatnonzero([text not in shown for text in texts])
    comparison = Comparison(ALL_ROWS, 0, 0, 0) if forced else routing.compare(held_out, truth, candidates, ask)
    return Routing(classifier, comparison, float((held_out.labels == truth).sum() / max(1, len(truth))))


def _describe(made: Routing, examples: int, thin: list[str]) -> str:
    threshold, compared, model_right, classifier_right = made.comparison
    said = [f"a classifier got {made.accuracy:.0%} of {examples} examples right, cross-validated."]
    if compared:
        said.append(f"On {compared}, from its least sure up, it got {classifier_right} and the model {model_right}.")
    if threshold == NO_ROWS:
        return " ".join([*said, "The model answers every row."])
    if threshold == ALL_ROWS:
        said.append("The classifier answers every row that is short enough to embed.")
    else:
        said.append(f"The classifier answers from a confidence of {threshold:.2f}, and the model the rest.")
    if thin:
        said.append(f"It will seldom give these labels, which have under two examples: {', '.join(map(repr, thin))}.")
    return " ".join(said)
