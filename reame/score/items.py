"""Compare lists of objects item by item. An output may come without its schema, so the truth names the fields."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from reame.learning.items.scoring import Item, Tally, key_of, tally, total
from reame.schema.field import Field


def are_items(true: list[Any], given: list[Any]) -> bool:
    return bool(true or given) and all(isinstance(entry, dict) for entry in true + given)


class ItemScore:
    """An item is right if a true one has the same value in every field that the truth gives."""

    def __init__(self) -> None:
        self._by_field: dict[str, Tally] = defaultdict(Tally)

    def add(self, true: list[Any], given: list[Any]) -> tuple[frozenset[Hashable], frozenset[Hashable]]:
        """Returns the keys of the true items and of the given ones."""
        true_items, given_items = ([dict(_leaves(entry)) for entry in entries] for entries in (true, given))
        fields = []
        for name in dict.fromkeys(name for item in true_items or given_items for name in item):
            is_number = any(type(item.get(name)) in (int, float) for item in true_items + given_items)
            fields.append(field := Field(name, "number" if is_number else "text"))
            self._by_field[name] = total([self._by_field[name], tally(given_items, true_items, [field])])
        return _keys(true_items, fields), _keys(given_items, fields)

    def figures(self) -> dict[str, dict[str, float]]:
        """Each field's precision, recall and F1, as if the items had only that field."""
        return {
            name: {"precision": each.precision, "recall": each.recall, "f1": each.f1}
            for name, each in self._by_field.items()
        }


def _leaves(item: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in item.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _keys(items: Sequence[Item], fields: list[Field]) -> frozenset[Hashable]:
    """A key for each item, numbered so that one that was bought twice counts twice."""
    counts = Counter(key_of(item, fields) for item in items)
    return frozenset((key, copy) for key, count in counts.items() for copy in range(count))
