"""A value as a spreadsheet's number format shows it, with English names and separators."""

import datetime
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

# The formats that a file names by number alone. Those left out depend on the reader's country.
BUILT_IN = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00"},
    **{15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss"},
    **dict.fromkeys((37, 38, 41), "#,##0;(#,##0)"),
    **dict.fromkeys((39, 40, 43), "#,##0.00;(#,##0.00)"),
    **{0: "General", 45: "mm:ss", 46: "[h]:mm:ss"},
}

# Quoted text, an escaped character, padding, a colour or a currency in brackets, and then the codes.
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|e[+-]0+|y+|m+|d+|h+|s+|.', re.IGNORECASE)
_CONDITION = re.compile(r"\[([<>=]+)(-?[\d.]+)\]")
_DIGITS = ("0", "#", "?")
_DATE_CODES = {"yy": "%y", "yyyy": "%Y", "mm": "%m", "mmm": "%b", "mmmm": "%B", "dd": "%d", "ddd": "%a", "dddd": "%A"}
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


def shown(value: Any, code: str) -> str | None:
    """The value as a number format shows it. None for fractions, and formats that depend on the user's system."""
    if isinstance(value, bool) or re.search(r"\[\$-(F[48]00|x-sys)|[?#] */ *[?#\d]", code):
        return None
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if isinstance(value, int | float):
        tokens, signed = _section(value, sections)
        text = _number(Decimal(f"{abs(value):.15g}"), tokens).strip()
        if signed and value < 0 and re.search("[1-9]", text):
            return f"-{text}"
        return text or None
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return _moment(value, sections[0])
    return None


def _section(value: float, sections: list[list[str]]) -> tuple[list[str], bool]:
    """The format's section for this number, and whether it leaves the minus sign to us."""
    conditions = [_CONDITION.search("".join(tokens)) for tokens in sections]
    if not any(conditions):
        # They are for numbers above zero, below it, and at it.
        if value < 0 and len(sections) > 1:
            return sections[1], False
        if value == 0 and len(sections) > 2:
            return sections[2], False
        return sections[0], True
    for tokens, condition in zip(sections, conditions, strict=True):
        if not condition or _comparison(value, float(condition[2])) in condition[1]:
            return tokens, not {"-", "\\-", "(", "\\("} & set(tokens[:3])
    return ["General"], True


def _comparison(value: float, bound: float) -> str:
    if value < bound:
        return "<"
    return ">" if value > bound else "="


def _literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":
        return ""
    return token[1:-1] if token[0] == '"' else token.removeprefix("\\")


def _number(size: Decimal, tokens: list[str]) -> str:
    places = [at for at, token in enumerate(tokens) if token in _DIGITS]
    if not places:
        return "".join(f"{size:f}" if token.lower() in ("general", "@") else _literal(token) for token in tokens)
    point = next((at for at, token in enumerate(tokens) if token == "." and at >= places[0] - 1), len(tokens))
    whole, fraction = [at for at in places if at < point], [at for at in places if at > point]
    commas = [at for at, token in enumerate(tokens) if token == "," and at > places[0]]
    # After the last digit, each comma stands for thousands.
    size = size.scaleb(2 * tokens.count("%") - 3 * sum(at > places[-1] for at in commas))
    parts = ["" if at in commas or at in places else _literal(token) for at, token in enumerate(tokens)]
    for at, token in enumerate(tokens):
        if token[:2].lower() in ("e+", "e-"):
            power = int(f"{float(size):.{len(fraction)}e}".partition("e")[2])
            size, parts[at] = size.scaleb(-power), f"E{power:+0{len(token) - 1}}"
    before, _, after = f"{size.quantize(Decimal(1).scaleb(-len(fraction)), context=_EXACT):f}".partition(".")
    before = before.lstrip("0").zfill(sum(tokens[at] == "0" for at in whole))
    after = after.rstrip("0").ljust(sum(tokens[at] == "0" for at in fraction), "0")
    for at, digit in zip(fraction, after, strict=False):
        parts[at] = digit
    if before and any(at < places[-1] for at in commas):
        before = f"{int(before):,}"
    else:
        # From the right, between whatever parts a telephone number or a code.
        for at in reversed(whole[1:]):
            before, parts[at] = before[:-1], before[-1:]
    first = whole[0] if whole else point
    parts[first] = before + parts[first]
    return "".join(parts)


def _moment(value: datetime.date | datetime.time | datetime.timedelta, tokens: list[str]) -> str | None:
    start = datetime.datetime(1900, 1, 1)
    if isinstance(value, datetime.timedelta):
        moment = start + value
    elif isinstance(value, datetime.time):
        moment = datetime.datetime.combine(start, value)
    else:
        moment = datetime.datetime.fromisoformat(value.isoformat())
    codes = [token.lower() for token in tokens]
    units = [(at, code.strip("[]")[0]) for at, code in enumerate(codes) if re.fullmatch(r"\[?[ymdhs]+\]?", code)]
    if not units or moment < start or "0" in codes or any(re.fullmatch(r"\[[ms]+\]|[beg]", code) for code in codes):
        return None
    parts = list(map(_literal, tokens))
    for index, (at, unit) in enumerate(units):
        code, around = codes[at], "".join(each for _, each in units[max(0, index - 1) : index + 2])
        if unit == "h":
            hours = (moment.hour - 1) % 12 + 1 if "am/pm" in codes else moment.hour
            parts[at] = f"{hours + 24 * (moment - start).days * (code[0] == '['):0{code.count('h')}}"
        elif unit == "s" or (unit == "m" and len(code) < 3 and (around.startswith("hm") or around.endswith("ms"))):
            parts[at] = f"{moment.second if unit == 's' else moment.minute:0{len(code)}}"
        else:
            text = moment.strftime(_DATE_CODES.get(code[:4], _DATE_CODES[unit * (4 if code == "yyy" else 2)]))
            parts[at] = text.lstrip("0") if code in ("d", "m") else text
    return "".join(moment.strftime("%p") if code == "am/pm" else part for code, part in zip(codes, parts, strict=True))
