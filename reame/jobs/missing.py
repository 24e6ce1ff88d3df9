"""No value out of nothing: a field that is to be copied from the text has no value if the text has none."""

from functools import cache

from reame.documents import values
from reame.jobs.answerer import Guesses
from reame.jobs.prompt import Segments
from reame.jobs.sources import places_of
from reame.jobs.spec import JobSpec
from reame.schema.field import Field, Guess, fields_of, is_empty
from reame.schema.json_schema import alternatives

FEWEST_EXAMPLES, MOST_EXAMPLES = 2, 50
# Shares of the examples' values that stand in their texts.
COPIED, COMPOSED = 0.9, 0.5
# For a field that may be empty, when a value that was made up is taken away.
CONFIDENCE_OF_NO_VALUE = 0.5


class MissingValues:
    def __init__(self, spec: JobSpec) -> None:
        self._spec = spec
        # From the schema as the user wrote it, in which a quoted field need not allow null.
        fields = fields_of(spec.schema) if spec.schema is not None else []
        self._fields = [field for field in fields if field.kind in ("text", "date", "number")]
        self._share_found = cache(self._find_in_examples)  # It is slow, and most rows do not need it.

    def without_made_up(self, row: Segments, guesses: Guesses) -> Guesses:
        kept = dict(guesses)
        for field in self._fields:
            guess = guesses[field.name]
            if self._is_made_up(field, guess, row):
                guess = guess._replace(value=None, confidence=CONFIDENCE_OF_NO_VALUE)
            kept[field.name] = guess._replace(value=None, confidence=0.0) if self._is_missing(field, guess) else guess
        return kept

    def error(self, guesses: Guesses) -> str | None:
        """Names the required fields that have no value."""
        names = [field.name for field in self._fields if self._is_missing(field, guesses[field.name])]
        return f"Required, but missing from the text: {', '.join(names)}." if names else None

    def _is_missing(self, field: Field, guess: Guess) -> bool:
        if field.may_be_absent or not is_empty(guess.value):
            return False
        # Examples may show that an empty cell is an answer.
        if any(is_empty(field.value_in(example.answer)) for example in self._spec.examples):
            return guess.value is None and field.name not in self._spec.quote
        return guess.value is None or self._is_copied(field)

    def _is_made_up(self, field: Field, guess: Guess, row: Segments) -> bool:
        text, locale = "".join(row), self._spec.locale
        if is_empty(guess.value) or guess.spans or self._has_upper_bound(field):
            return False
        if places_of(guess.value, text, locale):
            return False
        share = self._share_found(field.name)
        if share is not None and not COMPOSED <= share < COPIED:
            return share >= COPIED
        if field.kind == "date":  # The prompt may give today's date, from which another is worked out.
            return not values.dates(text, locale)
        return field.kind == "number" and not any(values.numbers(cell, locale) for cell in row[1::2])

    def _is_copied(self, field: Field) -> bool:
        return field.name in self._spec.quote or (self._share_found(field.name) or 0) >= COPIED

    def _has_upper_bound(self, field: Field) -> bool:
        """Whether the field is a number with a maximum, such as a rating, which is composed and not copied."""
        parts = alternatives(field.schema, self._spec.schema or {})
        return field.kind == "number" and any("maximum" in part or "exclusiveMaximum" in part for part in parts)

    def _find_in_examples(self, name: str) -> float | None:
        """The share of the field's values that stand in their texts. None if there are too few to tell."""
        [field] = (field for field in self._fields if field.name == name)
        pairs = [(field.value_in(example.answer), example.text) for example in self._spec.examples[-MOST_EXAMPLES:]]
        found = [bool(places_of(value, text, self._spec.locale)) for value, text in pairs if not is_empty(value)]
        return sum(found) / len(found) if len(found) >= FEWEST_EXAMPLES else None
