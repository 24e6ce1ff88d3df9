"""The probability of each field of a JSON answer: the product of those of the tokens that decided it."""

import json
import math
from collections.abc import Iterator
from typing import Any

from reame.engine.request import Choice
from reame.schema.field import WHOLE
from reame.schema.json_schema import properties
from reame.text.reply import ReplyFormat

_DECODER = json.JSONDecoder()


def field_probabilities(choice: Choice, form: ReplyFormat, schema: dict[str, Any] | None) -> dict[str, float]:
    """The model's probability for each field of its answer. Empty for an answer that was cut off."""
    if choice.finish_reason != "stop" or choice.stop:
        return {}
    text = choice.text
    opening = text.rfind(form.parse(text).content.strip())

    def probability(start: int, stop: int) -> float:
        first, last = len(text[:start].encode()), len(text[:stop].encode())
        return math.prod(
            token.probability for token in choice.probabilities if token.span[0] < last and token.span[1] > first
        )

    if not text.startswith("{", opening):
        return {WHOLE: probability(opening, len(text))}
    members = list(_members(text, opening))
    # A number is decided only by what follows it.
    present = {name: probability(start, stop + text[stop - 1].isdigit()) for name, start, stop in members}
    # A field that is left out was decided between its neighbours.
    gaps = zip(
        [opening, *(stop for *_, stop in members)], [*(start for _, start, _ in members), len(text)], strict=True
    )
    left_out = [probability(*gap) for gap in gaps]
    described, passed = {}, 0
    for name in properties(schema or {}):
        passed += name in present
        described[name] = present.get(name, left_out[passed])
    return described | present


def _members(text: str, at: int) -> Iterator[tuple[str, int, int]]:
    """Each key of the object that opens at `at`, and where its value starts and stops."""
    while text[at] != "}" and text[at := _next(text, at + 1)] == '"':
        name, at = _DECODER.raw_decode(text, at)
        start = _next(text, _next(text, at) + 1)
        _, stop = _DECODER.raw_decode(text, start)
        yield name, start, stop
        at = _next(text, stop)


def _next(text: str, at: int) -> int:
    while text[at].isspace():
        at += 1
    return at
