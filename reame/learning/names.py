"""Label a text by its likeness to each label's name, and choose when the language model has a say too.

Every choice here follows from the labels alone, so a row's answer never depends on the other rows.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import regex

from reame.arrays import Logits
from reame.learning import calibration
from reame.learning.classifier import Classifier, Labels, Vectors, fit

Choice = Literal["names", "both", "model"]
Embed = Callable[[Sequence[str]], Vectors]

# A name's vector is the mean of these wordings, which is nearer to real texts than the bare name is.
WORDINGS = ("{}", "{}?", "This is about {}.")
LOGITS_PER_COSINE = 20

# A small model loses track of a longer list, and adds nothing to the names.
MOST_LABELS_FOR_MODEL = 20
# A few names that are this alike are opposites, such as good and bad, and the embedder cannot tell those apart.
MOST_OPPOSITES, OPPOSITES_COSINE = 3, 0.5
# The names and the model count equally at this many labels. The names count for more with more labels.
LABELS_AT_EQUAL_WEIGHT = 5
# They also count for more in a language that the model may not know, and where it must answer with a code.
FOREIGN_WEIGHT, CODES_WEIGHT = 3, 3
EXAMPLES_TO_DOUBLE_WEIGHT = 20
# The model did not overrule names that were this sure of a text so like the name, so it is not asked.
SURE_PROBABILITY, SURE_COSINE = 0.92, 0.5

# No text is like the word "other". Such a label wins when every real name is less like the text than chance allows.
CATCH_ALL = regex.compile(
    r"others?|none( of (the above|these|them))?|unknown|misc(ellaneous)?|(some|any|every)thing else|unrelated|n/a"
    r"|off.topic|out.of.scope|sonstiges?|andere[rs]?|autres?|divers|otr[oa]s?|altro|outr[oa]s?|overige?",
    regex.IGNORECASE,
)
CHANCE_COSINE_PER_LOG_LABELS, LOWEST_CHANCE_COSINE, HIGHEST_CHANCE_COSINE = 0.1, 0.1, 0.38

LISTED_FROM = 0.3  # The probability, in one sentence, that puts a label in a set.
MOST_PARTS = 12

_SENTENCE_BREAK = regex.compile(r"(?<=[.!?;])\s+|(?<=[。！？])|\n+")
_WORD = regex.compile(r"\p{L}{3}|[^\P{L}A-Za-z]")
_WORD_BREAK = regex.compile(r"_+|(?<=\p{Ll})(?=\p{Lu}\p{Ll})")


class Scored(NamedTuple):
    """One text, as the names see it."""

    logits: Logits
    cosines: Logits  # With each label's name.

    @property
    def label(self) -> int:
        return int(self.logits.argmax())

    @property
    def confidence(self) -> float:
        return calibration.of_names(self.probability(self.label), len(self.logits))

    @property
    def is_sure(self) -> bool:
        return self.probability(self.label) >= SURE_PROBABILITY and bool(self.cosines[self.label] >= SURE_COSINE)

    def probability(self, label: int) -> float:
        return float(self.probabilities[label])

    @property
    def probabilities(self) -> Logits:
        probabilities: Logits = np.exp(self.logits - np.logaddexp.reduce(self.logits))
        return probabilities


class Names(NamedTuple):
    vectors: Vectors  # One for each label.
    classifier: Classifier
    weight: float  # Of the names' logits, where the model's log-probabilities have a weight of 1.

    def taught(self, vectors: Vectors, labels: Labels) -> "Names":
        """The names, corrected by a few examples."""
        weight = self.weight * (1 + len(labels) / EXAMPLES_TO_DOUBLE_WEIGHT)
        return Names(self.vectors, fit(vectors, labels, self.vectors, self.classifier), weight)

    def score(self, vectors: Vectors) -> list[Scored]:
        return list(map(Scored, self.classifier.logits(vectors), vectors @ self.vectors.T))

    def with_model(self, scored: Scored, model_probabilities: Logits, foreign: bool = False) -> tuple[int, float]:
        """The label and the confidence that the names and the model give together.

        `foreign` is for a text in a language that the model may not know.
        """
        weight = FOREIGN_WEIGHT * self.weight if foreign else self.weight
        label = int((weight * scored.logits + np.log(model_probabilities.clip(1e-9))).argmax())
        confidence = calibration.of_both(
            float(model_probabilities[label]),
            scored.probability(label),
            float(scored.cosines[label]),
            weight / (1 + weight),
        )
        return label, confidence


def embed_names(labels: Mapping[str, str], embed: Embed) -> Names:
    """`labels` has each label's description, or an empty text."""
    phrases = [phrase_of(label, description) for label, description in labels.items()]
    worded = embed([wording.format(phrase) for phrase in phrases for wording in WORDINGS])
    vectors = worded.reshape(len(phrases), len(WORDINGS), -1).sum(axis=1)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    weights, biases = LOGITS_PER_COSINE * vectors, np.zeros(len(phrases), np.float32)
    catch_all = [bool(CATCH_ALL.fullmatch(_in_words(label))) for label in labels]
    weights[catch_all], biases[catch_all] = 0, LOGITS_PER_COSINE * _chance_cosine(len(labels))
    weight = len(labels) / LABELS_AT_EQUAL_WEIGHT
    if _are_codes(list(labels)):
        weight *= CODES_WEIGHT
    return Names(vectors, Classifier(weights, biases), weight)


