"""A text as lines of words, numbers and dates, with the tabs and gaps that part them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from reame.documents import values
from reame.documents.values_signs import CURRENCY
from reame.learning.items.short_dates import with_short_dates
from reame.schema.field import Span

_IS_CURRENCY = re.compile(CURRENCY)
_BEFORE_NUMBER = re.compile(rf"[(*=x×+]?({CURRENCY}|[A-Z]{{3}}|R)?")
_AFTER_NUMBER = re.compile(rf"({CURRENCY}|%|×|[^\W\d_]{{1,3}}\.?)?(?:/[^\W\d]+)?[*#).,:;]{{0,2}}")
_NOT_MONEY = ("%", "am", "pm", "kg", "lb")
_DEBIT_MARK = re.compile(r"\d ?(?:DR|Dr)\b")
_DECIMALS = re.compile(r"[.,](\d+)\D*\Z")
_WORD = re.compile(r"@|[^\s@]+")
# Dot leaders, ruled lines and Markdown's bold marks are layout, and count as spaces.
_LAYOUT = re.compile(r"\.{4,}|(?:\. ){3,}|[-_=─━═┼+:]{4,}|\*\*")
LONGEST_NUMBER = 20
_GAP = re.compile(r"[\t\n]|  ")
_BARS = re.compile(r"[|│]")


@dataclass(slots=True, eq=False)
class Token:
    start: int
    end: int
    text: str
    column: int  # The number of tabs before it.
    after_gap: bool  # A tab or several spaces stand before it, or nothing does.
    kind: Literal["word", "number", "date"] = "word"
    number: float = 0
    date: str = ""
    value_span: Span = (0, 0)  # Without the currency or the unit.
    decimals: int = 0
    currency: str = ""
    suffix: str = ""  # What is written onto a number's end, such as %, x or kg.

    @property
    def is_money(self) -> bool:
        return (
            self.kind == "number"
            and self.suffix.lower() not in _NOT_MONEY
            and (self.decimals == 2 or bool(self.currency))
        )

    @property
    def is_currency(self) -> bool:
        return self.kind == "word" and bool(_IS_CURRENCY.fullmatch(self.text))


class Cell:
    """Some tokens that belong together. Those of a wrapped cell stand on several lines."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = list(tokens)

    @cached_property
    def text(self) -> str:
        parts = [self.tokens[0].text]
        for before, token in zip(self.tokens, self.tokens[1:], strict=False):
            parts.append(token.text if before.end == token.start else f" {token.text}")
        return "".join(parts)

    @cached_property
    def figure(self) -> Token | None:
        """The cell's number, if it holds little else: 20 pcs, EUR 5.00, 19 %."""
        words = [token for token in self.tokens if not token.is_currency and token.text not in ("@", "x", "×", "+")]
        if not words or words[0].kind != "number":
            return None
        rest = words[1:]
        if len(rest) > (3 if "%" in self.text else 2) or sum(len(token.text) for token in rest) > 14:
            return None
        return words[0]

    @property
    def number(self) -> float | None:
        if self.figure is None:
            return None
        marks = {self.figure.suffix.upper(), self.tokens[-1].text.upper()}
        is_debit = self.figure.is_money and bool(marks & {"DR", "OD"})
        return -abs(self.figure.number) if is_debit else self.figure.number

    @property
    def date(self) -> Token | None:
        return next((token for token in self.tokens[:2] if token.kind == "date"), None)

    @property
    def mark(self) -> "Cell | None":
        """The unit or the currency that is written with its number."""
        figure = self.figure
        if figure is None:
            return None
        written = figure.currency or figure.suffix.strip("xX×")
        if written and written in figure.text:
            start = figure.start + figure.text.rindex(written)
            return Cell([Token(start, start + len(written), written, figure.column, after_gap=False)])
        words = [token for token in self.tokens if token.kind == "word" and token.text not in ("@", "x", "X", "×")]
        return Cell(words) if words else None

    @property
    def is_percentage(self) -> bool:
        return self.figure is not None and "%" in self.text

    @property
    def is_dash(self) -> bool:
        return not self.text.strip("-–—")

    @property
    def letters(self) -> int:
        return sum(map(str.isalpha, self.text))

    @property
    def spans(self) -> tuple[Span, ...]:
        spans = [(self.tokens[0].start, self.tokens[0].end)]
        for token in self.tokens[1:]:
            if token.after_gap:
                spans.append((token.start, token.end))
            else:
                spans[-1] = (spans[-1][0], token.end)
        return tuple(spans)


@dataclass
class Line:
    index: int
    start: int
    tokens: list[Token]
    columns: int  # One more than its tabs.
    page: int
    after_blank: bool

    @cached_property
    def cells(self) -> list[Cell]:
        """Parted by tabs if it has any, and otherwise by gaps."""
        if self.columns == 1:
            return split_at_gaps(self.tokens)
        by_column: dict[int, list[Token]] = {}
        for token in self.tokens:
            by_column.setdefault(token.column, []).append(token)
        return [Cell(tokens) for tokens in by_column.values()]


