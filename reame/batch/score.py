"""Compare a job's answers with the right ones."""

import json
import logging
import math
import re
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from babel.numbers import is_currency

from reame.batch.cells import plain_name, tick_in
from reame.batch.label_cells import label_set
from reame.batch.readers.table import Layout
from reame.batch.spellings import CURRENCY, Habits, day_of, leading_zeros, readings
from reame.batch.truth import Pair, PairedTable, Truth
from reame.errors import InvalidRequest

log = logging.getLogger(__name__)

THRESHOLDS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
Z_95 = 1.959964
MOST_LABELS = 1000  # A column with more values is free text, and is scored by its accuracy alone.
CONFUSIONS_KEPT = 10


def score(path: Path, truth: Truth, layout: Layout) -> dict[str, Any]:
    paired = PairedTable(path, truth, layout)
    scores = {pair.field or "label": _Score(pair) for pair in paired.pairs}
    if len(scores) < len(paired.pairs):
        raise InvalidRequest("--truth names one field twice.")
    for _, _, truths in paired.rows():
        for each, cell in zip(scores.values(), truths or (), strict=False):
            each.habits.note(_without_code(cell))
    error, answered_by = paired.added("error"), paired.added("answered_by")
    confidence, whole, unpaired, blank = paired.added("confidence"), _Tally(), 0, 0
    # A job adds its columns at the end, and a schema's field may have this name.
    if confidence is not None and any(confidence <= pair.answer for pair in paired.pairs):
        confidence = None
    for where, cells, truths in paired.rows():
        if truths is None:
            unpaired += 1
            continue
        failed = error is not None and bool(cells[error])
        who = "" if answered_by is None else cells[answered_by]
        results = [
            each.add(cell, cells, failed, who, where) for each, cell in zip(scores.values(), truths, strict=True)
        ]
        if any(truths):
            whole.add(all(results), _confidence(cells, confidence, where))
        else:
            blank += 1
    if not whole.rows:
        sought = f"whose {truth.key or 'path'!r} is in {truth.file} " if truth.file else ""
        raise InvalidRequest(f"{path} has no row {sought}with a value in {paired.truth_names[0]!r} to score against.")
    for name, each in scores.items():
        if each.ambiguous:
            log.warning("%s: %r may have its day or its month first, so either counts as right", name, each.ambiguous)
    found = {name: each.figures(every_row=len(scores) > 1) for name, each in scores.items()}
    unmatched = {"not_in_truth_file": unpaired, "not_in_output": paired.truths_without_row} if truth.file else {}
    if [pair.field for pair in paired.pairs] == [None]:
        return found["label"] | unmatched
    overall = share(sum(each["right"] for each in found.values()), sum(each["rows"] for each in found.values()))
    first = next(iter(found.values())) if len(found) == 1 else {}
    rows = {"whole_rows": share(whole.rows[True], whole.rows.total())}
    rows["scored_without_truth"] = blank - max(each["without_truth"] for each in found.values())
    by_confidence = {} if confidence is None else {"whole_row_thresholds": whole.thresholds()}
    return first | overall | unmatched | rows | by_confidence | {"fields": found}


class _Tally:
    """Counts for one group of rows."""

    def __init__(self) -> None:
        self.rows = Counter[bool]()  # By whether they are right.
        self.above = Counter[tuple[float, bool]]()

    def add(self, right: bool, confidence: float) -> None:
        self.rows[right] += 1
        self.above.update((threshold, right) for threshold in THRESHOLDS if confidence >= threshold)

    def thresholds(self) -> list[dict[str, Any]]:
        kept = ((threshold, self.above[threshold, True], self.above[threshold, False]) for threshold in THRESHOLDS)
        return [
            {"confidence": threshold, "share": _ratio(right + wrong, self.rows.total()), **share(right, right + wrong)}
            for threshold, right, wrong in kept
        ]


