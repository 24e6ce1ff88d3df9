"""Read a document that is longer than the context in overlapping parts, and merge the parts' answers."""

import functools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from reame.errors import InvalidRequest
from reame.jobs.answerers.record_model.forms import ModelRecord
from reame.jobs.answers import Tokens
from reame.jobs.prompt import Segments, longest_cell, with_cell
from reame.jobs.sources import leaves_of, places_of
from reame.schema import json_schema
from reame.schema.field import Field, is_empty
from reame.text.vocab import Vocab

OVERLAP = 1 / 8
FEWEST_TOKENS = 32
# Text that is cut out of a document can take a few more tokens than it did in place.
MARGIN_TOKENS = 8
# A part ends at a space, or within a run of text that has none.
_WORD = re.compile(r"\s*\S{1,24}|\s+")


class Part(NamedTuple):
    row: Segments
    overlap: str = ""  # What the part before it saw too.


def split(segments: Segments, vocab: Vocab, room_beside: Callable[[Segments], int]) -> Iterator[Part]:
    """The longest of the input's texts is cut up. The rest, such as a question, goes with every part."""
    place = longest_cell(segments)
    holding = functools.partial(with_cell, segments, place)
    document, room = segments[place], room_beside(holding("")) - MARGIN_TOKENS
    if len(vocab.tokenize(document)) <= room:
        yield Part(segments)
        return
    if room < FEWEST_TOKENS:
        raise InvalidRequest("The prompt and the answer leave no room in the context for a part of the text.", "split")
    words = _WORD.findall(document)
    tokens_in = functools.cache(lambda word: len(vocab.tokenize(word)))
    before = np.cumsum([0, *map(tokens_in, words)])  # The tokens before each word.
    start = stop = 0
    while True:
        overlap = "".join(words[start:stop])
        stop = max(start + 1, int(np.searchsorted(before, before[start] + room, "right")) - 1)
        yield Part(holding("".join(words[start:stop]).strip()), overlap)
        if stop == len(words):
            return
        start = max(start + 1, int(np.searchsorted(before, before[stop] - OVERLAP * room)))


def merge(
    parts: Sequence[Part], records: Sequence[ModelRecord], fields: Sequence[Field], schema: json_schema.JsonSchema
) -> ModelRecord:
    consensus = min((each.consensus for each in records if each.consensus is not None), default=None)
    merged = ModelRecord({}, {}, functools.reduce(Tokens.plus, (each.tokens for each in records)), consensus)
    for field in fields:
        values = [each.values[field.name] for each in records]
        if field.path or not all(isinstance(value, dict) for value in values):
            sureness = [each.probability_of(field) for each in records]
            merged.values[field.name], merged.probabilities[field.name] = _best(
                parts, values, sureness, field.schema, schema
            )
            continue
        # An object whose fields are not fixed is merged key by key.
        record = merged.values[field.name] = {}
        for key in dict.fromkeys(key for value in values for key in value):
            own, sureness = (
                [value.get(key) for value in values],
                [each.probabilities.get(key, 0.0) for each in records],
            )
            described = json_schema.properties(schema).get(key)
            record[key], merged.probabilities[key] = _best(parts, own, sureness, described, schema)
    return merged


def _best(
    parts: Sequence[Part], values: list[Any], sureness: list[float], field: Any, schema: json_schema.JsonSchema
) -> tuple[Any, float]:
    """Choose a field's value among the parts'. Most parts lack it, so an empty one never outvotes one that found it."""
    found = list(zip(values, sureness, strict=True))
    if not (filled := [pair for pair in found if not is_empty(pair[0])]):
        return min(found, key=lambda pair: (pair[0] is None, pair[1]))
    if not all(isinstance(value, list) for value, _ in filled):
        return max(filled, key=lambda pair: pair[1])
    rules = list(json_schema.alternatives(field, schema))
    items = _joined(parts, [value or [] for value in values], any(each.get("uniqueItems") for each in rules))
    most = min((each["maxItems"] for each in rules if "maxItems" in each), default=None)
    return items[:most], min(confidence for _, confidence in filled)


def _joined(parts: Sequence[Part], lists: list[list[Any]], unique: bool) -> list[Any]:
    """An item that two parts give is one item if it stands in what both saw, or nowhere, as a tag does."""
    items: list[Any] = []
    before: list[Any] = []
    for part, listed in zip(parts, lists, strict=True):
        dropped = Counter[str]()
        for item in listed:
            name, text = json.dumps(item, sort_keys=True), "".join(part.row)
            standing = [leaf for leaf in leaves_of(item) if places_of(leaf, text, None)]
            both_saw = min((len(places_of(leaf, part.overlap, None)) for leaf in standing), default=0)
            if dropped[name] < min(both_saw, before.count(item)):
                dropped[name] += 1
            elif item not in items or (standing and not unique):
                items.append(item)
        before = listed
    return items