def split_at_gaps(tokens: Sequence[Token]) -> list[Cell]:
    groups: list[list[Token]] = []
    for token in tokens:
        if token.after_gap or not groups:
            groups.append([])
        groups[-1].append(token)
    return [Cell(group) for group in groups]


def lines_of(text: str, locale: str | None = None) -> list[Line]:
    """The lines that have any words."""
    plain = _LAYOUT.sub(lambda match: " " * len(match[0]), text)
    plain = "\n".join(map(_with_bars_as_tabs, plain.split("\n")))
    whole_dates = [date for date in values.dates(plain, locale) if not _GAP.search(plain, date.start, date.end)]
    dates = with_short_dates(plain, whole_dates, locale)
    found = {number.start: number for number in values.numbers(plain, locale)}
    if _DEBIT_MARK.search(plain):  # Beside DR, CR is money that comes in, and not a credit on a bill.
        for start, number in found.items():
            if plain[start : number.end].upper().endswith("CR"):
                found[start] = number._replace(value=abs(float(number.value)))
    found |= {date.start: date for date in dates}
    lines: list[Line] = []
    start, page, after_blank = 0, 0, False
    for row in plain.split("\n"):
        page += row.count("\f")
        if tokens := list(_tokens(plain, start, start + len(row), found)):
            _attach_currencies(tokens)
            lines.append(Line(len(lines), start, tokens, row.count("\t") + 1, page, after_blank))
        after_blank = not tokens
        start += len(row) + 1
    return lines


def _attach_currencies(tokens: list[Token]) -> None:
    """A cell that is a number and a currency, with a space between them, is money."""
    for cell in split_at_gaps(tokens):
        if len(cell.tokens) == 2:
            for number, currency in (cell.tokens, cell.tokens[::-1]):
                if number.kind == "number" and currency.is_currency:
                    number.currency = currency.text


def _with_bars_as_tabs(row: str) -> str:
    """A row of a Markdown table, or of one drawn with bars, at the same length."""
    bars = [match.start() for match in _BARS.finditer(row)]
    if not bars or "\t" in row:
        return row
    if not row.strip(" |│-:\r"):
        return " " * len(row)
    letters = list(row)
    borders = len(row) - len(row.lstrip()), len(row.rstrip()) - 1
    for at in bars:
        letters[at] = " " if at in borders else "\t"
    return "".join(letters)


def _tokens(text: str, start: int, end: int, found: dict[int, values.Candidate]) -> Iterator[Token]:
    position, column = start, 0
    while match := _WORD.search(text, position, end):
        space = text[position : match.start()]
        column += space.count("\t")
        after_gap = position == start or len(space) > 1 or space == "\t"
        token = Token(match.start(), match.end(), match[0], column, after_gap)
        value = next((found[at] for at in range(token.start, min(token.end, token.start + 5)) if at in found), None)
        # "1 330 ml Cola" starts with a count, and not with 1330.
        is_count = position == start and token.text.isdecimal() and "\t" not in text[start:end]
        if value and (isinstance(value.value, str) or not is_count):
            _read_value(token, value, text, end)
        if token.kind == "word" and token.text.isdecimal() and len(token.text) < LONGEST_NUMBER:
            token.kind, token.number, token.value_span = "number", int(token.text), match.span()
        yield token
        position = token.end


def _read_value(token: Token, value: values.Candidate, text: str, line_end: int) -> None:
    """Make the token a number or a date, unless the value is only a part of it, as in A4 or 16x6."""
    written = text[value.start : value.end]
    if value.end > line_end or "\t" in written or not any(map(str.isdigit, written)):
        return
    rest = _WORD.match(text, value.end, line_end)
    end = rest.end() if rest and rest[0] != "@" else value.end
    before = _BEFORE_NUMBER.fullmatch(text, token.start, value.start)
    after = _AFTER_NUMBER.fullmatch(text, value.end, end)
    if not before or not after:
        return
    if isinstance(value.value, str):
        if value.start > token.start or written.isdigit() or re.fullmatch(r"\d+\. \d+\.\d\d", written):
            return
        token.kind, token.date = "date", value.value
    else:
        decimals = _DECIMALS.search(written) if isinstance(value.value, float) else None
        prefix, suffix = before[1] or "", after[1] or ""
        if prefix and not _IS_CURRENCY.fullmatch(prefix) and not decimals:
            return  # A code, such as R12.
        token.kind, token.number = "number", value.value
        token.decimals = len(decimals[1]) if decimals else 0
        inside = _IS_CURRENCY.search(written)
        if _IS_CURRENCY.fullmatch(suffix):
            token.currency = suffix
        else:
            token.currency, token.suffix = inside[0] if inside else prefix, suffix
    token.end, token.text, token.value_span = end, text[token.start : end], (value.start, value.end)
