"""The dates, numbers and phrases that stand in a text, and where."""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from reame.documents.values_dates import interpret_dates, orders_shown
from reame.documents.values_locale import Interpretation, conventions
from reame.documents.values_numbers import interpret_numbers
from reame.documents.values_phrases import Phrases

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
SETTLED = 0.9  # A greater certainty is more than a guess.


class Candidate(NamedTuple):
    start: int
    end: int
    value: str | int | float  # A date is in ISO form.
    certainty: float  # 1, or less for a guess.


def dates(text: str, locale: str | None = None, order: str | None = None) -> list[Candidate]:
    """Every whole date, in the text's order. One that lacks its day or its year is left out.

    `order` is "dmy" or "mdy". It settles 03/04/25 where neither the locale nor the text does.
    """
    return _preferred(interpret_dates(text, locale, order))


def agreed_date_order(texts: Iterable[str]) -> str | None:
    """Return "dmy" or "mdy" if some dates in the texts can be read only in that order, and none only in the other."""
    shown: set[str] = set()
    for text in texts:
        shown |= orders_shown(text)
        if len(shown) > 1:
            return None
    return shown.pop() if shown else None


def as_settled(text: str, date: str, locale: str | None, order: str | None) -> str:
    """Swap the date's day and month if it misreads one of the text's dates, whose order is settled."""
    found = interpret_dates(text, locale, order)
    if any(each.value == date and not each.rival for each in found):
        return date
    starts = {each.start for each in found if each.value == date}
    return next((str(each.value) for each in found if each.start in starts and each.certainty > SETTLED), date)


def numbers(text: str, locale: str | None = None) -> list[Candidate]:
    """Every number, in the text's order. A span has the sign, but not the currency or the unit."""
    return _preferred(interpret_numbers(text, locale))


def check_locale(name: str) -> None:
    conventions(name)


def find(text: str, value: Any, kind: str, locale: str | None = None) -> list[tuple[int, int]]:
    """Where a "text", a "date" or a "number" stands, best first. Any way to read 03/04/25 or 1.250 counts."""
    if kind == "text":
        return Phrases(text).places(str(value))
    if kind == "date":
        found = [each for each in interpret_dates(text, locale) if each.value == str(value)[:10]]
    else:
        number = as_number(value)
        found = [each for each in interpret_numbers(text, locale) if each.value == number]
    found.sort(key=lambda each: (each.rival, -each.certainty, each.form != "named"))
    return list(dict.fromkeys((each.start, each.end) for each in found))


def as_number(value: Any) -> int | float | None:
    if isinstance(value, int):
        return value
    try:
        number = float(value)
    except (TypeError, ValueError):
        return None
    return number if math.isfinite(number) else None


def _preferred(found: list[Interpretation]) -> list[Candidate]:
    return [Candidate(each.start, each.end, each.value, each.certainty) for each in found if not each.rival]
