"""Finds whole dates, and settles the order of 03/04/25 by the locale or by the rest of the document."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reame.documents.values_calendars import THAI, dates_with_units, iso_date, thai_year
from reame.documents.values_locale import DASHES, SUPERSCRIPT_DIGITS, Interpretation, conventions, language_of
from reame.documents.values_named_dates import YEAR, YEAR_END, named_dates

# Other languages put the year first only when it has four digits: 28/03/25 is in 2025 in Canada too.
SHORT_YEAR_FIRST = ("ja", "zh", "yue", "ko", "hu", "mn")
SHORT_YEAR_FIRST_WITH_DASHES = ("sv", "lt")

_PLAIN_MARKS = str.maketrans(
    {"／": "/", "⁄": "/", "．": ".", "·": "."}
    | dict.fromkeys(DASHES, "-")
    | dict.fromkeys("\u00a0\u2009\u202f\u3000\u200e\u200f", " ")
    | dict.fromkeys(SUPERSCRIPT_DIGITS, "*")
)
_OTHER_DIGIT = re.compile(r"[^\D0-9]")
# Danes and Swedes also write 20/10-2025.
_SECOND_MARK = rf"(?:\2|(?<=\d)-(?={YEAR}(?![\d./-]\d)))"
_NUMERIC = re.compile(rf"(?<!\d)({YEAR}|\d\d?) ?([./-]) ?(\d\d?) ?{_SECOND_MARK} ?({YEAR}{YEAR_END}|\d\d?(?![\d:]))")
_COMPACT = re.compile(r"(?<![\w.,/-])\d{8}(?![\w/-]|[.,]\d)")
# The Islamic, Nepali and Ethiopian calendars have months of their own, so their dates are left unread.
_OTHER_CALENDAR = re.compile(r" ?\(?(?:A\.?H|B\.?S|V\.S|E\.C|هـ|वि\.? ?सं)(?![A-Za-z\d])")
_AMERICAN = re.compile(r"(?<![A-Z])\$|\bUSD?\b|, [A-Z]{2} \d{5}\b")
_NOT_AMERICAN = re.compile(r"[£€₹]|\b(?:VAT|GST|EUR|GBP|AUD|NZD|Ltd)\b")


class _NumericDate(NamedTuple):
    start: int
    end: int
    mark: str
    ways: dict[str, str]  # Its value in every order that gives one.
    plausibility: float  # Less than 1 if it may well be no date.


def interpret_dates(text: str, locale: str | None = None, order: str | None = None) -> list[Interpretation]:
    """The text's dates, in order. One that can be read in several ways is listed once for each."""
    found, numeric = _all_dates(text, locale)
    shown = _orders_shown(found, numeric)
    usual: dict[str, tuple[str, float]] = {}
    for date in numeric:
        if len(set(date.ways.values())) == 1 and not locale:
            chosen, certainty = next(iter(date.ways)), 1.0
        else:
            if date.mark not in usual:
                usual[date.mark] = _usual_order(text, date.mark, locale, shown, order)
            chosen, certainty = _choose(date.ways, *usual[date.mark])
        certainty = min(certainty, date.plausibility)
        for form, value in date.ways.items():
            rival = form != chosen
            found.append(
                Interpretation(date.start, date.end, value, 1 - certainty if rival else certainty, form, rival)
            )
    found = [date for date in found if not _OTHER_CALENDAR.match(text, date.end)]
    return sorted(found, key=lambda date: (date.start, date.rival))


def orders_shown(text: str, value: str | None = None) -> set[str]:
    """The orders, day first or month first, that dates in digits give away: by a day past 12, or by having `value`."""
    shown = set()
    for date in _with_marks(_plain(text), text, is_thai=False):
        possible = [order for order, own in date.ways.items() if order != "ymd" and value in (None, own)]
        if len(possible) == 1 and date.plausibility == 1:
            shown.add(possible[0])
    return shown


def _plain(text: str) -> str:
    """The text with ASCII digits, dashes and spaces, each in its place."""
    if text.isascii():
        return text
    return _OTHER_DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0])), text.translate(_PLAIN_MARKS))


