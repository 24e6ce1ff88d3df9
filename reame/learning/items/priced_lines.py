"""Reads like lines that have no headings: those of a receipt, a plain statement or an order in a mail."""

import re
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from reame.learning.items.glossary import Role, summary_of
from reame.learning.items.line_parts import BULLETS, TIMES, LineParts, is_code, last_amount, read_line
from reame.learning.items.lines import Cell, Line
from reame.learning.items.table import Column, Row, Table, cents, is_product

ROLES = (
    Role.POSITION,
    Role.DATE,
    Role.CODE,
    Role.DESCRIPTION,
    Role.QUANTITY,
    Role.PRICE,
    Role.TAX_RATE,
    Role.AMOUNT,
    Role.BALANCE,
)
_ENDS_A_CLAUSE = re.compile(r"\b(?:for|of|is|was|were|to|costs?|at|and|paid|von|für|de|à)\Z|(?: [a-z]+){3},?\Z")
_FLAG = re.compile(r"[A-Z]{1,2}")
OUT_OF_LINE = 6  # Characters by which an amount may miss the others' right edge.
MOST_WORDS = 12


def priced_table(lines: Sequence[Line], wants_code: bool) -> Table:
    """All the lines that end in an amount."""
    whole_amounts = sum(any(token.decimals == 2 for token in line.tokens) for line in lines) < 2
    ends = [last_amount(line.tokens, whole_amounts) for line in lines]
    read = [read_line(line, end, wants_code) for line, end in zip(lines, ends, strict=True)]
    if _has_running_balance(read):
        read = [_read_with_balance(line, end, wants_code) for line, end in zip(lines, ends, strict=True)]
    return _table(read)


def unpriced_tables(lines: Sequence[Line], wants_code: bool) -> Iterator[Table]:
    """Each run of two or more lines that have a quantity or a date, and a few words."""
    run: list[LineParts] = []
    for each in [*(read_line(line, None, wants_code) for line in lines), None]:
        if each and _is_listed(each):
            run.append(each)
            continue
        if len(run) >= 2:
            _mark_positions(run)
            yield Table([Column(role=role) for role in ROLES], [_row(listed, 1) for listed in run])
        run = []


def _is_listed(read: LineParts) -> bool:
    if not read.is_described or not read.parts.keys() & {Role.QUANTITY, Role.DATE}:
        return False
    has_money = any(token.is_money and token.after_gap for token in read.line.tokens[1:])
    words = read.parts[Role.DESCRIPTION]
    return len(words) <= MOST_WORDS and not has_money and not any(word.is_money for word in words)


def _has_running_balance(read: Sequence[LineParts]) -> bool:
    """Whether the lines' last figure mostly moves by the figure before it."""
    pairs = [(each.number(Role.PRICE), each.number(Role.AMOUNT)) for each in read if Role.AMOUNT in each.parts]
    steps = [
        cents(abs(balance - before)) == cents(abs(amount))
        for (_, before), (amount, balance) in pairwise(pairs)
        if amount and balance is not None and before is not None
    ]
    return sum(steps) >= 2 and sum(steps) > len(steps) / 2


def _read_with_balance(line: Line, end: int | None, wants_code: bool) -> LineParts:
    earlier = None if end is None else last_amount(line.tokens[:end], whole_amounts=False)
    if end is None or earlier is None:
        return read_line(line, end, wants_code)
    read = read_line(line, earlier, wants_code)
    read.parts[Role.BALANCE] = line.tokens[end:]
    return read


def _table(read: list[LineParts]) -> Table:
    _join_quantity_lines(read)
    for above, each in pairwise(read):
        if (
            Role.AMOUNT in each.parts
            and not each.is_described
            and above.is_described
            and Role.AMOUNT not in above.parts
        ):
            each.parts.pop(Role.DESCRIPTION, None)
            each.parts = above.parts | each.parts
    priced = [each for each in read if Role.AMOUNT in each.parts]
    likely = [each for each in priced if each.is_described and summary_of(_description(each))[1] < 0.5]
    _mark_positions(likely)
    _drop_flags(likely)
    edges = [_right_edge(each) for each in likely if each.line.columns == 1 and each.parts[Role.AMOUNT][0].after_gap]
    edge = statistics.median(edges) if len(edges) >= 3 else None
    if edge is not None and sum(abs(other - edge) <= OUT_OF_LINE / 2 for other in edges) < 0.6 * len(edges):
        edge = None
    return Table([Column(role=role) for role in ROLES], [_row(each, _odds(each, edge)) for each in priced])