def sentences_of(text: str) -> list[str]:
    """The parts that each may bring a label to a set. In a long text, several sentences make one part."""
    sentences = [part for part in _SENTENCE_BREAK.split(text) if _WORD.search(part)] or [text]
    size = math.ceil(len(sentences) / MOST_PARTS)
    return [" ".join(sentences[start : start + size]) for start in range(0, len(sentences), size)]


def label_set(sentences: Sequence[Scored]) -> tuple[list[int], float]:
    """The labels that are likely for some sentence of a text, and the confidence that this is the whole set."""
    label_count = len(sentences[0].logits)
    probabilities = np.array([scored.probabilities for scored in sentences])
    if label_count > MOST_LABELS_FOR_MODEL:
        # No model is there to say that a sentence such as a greeting has no label.
        like_a_name = [scored.cosines.max() >= _chance_cosine(label_count) for scored in sentences]
        probabilities[np.logical_not(like_a_name)] = 0
    best = probabilities.max(axis=0)
    listed = best >= LISTED_FROM
    all_right = float(np.where(listed, best, 1 - best).prod())
    return np.flatnonzero(listed).tolist(), calibration.of_label_set(all_right)


def choose(labels: Mapping[str, str], embed: Embed) -> tuple[Choice, str]:
    """Who should answer a job that has no examples to test them on, and why."""
    phrases = [phrase_of(label, description) for label, description in labels.items()]
    if _are_codes(phrases):
        return "model", "the labels are codes with no descriptions"
    if len(labels) > MOST_LABELS_FOR_MODEL:
        return "names", f"there are more than {MOST_LABELS_FOR_MODEL} labels"
    if len(labels) == 1:
        return "model", "there is only one label"
    if len(labels) <= MOST_OPPOSITES and _mean_cosine(embed(phrases)) >= OPPOSITES_COSINE:
        return "model", "the labels' names are too alike for the embedder"
    return "both", "the labels are few and differ in meaning"


def phrase_of(label: str, description: str) -> str:
    """What the embedder reads for a label. A code such as `A1` would only blur its description."""
    name = _in_words(label)
    if description and not _WORD.search(name):
        return description
    return f"{name} {description}".strip()


def _are_codes(names: Sequence[str]) -> bool:
    """Whether most of them hold no word, as with `A`, `B` and `C`."""
    return 2 * sum(bool(_WORD.search(name)) for name in names) < len(names)


def _in_words(label: str) -> str:
    """`card_lost` or `CardLost`, as a text would write it."""
    return _WORD_BREAK.sub(" ", label).strip() or label


def _chance_cosine(label_count: int) -> float:
    """How like its nearest name a text is that fits no label. That rises with the number of names."""
    cosine = CHANCE_COSINE_PER_LOG_LABELS * math.log(label_count / 2)
    return min(max(cosine, LOWEST_CHANCE_COSINE), HIGHEST_CHANCE_COSINE)


def _mean_cosine(vectors: Vectors) -> float:
    return float((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)].mean())
