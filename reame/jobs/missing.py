"""No value out of nothing: a field that is to be copied from the text has no value if the text has none."""

from functools import cache

from reame.documents import values
from reame.jobs.answerer import Guesses
from reame.jobs.prompt import Segments
from reame.jobs.sources import places_of
from reame.jobs.spec import JobSpec
from reame.learning.items.scoring import Item, flat_items
from reame.learning.items.sums import list_adds_up, money_of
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
        self._lists = [field for field in fields if field.kind == "objects"]
        self._share_found = cache(self._find_in_examples)  # It is slow, and most rows do not need it.

    def without_made_up(self, row: Segments, guesses: Guesses) -> Guesses:
        kept = dict(guesses)
        for field in self._fields:
            guess = guesses[field.name]
            if self._is_made_up(field, guess, row):
                guess = guess._replace(value=None, confidence=CONFIDENCE_OF_NO_VALUE)
            kept[field.name] = guess._replace(value=None, confidence=0.0) if self._is_missing(field, guess) else guess
        for field in self._lists:
            kept[field.name] = self._without_made_up_items(field, guesses[field.name], row)
        return kept

    def error(self, guesses: Guesses) -> str | None:
        """Names the required fields that have no value."""
        names = [field.name for field in self._fields if self._is_missing(field, guesses[field.name])]
        names += [field.name for field in self._lists if guesses[field.name].value is None and not field.may_be_absent]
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

    def _without_made_up_items(self, field: Field, guess: Guess, row: Segments) -> Guess:
        if guess.adds_up is not False or guess.item_spans:
            return guess
        pairs = zip(guess.value, flat_items(guess.value, field), strict=True)
        items = [item for item, flat in pairs if not self._is_made_up_item(field, flat, row)]
        if len(items) == len(guess.value):
            return guess
        if items:
            return guess._replace(value=items, adds_up=list_adds_up(items, field, "".join(row), self._spec.locale))
        if self._needs_items(field):
            return guess._replace(value=None, confidence=0.0, adds_up=None)
        return guess._replace(value=[], adds_up=None)

    def _needs_items(self, field: Field) -> bool:
        """Whether the schema or the examples say that an empty list is no answer."""
        if any(part.get("minItems") for part in alternatives(field.schema, self._spec.schema or {})):
            return True
        always_has_items = all(field.value_in(example.answer) for example in self._spec.examples)
        return always_has_items and self._is_copied(field) and not field.may_be_absent

    def _is_made_up_item(self, field: Field, item: Item, row: Segments) -> bool:
        """Whether the text lacks the item's money, unless it names the item and has numbers to work that out from."""
        text, locale = "".join(row), self._spec.locale
        money = money_of(item, field.children)
        if not money or places_of(money, text, locale):
            return False
        words = [value for value in item.values() if isinstance(value, str)]
        has_numbers = any(values.numbers(cell, locale) for cell in row[1::2])
        return not has_numbers or bool(words and not places_of(words, text, locale))

    def _is_copied(self, field: Field) -> bool:
        return field.name in self._spec.quote or (self._share_found(field.name) or 0) >= COPIED

    def _has_upper_bound(self, field: Field) -> bool:
        """Whether the field is a number with a maximum, such as a rating, which is composed and not copied."""
        parts = alternatives(field.schema, self._spec.schema or {})
        return field.kind == "number" and any("maximum" in part or "exclusiveMaximum" in part for part in parts)

    def _find_in_examples(self, name: str) -> float | None:
        """The share of the field's values that stand in their texts. None if there are too few to tell."""
        [field] = (field for field in self._fields + self._lists if field.name == name)
        pairs = [(field.value_in(example.answer), example.text) for example in self._spec.examples[-MOST_EXAMPLES:]]
        found = [bool(places_of(value, text, self._spec.locale)) for value, text in pairs if not is_empty(value)]
        return sum(found) / len(found) if len(found) >= FEWEST_EXAMPLES else None
