"""What a candidate votes for: its JSON, the number that it concludes with, or its words."""

import json
import re
import unicodedata
from decimal import Decimal
from typing import Any

from reame.text.reply import Parts

# A minus sign counts only where it does not join two things, as it does in A-5 and 3-5.
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)])[-−])?\$?(?P<currency>[€£¥₹]?)(?<![\w.])(?P<digits>\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d+(?:\.\d+)?|\.\d+)"
)
_FENCE = re.compile(r"```[a-z]{0,9}(.*)```", re.DOTALL)
_MARKED = re.compile(
    r"(?:####|\\boxed\{|\b(?:answer|result|final number)\**(?: is:?|:| =))[\s*$\\(]*?(?=[-−$€£¥₹.<>≤≥=±]{0,3}\d)", re.I
)
_CONCLUDING = re.compile(r"\W*(?:so|therefore|thus|hence|in total|altogether|this means)\b", re.I)
_STATED = re.compile(r"(?:\b(?:is|are|equals|be)|[=:])[\s*]*$", re.I)
_IN_PASSING = re.compile(r"\b(?:the|in|on|for|after|since|per|first|last|next|all) $", re.I)
# What belongs to a number, as in <18, 1/2, 18-25, 18+, 5% and 2 million. An arrow's > does not.
_BEFORE = re.compile(r"(?:(?<![-=>])[<>≤≥≠±√]=? ?)?(?:\d+[-–/:^])*$")
_AFTER = re.compile(
    r"(?:[-–/:^]-?\d+(?:\.\d+)?)*(?:[%‰²³π€£]|°[CF]?|\+(?! ?\d))?(?: (?:hundred|thousand|[mb]illion|trillion)\b)?", re.I
)
_EMPHASIS = re.compile(r"""(?<!\S)(\*{1,3}|_{1,2}|`|"|')(\S(?:.{0,200}?\S)??)\1(?=[\s.,;:!]|$)|[“”«»]""")
# Punctuation that ends a word, and a hyphen or underscore that joins two. Any other symbol may be the answer.
_SEPARATOR = re.compile(r"(?<=[^\s.,;:!])[.,;:!।]{1,3}(?=\s|$)|[。，！、]|(?<=[^\W\d])[-_](?=[^\W\d])")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
_ARITHMETIC = re.compile(r"=\W{0,3}\d")
UNIT_WORDS = 3


def result_of(parts: Parts, field: str | None) -> str | None:
    """Equal results make equal strings. None is no vote."""
    text = parts.content.strip()
    data: Any
    try:
        if parts.calls:
            calls = [{"name": call.name, "arguments": _load(call.arguments)} for call in parts.calls]
            data = calls[0]["arguments"] if field else calls
        else:
            data = _load(fenced[1] if (fenced := _FENCE.fullmatch(text)) else text)
        if field:
            for key in [field] if isinstance(data, dict) and field in data else field.split("."):
                data = data[int(key) if isinstance(data, list) else key]
        # JSON can spell half a character, which no reply could carry.
        return _exact(data).encode(errors="backslashreplace").decode()
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        return None if field else _final_number(text) or " ".join(words_of(text)) or text or None


def _load(text: str) -> Any:
    return json.loads(text, parse_float=Decimal, parse_int=Decimal)


def _exact(data: Any) -> str:
    """A string is shown without its quotes, unless it could then pass for another JSON value."""
    if isinstance(data, str):
        try:
            _load(data)
        except (ValueError, ArithmeticError, RecursionError):
            return data
    return _canonical(data)


def _canonical(data: Any) -> str:
    if isinstance(data, dict):
        return "{" + ", ".join(f"{_canonical(key)}: {_canonical(data[key])}" for key in sorted(data)) + "}"
    if isinstance(data, list):
        return "[" + ", ".join(map(_canonical, data)) + "]"
    return _plain(data) if isinstance(data, Decimal) else json.dumps(data, ensure_ascii=False)


def _plain(number: Decimal) -> str:
    if abs(number.adjusted()) > 100:
        return str(number)
    text = f"{number:f}" if number else "0"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _value(number: re.Match[str]) -> str:
    return number["currency"] + _plain(Decimal(("-" if number["sign"] else "") + number["digits"].replace(",", "")))


def words_of(text: str) -> list[str]:
    """Without case, emphasis or sentence punctuation. Symbols and combining marks stay, and numbers go by value."""
    text = _EMPHASIS.sub(r"\2", unicodedata.normalize("NFC", text).casefold())
    return _SEPARATOR.sub(" ", _NUMBER.sub(_value, text)).split()


def _final_number(text: str) -> str | None:
    """The number that the text gives as its answer, as opposed to one that it mentions."""
    last = _SENTENCE_END.split(text)[-1]
    number = _given_in(last)
    if number and _CONCLUDING.match(last) and not _MARKED.search(last):
        return _whole_value(number)
    for marker in reversed(list(_MARKED.finditer(text))):
        sentence = _SENTENCE_END.split(text[marker.end() :], maxsplit=1)[0]
        if numbers := list(_NUMBER.finditer(sentence)):
            return _whole_value(numbers[-1] if "=" in sentence else numbers[0])
    if not number:
        return None
    ends_it = len(last[number.end() :].split()) <= UNIT_WORDS
    # It begins the last of several lines. A whole answer such as "3 stars" or "18+" is a label.
    alone = not re.search(r"\w", last[: number.start()]) and text != last
    if _ARITHMETIC.search(text) or (ends_it and (alone or _follows(_STATED, number))):
        return _whole_value(number)
    return None


def _given_in(sentence: str) -> re.Match[str] | None:
    numbers = [number for number in _NUMBER.finditer(sentence) if not _follows(_IN_PASSING, number)]
    stated = [number for number in numbers if _follows(_STATED, number)]
    return (stated or numbers)[-1] if numbers else None


def _follows(words: re.Pattern[str], number: re.Match[str]) -> bool:
    return bool(words.search(number.string, max(0, number.start() - 20), number.start()))


def _whole_value(number: re.Match[str]) -> str:
    """A fraction, a power, a time or "2 million" is one answer, and must not agree with another by a part."""
    text = number.string
    before = _BEFORE.findall(text, max(0, number.start() - 40), number.start())[0]
    after = _AFTER.findall(text, number.end())[0]
    return f"{before.replace(' ', '')}{_value(number)}{after.lower()}"
