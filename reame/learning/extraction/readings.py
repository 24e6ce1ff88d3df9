"""Dates and numbers: each way to read each one in the text is a candidate, scored by its context and its size."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from reame.documents.values_dates import interpret_dates
from reame.documents.values_locale import Interpretation
from reame.documents.values_numbers import interpret_numbers
from reame.learning.extraction.options import Option
from reame.learning.extraction.page import Page, Template, coarse, hashed, slots
from reame.learning.extraction.ranker import (
    HOPELESS,
    NOTHING,
    OPTIONS,
    SLOTS,
    Indices,
    Keys,
    Problem,
    RankingExample,
    Scores,
    Weights,
)
from reame.schema.field import Field
from reame.schema.same import key_of

BEFORE = Template(
    "before",
    "word:-1 word:-2 word:-3 pair:-1 shape:0 spaced_shape:0 shape_pair:0 gap:0 line_number:0 line_from_end:0 "
    "line_start:0 line_above:0 line_shape:0 term:0 term_distance:0 word:-5:-1 word:-12:-1 known_inside:0",
)
AFTER = Template("after", "word:1 word:2 pair:2 shape:0 spaced_shape:1 gap:1 line_below:0 word:1:8")
# A value's other mentions speak for it too: a total often stands again beside the payment.
ELSEWHERE = Template("elsewhere", "term:0 term_distance:0 line_above:0 line_below:0")

PENALTY = 1.0
FACTS = 14
MAX_SUMMED = 100


class Candidates(NamedTuple):
    readings: list[Interpretation]
    firsts: Indices
    keys: Keys  # A row for each reading.
    value_rows: Indices  # The number of each reading's value, among the distinct ones.
    value_keys: Keys
    key_rows: Indices  # The number of the value that each of `value_keys` describes.
    priors: Scores


class ReadingReader(Struct, frozen=True, tag=True):
    weights: Weights
    kind: str
    locale: str | None

    def options(self, page: Page) -> list[Option]:
        options = [Option(None, 0.0)]
        if self.weights.slots and (found := _candidates(page, self.kind, self.locale)):
            by_value = np.bincount(found.key_rows, self.weights.of(found.value_keys))
            scores = self.weights.of(found.keys).sum(axis=1) + by_value[found.value_rows] + found.priors
            if self.weights.dense and page.word_vectors:
                scores += self.weights.of_vectors([page.word_vectors[word] for word in found.firsts])[:, 0]
            best = np.argsort(-scores)[:OPTIONS]
            for row in best[scores[best] > min(0, scores.max()) - HOPELESS]:
                reading = found.readings[row]
                options.append(Option(reading.value, float(scores[row]), (reading.start, reading.end)))
        return options


def interpretations(page: Page, kind: str, locale: str | None) -> list[Interpretation]:
    """Every way to read each date of the page, or each number."""
    key = "interpretations", kind, locale
    if key not in page.memo:
        is_date = kind == "date"
        page.memo[key] = (
            interpret_dates(page.text, locale, page.date_order) if is_date else interpret_numbers(page.text, locale)
        )
    found: list[Interpretation] = page.memo[key]
    return found


def _candidates(page: Page, kind: str, locale: str | None) -> Candidates | None:
    if (kind, locale) not in page.memo:
        readings = interpretations(page, kind, locale)
        page.memo[kind, locale] = _described(page, readings) if readings else None
    found: Candidates | None = page.memo[kind, locale]
    return found


def _described(page: Page, readings: list[Interpretation]) -> Candidates:
    firsts, lasts = page.words_of([(reading.start, reading.end) for reading in readings])
    # Like is compared with like: an amount with amounts, and not with telephone numbers.
    peers: dict[int, list[int]] = defaultdict(list)
    for row, reading in enumerate(readings):
        peers[isinstance(reading.value, float) + 2 * (reading.form == "piece") + 4 * reading.rival].append(row)
    facts = np.zeros((len(readings), FACTS), np.intp)
    for kind, rows in peers.items():
        facts[rows] = _facts([readings[row] for row in rows], kind)
    own = np.column_stack([slots("fact", np.arange(FACTS)[None], facts), slots("tenth", firsts * 10 // len(page))])
    keys = np.hstack([BEFORE.keys(page, firsts), AFTER.keys(page, lasts), own])

    numbered: dict[Any, int] = {}
    value_rows = np.array([numbered.setdefault(reading.value, len(numbered)) for reading in readings])
    key_rows, value_keys = np.divmod(np.unique(value_rows[:, None] * SLOTS + ELSEWHERE.keys(page, firsts)), SLOTS)
    priors = np.log(np.array([reading.certainty for reading in readings], np.float32).clip(0.1))
    return Candidates(readings, firsts, keys, value_rows, value_keys.astype(np.uint32), key_rows, priors)


def _facts(peers: list[Interpretation], kind: int) -> Indices:
    """For each reading: how it is written, and its place, size and mentions among its peers."""
    values = [reading.value for reading in peers]
    counts = Counter(values)
    ranks = {value: place for place, value in enumerate(sorted(counts, reverse=True))}
    roles = _arithmetic(list(counts)) if isinstance(values[0], float) else {}
    rank, mentions, sums = np.array([(ranks[value], counts[value], roles.get(value, 0)) for value in values]).T
    form = np.array([hashed(f"{reading.form} {type(reading.value).__name__}") for reading in peers])
    order = np.arange(len(peers))
    steps = coarse([rank, len(ranks) - 1 - rank, order, order[::-1], mentions])
    among = [*steps, form, mentions > 1, 2 * steps[0] + (mentions > 1), [_size(value) for value in values]]
    certainty = [int(4 * reading.certainty) for reading in peers]
    return np.vstack([8 * np.array(among) + kind, 0 * order, form, certainty, sums, 8 * steps[0] + sums]).T


def _size(value: str | int | float) -> int:
    """A date's decade, or a number's sign and digits."""
    if isinstance(value, str):
        return int(value[:3])
    if not value:
        return 0
    digits = len(str(int(value)))
    return 2 * digits + 1 if value < 0 else 2 * digits


def _arithmetic(amounts: list[Any]) -> dict[Any, int]:
    """Whether each amount is the sum of two others, as a total is, and whether it is part of such a sum."""
    amounts = [amount for amount in amounts if 0 < amount < 1e12][-MAX_SUMMED:]
    cents = np.rint(np.array(amounts) * 100).astype(np.int64)
    totals = cents[:, None] + cents
    np.fill_diagonal(totals, -1)
    adds_up = np.isin(totals, cents)
    roles = (
        np.isin(cents, totals) + 2 * adds_up.any(axis=1) + 4 * (adds_up & (totals == cents.max(initial=0))).any(axis=1)
    )
    return dict(zip(amounts, roles.tolist(), strict=True))


def stands_in(page: Page, field: Field, value: Any, locale: str | None) -> NDArray[np.bool_]:
    """For each candidate, whether it has this value."""
    found, wanted = _candidates(page, field.kind, locale), key_of(field, value)
    return np.array([reading.value == wanted for reading in (found.readings if found else ())], bool)


class ReadingTrainer:
    def __init__(self, field: Field, pages: Sequence[Page], values: Sequence[Any], locale: str | None) -> None:
        self._field, self._locale = field, locale
        self._located = np.zeros(len(pages), bool)
        examples = []
        for row, (page, value) in enumerate(zip(pages, values, strict=True)):
            if not (found := _candidates(page, field.kind, locale)):
                continue
            example, each = RankingExample(row, len(found.readings), page.word_vectors), np.arange(len(found.readings))
            example.priors = found.priors
            example.add(found.keys, each, each)
            example.add(np.split(found.value_keys, np.bincount(found.key_rows).cumsum()[:-1]), each, found.value_rows)
            example.add_vectors(each, found.firsts, 0)
            right = stands_in(page, field, value, locale)
            self._located[row] = right.any()
            if key_of(field, value) is None:
                example.ask([NOTHING], each)
            else:
                example.ask(each[right], [*each[~right], NOTHING])
            examples.append(example)
        self._problem = Problem(examples, PENALTY, roles=1)

    def fit(self, examples: NDArray[np.bool_]) -> ReadingReader:
        weights = self._problem.fit(examples) if (examples & self._located).any() else Weights(b"", b"", b"")
        return ReadingReader(weights, self._field.kind, self._locale)
