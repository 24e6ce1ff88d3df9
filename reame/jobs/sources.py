"""Where a record's values stand in its text."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reame.documents import values
from reame.documents.passages import page_of
from reame.jobs.prompt import Segments, cell_holding, longest_cell
from reame.learning.items.places import ItemSpans, cell_spans
from reame.learning.items.scoring import flat_items, nested_item
from reame.schema.field import WHOLE, Field, Guess, Span


def leaves_of(value: Any) -> Iterator[str | int | float]:
    """The texts and numbers within a value."""
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(each)
    elif not (value is None or value == "" or isinstance(value, bool)):
        yield value


def places_of(value: Any, text: str, locale: str | None) -> list[Span]:
    """Every mention of anything within the value, the closest spelling first."""
    found = []
    for leaf in leaves_of(value):
        if not isinstance(leaf, str):
            kind = "number"
        elif values.ISO_DATE.fullmatch(leaf):
            kind = "date"
        else:
            kind = "text"
        found += values.find(text, leaf, kind, locale)
    return found


class Sources:
    def __init__(self, row: Segments, columns: Sequence[str], locale: str | None, read: Sequence[Span] = ()) -> None:
        """Places are in the row's longest cell, unless they name a column. A mention within `read` goes first."""
        self._row = row
        self._columns = columns
        self._locale = locale
        self._read = read
        self._main = longest_cell(row)

    def of_record(self, record: Any, guesses: Mapping[str, Guess], lists: Sequence[Field] = ()) -> dict[str, Any]:
        """The sources of each of its keys. Some `guesses` know their places. `lists` are its lists of objects."""
        named = record if isinstance(record, dict) else {WHOLE: record}
        by_path = {field.path or (WHOLE,): field for field in lists}

        def of_part(path: tuple[str, ...], value: Any) -> Any:
            guess = guesses.get(".".join(path))
            if path in by_path and isinstance(value, list):
                return self._of_items(value, by_path[path], guess.item_spans if guess else ())
            if isinstance(value, dict):
                return {name: of_part((*path, name), each) for name, each in value.items()}
            return self.of(value, guess.spans if guess else ())

        return {name: of_part((name,), value) for name, value in named.items()}

    def _of_items(self, value: list[Any], field: Field, known: Sequence[ItemSpans]) -> list[dict[str, Any]]:
        """A cell that is wrapped around other cells has the place of its first line."""
        items, offset = flat_items(value, field), sum(map(len, self._row[: self._main]))
        if not known:
            known, offset = cell_spans(items, field.children, self._row[self._main], self._locale), 0
        sources = []
        for places in known:
            cells: dict[str, Any] = dict.fromkeys(child.name for child in field.children)
            for name, ((start, end), *_) in places.items():
                cells[name] = self._source(self._main, (start - offset, end - offset))
            sources.append(nested_item(cells, field))
        return sources

    def of(self, value: Any, known: Sequence[Span] = ()) -> Any:
        """Shaped like the value. `known` are its places, or its items', within the whole row."""
        if isinstance(value, dict):
            return {name: self.of(each) for name, each in value.items()}
        if isinstance(value, list):
            if len(known) == len(value):
                return [self.of(each, [span]) for each, span in zip(value, known, strict=True)]
            # An item that is listed twice stands in two places.
            return [self._nth(each, value[:at].count(each)) or self.of(each) for at, each in enumerate(value)]
        if known and (found_in := cell_holding(self._row, *known[0])):
            at, offset = found_in
            return self._source(at, (known[0][0] - offset, known[0][1] - offset))
        return self._nth(value, 0)

    def _nth(self, value: Any, number: int) -> dict[str, Any] | None:
        if isinstance(value, dict | list):
            return None
        for at in sorted(range(1, len(self._row), 2), key=lambda at: at != self._main):
            places = places_of(value, self._row[at], self._locale)
            places.sort(key=lambda place: not any(start <= place[0] < end for start, end in self._read))
            if number < len(places):
                return self._source(at, places[number])
        return None

    def _source(self, at: int, span: Span) -> dict[str, Any]:
        source = {"start": span[0], "end": span[1], "page": page_of(self._row[at], span[0])}
        return source if at == self._main else {**source, "column": self._columns[at // 2]}
