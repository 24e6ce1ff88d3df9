"""Finds whole dates, and settles the order of 03/04/25 by the locale or by the rest of the document."""

import datetime
import re
from collections.abc import Iterator
from functools import cache

from reame.documents.values_locale import COMMON_WORDS, Reading, conventions, language_of, month_names
from reame.documents.values_phrases import unaccented

MONTH_LANGUAGES = (*COMMON_WORDS, "nb", "fi", "uk", "ms", "ro", "hu", "el", "de_AT", "en_GB")
LAST_SHORT_YEAR = 2049
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_ORDINALS += "".join(f" twenty{word}" for word in _ORDINALS.split()[:9]) + " thirtieth thirtyfirst"
_DAYS_IN_WORDS = {word: day for day, word in enumerate(_ORDINALS.split(), 1)}

_YEAR = r"(?:1[5-9]|2[01])\d\d"
# A scan may lose the space between a date and its time.
_END = r"(?:(?!\d)|(?=\d\d?:\d\d))"
_NUMERIC = re.compile(rf"(?<!\d)({_YEAR}|\d\d?) ?([./-]) ?(\d\d?) ?\2 ?({_YEAR}{_END}|\d\d?(?![\d:]))")
_COMPACT = re.compile(r"(?<![\w.,/-])\d{8}(?![\w/-]|[.,]\d)")
_EAST_ASIAN = re.compile(r"(?<!\d)(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일号]")
_GAP = r"[\s,./-]{0,4}"
_MONTH = r"(?P<month>[^\W\d_]{3,12})"
_DAY = r"(?P<day>\d\d?)(?: ?(?:st|nd|rd|th|er)|[º°ª])?"
_OF = r"(?:(?:day\s+)?of\s+|day\s+|del?\s+|d['’])?"
_SHORT_YEAR = r"['’]?\d\d(?![\w%]|[.,:/]\d| (?-i:[a-z])| [ap]m\b)"
_ANY_YEAR = rf"(?P<year>{_YEAR}{_END}|{_SHORT_YEAR})"
_DAY_FIRST = re.compile(rf"(?<![\d.,:]){_DAY}{_GAP}{_OF}{_MONTH}{_GAP}{_OF}{_ANY_YEAR}", re.I)
_MONTH_FIRST = re.compile(rf"\b{_MONTH}{_GAP}(?:the\s+)?{_DAY}(?!\d){_GAP}{_OF}{_ANY_YEAR}", re.I)
_YEAR_FIRST = re.compile(rf"(?<!\d)(?P<year>{_YEAR}){_GAP}{_MONTH}{_GAP}{_DAY}(?!\d|[.,:]\d)", re.I)
_DAY_IN_WORDS = re.compile(
    rf"\b(?P<day>(?:t(?:wen|hir)ty[ -])?[a-z]{{3,9}}(?:st|nd|rd|th))\s+(?:day\s+)?of\s+{_MONTH}{_GAP}(?P<year>{_YEAR})",
    re.I,
)
_AMERICAN = re.compile(r"(?<![A-Z])\$|\bUSD?\b|, [A-Z]{2} \d{5}\b")
_NOT_AMERICAN = re.compile(r"[£€₹]|\b(?:VAT|GST|EUR|GBP|AUD|NZD|Ltd)\b")


def date_readings(text: str, locale: str | None = None) -> list[Reading]:
    """In the text's order. A date that can be read in several ways has one reading for each."""
    readings = _named(text, locale)
    for match in _EAST_ASIAN.finditer(text):
        if value := _iso(*match.groups()):
            readings.append(Reading(*match.span(), value, 1.0, "named"))
    numeric = list(_numeric(text))
    known = {reading.value for reading in readings}
    known |= {ways["ymd"] for _, ways in numeric if len(ways) == 1 and "ymd" in ways}
    shown = {order for _, ways in numeric if (order := _shown_order(ways, known))}
    usual: tuple[str, float] | None = None
    for match, ways in numeric:
        if len(set(ways.values())) == 1 and not locale:
            order, certainty = next(iter(ways)), 1.0
        else:
            usual = usual or _usual_order(text, locale, shown, match)
            order, certainty = _choose(ways, *usual, stated=bool(locale))
        certainty = min(certainty, _plausibility(match))
        for form, value in ways.items():
            rival = form != order
            readings.append(Reading(*match.span(), value, 1 - certainty if rival else certainty, form, rival))
    return sorted(readings, key=lambda reading: (reading.start, reading.rival))


def _iso(year: str, month: str | int, day: str | int) -> str | None:
    number = int(year)
    if len(year) == 2:
        number += 2000 if number + 2000 <= LAST_SHORT_YEAR else 1900
    elif len(year) != 4:
        return None
    try:
        return datetime.date(number, int(month), int(day)).isoformat()
    except ValueError:
        return None


