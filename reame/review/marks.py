"""Cut a text into pieces, so that the page can mark each value where it stands."""

from collections.abc import Iterator
from typing import Any

from reame.batch.answer_form import AnswerForm, Values
from reame.documents import values as in_text

MOST_MARKS = 20  # Of one value.


def pieces(text: str, values: Values, form: AnswerForm) -> list[tuple[str, str | None]]:
    """Each piece, with the field whose value it is. Offsets would not do: a browser counts characters otherwise."""
    places = {
        (start, end, name)
        for name, field in form.fields.items()
        if field.kind not in ("choice", "choices")
        for leaf, kind in _leaves(values.get(name), "date" if field.kind in ("date", "moment") else "text")
        for start, end in in_text.find(text, leaf, kind, form.locale)[:MOST_MARKS]
    }
    found: list[tuple[str, str | None]] = []
    at = 0
    for start, end, name in sorted(places, key=lambda place: (place[0], -place[1], place[2])):
        if end > at:
            found += [(text[at:start], None), (text[max(at, start) : end], name)]
            at = end
    return [piece for piece in [*found, (text[at:], None)] if piece[0]]


def _leaves(value: Any, kind: str) -> Iterator[tuple[Any, str]]:
    if isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each, kind)
    elif value not in (None, "") and not isinstance(value, bool):
        yield value, kind if isinstance(value, str) else "number"
