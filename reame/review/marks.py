"""Cut a text into pieces, so that the page can mark each value where it stands."""

from reame.jobs.sources import places_of
from reame.schema.validate import Schema, Values

MOST_MARKS = 200  # Of one field.


def pieces(text: str, values: Values, schema: Schema, locale: str | None) -> list[tuple[str, str | None]]:
    """Each piece, with the field whose value it is. Offsets would not do: a browser counts characters otherwise."""
    places = {
        (start, end, name)
        for name, field in schema.columns.items()
        if field.kind not in ("choice", "choices")
        for start, end in places_of(values.get(name), text, locale)[:MOST_MARKS]
    }
    found: list[tuple[str, str | None]] = []
    at = 0
    for start, end, name in sorted(places, key=lambda place: (place[0], -place[1], place[2])):
        if end > at:
            found += [(text[at:start], None), (text[max(at, start) : end], name)]
            at = end
    return [piece for piece in [*found, (text[at:], None)] if piece[0]]