def _named(text: str, locale: str | None) -> list[Reading]:
    readings: list[Reading] = []
    taken: set[int] = set()
    matches = [match for form in (_DAY_FIRST, _MONTH_FIRST, _DAY_IN_WORDS, _YEAR_FIRST) for match in _all(form, text)]
    # In "12 March 15, 2020", the reading with the whole year wins.
    for match in sorted(matches, key=lambda match: len(match["year"]) < 4):
        year, day = match["year"].lstrip("'’"), re.sub("[ -]", "", match["day"].lower())
        whole = len(year) == 4
        if not taken.isdisjoint(range(*match.span())) or (not whole and "\n" in match[0]):
            continue
        month = _month(match["month"].casefold(), text, locale, any_language=whole)
        if month and (value := _iso(year, month, day if day.isdecimal() else _DAYS_IN_WORDS.get(day, 0))):
            readings.append(Reading(*match.span(), value, 1.0 if whole else 0.9, "named"))
            taken.update(range(*match.span()))
    return readings


def _all(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Overlapping matches too: one whose word is no month must not hide the date that follows it."""
    start = 0
    while match := pattern.search(text, start):
        yield match
        start = match.start() + 1


def _month(word: str, text: str, locale: str | None, any_language: bool) -> int | None:
    """Before a short year, only the document's own language counts: "2 SET 10" is no Italian date."""
    own = month_names(conventions(locale).language) if locale else {}
    if month := own.get(word) or month_names("en").get(word):
        return month
    month = _foreign_months().get(unaccented(word))
    if month and not any_language and len(word) < 5 and word not in month_names(language_of(text) or "en"):
        return None
    return month


@cache
def _foreign_months() -> dict[str, int]:
    names = {unaccented(name): month for tongue in MONTH_LANGUAGES[::-1] for name, month in month_names(tongue).items()}
    return names | {"mrz": 3, "maerz": 3, "setiembre": 9}


def _numeric(text: str) -> Iterator[tuple[re.Match[str], dict[str, str]]]:
    """Each date in digits, with its value in every order that gives one."""
    for match in (*_NUMERIC.finditer(text), *_COMPACT.finditer(text)):
        if match.re is _COMPACT:
            digits = match[0]
            parts = (digits[:4], digits[4:6], digits[6:]) if re.match(r"(19|20)\d\d[01]", digits) else None
            first, second, third = parts or (digits[:2], digits[2:4], digits[4:])
            if not re.fullmatch(r"(19|20)\d\d", first if parts else third):
                continue
        else:
            first, mark, second, third = match.groups()
            before, after = text[max(0, match.start() - 2) : match.start()], text[match.end() : match.end() + 2]
            # Part of a longer run, such as an address or a serial number.
            if (before[:1].isdecimal() and before[1:] == mark) or (after[:1] == mark and after[1:].isdecimal()):
                continue
        ways = {"ymd": _iso(first, second, third) if len(third) < 4 else None}
        if len(first) < 4:
            ways = {"dmy": _iso(third, second, first), "mdy": _iso(third, first, second)} | ways
        if valid := {order: value for order, value in ways.items() if value}:
            yield match, valid


def _shown_order(ways: dict[str, str], known: set[str | int | float]) -> str | None:
    """The order that a date gives away: by a day past 12, or by being spelt out elsewhere."""
    if len(ways) > 1 and len(repeated := [order for order, value in ways.items() if value in known]) == 1:
        return repeated[0]
    possible = ways.keys() - {"ymd"}
    return possible.pop() if len(possible) == 1 else None


def _usual_order(text: str, locale: str | None, shown: set[str], match: re.Match[str]) -> tuple[str, float]:
    if locale:
        return conventions(locale).date_order, 1.0
    if len(shown) == 1:
        return next(iter(shown)), 1.0
    if "." in match[0]:
        return "dmy", 0.9
    if language_of(text) not in ("en", None):
        return "dmy", 0.9
    if _NOT_AMERICAN.search(text):
        return "dmy", 0.8
    return ("mdy", 0.7) if _AMERICAN.search(text) else ("dmy", 0.55)


def _choose(ways: dict[str, str], usual: str, certainty: float, stated: bool) -> tuple[str, float]:
    order = usual if usual in ways else next(iter(ways))
    if order == usual and stated:
        return order, 1.0
    if len({value for form, value in ways.items() if form != "ymd"}) <= 1 and (order != "ymd" or len(ways) == 1):
        return order, 1.0
    return order, certainty if order == usual else 0.55


def _plausibility(match: re.Match[str]) -> float:
    """Eight digits may be an order number, and 1.2.10 a version."""
    if match.re is _COMPACT:
        return 0.5
    if len(match[1]) == 4 or len(match[4]) == 4:
        return 1.0
    return 0.6 if match[2] == "." and len(match[0]) < 8 else 1.0
