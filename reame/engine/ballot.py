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
_FENCE = re.compile(r"```\w*\s*(.*?)\s*```", re.DOTALL)
_MARKED = re.compile(
    r"(?:####|\\boxed\{|\b(?:answer|result|final number)\**(?: is:?|:| =))[\s*$\\(]*?(?=[-−$€£.]{0,2}\d)", re.I
)
_CONCLUDING = re.compile(r"\W*(?:so|therefore|thus|hence|in total|altogether|this means)\b", re.I)
_STATED = re.compile(r"(?:\b(?:is|are|equals|be)|[=:])[\s*]*$", re.I)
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
        return _label(data) if isinstance(data, str) else _canonical(data)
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
    for marker in reversed(list(_MARKED.finditer(text))):
        line = text[marker.end() :].partition("\n")[0]
        sentence = _SENTENCE_END.split(line)[0]
        if numbers := list(_NUMBER.finditer(sentence)):
            return _whole_value(numbers[-1] if "=" in sentence else numbers[0])
    sentence = _SENTENCE_END.split(text)[-1]
    numbers = list(_NUMBER.finditer(sentence))
    if not numbers:
        return None
    stated = [number for number in numbers if _STATED.search(sentence, max(0, number.start() - 20), number.start())]
    number = (stated or numbers)[-1]
    ends_it = len(sentence[number.end() :].split()) <= UNIT_WORDS
    alone = (
        len(numbers) == 1 and not re.search(r"\w", sentence[: number.start()]) and (text != sentence or " " not in text)
    )
    if _CONCLUDING.match(sentence) or _ARITHMETIC.search(text) or (ends_it and (stated or alone)):
        return _whole_value(number)
    return None


def _whole_value(number: re.Match[str]) -> str:
    """A fraction, a time or a date is one answer, and must not agree with another by one of its parts."""
    text = number.string
    start = number.start() - len(re.findall(r"(?:\d+[/:])*$", text[max(0, number.start() - 40) : number.start()])[0])
    stop = number.end() + len(re.findall(r"^(?:[/:]\d+)*", text[number.end() :])[0])
    return _value(number) if (start, stop) == number.span() else text[start:stop]
