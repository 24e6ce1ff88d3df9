"""Probabilities and log-odds, for adding up evidence."""

import math

SUREST = 0.99


def log_odds(probability: float) -> float:
    """The log-odds of a probability, which counts as no surer than `SUREST`, either way."""
    probability = min(max(probability, 1 - SUREST), SUREST)
    return math.log(probability / (1 - probability))


def chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
