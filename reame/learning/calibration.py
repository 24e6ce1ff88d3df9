"""Turn a label's probability into the chance that it is right, for a job that has no examples to measure that on.

Each formula is a line in log odds, fitted on two dozen jobs that SmolLM2-360M and MiniLM answered.
"""

import math

from reame.learning.odds import chance

SUREST_OF_SET = 0.8
# A few labels are broad, and a text often names one of them while it belongs to another.
BROAD_LIST, SUREST_OF_BROAD_NAMES, SUREST_OF_NARROW_NAMES = 6, 0.89, 0.99
# A small model is as sure of itself on a long list of labels as on a short one, and is mostly wrong.
LONG_LIST, SUREST_ON_LONG_LIST = 20, 0.7


def of_names(probability: float, label_count: int) -> float:
    surest = SUREST_OF_BROAD_NAMES if label_count <= BROAD_LIST else SUREST_OF_NARROW_NAMES
    return surest * chance(0.7 * _log_odds(probability) - 0.15)


def of_model(probability: float, label_count: int, foreign: bool = False) -> float:
    """`foreign` is for a text that is not in English, which the model may not know."""
    log_odds = 0.75 * _log_odds(probability) + 0.45 - 0.65 * math.log(max(1, label_count - 1))
    confidence = chance(log_odds)
    if label_count > LONG_LIST:
        confidence *= SUREST_ON_LONG_LIST
    return (confidence + 1 / label_count) / 2 if foreign else confidence


def of_both(by_model: float, by_names: float, cosine: float, names_share: float) -> float:
    """The confidence in a label, from the probabilities that the model and the names give it.

    The names count for more in a text that is like the name.
    """
    from_model = 1.1 * (1 - names_share) * _log_odds(by_model)
    from_names = 2.4 * names_share**2 * max(0.0, cosine) * _log_odds(by_names)
    return chance(from_model + from_names + 0.1)


def of_label_set(probability: float) -> float:
    """The confidence in a whole set of labels. It is capped, since a label is often missed or added without doubt."""
    return SUREST_OF_SET * probability


def _log_odds(probability: float) -> float:
    probability = min(max(probability, 1e-4), 1 - 1e-6)
    return math.log(probability / (1 - probability))
