"""Chooses which of a table's rows are items: the likeliest run of them, and best one that adds up to a later amount."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reame.learning.items.conventions import Conventions
from reame.learning.items.glossary import Role, Summary, names_tax, plain_words, summary_of
from reame.learning.items.lines import Line
from reame.learning.items.table import Row, Table, cents

# All are logs of odds.
SURE, DOUBTFUL = 2.0, -2.0
SUM_FOLLOWS, SUM_ELSEWHERE, SECTION_ADDS_UP = 4.0, 2.0, 2.0
PAST_SUBTOTAL, PAST_TOTAL, PAST_OTHER_LINE, LEFT_OUT = 1.2, 2.5, 0.3, 1.5
NEXT_LINES, NEAR_LINES, MOST_STARTS, HIGHEST_TAX = 5, 12, 10, 0.28


class Run(NamedTuple):
    rows: list[Row]
    score: float
    adds_up: bool


@dataclass
class JudgedRow:
    row: Row
    amount: int | None  # In cents.
    words: list[str]
    odds: float
    summary: Summary | None


class PrintedAmounts:
    """The lines on which each amount stands."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines: dict[int, list[int]] = defaultdict(list)
        for line in lines:
            for token in line.tokens:
                if token.is_money or (token.kind == "number" and token is line.tokens[-1] and token.after_gap):
                    self._lines[abs(cents(token.number))].append(line.index)

    def after(self, amount: int, line: int) -> list[int]:
        """The next few lines that have it."""
        found = self._lines.get(abs(amount), [])
        first = bisect_right(found, line)
        return found[first : first + NEAR_LINES]

    def before(self, amount: int, line: int) -> bool:
        found = self._lines.get(abs(amount))
        return bool(found and found[0] < line)


def judge(table: Table, row: Row, conventions: Conventions) -> JudgedRow:
    description = table.cell(row, Role.DESCRIPTION)
    label = description.text if description else " ".join(cell.text for cell in row.cells.values() if not cell.figure)
    amount = table.amount(row)
    quantity, price = row.number(table.column(Role.QUANTITY)), row.number(table.column(Role.PRICE))
    has_date = any(cell.date for cell in row.cells.values())
    odds = row.odds
    if table.has_headings or table.is_tabbed:
        is_full = len(row.cells) >= max(3, len(table.columns) / 2)
        odds += 1 + (quantity is not None or has_date or is_full) + (quantity is not None and price is not None)
        if description is None and table.column(Role.DESCRIPTION) is not None and not is_full:
            odds -= 3
        elif amount is None and price is None and table.column(Role.AMOUNT) is not None:
            odds -= 1 if description and is_full and row.odds == 0 else 3
    summary, share = summary_of(label)
    if quantity is None and any(summary_of(cell.text) == (Summary.TOTAL, 1) for cell in row.line.cells[:-1]):
        summary, share = Summary.TOTAL, 1
    elif quantity is None and "%" in label and names_tax(label):
        summary, share = Summary.TAX, 1
    is_tax_table = table.has_headings and table.column(Role.DESCRIPTION) == 0 and table.column(Role.TAX) is not None
    if summary == Summary.CARRIED and share >= 0.4 and not (quantity and (price or has_date)):
        odds = -10
    elif (
        table.multiplies(row)
        or (has_date and (quantity or summary != Summary.TOTAL))
        or (is_tax_table and odds >= SURE and summary == Summary.TAX)
    ):
        summary = None
    elif summary == Summary.DISCOUNT:
        odds = min(odds, -0.5) if share >= 0.2 or (amount or 0) < 0 else odds
    elif summary and share >= 0.6:
        odds -= 4.5 if summary == Summary.TOTAL or (share >= 0.85 and summary != Summary.CHARGE) else 2.5
    elif summary == Summary.TOTAL and share >= 0.2:
        odds -= 1.3 if quantity else 1.8
    elif summary and share >= (0.45 if summary == Summary.PAYMENT else 0.25):
        odds -= 1.3
    else:
        summary = None
    words = sorted(set(plain_words(label).split()))
    odds += sum(conventions.word_odds.get(word, 0) for word in words)
    return JudgedRow(row, None if amount is None else cents(amount), words, odds, summary)


def choose_rows(table: Table, printed: PrintedAmounts, conventions: Conventions) -> Run | None:
    judged = [judge(table, row, conventions) for row in table.rows]
    if all(each.odds <= 0 and each.summary == Summary.DISCOUNT for each in judged if each.odds > DOUBTFUL):
        return None
    likely = {each.row.line.index for each in judged if each.odds > 0 or each.summary == Summary.TAX}
    runs = [
        _Scan(printed, likely, takes_doubtful, spots_totals).best_run(judged[start:])
        for start in _starts(judged)
        for takes_doubtful, spots_totals in ((False, True), (False, False), (True, True))
    ]
    best = max((run for run in runs if run), key=lambda run: run.score, default=None)
    if best is None:
        return None
    unwanted = {id(each.row) for each in judged if not _is_wanted(each, conventions)}
    rows = [row for row in best.rows if id(row) not in unwanted]
    return best._replace(rows=rows or best.rows)


def _is_wanted(judged: JudgedRow, conventions: Conventions) -> bool:
    if judged.amount == 0:
        return conventions.free_lines_are_items
    is_discount = judged.odds < SURE and (judged.summary == Summary.DISCOUNT or (judged.amount or 0) < 0)
    return conventions.discounts_are_items or not is_discount


