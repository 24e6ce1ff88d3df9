"""Learns conventions from examples. The rules stay in charge: a change is kept only if it clearly helps."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from reame.documents.values_phrases import skeleton
from reame.learning.folds import folds
from reame.learning.items.conventions import Conventions
from reame.learning.items.finder import Finder, Found
from reame.learning.items.glossary import Role, plain_words
from reame.learning.items.headed_tables import headed_tables
from reame.learning.items.lines import lines_of
from reame.learning.items.matching import Matcher
from reame.learning.items.rows import JudgedRow, judge
from reame.learning.items.scoring import Item, key_of, tally
from reame.learning.items.table import Table, cents
from reame.learning.items.values import value_of
from reame.schema.field import Field

VERSION = 1  # Raise this when the rules change: what was learnt corrects the rules as they were.
FEW_EXAMPLES, MOST_EXAMPLES, FOLDS = 5, 200, 4
ALTERNATIVES: list[dict[str, Any]] = [
    {"discounts_are_items": False},
    {"free_lines_are_items": False},
    {"keeps_codes": False},
    {"keeps_labelled_codes": True},
    {"keeps_details": False},
    {"wrapping": "all"},
    {"wrapping": "none"},
    {"assumes_one": True},
    {"sign": "opposite"},
    {"sign": "none"},
]
# A word's odds move by about this much for each line that the rules misjudge.
WORD_STEP, WORD_ROUNDS, LEAST_WORD_ODDS = 1.5, 30, 0.3
# The confidences that were measured beforehand count as this many examples.
PRIOR_EXAMPLES = 5


class Example:
    def __init__(self, text: str, items: Sequence[Item], fields: Sequence[Field], locale: str | None) -> None:
        self.text, self.items, self.fields = text, items, fields
        self.finder = Finder(lines_of(text, locale), fields)

    def errors(self, conventions: Conventions) -> int:
        """The items that are wrong or missing, counted again for each field, so that mending one field shows."""
        best = self.finder.best_candidate(conventions)
        found = best.values if best else []
        tallies = [tally(found, self.items, fields) for fields in (self.fields, *([each] for each in self.fields))]
        return sum(each.found + each.true - 2 * each.right for each in tallies)

    def is_right(self, found: Found) -> bool:
        return tally(found.items, self.items, self.fields).is_perfect


def learn(
    examples: Sequence[tuple[str, Sequence[Item]]], fields: Sequence[Field], locale: str | None = None
) -> Conventions:
    """Learn conventions from texts and their right items. Only the last `MOST_EXAMPLES` are used."""
    known = [Example(text, items, fields, locale) for text, items in examples[-MOST_EXAMPLES:]]
    conventions = Conventions()
    errors = [example.errors(conventions) for example in known]
    if any(errors):
        for change in [{"headings": _headings(known, fields)}, *ALTERNATIVES]:
            changed = replace(conventions, **change)
            # Most changes mend nothing, which the few wrong examples show sooner than all would.
            if not any(count and example.errors(changed) < count for example, count in zip(known, errors, strict=True)):
                continue
            after = [example.errors(changed) for example in known]
            # One example may show how values are written, but not that a kind of line is never an item.
            drops_items = any(key.endswith("are_items") for key in change)
            is_one_enough = "headings" in change or (len(known) < FEW_EXAMPLES and not drops_items)
            if _helps(errors, after, least_mended=1 if is_one_enough else 2):
                conventions, errors = changed, after
        conventions = _with_words(known, conventions, errors)
    return replace(conventions, confidences=_confidences(known, conventions))


def _helps(before: list[int], after: list[int], least_mended: int) -> bool:
    mended = sum(new < old for old, new in zip(before, after, strict=True))
    spoilt = sum(new > old for old, new in zip(before, after, strict=True))
    return mended >= least_mended + 2 * spoilt and sum(after) < sum(before)


def _headings(examples: Sequence[Example], fields: Sequence[Field]) -> dict[str, list[str]]:
    """The headings of columns that hold a field's values, where the rules took another column or none."""
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for example in examples:
        best = example.finder.best_candidate(Conventions())
        tables = headed_tables(example.finder.lines, Matcher(fields, Conventions()).is_heading)
        for field in fields:
            by_rules = tally(best.values if best else [], example.items, [field]).right
            for heading, right in _columns_with(field, example.items, tables):
                if right > by_rules and right >= 0.8 * len(example.items):
                    votes[field.name][heading] += 1
                elif right < by_rules:
                    votes[field.name][heading] -= 1
    return {name: sorted(+counts) for name, counts in votes.items() if +counts}


