"""Finds numbers, and settles 1.250 by the locale or by the rest of the document."""

import re
from collections.abc import Iterator
from decimal import Decimal

from reame.documents.values_locale import Reading, conventions, language_of
from reame.documents.values_phrases import NUMBER_WORDS

MAX_CHARACTERS = 40
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "mn": 10**6, "mio": 10**6, "bn": 10**9, "mrd": 10**9}

# Apostrophes and narrow spaces only ever part thousands.
_DIGITS = re.compile(r"(?:(?<![\w.,)])\.)?\d+(?:[.,٫]\d+|['’٬\u00a0\u202f\u2009]\d{3}(?!\d))*")
_SPACED = re.compile(r"(?<![\w.,:/])(?<!\d[ -])[1-9]\d{0,2}(?: \d{3})+(?:[.,]\d\d?)?(?![\d/:]|[ .,-]\d{3})")
_PLAIN_MARKS = str.maketrans("٫", ".", "'’٬\u00a0\u202f\u2009 ")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_WELL_FORMED = {
    ".": re.compile(r"(?:\d*|\d{1,3}(?:,\d\d)*(?:,\d{3})+)(?:\.\d+)?"),
    ",": re.compile(r"(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?"),
}
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺]|[A-Z]{2,3})"
_MINUS_BEFORE = re.compile(rf"(?:(?<![\w.,%)-])[-−–](?:{_CURRENCY} ?)?|(?<=[$€£¥₹])[-−])\Z")
_MINUS_AFTER = re.compile(r"[-−](?!\S)")
_OPENED = re.compile(rf"\((?:{_CURRENCY} ?)?\Z")
_CLOSED = re.compile(r"(?: ?[$€£])?\)")
_JOINED = re.compile(r"\d[/:-]")
_SCALE = re.compile(rf" ?({'|'.join(_SCALES)}|mio|mrd|bn|mn)\b|([km])\b", re.I)
_WORD = "|".join(sorted([*NUMBER_WORDS, *_SCALES], key=len, reverse=True))
_IN_WORDS = re.compile(rf"\b(?:{_WORD})(?:(?:[ -]|(?<=[dn]) and )(?:{_WORD})){{0,11}}\b", re.I)


def number_readings(text: str, locale: str | None = None) -> list[Reading]:
    """In the text's order. A number that can be read in several ways has one reading for each."""
    matches = [match for match in _DIGITS.finditer(text) if len(match[0]) <= MAX_CHARACTERS]
    spaced = [match for match in _SPACED.finditer(text) if len(match[0]) <= MAX_CHARACTERS]
    usual = _usual_mark(text, locale, matches) if spaced or any(_AMBIGUOUS.fullmatch(m[0]) for m in matches) else None
    plain: list[Reading] = []
    joined: set[int] = set()
    for match in spaced:
        # "2 100.00" is more often a count and a price, and "1 250,00" one amount.
        alone = match[0] == text.strip(" \n$€£")
        whole = alone or "," in match[0] or ("." not in match[0]) or bool(usual and usual[0] == ",")
        certainty = 1.0 if alone or "," in match[0] else 0.7 if whole else 0.3
        value = _value(match[0].translate(_PLAIN_MARKS), "," if "," in match[0] else ".")
        plain.append(Reading(*match.span(), value, certainty, "spaced", not whole))
        joined.update(range(*match.span()) if whole else ())
    for match in matches:
        for reading in _unsigned(match, usual):
            plain.append(reading._replace(certainty=0.3, rival=True) if reading.start in joined else reading)
    readings = [signed for reading in plain for scaled in _scaled(text, reading) for signed in _signed(text, scaled)]
    return sorted([*readings, *_in_words(text)], key=lambda reading: (reading.start, reading.rival))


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


def _unsigned(match: re.Match[str], usual: tuple[str | None, float] | None) -> Iterator[Reading]:
    text, (start, end) = match.string, match.span()
    digits = match[0].translate(_PLAIN_MARKS)
    if usual and _AMBIGUOUS.fullmatch(match[0]):
        # With nothing to go by, three digits after the mark are thousands.
        likely, certainty = usual[0] or ("." if "," in digits else ","), usual[1]
        for mark in ".,":
            rival = mark != likely
            yield Reading(start, end, _value(digits, mark), 1 - certainty if rival else certainty, mark, rival)
    elif marks := _marks(digits):
        # A piece of a date, a time or a code.
        piece = _JOINED.fullmatch(text, max(0, start - 2), start) or _JOINED.fullmatch(text[end : end + 2][::-1])
        mark = "," if len(marks) > 1 and "," in digits and digits != match[0] else marks[0]
        if re.match(r"0,", digits):
            mark = ","
        yield Reading(start, end, _value(digits, mark), 0.5 if piece else 1.0, "piece" if piece else "plain")
    elif "." not in digits:
        for part in re.finditer(r"\d+", match[0]):  # A list, such as 1,2,3.
            yield Reading(start + part.start(), start + part.end(), int(part[0]), 0.5, "piece")


def _scaled(text: str, reading: Reading) -> Iterator[Reading]:
    """1.5 million, and $2k. Without a currency, 5m may be metres."""
    match = _SCALE.match(text, reading.end)
    if match and (match[1] or text[reading.start - 1 : reading.start] in tuple("$€£")):
        scale = (_SCALES | _SHORT_SCALES).get((match[1] or match[2]).lower(), 1)
        value = Decimal(str(reading.value)) * scale
        yield reading._replace(end=match.end(), value=int(value) if value == int(value) else float(value))
        reading = reading._replace(certainty=0.1, form="unscaled", rival=True)
    yield reading


def _signed(text: str, reading: Reading) -> Iterator[Reading]:
    start, end, value = reading[:3]
    assert not isinstance(value, str)
    near, amount = max(0, start - 6), isinstance(value, float)
    if minus := _MINUS_BEFORE.search(text, near, start):
        start, certainty = minus.start(), 1.0
    elif amount and _MINUS_AFTER.match(text, end):
        end, certainty = end + 1, 0.9
    elif amount and (closed := _CLOSED.match(text, end)) and (opened := _OPENED.search(text, near, start)):
        start, end, certainty = opened.start(), closed.end(), 0.6
    else:
        yield reading
        return
    yield reading._replace(start=start, end=end, value=-value or value, certainty=min(certainty, reading.certainty))
    yield reading._replace(certainty=min(1 - certainty, reading.certainty), form="unsigned", rival=True)


def _in_words(text: str) -> Iterator[Reading]:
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
                        yield Reading(start, end, total + part, 1.0, "words")
                    start, total, part = run.start() + match.start(), 0, 0
                part, room = part + number, 10 if number >= 20 else 0
            else:
                continue
            end = run.start() + match.end()
        if end:
            yield Reading(start, end, total + part, 1.0, "words")
