"""Where the cells of any list stand in a text, whether the model wrote it or a person."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from reame.documents.values import as_number
from reame.documents.values_phrases import Phrases, skeleton
from reame.learning.items.lines import Line, Token, lines_of
from reame.learning.items.scoring import Item
from reame.schema.field import Field, Span

ItemSpans = dict[str, tuple[Span, ...]]  # By the names of an item's fields.
ROW_LINES = 2  # How far an item's cells may stand from its main line.
MOST_TRIED, FIRST_WORDS = 20, 4


def cell_spans(items: Sequence[Item], fields: Sequence[Field], text: str, locale: str | None = None) -> list[ItemSpans]:
    """An item stands on the next line that has most of its values. A value that is not near it has no place."""
    lines = lines_of(text, locale)
    lines_with: dict[Hashable, list[int]] = defaultdict(list)
    for line in lines:
        for key in {_token_key(token) for token in line.tokens}:
            lines_with[key].append(line.index)
    places: list[ItemSpans] = []
    start = 0
    for item in items:
        votes: Counter[int] = Counter()
        for key in {key for field in fields for key in _value_keys(field, item.get(field.name))}:
            having = lines_with.get(key, [])
            first = bisect_left(having, start)
            votes.update(having[first : first + MOST_TRIED] + having[max(0, first - 2) : first])
        if not votes:
            places.append({})
            continue
        main = max(votes, key=lambda at: (votes[at], at >= start, -at))
        places.append(_item_spans(item, fields, text, lines, main))
        start = main + 1
    return places


def _token_key(token: Token) -> Hashable:
    if token.kind == "word":
        return skeleton(token.text)
    return token.date or abs(token.number)


def _value_keys(field: Field, value: Any) -> Iterator[Hashable]:
    if field.kind == "number" and (number := as_number(value)) is not None:
        yield abs(number)
    elif field.kind == "date" and isinstance(value, str):
        yield value
    elif isinstance(value, str):
        yield from filter(None, map(skeleton, value.split()[:FIRST_WORDS]))


def _item_spans(item: Item, fields: Sequence[Field], text: str, lines: Sequence[Line], main: int) -> ItemSpans:
    near = sorted(lines[max(0, main - ROW_LINES) : main + ROW_LINES + 1], key=lambda line: abs(line.index - main))
    start, end = min(line.start for line in near), max(line.tokens[-1].end for line in near)
    # From the right, since the amount follows a price that may equal it.
    figures = [token for line in near for token in reversed(line.tokens) if token.kind != "word"]
    spans: ItemSpans = {}
    for field in reversed(fields):
        value = item.get(field.name)
        if field.kind in ("number", "date"):
            keys = list(_value_keys(field, value))
            if token := next((token for token in figures if _token_key(token) in keys), None):
                figures.remove(token)
                spans[field.name] = (token.value_span,)
        elif isinstance(value, str) and (found := Phrases(text[start:end]).places(value)):
            first, last = min(found, key=lambda span: abs(start + span[0] - lines[main].start))
            spans[field.name] = ((start + first, start + last),)
    return spans
