"""Finds numbers, and settles 1.250 by the locale or by the rest of the document."""

import re
from collections.abc import Iterator

from reame.documents.values_locale import DASHES, SUPERSCRIPT_DIGITS, Interpretation, conventions, either, language_of
from reame.documents.values_magnitudes import scaled
from reame.documents.values_phrases import NUMBER_WORDS
from reame.documents.values_signs import has_currency, signed

MAX_CHARACTERS = 40
_SCALES = {"hundred": 100, "thousand": 10**3, "lakh": 10**5, "million": 10**6, "crore": 10**7, "billion": 10**9}
_SCALES |= {"lakhs": 10**5, "crores": 10**7}

# Apostrophes and narrow spaces only ever part thousands.
_DIGITS = re.compile(r"(?:(?<![\w.,)])\.)?\d+(?:[.,٫]\d+|['’٬\u00a0\u202f\u2009]\d{3}(?!\d))*")
_SPACED = re.compile(r"(?<![\w.,:/])(?<!\d[ -])[1-9]\d{0,2}(?: \d{3})+(?:[.,]\d\d?)?(?!\d|[/:](?!-)|[ .,-]\d{3})")
_PLAIN_MARKS = str.maketrans("٫", ".", "'’٬\u00a0\u202f\u2009 ")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WELL_FORMED = {
    ".": re.compile(r"(?:\d*|\d{1,3}(?:,\d\d)*(?:,\d{3})+)(?:\.\d+)?"),
    ",": re.compile(r"(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?"),
}
# A dash in place of the cents, as in 1.440,- or 47.-- or Rs 500/-.
_NO_CENTS = re.compile(rf"[.,:/][{DASHES}=]{{1,2}}(?![{DASHES}\d])")
_RAISED_CENTS = re.compile(rf"[.,]?([{SUPERSCRIPT_DIGITS}]{{2}})(?![{SUPERSCRIPT_DIGITS}])")
_LOWERED = str.maketrans(SUPERSCRIPT_DIGITS, "0123456789")
_JOINED = re.compile(r"\d[/:-]")
_WORD = "|".join(sorted([*NUMBER_WORDS, *_SCALES], key=len, reverse=True))
_IN_WORDS = re.compile(rf"\b(?:{_WORD})(?:(?:[ -]|(?<=[dn]) and )(?:{_WORD})){{0,11}}\b", re.I)


def interpret_numbers(text: str, locale: str | None = None) -> list[Interpretation]:
    """The text's numbers, in order. One that can be read in several ways is listed once for each."""
    matches = [match for match in _DIGITS.finditer(text) if len(match[0]) <= MAX_CHARACTERS]
    spaced = [match for match in _SPACED.finditer(text) if len(match[0]) <= MAX_CHARACTERS]
    usual = _usual_mark(text, locale, matches) if spaced or any(_AMBIGUOUS.fullmatch(m[0]) for m in matches) else None
    plain: list[Interpretation] = []
    joined: set[int] = set()
    for match in spaced:
        # "2 100.00" is more often a count and a price, and "1 250,00" one amount.
        alone = match[0] == text.strip(" \n$€£")
        whole = alone or "," in match[0] or ("." not in match[0]) or bool(usual and usual[0] == ",")
        if alone or "," in match[0]:
            certainty = 1.0
        elif whole:
            certainty = 0.7
        else:
            certainty = 0.3
        value = _value(match[0].translate(_PLAIN_MARKS), "," if "," in match[0] else ".")
        plain.append(Interpretation(*match.span(), value, certainty, "spaced", not whole))
        if whole:
            joined.update(range(*match.span()))
    for match in matches:
        for number in _unsigned(match, usual):
            plain.append(number._replace(certainty=0.3, rival=True) if number.start in joined else number)
    with_cents = [each for number in plain for each in _with_cents(text, number)]
    found = [each for number in scaled(text, with_cents) for each in signed(text, number)]
    return sorted([*found, *_in_words(text)], key=lambda each: (each.start, each.rival))


