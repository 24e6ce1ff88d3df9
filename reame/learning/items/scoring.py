"""How many of a list's items are right."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from reame.documents.values import as_number
from reame.documents.values_phrases import skeleton
from reame.schema.field import Field

Item = Mapping[str, Any]


def flat_items(value: Any, field: Field) -> list[Item]:
    """A list field's items by the names of their fields, which are dotted where an item has objects within it."""
    items = value if isinstance(value, list) else []
    return [{child.name: child.value_in(item) for child in field.children} for item in items]


def nested_item(item: Item, field: Field) -> dict[str, Any]:
    """The inverse of `flat_items`, for one item."""
    nested: dict[str, Any] = {}
    for child in field.children:
        if child.name in item:
            within = nested
            for key in child.path[:-1]:
                within = within.setdefault(key, {})
            within[child.path[-1]] = item[child.name]
    return nested


class Tally(NamedTuple):
    right: int = 0
    found: int = 0
    true: int = 0

    @property
    def precision(self) -> float:
        return self.right / self.found if self.found else 1

    @property
    def recall(self) -> float:
        return self.right / self.true if self.true else 1

    @property
    def f1(self) -> float:
        return 2 * self.right / (self.found + self.true) if self.found + self.true else 1

    @property
    def is_perfect(self) -> bool:
        return self.right == self.found == self.true


def total(tallies: Iterable[Tally]) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))


def identifying(fields: Sequence[Field]) -> list[Field]:
    """The fields that every item must have, or all if there are none such."""
    return [field for field in fields if field.required and not field.nullable] or list(fields)


def tally(found: Sequence[Item], true: Sequence[Item], fields: Sequence[Field]) -> Tally:
    """An item is right if a true one has the same values in these fields, apart from case, spacing and punctuation."""
    keys = [Counter(key_of(item, fields) for item in items) for items in (found, true)]
    return Tally((keys[0] & keys[1]).total(), len(found), len(true))


def key_of(item: Item, fields: Sequence[Field]) -> tuple[Hashable, ...]:
    return tuple(_value_key(field, item.get(field.name)) for field in fields)


def _value_key(field: Field, value: Any) -> Hashable:
    if value is None:
        return ""
    if field.kind == "number" and (number := as_number(value)) is not None:
        return round(number, 6)
    return skeleton(str(value))