class _Score:
    def __init__(self, columns: Pair) -> None:
        self._columns = columns
        self.habits = Habits()  # Of the column of truth.
        self.ambiguous = ""  # A truth that was taken for right, though it may mean something else.
        # Apart, because an empty truth may mean that nobody has labelled the row, or that the field is absent.
        self._with_truth, self._without = _Tally(), _Tally()
        self._failed = 0
        self._by_answerer = Counter[tuple[str, bool]]()
        self._spellings: dict[str, str] = {}
        self._true, self._given, self._hits = Counter[str](), Counter[str](), Counter[str]()
        self._confusions = Counter[tuple[str, str]]()
        self._has_empty_answers = False

    def add(self, truth: str, cells: list[str], failed: bool, answered_by: str, where: str) -> bool:
        answer = cells[self._columns.answer]
        is_list = answer.startswith("[")
        given_values = _values(answer, is_list)
        true_values = [self._as_given(value, given_values) for value in _values(truth, is_list)]
        true, given = set(map(_comparable, true_values)), set(map(_comparable, given_values))
        right = true == given and not failed
        tally = self._with_truth if truth else self._without
        tally.add(right, _confidence(cells, self._columns.confidence, where))
        self._has_empty_answers |= not given and not failed and (is_list or not self._columns.is_label)
        if truth:
            self._failed += failed
            self._by_answerer[answered_by, right] += 1
        if (truth or is_list) and len(self._spellings) <= MOST_LABELS:
            for value in given_values + true_values:
                self._spellings.setdefault(_comparable(value), value)
            for counter, labels in (self._true, true), (self._given, given), (self._hits, true & given):
                counter.update(labels)
            self._confusions.update((missed, instead) for missed in true - given for instead in given - true)
        return right

    def _as_given(self, truth: str, given: list[str]) -> str:
        """The answer's spelling of a number, a date or a yes or no that is right."""
        for value in given if truth not in given else ():
            if value in ("true", "false") and tick_in(truth) == (value == "true"):
                return value
            if truth.isdecimal() and day_of(Decimal(truth)) == value:
                return value
            signs = {*CURRENCY.findall(truth + value)}
            if len(signs) > 1 or leading_zeros(truth) != leading_zeros(value):
                continue
            # A job writes numbers with a point, whatever the truth does.
            if readings(value).by_convention.get("point") in self.habits.values(_without_code(truth)):
                return value
            if "point" not in readings(value).by_convention and self.habits.same_value(truth, value):
                self.ambiguous = truth if len(self.habits.values(truth)) > 1 else self.ambiguous
                return value
        return truth

    def figures(self, every_row: bool) -> dict[str, Any]:
        """An empty truth is scored as "no value" if the job can answer so, or if several fields are scored."""
        tallies = [self._with_truth, *[self._without] * (self._has_empty_answers or every_row)]
        scored = _Tally()
        for tally in tallies:
            scored.rows += tally.rows
            scored.above += tally.above
        found = share(scored.rows[True], scored.rows.total())
        found |= {"failed": self._failed, "without_truth": self._without.rows.total() * (len(tallies) == 1)}
        if len(self._spellings) <= MOST_LABELS:
            found |= {"labels": self._labels(), "confusions": self._commonest_confusions()}
        if self._columns.confidence is not None:
            found["thresholds"] = scored.thresholds()
        by = self._by_answerer
        if answerers := sorted({name for name, _ in by if name}):
            found["answered_by"] = {name: share(by[name, True], by[name, True] + by[name, False]) for name in answerers}
        return found

    def _labels(self) -> dict[str, Any]:
        return {
            self._spellings[label]: {
                "rows": self._true[label],
                "given": self._given[label],
                "precision": _ratio(self._hits[label], self._given[label]),
                "recall": _ratio(self._hits[label], self._true[label]),
            }
            for label in sorted(self._spellings, key=lambda label: (-self._true[label], label))
        }

    def _commonest_confusions(self) -> list[dict[str, Any]]:
        return [
            {"truth": self._spellings[true], "answer": self._spellings[given], "rows": rows}
            for (true, given), rows in self._confusions.most_common(CONFUSIONS_KEPT)
        ]


def _confidence(cells: list[str], place: int | None, where: str) -> float:
    cell = "" if place is None else cells[place]
    try:
        return float(cell.replace(",", ".") or 0)
    except ValueError as error:
        raise InvalidRequest(f"{where}: the confidence {cell!r} is not a number.") from error


def _without_code(amount: str) -> str:
    """`EUR 5` is 5, and `INV 5` is not."""
    code = re.search(r"^[A-Z]{3}|[A-Z]{3}$", amount)
    return amount.replace(code[0], "", 1).strip() if code and is_currency(code[0]) else amount


def _values(cell: str, as_list: bool) -> list[str]:
    return label_set(cell) if as_list else [cell] * bool(cell)


def _comparable(value: str) -> str:
    """Letter case, spacing and the way that a number, a list or an object is written make no difference."""
    with suppress(ValueError, RecursionError):
        value = _canonical(json.loads(value))
    return plain_name(value).replace(" ", "")


def _canonical(value: Any) -> str:
    if isinstance(value, list):
        return str(sorted({_comparable(_canonical(each)) for each in value}))
    if isinstance(value, dict):
        return str(sorted((key, _canonical(each)) for key, each in value.items() if each is not None))
    whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if whole else value, ensure_ascii=False)


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def share(right: int, rows: int) -> dict[str, Any]:
    """With Wilson's 95% interval."""
    interval = None
    if rows:
        spread = Z_95 * math.sqrt(right * (rows - right) / rows + Z_95**2 / 4)
        middle, scale = right + Z_95**2 / 2, rows + Z_95**2
        interval = [max(0.0, (middle - spread) / scale), min(1.0, (middle + spread) / scale)]
    return {"accuracy": _ratio(right, rows), "interval": interval, "right": right, "rows": rows}
