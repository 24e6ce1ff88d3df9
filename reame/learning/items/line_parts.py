"""Takes one line apart with no headings to go by: its description, quantity, price, amount and so on."""

import re
from dataclasses import dataclass
from itertools import permutations, takewhile

from reame.learning.items.glossary import UNITS, Role
from reame.learning.items.lines import Cell, Line, Token, split_at_gaps
from reame.learning.items.table import is_product

Parts = dict[Role, list[Token]]

TIMES = ("x", "×", "@", "*", "à")
_LINKS = (*TIMES, "=", "%", "-", "–", "—", ":", "/", "at", "was", "now", "qty", "qty:")
BULLETS = ("-", "–", "•", "*", "·")
_SIZES = ("oz", "ml", "cl", "ltr", "gr", "mm", "cm", "inch", "in", "%")
_NUMBERED = re.compile(r"\d{1,3}[.)]")
MOST_FLAGS, LONGEST_FLAG = 2, 3
SHORTEST_BARCODE = 8


@dataclass
class LineParts:
    line: Line
    parts: Parts

    def number(self, role: Role) -> float | None:
        return Cell(self.parts[role]).number if role in self.parts else None

    @property
    def is_described(self) -> bool:
        words = self.parts.get(Role.DESCRIPTION)
        return bool(words and words[0].text != "@" and Cell(words).letters >= 2)


def last_amount(tokens: list[Token], whole_amounts: bool) -> int | None:
    """Where the line's last amount stands. Only tax flags, a currency or a tax rate may follow it."""
    flags = 0
    for at in reversed(range(len(tokens))):
        token = tokens[at]
        if token.is_money:
            return at
        if whole_amounts and token.kind == "number" and not token.suffix and at and not flags:
            has_currency = any(other.is_currency for other in tokens[at - 1 : at + 2])
            if has_currency or (token.after_gap and len(token.text) < 10):
                return at
        is_rate = token.suffix == "%" or (
            token.kind == "number" and token is not tokens[-1] and tokens[at + 1].text == "%"
        )
        if not is_rate and not token.is_currency and token.text != "%":
            flags += 1
            if len(token.text) > LONGEST_FLAG or flags > MOST_FLAGS:
                break
    return None


def read_line(line: Line, amount_at: int | None, wants_code: bool) -> LineParts:
    tokens = line.tokens
    parts: Parts = {}
    end = len(tokens) if amount_at is None else amount_at
    head, tail = _head_and_tail(tokens[:end])
    if amount_at is not None:
        signs = [token for token in tokens[end + 1 : end + 2] if token.text.upper() in ("DR", "OD")]
        parts[Role.AMOUNT] = [tokens[end], *signs]
        _read_product(parts, head, [*tail, tokens[end]])
    _read_tail(parts, head, tail)
    if rates := [tokens[at] for at in range(len(head), len(tokens)) if _is_rate(tokens, at)]:
        parts[Role.TAX_RATE] = rates[-1:]
    _read_head(parts, head, wants_code)
    return LineParts(line, parts)


def _is_rate(tokens: list[Token], at: int) -> bool:
    following = tokens[at + 1].text if at + 1 < len(tokens) else ""
    return tokens[at].kind == "number" and "%" in (tokens[at].suffix, following)


def _head_and_tail(tokens: list[Token]) -> tuple[list[Token], list[Token]]:
    """The tail is the figures before the amount, with the signs and units between them."""
    start = len(tokens)
    while start and _belongs_to_tail(tokens[start - 1]):
        start -= 1
    return tokens[:start], tokens[start:]


def _belongs_to_tail(token: Token) -> bool:
    return token.kind == "number" or token.is_currency or token.text.lower() in _LINKS or _is_unit(token)


def _is_unit(token: Token) -> bool:
    """Whether the token is a unit of measure. A capital M or H alone is more often a size or a brand."""
    word = token.text.rstrip(".")
    return word.lower() in UNITS and word not in ("M", "H")


def _read_product(parts: Parts, head: list[Token], figures: list[Token]) -> None:
    """Look for quantity × price = amount. The amount need not be last: tax may follow it."""
    numbers = [token for at, token in enumerate(figures) if token.kind == "number" and not _is_rate(figures, at)][-6:]
    leading = list(takewhile(lambda token: token.kind == "number" and token.after_gap, head[:2]))[::-1]
    for at in reversed(range(1, len(numbers))):
        amount = numbers[at]
        if not amount.is_money and amount is not numbers[-1]:
            continue
        factors = sorted([*numbers[:at], *leading], key=lambda token: not token.after_gap)
        for quantity, price in permutations(factors, 2):
            discounts = [
                each.number for each in figures if price.start < each.start < amount.start and each is not quantity
            ]
            is_price = price not in leading and (
                price.is_money or (price.decimals >= quantity.decimals and not price.suffix)
            )
            is_quantity = (
                not quantity.currency
                and quantity.suffix.lower() not in _SIZES
                and (price.number != 1 or price.decimals > 0 or quantity.number == 1)
            )
            if is_price and is_quantity and is_product(quantity.number, price.number, amount.number, discounts):
                parts[Role.QUANTITY], parts[Role.PRICE] = [quantity], [price]
                if amount is not numbers[-1]:
                    parts[Role.AMOUNT] = [amount]
                return


