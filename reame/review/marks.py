"""Find where each value stands in a text, so that the page can mark it."""

from reame.jobs.sources import places_of
from reame.schema.validate import Schema, Values

MOST_MARKS = 200  # Of one field.


def places(text: str, values: Values, schema: Schema, locale: str | None) -> list[tuple[int, int, str]]:
    """The start and end of each value, with its field's name, in the order of the text."""
    found = {
        (start, end, name)
        for name, field in schema.columns.items()
        if field.kind not in ("choice", "choices")
        for start, end in places_of(values.get(name), text, locale)[:MOST_MARKS]
    }
    return sorted(found, key=lambda place: (place[0], -place[1], place[2]))


def pieces(text: str, values: Values, schema: Schema, locale: str | None) -> list[tuple[str, str | None]]:
    """Each piece, with the field whose value it is. Offsets would not do: a browser counts characters otherwise."""
    found: list[tuple[str, str | None]] = []
    at = 0
    for start, end, name in places(text, values, schema, locale):
        if end > at:
            found += [(text[at:start], None), (text[max(at, start) : end], name)]
            at = end
    return [piece for piece in [*found, (text[at:], None)] if piece[0]]
