"""Whether two values of a field are the same answer. Learning, routing and the score all judge by this."""

import unicodedata
from collections.abc import Hashable
from typing import Any

from reame.documents.values import as_number
from reame.schema.field import Field


def same(field: Field, a: Any, b: Any) -> bool:
    """Case and spacing do not count. Numbers go by value, lists as sets, and an empty value is no value."""
    return key_of(field, a) == key_of(field, b)


def agreement(field: Field, a: Any, b: Any) -> float:
    """1 for values that are the same, and 0 for others. Two lists get the F1 of their items."""
    first, second = key_of(field, a), key_of(field, b)
    if field.is_list and isinstance(first, frozenset) and isinstance(second, frozenset):
        return 2 * len(first & second) / (len(first) + len(second))
    return float(first == second)


def key_of(field: Field, value: Any) -> Hashable:
    """A key that is equal for values that are the same, and None for no value."""
    if value is None:
        return None
    if isinstance(value, list | tuple):
        return frozenset(key_of(field, entry) for entry in value) - {None} or None
    if isinstance(value, dict):
        keyed = ((name, key_of(field, each)) for name, each in value.items())
        return frozenset((name, key) for name, key in keyed if key is not None) or None
    if field.kind == "choice" and isinstance(value, str) and value in field.choices:
        # Two choices may differ in nothing but their case.
        twins = [choice for choice in field.choices if isinstance(choice, str) and _folded(choice) == _folded(value)]
        if len(twins) > 1:
            return (value,)
    is_numeric = field.kind == "number" or isinstance(value, int | float)
    if is_numeric and not isinstance(value, bool) and (number := as_number(value)) is not None:
        return number
    return _folded(str(value)) or None


def _folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())