def _columns_with(field: Field, items: Sequence[Item], tables: Sequence[Table]) -> Iterator[tuple[str, int]]:
    """Each heading, and how many of the field's values stand under it."""
    for table in tables:
        for at, column in enumerate(table.columns):
            if column.heading:
                values = [value_of(field, row.cells[at]) if at in row.cells else None for row in table.rows]
                found = [{field.name: value.value if value else None} for value in values]
                yield plain_words(column.heading), tally(found, items, [field]).right


def _with_words(examples: Sequence[Example], conventions: Conventions, errors: list[int]) -> Conventions:
    """Words can learn any example by heart, so each example judges the words that the others taught."""
    rows = [list(_labelled_rows(example, conventions)) for example in examples]
    words = _word_odds([row for own in rows for row in own])
    if not words:
        return conventions
    fold_of = folds([example.text for example in examples], FOLDS)
    after = list(errors)
    for fold in set(fold_of.tolist()):
        others = [row for own, at in zip(rows, fold_of, strict=True) if at != fold for row in own]
        changed = replace(conventions, word_odds=_word_odds(others))
        for at in np.flatnonzero(fold_of == fold).tolist():
            after[at] = examples[at].errors(changed)
    return replace(conventions, word_odds=words) if _helps(errors, after, least_mended=2) else conventions


def _labelled_rows(example: Example, conventions: Conventions) -> Iterator[tuple[JudgedRow, bool]]:
    """The rows of the example's table, and whether each is an item: one that has its amount and its words."""
    best = example.finder.best_candidate(conventions)
    if best is None:
        return
    table = best.table
    texts = [field for field in example.fields if field.kind == "text"]
    amounts = {abs(cents(value)) for item in example.items for value in item.values() if type(value) in (int, float)}
    names = {key_of(item, [field])[0] for item in example.items for field in texts} - {""}
    for row in table.rows:
        judged, description = judge(table, row, conventions), table.cell(row, Role.DESCRIPTION)
        if description:
            label = skeleton(description.text)
            is_named = label in names or any(str(name) in label or label in str(name) for name in names)
            yield judged, is_named and (judged.amount is None or abs(judged.amount) in amounts)


def _word_odds(rows: Sequence[tuple[JudgedRow, bool]]) -> dict[str, float]:
    """Logistic regression on the words of the rows that the rules misjudge, with the rules' odds as its offset."""
    from scipy.sparse import csr_array  # type: ignore[import-untyped]
    from scipy.special import expit  # type: ignore[import-untyped]

    words = sorted({word for row, is_item in rows if (row.odds > 0) != is_item for word in row.words if len(word) > 2})
    if not words:
        return {}
    column = {word: at for at, word in enumerate(words)}
    places = np.array([(at, column[word]) for at, (row, _) in enumerate(rows) for word in row.words if word in column])
    has_word = csr_array((np.ones(len(places)), places.T), shape=(len(rows), len(words)))
    offsets, labels = np.array([(row.odds, is_item) for row, is_item in rows]).T
    weights = np.zeros(len(words))
    curvature = has_word.T @ has_word.sum(axis=1) / 4 + 1 / WORD_STEP
    for _ in range(WORD_ROUNDS):
        slope = has_word.T @ (labels - expit(offsets + has_word @ weights)) - weights / WORD_STEP
        weights += slope / curvature
    return {
        word: round(float(odds), 2) for word, odds in zip(words, weights, strict=True) if abs(odds) >= LEAST_WORD_ODDS
    }


def _confidences(examples: Sequence[Example], conventions: Conventions) -> dict[str, float]:
    outcomes: dict[str, list[bool]] = defaultdict(list)
    for example in examples:
        if found := example.finder.find(conventions):
            outcomes[str(found.adds_up).lower()].append(example.is_right(found))
    shares = {
        check: (PRIOR_EXAMPLES * prior + sum(outcomes[check])) / (PRIOR_EXAMPLES + len(outcomes[check]))
        for check, prior in conventions.confidences.items()
    }
    # However a few examples fell, a list that does not add up must come up for review first.
    return shares | {"false": min(shares["false"], 0.6 * shares["true"])}