def _all_dates(text: str, locale: str | None) -> tuple[list[Interpretation], list[_NumericDate]]:
    plain = _plain(text)
    named = [*dates_with_units(plain), *named_dates(plain, locale)]
    ends = {date.end for date in named}  # R7.10.20 is not also 7.10.20.
    is_thai = conventions(locale).language == "th" if locale else bool(THAI.search(text))
    numeric = [date for date in (*_with_marks(plain, text, is_thai), *_compact(plain)) if date.end not in ends]
    return named, [date for date in numeric if date.ways]


def _with_marks(plain: str, text: str, is_thai: bool) -> Iterator[_NumericDate]:
    for match in _NUMERIC.finditer(plain):
        first, mark, second, third = match.groups()
        start, end = match.span()
        # Part of a longer run, such as an address or a serial number. Another dash than its own makes a range.
        own_mark = text[match.start(2)]
        before, after = text[max(0, start - 2) : start], text[end : end + 2]
        if (before[:1].isdecimal() and before[1:] == own_mark) or (after[:1] == own_mark and after[1:].isdecimal()):
            continue
        may_be_version = mark == "." and len(match[0]) < 8 and len(first) < 4 and len(third) < 4
        ways = _ways(first, second, thai_year(third) if is_thai and len(first) < 4 else third)
        yield _NumericDate(start, end, mark, ways, 0.6 if may_be_version else 1.0)


def _compact(text: str) -> Iterator[_NumericDate]:
    """Eight digits, which may as well be an order's number."""
    for match in _COMPACT.finditer(text):
        digits = match[0]
        if re.match(r"(19|20)\d\d[01]", digits):
            yield _NumericDate(*match.span(), "", _ways(digits[:4], digits[4:6], digits[6:]), 0.5)
        elif digits[4:6] in ("19", "20"):
            yield _NumericDate(*match.span(), "", _ways(digits[:2], digits[2:4], digits[4:]), 0.5)


def _ways(first: str, second: str, third: str) -> dict[str, str]:
    ways = {}
    if len(first) < 4:
        ways["dmy"] = iso_date(third, second, first)
        ways["mdy"] = iso_date(third, first, second)
    if len(third) < 4:
        ways["ymd"] = iso_date(first, second, third)
    return {order: value for order, value in ways.items() if value}


def _orders_shown(named: Sequence[Interpretation], numeric: Sequence[_NumericDate]) -> set[str]:
    """A date gives its order away by a day past 12, or by being spelt out elsewhere."""
    known = {date.value for date in named} | {date.ways["ymd"] for date in numeric if list(date.ways) == ["ymd"]}
    shown = set()
    for date in numeric:
        repeated = [order for order, value in date.ways.items() if value in known]
        possible = repeated if len(date.ways) > 1 and len(repeated) == 1 else list(date.ways.keys() - {"ymd"})
        if len(possible) == 1:
            shown.add(possible[0])
    return shown


def _usual_order(text: str, mark: str, locale: str | None, shown: set[str], told: str | None) -> tuple[str, float]:
    if locale:
        language, order, _ = conventions(locale)
        if order != "ymd" or language in SHORT_YEAR_FIRST:
            return order, 1.0
        if language in SHORT_YEAR_FIRST_WITH_DASHES and mark == "-":
            return order, 0.9
    if len(shown) == 1:
        return next(iter(shown)), 1.0
    guess, certainty = _guessed_order(text, mark, locale)
    if told:
        return told, 0.6 if told != guess and certainty >= 0.7 else 0.95
    return guess, certainty


def _guessed_order(text: str, mark: str, locale: str | None) -> tuple[str, float]:
    language = conventions(locale).language if locale else language_of(text)
    if mark == "." or language not in ("en", None):
        return "dmy", 0.9
    if _NOT_AMERICAN.search(text):
        return "dmy", 0.8
    return ("mdy", 0.7) if _AMERICAN.search(text) and not locale else ("dmy", 0.55)


def _choose(ways: dict[str, str], usual: str, certainty: float) -> tuple[str, float]:
    order = usual if usual in ways else next(iter(ways))
    year_last = {value for form, value in ways.items() if form != "ymd"}
    if len(ways) == 1 or (order != "ymd" and len(year_last) == 1):
        return order, 1.0
    return order, certainty if order == usual else 0.55
