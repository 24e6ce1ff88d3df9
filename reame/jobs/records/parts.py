"""Read a document that is longer than the context in overlapping parts, and merge the parts' answers."""

import functools
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from reame.errors import InvalidRequest
from reame.jobs import schema_fields as fields
from reame.jobs.answers import Answer, Tokens
from reame.jobs.prompt import Segments
from reame.jobs.records.confidence import WHOLE
from reame.text.vocab import Vocab

OVERLAP = 1 / 8
FEWEST_TOKENS = 32
# Text that is cut out of a document can take a few more tokens than it did in place.
MARGIN_TOKENS = 8
# A part ends at a space, or within a run of text that has none.
_WORD = re.compile(r"\s*\S{1,24}|\s+")


def split(segments: Segments, vocab: Vocab, room_beside: Callable[[Segments], int]) -> Iterator[Segments]:
    """The longest of the input's texts is cut up. The rest, such as a question, goes with every part."""
    place = max(range(1, len(segments), 2), key=lambda at: len(segments[at]))

    def holding(text: str) -> Segments:
        return [*segments[:place], text, *segments[place + 1 :]]

    document, room = segments[place], room_beside(holding("")) - MARGIN_TOKENS
    if len(vocab.tokenize(document)) <= room:
        yield segments
        return
    if room < FEWEST_TOKENS:
        raise InvalidRequest("The prompt and the answer leave no room in the context for a part of the text.", "split")
    words = _WORD.findall(document)
    tokens_in = functools.cache(lambda word: len(vocab.tokenize(word)))
    before = np.cumsum([0, *map(tokens_in, words)])  # The tokens before each word.
    start = 0
    while True:
        stop = max(start + 1, int(np.searchsorted(before, before[start] + room, "right")) - 1)
        yield holding("".join(words[start:stop]).strip())
        if stop == len(words):
            return
        start = max(start + 1, int(np.searchsorted(before, before[stop] - OVERLAP * room)))


def is_empty(value: Any) -> bool:
    return value is None or value in ("", [], {})


def merge(parts: list[Answer], schema: fields.Schema) -> Answer:
    if len(parts) == 1:
        return parts[0]
    answers = [part.value for part in parts]
    are_records = all(isinstance(answer, dict) for answer in answers)
    records = answers if are_records else [{WHOLE: answer} for answer in answers]
    described = fields.properties(schema) if are_records else {WHOLE: schema}
    merged, confidence = {}, {}
    for name in dict.fromkeys([*described, *(name for record in records for name in record)]):
        sureness = [(part.field_confidence or {}).get(name, 0.0) for part in parts]
        if found := [(record[name], sure) for record, sure in zip(records, sureness, strict=True) if name in record]:
            merged[name], confidence[name] = _best(found, described.get(name), schema)
        else:
            confidence[name] = min(sureness)
    value = merged if are_records else merged[WHOLE]
    consensus = min((part.consensus for part in parts if part.consensus is not None), default=None)
    tokens = functools.reduce(Tokens.plus, (part.tokens for part in parts))
    written = json.dumps(value, ensure_ascii=False)
    return Answer(value, field_confidence=confidence, consensus=consensus, written=written, tokens=tokens)


def _best(found: list[tuple[Any, float]], field: Any, schema: fields.Schema) -> tuple[Any, float]:
    """Most parts do not hold a given field, so one that is sure of that must not outvote one that found it."""
    filled = [pair for pair in found if not is_empty(pair[0])]
    if not filled:
        return min(found, key=lambda pair: pair[1])
    if not all(isinstance(value, list) for value, _ in filled):
        return max(filled, key=lambda pair: pair[1])
    items = {json.dumps(item, sort_keys=True): item for value, _ in filled for item in value}
    most = min((part["maxItems"] for part in fields.alternatives(field, schema) if "maxItems" in part), default=None)
    return list(items.values())[:most], min(confidence for _, confidence in filled)
