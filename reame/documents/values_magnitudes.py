"""Multiplies a number by the magnitude that follows it: 1.5 million, 14.4 lakh, $2k, 3万."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from reame.documents.values_locale import Interpretation, either, language_of
from reame.documents.values_signs import CURRENCY, REACH, has_currency


def _by_word(words: dict[int, str]) -> dict[str, int]:
    """Each word's multiplier, given the words for each power of ten."""
    return {word: 10**power for power, own in words.items() for word in own.split()}


_WORDS = _by_word(
    {
        2: "hundred",
        3: "thousand thousands tausend tsd teur duizend tys тыс тысяч тысячи ribu nghìn ngàn 千 천",
        4: "万 萬 만",
        5: "lakh lakhs lac lacs लाख",
        6: "million millions millionen mio mn mln millón millones milhão milhões milione milioni miljoen miljoner "
        "millioner milyon млн миллион миллиона миллионов juta triệu 百万 백만",
        7: "crore crores करोड़ 千万 천만",
        8: "億 亿 억",
        9: "billion billions bn bln milliard milliards milliarde milliarden mrd mld miliardo miliardi miljard "
        "miljarder bilhão bilhões milyar miliar млрд tỷ",
        12: "trillion trillions 兆",
    }
)
# These are units and codes too, as in "5m of rope", so they need a currency.
_LETTERS = _by_word({3: "k mil mila", 5: "l", 6: "m mm mill jt", 7: "cr", 9: "b bil md mds", 12: "t tn trn"})
_UNSPACED = "百万|千万|백만|천만|[千万萬億亿兆천만억]"
_FOLLOWING = re.compile(
    rf"[ \u00a0\u202f]?(?P<word>{_UNSPACED}|[\u0900-\u097f]+|[^\W\d_]+)(?P<point>\.(?= ?{CURRENCY}))?"
)
_LETTER_AND_CURRENCY = re.compile(r"[ \u00a0\u202f]?(?P<word>[kKMT]|Mds?)(?:[€$£]|EUR|USD|CHF|SEK|NOK|DKK|kr)(?!\w)")
_CURRENCY_FOLLOWS = re.compile(rf" ?{CURRENCY}(?! ?\d)")
_RUPEES = re.compile(r"(?:₹|\bRs\.?|\bINR) ?\Z")
_CELL_END = re.compile(r" *(?:[\t\r\n]|\Z)")


def scaled(text: str, numbers: Sequence[Interpretation]) -> Iterator[Interpretation]:
    """Each number, and before it its value with its magnitude, if it has one."""
    likeliest = {number.start: number for number in numbers if not number.rival}
    joined_until = 0
    for number in numbers:
        if number.start < joined_until and not number.rival:
            yield number._replace(certainty=0.1, form="unscaled", rival=True)
        elif magnitude := _magnitude(text, number):
            end, factor, chance = magnitude
            value = Decimal(str(number.value)) * factor
            if chance == 1:
                end, rest = _smaller_parts(text, end, factor, likeliest)
                value, joined_until = value + rest, end
            whole = number._replace(end=end, value=int(value) if value == int(value) else float(value))
            yield from either(whole, number._replace(form="unscaled") if chance >= 0.5 else number, chance)
        else:
            yield number


def _smaller_parts(text: str, end: int, factor: int, numbers: dict[int, Interpretation]) -> tuple[int, Decimal]:
    """The end and the sum of what continues "1 crore 20 lakh" or "3万5000"."""
    rest = Decimal(0)
    while part := numbers.get(end + 1 if text.startswith(" ", end) else end):
        magnitude = _magnitude(text, part)
        if not magnitude and part.start > end:
            break
        part_end, part_factor, chance = magnitude or (part.end, 1, 1.0)
        value = Decimal(str(part.value)) * part_factor
        if chance < 1 or value >= factor or part_factor >= factor:
            break
        end, factor, rest = part_end, part_factor, rest + value
    return end, rest


def _magnitude(text: str, number: Interpretation) -> tuple[int, int, float] | None:
    """Where the magnitude ends, its factor, and the chance that it is one."""
    if match := _LETTER_AND_CURRENCY.match(text, number.end):
        return match.end(), 1000 if match["word"] == "T" else _LETTERS[match["word"].lower()], 1.0
    if not (match := _FOLLOWING.match(text, number.end)):
        return None
    word, end = match["word"].lower(), match.end()
    if word in _WORDS:
        factor, chance = _WORDS[word], 1.0
    elif word in _LETTERS and (chance := _chance_of_letters(text, number, match)):
        factor = _LETTERS[word]
        if word == "mil" and text.startswith(("$", "£"), number.start - 1) and language_of(text) in ("en", None):
            factor, chance = 10**6, 0.6
    else:
        return None
    # As in "2 lakh crore" and "5 mil millones".
    if (larger := _FOLLOWING.match(text, end)) and _WORDS.get(larger["word"].lower(), 0) > factor:
        return larger.end(), factor * _WORDS[larger["word"].lower()], 1.0
    return end, factor, chance


def _chance_of_letters(text: str, number: Interpretation, match: re.Match[str]) -> float:
    word, digits = match["word"].lower(), text[number.start : number.end]
    is_spaced = match.start("word") > number.end
    has_cents = bool(re.search(r"[.,]\d\d\Z", digits))
    if text[match.end() : match.end() + 1].isdecimal():
        return 0.0
    if word in ("cr", "l"):
        if not _RUPEES.search(text, max(0, number.start - REACH), number.start):
            return 0.0
        # In a ledger, Cr is a credit.
        if has_cents and (digits.endswith("00") or "," in digits or match["word"] == "CR"):
            return 0.0
        return 0.6 if has_cents else 0.9
    if word in ("mil", "mila") and language_of(text) in ("es", "pt", "it"):
        return 1.0
    if _CURRENCY_FOLLOWS.match(text, match.end()):
        return 0.9
    if not has_currency(text, number):
        is_code = is_spaced or (digits.isdecimal() and len(digits) > 3)
        return 0.6 if word == "k" and not is_code else 0.0
    # A till prints a letter for the tax rate after a price.
    if len(word) == 1 and has_cents and _CELL_END.match(text, match.end()) and (is_spaced or word in "bt"):
        return 0.1 if is_spaced else 0.4
    return 0.6 if is_spaced and len(word) == 1 else 1.0
