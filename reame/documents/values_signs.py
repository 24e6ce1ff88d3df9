"""Tells whether a number is negative: by a minus before or after it, by CR, or by an accountant's brackets."""

import re

from reame.documents.values_locale import DASHES, Interpretation, either

_CODES = (
    "USD EUR GBP JPY CNY RMB CHF CAD AUD NZD HKD SGD INR PKR LKR BDT NPR KRW TWD THB MYR IDR PHP VND SEK NOK DKK ISK "
    "PLN CZK HUF RON BGN TRY RUB UAH ILS AED SAR QAR EGP ZAR NGN KES BRL MXN ARS CLP COP PEN"
)
_ABBREVIATIONS = r"Rs\.?|Rp\.?|RM|[Kk]r\.?|Fr\.|zł|Kč|Ft|руб\.?|[Ee]uros?"
CURRENCY = (
    rf"(?:[A-Z]{{0,2}}[$£¥₠-⃀฿￥]|[円元원]|(?<![^\W\d])(?:{_CODES.replace(' ', '|')}|{_ABBREVIATIONS})(?![^\W\d]))"
)
# How far before a number its sign and its currency are looked for.
REACH = 12

_SPACE = "[ \u00a0\u202f]"
_CURRENCY_BEFORE = re.compile(rf"{CURRENCY}{_SPACE}?\Z")
_CURRENCY_AFTER = re.compile(rf"{_SPACE}?{CURRENCY}")
_UNIT_BEFORE = rf"(?:(?:{CURRENCY}|[A-Z]{{1,3}}){_SPACE}?)?"
_UNIT_AFTER = rf"(?:{_SPACE}?{CURRENCY})?"

_MINUS_BEFORE = re.compile(rf"(?:(?<![\w.,%){DASHES}])[{DASHES}]{_UNIT_BEFORE}|[▲△][¥￥]?|\b[Mm]inus {_UNIT_BEFORE})\Z")
_MINUS_AFTER_CURRENCY = re.compile(rf"(?<![\d.,]){CURRENCY}{_SPACE}?([{DASHES}]{_SPACE}?)\Z")
_SPACED_MINUS_BEFORE = re.compile(rf"(?<![^\s:])[{DASHES}]{_SPACE}{_UNIT_BEFORE}\Z")
_MINUS_AFTER = re.compile(rf"{_UNIT_AFTER}(?P<space>{_SPACE})?[{DASHES}](?:(?![^\s;)])|(?=[.,](?!\S)))")
_MINUS_THEN_CURRENCY = re.compile(rf"[{DASHES}](?={CURRENCY}(?! ?\d))")
_CREDIT_AFTER = re.compile(rf"{_UNIT_AFTER}{_SPACE}{{0,2}}(?i:\(cr\)|cr\b(?!\.? ?card))")
_CREDIT_BEFORE = re.compile(rf"\bCR{_SPACE}(?:{CURRENCY}{_SPACE}?)?\Z")
_OPENED = re.compile(rf"[(（<]{_SPACE}?(?:{CURRENCY}{_SPACE}?)?\Z")
_CLOSED = re.compile(rf"{_UNIT_AFTER}{_SPACE}?[)）>]")

_CELL_START = re.compile(rf"(?:\t|: ?|  ) *(?:{CURRENCY} ?)?\Z")
_LINE_START = re.compile(r"(?:\A|\n) *\Z")
_CELL_END = re.compile(rf"{_UNIT_AFTER}(?: ?(?:[\t\r\n]|\Z)|  )")
_AMOUNT_BEFORE = re.compile(rf"\d{_UNIT_AFTER} ?\Z")
_AMOUNT_IN_WORDS = re.compile(r"(?i:dollars|pounds|euros?|rupees|cents|only|percent|/100) \Z")
_SIGN_NEARBY = re.compile(rf"[{DASHES}▲△(（<]|[Mm]inus|(?i:cr)")


def has_currency(text: str, number: Interpretation) -> bool:
    return bool(_before(_CURRENCY_BEFORE, text, number.start) or _CURRENCY_AFTER.match(text, number.end))


def signed(text: str, number: Interpretation) -> list[Interpretation]:
    """The number as it is, or both with and without a sign that stands by it."""
    assert not isinstance(number.value, str)
    if _SIGN_NEARBY.search(text, max(0, number.start - REACH), number.end + REACH):
        for find_sign in _minus_before, _credit, _minus_after, _brackets:
            if sign := find_sign(text, number):
                start, end, chance = sign
                negative = number._replace(start=start, end=end, value=-number.value if number.value else number.value)
                return either(negative, number._replace(form="unsigned") if chance >= 0.5 else number, chance)
    return [number]


