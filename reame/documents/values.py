"""The dates, numbers and phrases that stand in a text, and where."""

import math
from typing import Any, NamedTuple

from reame.documents.values_dates import date_readings
from reame.documents.values_locale import Reading, conventions
from reame.documents.values_numbers import number_readings
from reame.documents.values_phrases import Phrases


class Candidate(NamedTuple):
    start: int
    end: int
    value: str | int | float  # A date is in ISO form.
    certainty: float  # 1, or less for a guess.


def dates(text: str, locale: str | None = None) -> list[Candidate]:
    """Every whole date, in the text's order. One that lacks its day or its year is left out."""
    return _preferred(date_readings(text, locale))


def numbers(text: str, locale: str | None = None) -> list[Candidate]:
    """Every number, in the text's order. A span has the sign, but not the currency or the unit."""
    return _preferred(number_readings(text, locale))


def check_locale(name: str) -> None:
    conventions(name)


def find(text: str, value: Any, kind: str, locale: str | None = None) -> list[tuple[int, int]]:
    """Where a "text", a "date" or a "number" stands, best first. Any way to read 03/04/25 or 1.250 counts."""
    if kind == "text":
        return Phrases(text).places(str(value))
    if kind == "date":
        readings = [reading for reading in date_readings(text, locale) if reading.value == str(value)[:10]]
    else:
        number = as_number(value)
        readings = [reading for reading in number_readings(text, locale) if reading.value == number]
    readings.sort(key=lambda reading: (reading.rival, -reading.certainty, reading.form != "named"))
    return list(dict.fromkeys((reading.start, reading.end) for reading in readings))


def as_number(value: Any) -> int | float | None:
    if isinstance(value, int):
        return value
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def _preferred(readings: list[Reading]) -> list[Candidate]:
    return [Candidate(*reading[:4]) for reading in readings if not reading.rival]
