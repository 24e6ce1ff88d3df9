"""The names of the months, and the years of other eras than the common one."""

import datetime
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from reame.documents.values_locale import Interpretation, conventions, language_of
from reame.documents.values_phrases import unaccented

LAST_SHORT_YEAR = 2049
BUDDHIST_ERA = 543  # Years before the common one.
FIRST_BUDDHIST_YEAR = 2400
THAI = re.compile("[\u0e01-\u0e4e]")
_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
ROMAN_MONTHS = {numeral: month for month, numeral in enumerate(_NUMERALS, 1)}

# Abbreviations that mean nothing else, and so are months in a text of any language.
_PLAIN_ABBREVIATIONS = re.compile("okt|dez|mrz|mrt|mai|mei|maj|dic|ene|abr|fevr?|avr|janv|juin|juil|aout|ott|giu")
# The year before each era's first: Japan's by name and initial, and Taiwan's.
_ERAS = {"令和": 2018, "平成": 1988, "昭和": 1925, "大正": 1911, "民國": 1911, "民国": 1911}
_ERAS |= {"Reiwa": 2018, "Heisei": 1988, "Showa": 1925, "R": 2018, "H": 1988, "S": 1925}
_ERA_DATE = re.compile(
    rf"(?:(?<![A-Za-z\d-])(?P<era>{'|'.join(_ERAS)})\.? ?(?P<year>\d{{1,3}}|元)|(?<![\w./-])(?P<taiwan>1[01]\d))"
    r" ?(?:年|(?P<mark>[./-])) ?(?P<month>\d\d?) ?(?:月|(?P=mark)) ?(?P<day>\d\d?)(?:日|(?![\w]|[./-]\d))"
)
_UNITS_AFTER = re.compile(r"(?<!\d)(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일号]")
_UNITS_BEFORE = re.compile(
    r"(?<!\d)(?P<day>\d\d?),? (?:th[aá]ng|thg) ?(?P<month>\d\d?),? (?:n[aă]m )?(?P<year>\d{4})(?!\d)", re.I
)


def iso_date(year: str | int, month: str | int, day: str | int) -> str | None:
    """The date as YYYY-MM-DD, or None if there is no such day. A year has two digits or four, and may be Buddhist."""
    number = int(year)
    if len(str(year)) == 2:
        number += 2000 if number + 2000 <= LAST_SHORT_YEAR else 1900
    elif len(str(year)) != 4:
        return None
    if number >= FIRST_BUDDHIST_YEAR:
        number -= BUDDHIST_ERA
    try:
        return datetime.date(number, int(month), int(day)).isoformat()
    except ValueError:
        return None


def thai_year(year: str) -> str:
    """Expand a short Thai year: 68 is the Buddhist year 2568. One under 40 is of the common era, and is left alone."""
    return f"25{year}" if len(year) == 2 and int(year) >= 40 else year


def dates_with_units(text: str) -> Iterator[Interpretation]:
    """Dates that name their parts or their era, as in Chinese, Japanese, Korean and Vietnamese."""
    for match in (*_UNITS_AFTER.finditer(text), *_UNITS_BEFORE.finditer(text)):
        if value := iso_date(match["year"], match["month"], match["day"]):
            yield Interpretation(*match.span(), value, 1.0, "named")
    for match in _ERA_DATE.finditer(text):
        era = match["era"] or "民國"
        year = 1 if match["year"] == "元" else int(match["year"] or match["taiwan"])
        # With no more than an initial, it may be a code.
        is_plain = not match["mark"] or len(match["era"] or "") > 1
        if value := iso_date(_ERAS[era] + year, match["month"], match["day"]):
            yield Interpretation(*match.span(), value, 1.0 if is_plain else 0.5, "named")


def month_of(word: str, text: str, locale: str | None, any_language: bool) -> int | None:
    """The number of the month that the word names, or None.

    Unless `any_language`, a short name must be in the text's own language: "2 SET 10" is no Italian date.
    """
    word = word.casefold().rstrip(".")
    own = _month_names(conventions(locale).language) if locale else {}
    if month := own.get(word) or _month_names("en").get(word):
        return month
    plain = unaccented(word)
    month = _foreign_months().get(plain)
    if not month or any_language or len(word) > 4 or _PLAIN_ABBREVIATIONS.fullmatch(plain) or not plain.isascii():
        return month
    return _month_names(language_of(text) or "en").get(word)


@cache
def _month_names(language: str) -> dict[str, int]:
    from babel import Locale

    months = Locale.parse(language).months
    return {
        name.rstrip(".").casefold(): number
        for use in ("format", "stand-alone")
        for width in ("abbreviated", "wide")
        for number, name in months[use][width].items()
    }


@cache
def _foreign_months() -> dict[str, int]:
    """Each line of the file has one month's names and abbreviations, in lower case and without accents.

    They are those of Unicode's CLDR in about 35 languages, which would take Babel 0.15 s to load in each process.
    Where two languages give one name to different months, the more widely used language has it.
    """
    lines = Path(__file__).with_name("month_names.txt").read_text(encoding="utf-8").splitlines()
    return {name: month for month, line in enumerate(lines, 1) for name in line.split(",")}