Sign = tuple[int, int, float]  # The number's span with its sign, and the chance that it is one.


def _minus_before(text: str, number: Interpretation) -> Sign | None:
    if minus := _before(_MINUS_BEFORE, text, number.start):
        # In "10 €-20 €" the dash makes a range.
        is_range = text[minus.start() - 1 : minus.start()].strip() and _before(_AMOUNT_BEFORE, text, minus.start())
        return None if is_range else (minus.start(), number.end, 1.0)
    minus = _before(_MINUS_AFTER_CURRENCY, text, number.start)
    if minus and not _before(_AMOUNT_BEFORE, text, minus.start()):
        return minus.start(1), number.end, 1.0
    if not (minus := _before(_SPACED_MINUS_BEFORE, text, number.start)) or _before(_AMOUNT_BEFORE, text, minus.start()):
        return None
    # A spaced dash may also be a bullet, or part a name from its price.
    if minus[0].startswith("\u2212"):
        return minus.start(), number.end, 1.0
    if not _is_amount(text, number):
        return None
    if _before(_CELL_START, text, minus.start()):
        return minus.start(), number.end, 0.9 if _CELL_END.match(text, number.end) else 0.6
    return minus.start(), number.end, 0.6 if _fills_line(text, minus.start(), number.end) else 0.2


def _credit(text: str, number: Interpretation) -> Sign | None:
    if (credit := _CREDIT_AFTER.match(text, number.end)) and (
        _is_amount(text, number) or _CELL_END.match(text, credit.end())
    ):
        return number.start, credit.end(), 0.9
    credit = _before(_CREDIT_BEFORE, text, number.start)
    if credit and _is_amount(text, number) and not _before(_AMOUNT_BEFORE, text, credit.start()):
        stands_alone = _before(_CELL_START, text, credit.start()) or _fills_line(text, credit.start(), number.end)
        return credit.start(), number.end, 0.9 if stands_alone else 0.4
    return None


def _minus_after(text: str, number: Interpretation) -> Sign | None:
    if minus := _MINUS_THEN_CURRENCY.match(text, number.end):
        return number.start, minus.end(), 0.9
    if not (minus := _MINUS_AFTER.match(text, number.end)):
        return None
    ends_cell = _CELL_END.match(text, minus.end())
    if text[number.start - 1 : number.start] in ("¥", "￥"):  # Japanese bills close an amount with a dash.
        return None
    if minus["space"]:
        return (number.start, minus.end(), 0.6) if ends_cell and _is_amount(text, number) else None
    if _is_amount(text, number):
        return number.start, minus.end(), 0.9
    return (number.start, minus.end(), 0.6) if ends_cell and _before(_CELL_START, text, number.start) else None


def _brackets(text: str, number: Interpretation) -> Sign | None:
    if not ((closed := _CLOSED.match(text, number.end)) and (opened := _before(_OPENED, text, number.start))):
        return None
    start, end = opened.start(), closed.end()
    fills_cell = _before(_CELL_START, text, start) and _CELL_END.match(text, end)
    if not _is_amount(text, number):  # Such as the number of a clause, or an area code.
        return (start, end, 0.6) if fills_cell else None
    if fills_cell or _fills_line(text, start, end) or _before(_CURRENCY_BEFORE, text, start):
        return start, end, 0.9
    # In a sentence, brackets often repeat an amount, or hold an aside.
    if _before(_AMOUNT_IN_WORDS, text, start) or (_before(_AMOUNT_BEFORE, text, start) and has_currency(text, number)):
        return start, end, 0.2
    return start, end, 0.6 if isinstance(number.value, float) or _CELL_END.match(text, end) else 0.2


def _is_amount(text: str, number: Interpretation) -> bool:
    """Whether it has cents, groups of thousands, a magnitude or a currency."""
    return not text[number.start : number.end].isdecimal() or has_currency(text, number)


def _fills_line(text: str, start: int, end: int) -> bool:
    return bool(_before(_LINE_START, text, start) and _CELL_END.match(text, end))


def _before(pattern: re.Pattern[str], text: str, place: int) -> re.Match[str] | None:
    return pattern.search(text, max(0, place - REACH), place)
