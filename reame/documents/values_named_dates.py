"""Finds dates whose month is a word or a Roman numeral."""

import re
from collections.abc import Iterator

from reame.documents.values_calendars import ROMAN_MONTHS, THAI, iso_date, month_of, thai_year
from reame.documents.values_locale import Interpretation, conventions, language_of

_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth "
    "fifteenth sixteenth seventeenth eighteenth nineteenth twentieth twentyfirst twentysecond twentythird "
    "twentyfourth twentyfifth twentysixth twentyseventh twentyeighth twentyninth thirtieth thirtyfirst"
)
_DAYS_IN_WORDS = {word: day for day, word in enumerate(_ORDINALS.split(), 1)}

# The years from 2480 are Buddhist ones.
YEAR = r"(?:(?:1[5-9]|2[015])\d\d|24[89]\d)"
# A scan may lose the space between a date and its time.
YEAR_END = r"(?:(?!\d)|(?=\d\d?:\d\d))"
_GAP = r"[\s,./-]{0,4}"
# Thai abbreviations have a point inside, and the vowel signs of Thai and Indic scripts do not count as letters.
_MONTH = r"(?P<month>[ก-๎]{1,3}\.[ก-ฮ]|[ก-๎\u0900-\u09e3]{2,12}|[^\W\d_]{3,12})"
_DAY = r"(?P<day>\d\d?)(?: ?(?:st|nd|rd|th|er)|[º°ª])?"
_DAY_IN_WORDS = r"(?P<day>(?:t(?:wen|hir)ty[ -])?[a-z]{3,9}(?:st|nd|rd|th))"
_OF = r"(?:(?:day\s+)?of\s+|day\s+|del?\s+|d['’]|[พค]\.ศ\. ?|B\.?E\.? )?"
_WHOLE_YEAR = rf"{YEAR}{YEAR_END}(?![.,]\d\d(?![\d:]))"
_SHORT_YEAR = r"['’]?\d\d(?![\w%]|[.,:/]\d| (?-i:[a-z])| [ap]m\b)"
_ANY_YEAR = rf"(?P<year>{_WHOLE_YEAR}|{_SHORT_YEAR})"
_ROMAN = r"(?P<month>[IVX]{1,4})"

# One mark joins the three parts, as in 20-Oct-25, so nothing around them belongs to the date.
_JOINED_YEAR = rf"(?P<year>{YEAR}{YEAR_END}|\d\d(?![\w:]|[.,/-]\d{{1,2}}(?![\w-])))"
_JOINED = [
    re.compile(rf"(?<![\w.,:])(?P<day>\d\d?)(?P<mark>[./-]){_MONTH}\.?(?P=mark){_JOINED_YEAR}"),
    re.compile(rf"(?<![\w.,:/-]){_MONTH}(?P<mark>[./-])(?P<day>\d\d?)(?P=mark){_JOINED_YEAR}"),
    re.compile(rf"(?<![\w.,:/-])(?P<day>\d\d?)(?P<mark>[./-]) ?{_ROMAN}(?P=mark) ?{_JOINED_YEAR}", re.I),
    re.compile(rf"(?<![\w.,:/-])(?P<year>{YEAR})(?P<mark>[./-]) ?{_ROMAN}(?P=mark) ?(?P<day>\d\d?)(?!\w)"),
]
_SPACED = [
    re.compile(rf"(?<![\d.,:]){_DAY}{_GAP}{_OF}{_MONTH}{_GAP}{_OF}{_ANY_YEAR}", re.I),
    re.compile(rf"\b{_MONTH}{_GAP}(?:the\s+)?{_DAY}(?!\d){_GAP}{_OF}{_ANY_YEAR}", re.I),
    re.compile(rf"\b{_DAY_IN_WORDS}\s+(?:day\s+)?of\s+{_MONTH}{_GAP}(?P<year>{YEAR})", re.I),
    re.compile(rf"(?<!\d)(?P<year>{YEAR})(?: m\.)?{_GAP}{_MONTH}{_GAP}{_DAY}(?!\d|[.,:]\d)", re.I),
    re.compile(rf"(?<![\w.,:/-])(?P<day>\d\d?)\.? {_ROMAN}\.? (?P<year>{_WHOLE_YEAR})"),
]
_BREAK = re.compile(r"(?<!,)(?<!, )[\n\t]")
_LIKELY_YEARS = range(1900, 2100)


def named_dates(text: str, locale: str | None) -> list[Interpretation]:
    """Where two overlap, as in "12 March 15, 2020", the likelier one is kept."""
    found = []
    for pattern in (*_JOINED, *_SPACED):
        for match in _overlapping_matches(pattern, text):
            if value := _value(match, locale):
                found.append(Interpretation(*match.span(), value, _certainty(match, int(value[:4])), "named"))
    kept: list[Interpretation] = []
    taken: set[int] = set()
    for date in sorted(found, key=lambda date: -date.certainty):
        if date.certainty and taken.isdisjoint(range(date.start, date.end)):
            kept.append(date)
            taken.update(range(date.start, date.end))
    return kept


def _overlapping_matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Yield the matches, overlapping ones too, so that one whose word is no month does not hide the next date."""
    start = 0
    while match := pattern.search(text, start):
        yield match
        start = match.start() + 1


def _value(match: re.Match[str], locale: str | None) -> str | None:
    word, year = match["month"], match["year"].lstrip("'’")
    is_joined = match.re in _JOINED
    if word.upper() in ROMAN_MONTHS:
        month: int | None = ROMAN_MONTHS[word.upper()]
        language = conventions(locale).language if locale else language_of(match.string)
        if word.upper() == "X" and not is_joined and "." not in match[0] and language in ("en", None):
            return None  # As in "2 X 2000".
    else:
        month = month_of(word, match.string, locale, any_language=is_joined or len(year) == 4)
    if not month:
        return None
    day = re.sub("[ -]", "", match["day"].lower())
    if THAI.match(word):
        year = thai_year(year)
    return iso_date(year, month, day if day.isdecimal() else _DAYS_IN_WORDS.get(day, 0))


def _certainty(match: re.Match[str], year: int) -> float:
    if match.re in _JOINED:
        return 1.0
    is_short, is_broken = len(match["year"]) < 4, bool(_BREAK.search(match[0]))
    if is_short:
        if "\n" in match[0]:
            return 0.0
        return 0.7 if is_broken else 0.9
    # The number that starts the next line or cell is often a house's, or an amount.
    if year not in _LIKELY_YEARS:
        return 0.0 if is_broken else 0.85
    return 0.8 if is_broken else 1.0