def _starts(judged: Sequence[JudgedRow]) -> Iterator[int]:
    """The first few rows, and then those that follow another kind of line."""
    likely = [at for at, each in enumerate(judged) if each.odds > DOUBTFUL]
    later = [at for at in likely[3:] if judged[at].odds > 0 and judged[at - 1].odds <= 0]
    yield from (likely[:3] + later)[:MOST_STARTS]


class _Scan:
    """One pass over the rows from a start, which scores each place where the items might end."""

    def __init__(self, printed: PrintedAmounts, likely: set[int], takes_doubtful: bool, spots_totals: bool) -> None:
        self._printed, self._likely = printed, likely
        self._takes_doubtful = takes_doubtful  # Such as discounts. They stay only if the sum then agrees.
        self._spots_totals = spots_totals  # Whether a row that equals the sum so far is a total, whatever it says.
        self._taken: list[JudgedRow] = []
        self._weak: dict[int, JudgedRow] = {}  # By amount.
        self._sum = self._section_sum = self._section_rows = 0
        self._score = self._passed = 0.0
        self._is_past_total = False

    def best_run(self, judged: Sequence[JudgedRow]) -> Run | None:
        best: tuple[float, int, bool, JudgedRow | None] = (0, 0, False, None)
        for at, each in enumerate(judged):
            if not self._take(each):
                continue
            following = judged[at + 1] if at + 1 < len(judged) else None
            bonus, left_out = self._bonus(each, following)
            if (bonus or not self._takes_doubtful) and self._score + bonus > best[0]:
                best = (self._score + bonus, len(self._taken), bonus > 0, left_out)
        score, count, adds_up, left_out = best
        rows = [each.row for each in self._taken[:count] if each is not left_out]
        return Run(rows, score, adds_up) if rows else None

    def _take(self, each: JudgedRow) -> bool:
        if each.summary == Summary.CARRIED and each.odds < 0:
            return False
        equals_sum = bool(each.amount) and each.amount in (self._sum, self._section_sum)
        is_unnamed_total = self._spots_totals and equals_sum and each.odds < SURE and self._has_list()
        if is_unnamed_total or (each.odds <= 0 and (each.summary == Summary.TOTAL or equals_sum)):
            self._passed += PAST_SUBTOTAL if equals_sum else PAST_TOTAL
            self._is_past_total, self._section_sum, self._section_rows = True, 0, 0
            return False
        is_doubtful = each.odds > DOUBTFUL and each.summary != Summary.TAX and not self._is_past_total
        is_doubtful = is_doubtful and (not self._taken or self._lines_since_last(each) <= NEXT_LINES)
        if each.odds <= 0 and not (self._takes_doubtful and is_doubtful):
            self._passed += PAST_SUBTOTAL if each.summary in (Summary.TAX, Summary.PAYMENT) else PAST_OTHER_LINE
            return False
        self._score += self._gain(each) - self._passed
        self._passed = 0
        self._taken.append(each)
        self._sum += each.amount or 0
        self._section_sum += each.amount or 0
        self._section_rows += 1
        if each.amount and each.odds < SURE:
            self._weak[each.amount] = each
        return True

    def _has_list(self) -> bool:
        """Whether the section has more than one row, or a sure one. Otherwise its sum may be a like item's amount."""
        return self._section_rows >= 2 or (self._section_rows == 1 and self._taken[-1].odds >= SURE)

    def _gain(self, each: JudgedRow) -> float:
        gain = each.odds if each.odds > 0 else each.odds / 2 - 0.1
        if self._is_past_total and each.odds < SURE and abs(each.amount or 0) <= HIGHEST_TAX * abs(self._sum):
            # It may be a tax whose name we do not know.
            gain = -1.5 if "%" in each.words else min(gain, 0.3)
        if self._taken and each.odds < SURE and self._taken[-1].row.line.page == each.row.line.page:
            gain -= min(2, 0.3 * max(0, self._lines_since_last(each) - NEXT_LINES))
        return gain

    def _lines_since_last(self, each: JudgedRow) -> int:
        last = self._taken[-1].row
        return each.row.line.index - last.line.index - len(last.below)

    def _bonus(self, last: JudgedRow, following: JudgedRow | None) -> tuple[float, JudgedRow | None]:
        """What it is worth that the sum so far is printed, and a row that must be left out for that."""
        if last.amount is None or not self._sum:
            return 0, None
        line = last.row.line.index + len(last.row.below)
        later = self._printed.after(self._sum, last.row.line.index)
        if len(self._taken) == 1:
            is_repeated = any(at not in self._likely for at in later)
            return (SUM_FOLLOWS - 1.5 if is_repeated else 0), None
        if later:
            is_near = later[0] - line <= NEAR_LINES or (following is not None and later[0] <= following.row.line.index)
            bonus = SUM_FOLLOWS if is_near else SUM_ELSEWHERE
            if self._is_past_total and following and following.amount == self._section_sum:
                bonus += SECTION_ADDS_UP
            return bonus, None
        if self._printed.before(self._sum, self._taken[0].row.line.index):
            return SUM_ELSEWHERE, None
        is_total_next = following and following.summary == Summary.TOTAL and following.odds <= 0
        if following and is_total_next and (extra := self._weak.get(self._sum - (following.amount or 0))):
            return max(0.1, SUM_FOLLOWS - LEFT_OUT - extra.odds), extra
        return 0, None
