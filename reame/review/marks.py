"""Find where each value stands in a text, so that the page can mark it."""

from typing import Any

from reame.jobs.sources import places_of
from reame.learning.items.places import cell_spans
from reame.learning.items.scoring import flat_items
from reame.schema.field import Field, Span
from reame.schema.validate import Schema, Values

MOST_MARKS = 200  # Of one field.


def places(text: str, values: Values, schema: Schema, locale: str | None) -> list[tuple[int, int, str]]:
    """The start and end of each value, with its field's name, in the order of the text."""
    found = {
        (start, end, name)
        for name, field in schema.columns.items()
        if field.kind not in ("choice", "choices")
        for start, end in _spans(field, values.get(name), text, locale)
    }
    return sorted(found, key=lambda place: (place[0], -place[1], place[2]))


def _spans(field: Field, value: Any, text: str, locale: str | None) -> list[Span]:
    """An item's cell is marked on the item's own line alone, since a quantity such as 1 may stand anywhere."""
    if field.kind != "objects":
        return places_of(value, text, locale)[:MOST_MARKS]
    items = cell_spans(flat_items(value, field), field.children, text, locale)
    return [span for item in items for spans in item.values() for span in spans]


def pieces(text: str, values: Values, schema: Schema, locale: str | None) -> list[tuple[str, str | None]]:
    """Each piece, with the field whose value it is. Offsets would not do: a browser counts characters otherwise."""
    found: list[tuple[str, str | None]] = []
    at = 0
    for start, end, name in places(text, values, schema, locale):
        if end > at:
            found += [(text[at:start], None), (text[max(at, start) : end], name)]
            at = end
    return [piece for piece in [*found, (text[at:], None)] if piece[0]]
