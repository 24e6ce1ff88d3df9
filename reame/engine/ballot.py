"""What a candidate votes for: its JSON, the number that it concludes with, or its words."""

import json
import re
from decimal import Decimal
from typing import Any

from reame.text.reply import Parts

# A minus sign counts only where it does not join two things, as it does in A-5 and 3-5.
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)])[-−])?[$€£]?(?<![\w.])(?P<digits>\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d+(?:\.\d+)?|\.\d+)"
)
_FENCE = re.compile(r"```[a-z]{0,9}(.*)```", re.DOTALL)
_MARKED = re.compile(
    r"(?:####|\\boxed\{|\b(?:answer|result|final number)\**(?: is:?|:| =))[\s*$\\(]*?(?=[-−$€£.]{0,2}\d)", re.I
)
_CONCLUDING = re.compile(r"\W*(?:so|therefore|thus|hence|in total|altogether|this means)\b", re.I)
_STATED = re.compile(r"(?:\b(?:is|are|equals|be)|[=:])[\s*]*$", re.I)
_IN_PASSING = re.compile(r"\b(?:the|in|on|for|after|since|per|first|last|next|all) $", re.I)
_CONTINUATION = re.compile(r"(?:[/:^]-?\d+)*(?: (?:hundred|thousand|[mb]illion|trillion)\b)?", re.I)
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
        return (_label(data) if isinstance(data, str) else _canonical(data)).encode(errors="backslashreplace").decode()
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        return None if field else _final_number(text) or _label(text) or None


def _load(text: str) -> Any:
    return json.loads(text, parse_float=Decimal, parse_int=Decimal)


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
    return _plain(Decimal(("-" if number["sign"] else "") + number["digits"].replace(",", "")))


def _label(text: str) -> str:
    """Case and punctuation go. Numbers keep their value, and C++ stays apart from C."""
    words, at = [], 0
    for number in (*_NUMBER.finditer(text), None):
        words += re.findall(r"[^\W_]+[+#]*", text[at : number.start() if number else None].casefold())
        if number:
            words.append(_value(number))
            at = number.end()
    return " ".join(words) or text.strip()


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
    # On a line of its own, or as the whole answer. "3 stars" alone is a label.
    alone = not re.search(r"\w", last[: number.start()]) and (text != last or " " not in text)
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
    before = re.findall(r"(?:\d+[/:^])*$", text[max(0, number.start() - 40) : number.start()])[0]
    after = _CONTINUATION.findall(text, number.end())[0]
    return f"{before}{_value(number)}{after.lower()}"