def _with_cents(text: str, number: Interpretation) -> Iterator[Interpretation]:
    """Take in cents that are written as a dash, or raised as on a price tag. One raised digit is a footnote's mark."""
    if isinstance(number.value, int) and (dash := _NO_CENTS.match(text, number.end)):
        yield number._replace(end=dash.end(), value=float(number.value))
    elif isinstance(number.value, int) and (raised := _RAISED_CENTS.match(text, number.end)):
        price = number._replace(end=raised.end(), value=float(f"{number.value}.{raised[1].translate(_LOWERED)}"))
        is_power = number.value in (2, 10)
        chance = 0.2 if is_power else 0.6
        yield from either(price, number, 0.9 if has_currency(text, price) else chance)
    else:
        yield number


def _value(digits: str, mark: str) -> int | float:
    plain = digits.replace("." if mark == "," else ",", "").replace(",", ".")
    return float(plain) if "." in plain else int(plain)


def _marks(digits: str) -> list[str]:
    """The decimal marks with which these digits are a number."""
    return [mark for mark, form in _WELL_FORMED.items() if form.fullmatch(digits)]


def _usual_mark(text: str, locale: str | None, matches: list[re.Match[str]]) -> tuple[str | None, float]:
    if locale:
        return conventions(locale).decimal_mark, 1.0
    shown = [marks[0] for match in matches if len(marks := _marks(match[0].translate(_PLAIN_MARKS))) == 1]
    points, commas = shown.count("."), shown.count(",")
    language = language_of(text)
    by_language = conventions(language).decimal_mark if language else None
    if points != commas:
        mark = "." if points > commas else ","
        return mark, 1.0 if not (points and commas) and by_language in (mark, None) else 0.8
    return (by_language, 0.9) if by_language else (None, 0.6)


def _unsigned(match: re.Match[str], usual: tuple[str | None, float] | None) -> Iterator[Interpretation]:
    text, (start, end) = match.string, match.span()
    digits = match[0].translate(_PLAIN_MARKS)
    if _AMBIGUOUS.fullmatch(match[0]) and _NO_CENTS.match(text, end):
        yield Interpretation(start, end, int(re.sub("[.,]", "", digits)), 1.0, "plain")
    elif usual and _AMBIGUOUS.fullmatch(match[0]):
        # With nothing to go by, three digits after the mark are thousands.
        likely, certainty = usual[0] or ("." if "," in digits else ","), usual[1]
        for mark in ".,":
            rival = mark != likely
            yield Interpretation(start, end, _value(digits, mark), 1 - certainty if rival else certainty, mark, rival)
    elif marks := _marks(digits):
        # A piece of a date, a time or a code.
        piece = _JOINED.fullmatch(text, max(0, start - 2), start) or _JOINED.fullmatch(text[end : end + 2][::-1])
        mark = "," if len(marks) > 1 and "," in digits and digits != match[0] else marks[0]
        if re.match(r"0,", digits):
            mark = ","
        yield Interpretation(start, end, _value(digits, mark), 0.5 if piece else 1.0, "piece" if piece else "plain")
    elif "." not in digits:
        for part in re.finditer(r"\d+", match[0]):  # A list, such as 1,2,3.
            yield Interpretation(start + part.start(), start + part.end(), int(part[0]), 0.5, "piece")


def _in_words(text: str) -> Iterator[Interpretation]:
    for run in _IN_WORDS.finditer(text):
        start = end = total = part = 0
        room = 0  # What may still be added: after "twenty", less than ten. So "two three" is two numbers.
        for match in re.finditer(r"\w+", run[0]):
            word = match[0].lower()
            if word in _SCALES and end:
                room = _SCALES[word]
                total, part = (total, part * room) if word == "hundred" else (total + part * room, 0)
            elif word in NUMBER_WORDS:
                number = NUMBER_WORDS[word]
                if number >= room:
                    if end:
                        yield Interpretation(start, end, total + part, 1.0, "words")
                    start, total, part = run.start() + match.start(), 0, 0
                part, room = part + number, 10 if number >= 20 else 0
            else:
                continue
            end = run.start() + match.end()
        if end:
            yield Interpretation(start, end, total + part, 1.0, "words")