def _join_quantity_lines(read: list[LineParts]) -> None:
    """A line such as "3 @ 0.19" gives its figures to the item above or below, whose amount is their product."""
    for at, each in enumerate(read):
        figures = [token for token in each.line.tokens if token.kind == "number" and not is_code(token)]
        if len(figures) != 2 or not any(
            token.text.lower() in TIMES or token.suffix in ("x", "X") for token in each.line.tokens
        ):
            continue
        if each.is_described and Cell(each.parts[Role.DESCRIPTION]).letters > 4:
            continue
        for item in read[max(0, at - 1) : at] + read[at + 1 : at + 2]:
            amount = item.number(Role.AMOUNT)
            if amount and item.is_described and is_product(figures[0].number, figures[1].number, amount):
                item.parts = {Role.QUANTITY: figures[:1], Role.PRICE: figures[1:]} | item.parts
                each.parts = {}
                break


def _mark_positions(read: Sequence[LineParts]) -> None:
    """Numbers that start the lines and count 1, 2, 3, 4 are no quantities."""
    first = [
        each for each in read if each.parts.get(Role.QUANTITY) == each.line.tokens[:1] and Role.PRICE not in each.parts
    ]
    if len(first) >= 4 and all(each.number(Role.QUANTITY) == at for at, each in enumerate(first, 1)):
        for each in first:
            each.parts[Role.POSITION] = each.parts.pop(Role.QUANTITY)


def _drop_flags(read: Sequence[LineParts]) -> None:
    """A tax flag is a capital or two that end most descriptions, or that stand to the left of the others' start."""
    endings = Counter(each.parts[Role.DESCRIPTION][-1].text for each in read)
    for each in read:
        *rest, last = each.parts[Role.DESCRIPTION]
        if rest and _FLAG.fullmatch(last.text) and endings[last.text] > max(2, len(read) / 2):
            each.parts[Role.DESCRIPTION] = rest
    starts, flagged = set(), []
    for each in read:
        first, *rest = each.parts[Role.DESCRIPTION]
        if rest and _FLAG.fullmatch(first.text) and first is each.line.tokens[0]:
            flagged.append(each)
        else:
            starts.add(first.start - each.line.start)
    for each in flagged:
        first, *rest = each.parts[Role.DESCRIPTION]
        if (
            starts
            and first.start - each.line.start < min(starts)
            and rest[0].start - each.line.start <= min(starts) + 1
        ):
            each.parts[Role.DESCRIPTION] = rest


def _description(read: LineParts) -> str:
    return Cell(read.parts[Role.DESCRIPTION]).text


def _right_edge(read: LineParts) -> int:
    return read.parts[Role.AMOUNT][0].value_span[1] - read.line.start


def _odds(read: LineParts, edge: float | None) -> float:
    if not read.is_described:
        return -2
    words = read.parts[Role.DESCRIPTION]
    is_set_apart = any(token.after_gap for token in read.line.tokens if token.start > words[-1].start)
    is_counted = Role.QUANTITY in read.parts or Role.DATE in read.parts or read.line.tokens[0].text in BULLETS
    if not is_set_apart and not is_counted and (len(words) > MOST_WORDS or _ENDS_A_CLAUSE.search(_description(read))):
        return -3
    odds = 1.0 if is_set_apart else 0.6
    if words[-1].text.endswith(":") and not read.parts[Role.AMOUNT][0].is_money:
        odds -= 2  # A form's entry.
    if read.number(Role.QUANTITY) or Role.DATE in read.parts:
        odds += 1
    if Role.BALANCE in read.parts or (read.number(Role.QUANTITY) and Role.PRICE in read.parts):
        odds += 1
    if edge is not None and edge - _right_edge(read) > OUT_OF_LINE:
        odds -= 1.2
    return odds


def _row(read: LineParts, odds: float) -> Row:
    return Row(read.line, {ROLES.index(role): Cell(tokens) for role, tokens in read.parts.items()}, odds)