def _read_tail(parts: Parts, head: list[Token], tail: list[Token]) -> None:
    """Give back to the head what ends the description, as in "Water 1 Ltr". Of the rest, a number is the quantity."""
    used = [token for tokens in parts.values() for token in tokens]
    start = 0
    while head and start < len(tail):
        token = tail[start]
        is_multiplier = len(head[-1].text) > 2 and _is_multiplier(tail, start)
        is_figure = token.is_money or token.is_currency or token in used or is_multiplier
        if token.after_gap or _is_barcode(token) or is_figure:
            break
        start += 1
    head += tail[:start]
    if len(head) > 1 and len(tail) > start + 1 and tail[start].text == ":" and tail[start + 1].decimals > 2:
        head.pop()  # A note's label, as in "List price : 1.2500".
    while head and head[-1].text in _LINKS:
        head.pop()
    rest = tail[start:]
    for at, token in enumerate(rest):
        if token.kind != "number" or token in used or _is_rate(rest, at):
            continue
        unit = [word for word in rest[at + 1 : at + 2] if _is_unit(word)]
        if is_code(token):
            parts.setdefault(Role.CODE, [token])
        elif (token.is_money or token.decimals >= 4) and not unit:
            parts.setdefault(Role.PRICE, [token])
        else:
            parts.setdefault(Role.QUANTITY, [token, *unit])


def _is_multiplier(tail: list[Token], at: int) -> bool:
    """Whether the token marks a quantity, as in "Tea x2" and "Tea x 2", but not in "Board 20 x 30"."""
    if at and tail[at - 1].kind == "number":
        return False
    token = tail[at]
    if token.kind == "number":
        return token.text[0] in "x×" or [word.text for word in tail[at + 1 : at + 2]] == ["@"]
    return token.text.lower() in (*TIMES, "qty", "qty:", "-", "–", ":") and at + 1 < len(tail)


def is_code(token: Token) -> bool:
    return token.text.lstrip("*").isdigit() and len(token.text) >= 4


def _is_barcode(token: Token) -> bool:
    return is_code(token) and len(token.text) >= SHORTEST_BARCODE


def _read_head(parts: Parts, head: list[Token], wants_code: bool) -> None:
    """Read what may stand before the description: a bullet, dates, a position, a quantity and a code."""
    if head and head[0].text in BULLETS:
        head = head[1:]
    while head and head[0].kind == "date":
        parts.setdefault(Role.DATE, [head[0]])
        head = head[1:]
    has_two_counts = len(head) > 2 and head[1].after_gap and _is_count(head[0], head[1]) and _is_count(head[1], head[2])
    if len(head) > 1 and (_NUMBERED.fullmatch(head[0].text) or (has_two_counts and head[2].after_gap)):
        parts[Role.POSITION], head = head[:1], head[1:]
    if len(head) > 1 and _is_count(head[0], head[1]) and Role.DATE not in parts:
        has_unit = len(head) > 2 and (_is_unit(head[1]) or head[1].text in TIMES) and not head[1].after_gap
        count, head = head[: 1 + has_unit], head[1 + has_unit :]
        if parts.get(Role.QUANTITY, count)[0] is count[0]:
            parts[Role.QUANTITY] = count
        else:
            parts[Role.POSITION] = count
        if len(head) > 1 and head[0].text.lower() in ("x", "×", "of"):
            head = head[1:]
    if len(head) > 1 and (_is_barcode(head[0]) or (wants_code and sum(map(str.isdigit, head[0].text)) >= 3)):
        parts[Role.CODE], head = head[:1], head[1:]
    if cells := split_at_gaps(head):
        description = max(cells, key=_wordiness)
        parts[Role.DESCRIPTION] = description.tokens
        if description is not cells[0] and any(map(str.isdigit, cells[0].text)):
            parts.setdefault(Role.CODE, cells[0].tokens)


def _wordiness(cell: Cell) -> int:
    looks_like_code = len(cell.tokens) == 1 and any(map(str.isdigit, cell.text))
    return min(2, cell.letters) if looks_like_code else cell.letters


def _is_count(token: Token, following: Token) -> bool:
    if token.kind != "number" or token.currency or is_code(token) or token.suffix.lower() in _SIZES:
        return False
    if token.suffix and token.suffix.lower() not in UNITS:
        return False
    return following.after_gap or following.text not in (*_SIZES, "OZ", "ML")
