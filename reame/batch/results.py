"""What becomes of a row, and how the journal stores a table's answer."""

import json
from typing import Any, NamedTuple

import msgspec

from reame.batch.journal import State
from reame.errors import ReameError
from reame.jobs.answers import Answer, Tokens
from reame.jobs.spec import with_flags
from reame.schema.cell_text import to_json

CONFIDENCE_DIGITS = 4


class Finished(NamedTuple):
    state: State
    result: str  # What the journal keeps.
    tokens: Tokens = Tokens()
    error: str | None = None
    confidence: float | None = None


BLANK = Finished(State.BLANK, "")


class _Stored(msgspec.Struct, omit_defaults=True):
    value: msgspec.Raw  # It keeps the digits that the model wrote.
    confidence: float | None = None
    answered_by: str | None = None
    field_confidence: dict[str, float] | None = None
    sources: Any = None
    consensus: int | None = None
    cut_off: bool = False
    error: str | None = None
    warning: str | None = None
    adds_up: dict[str, bool | None] | None = None
    passages_digest: str | None = None


_DECODER = msgspec.json.Decoder(_Stored)
_DETAILS = _Stored.__struct_fields__[1:]


def finished(outcome: Answer | ReameError) -> Finished:
    if isinstance(outcome, ReameError):
        error = with_flags(outcome)
        return Finished(State.FAILED, dump(Answer(answered_by=None, error=error)), error=error, confidence=0)
    state = State.CUT_OFF if outcome.cut_off else State.ANSWERED
    if outcome.error:
        state = State.INCOMPLETE
    return Finished(state, dump(outcome), outcome.tokens, outcome.error, outcome.confidence)


def dump(answer: Answer) -> str:
    stored = _Stored(
        msgspec.Raw(answer.written or to_json(answer.value)), *(getattr(answer, name) for name in _DETAILS)
    )
    if answer.confidence is not None:
        stored.confidence = round(answer.confidence, CONFIDENCE_DIGITS)
    if answer.field_confidence:
        by_field = answer.field_confidence.items()
        stored.field_confidence = {name: round(each, CONFIDENCE_DIGITS) for name, each in by_field}
    return to_json(stored)


def load(result: str) -> Answer:
    stored = _DECODER.decode(result)
    written = bytes(stored.value).decode()
    value = json.loads(written)
    details = {name: getattr(stored, name) for name in _DETAILS}
    return Answer(value, written=None if isinstance(value, str) else written, **details)
