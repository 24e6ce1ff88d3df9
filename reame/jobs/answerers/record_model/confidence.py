"""From the model's probability of a value to the chance that the value is right."""

import math
from collections.abc import Sequence
from typing import Any

from reame.documents import values
from reame.jobs.answerers.record_model.line_prompt import LONG_TEXT
from reame.jobs.sources import leaves_of, places_of
from reame.learning.odds import chance, log_odds
from reame.schema.field import Field, is_empty

# A slope and a shift for the log odds, since a small model is too sure of itself. They were fitted on its answers with
# no examples, which benchmarks/extraction.py collects. In a long text it overlooks much, so "no value" is less sure.
FILLED, EMPTY, EMPTY_IN_LONG_TEXT = (0.75, -0.5), (0.3, 1.2), (0.3, -1.3)
# The most for a value that is not in the text, and for one that stands in the prompt instead.
NOT_IN_TEXT, FROM_PROMPT = 0.3, 0.05
ONLY_DATE = 0.8  # The least for a text's only date, in a record's only date field.
PRIOR_WEIGHT = 1.0  # Of no further shift, against the measured answers.


def of_value(
    field: Field, value: Any, probability: float, text: str, prompt: str, locale: str | None, shift: float = 0.0
) -> float:
    """`prompt` holds the descriptions and the examples that the model was shown. `shift` is in log odds."""
    slope, usual = FILLED
    if is_empty(value):
        slope, usual = EMPTY_IN_LONG_TEXT if len(text) > LONG_TEXT else EMPTY
    confidence = chance(log_odds(probability) * slope + usual + shift)
    # A choice need not stand in the text, and nor need the parts of a value that is JSON.
    if field.kind == "choice":
        return confidence
    for leaf in leaves_of(value):
        if not places_of(leaf, text, locale):
            copied = len(str(leaf)) > 2 and places_of(leaf, prompt, locale)
            if not field.needs_json:
                confidence = min(confidence, FROM_PROMPT if copied else chance(log_odds(NOT_IN_TEXT) + shift))
            elif copied and str(leaf) not in repr(field.schema):
                confidence = min(confidence, NOT_IN_TEXT)
    return confidence


def of_only_date(value: Any, text: str, locale: str | None) -> float:
    """0 unless the value is the text's only date. The model's doubt is then about how to write it, and not which."""
    found = values.dates(text, locale)
    if {date.value for date in found} != {value}:
        return 0.0
    return ONLY_DATE * max(date.certainty for date in found)


def measured_shift(results: Sequence[tuple[float, bool]]) -> float:
    """The shift under which these confidences best foretell which answers were right."""

    def loss(shift: float) -> float:
        chances = (chance((log_odds(confidence) + shift) * (1 if right else -1)) for confidence, right in results)
        return PRIOR_WEIGHT * shift**2 / 2 - sum(map(math.log, chances))

    return min((step / 10 for step in range(-40, 41)), key=loss)
