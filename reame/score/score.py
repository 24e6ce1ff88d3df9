"""Compare a job's answers with the right ones."""

import logging
import math
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from reame.errors import InvalidRequest
from reame.schema.cell_text import cell_of
from reame.schema.same import key_of
from reame.score.items import ItemScore, are_items
from reame.score.truth import Pair, PairedRow, PairedTable, Truth
from reame.score.values import ColumnValues
from reame.tables.readers.table import Layout

log = logging.getLogger(__name__)

THRESHOLDS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
Z_95 = 1.959964
MOST_LABELS = 1000  # A column with more values is free text, and is scored by its accuracy alone.
CONFUSIONS_KEPT = 10


def score(path: Path, truth: Truth, layout: Layout) -> dict[str, Any]:
    paired = PairedTable(path, truth, layout)
    scores = {pair.field or "label": _FieldScore(pair) for pair in paired.pairs}
    if len(scores) < len(paired.pairs):
        raise InvalidRequest("--truth names one field twice.")
    for row in paired.rows():
        for each, cell in zip(scores.values(), row.truths or (), strict=False):
            each.values.note(cell, row.cells[each.pair.answer])
    confidence, whole, unpaired, blank = paired.added("confidence"), _Tally(), 0, 0
    # A job adds its columns at the end, and a schema's field may have this name.
    if confidence is not None and any(confidence <= pair.answer for pair in paired.pairs):
        confidence = None
    for row in paired.rows():
        if row.truths is None:
            unpaired += 1
            continue
        results = [each.add(cell, row) for each, cell in zip(scores.values(), row.truths, strict=True)]
        if not any(row.truths):
            blank += 1
        elif None not in results or False in results:
            whole.add(False not in results, _confidence(row, confidence))
    unclear = {name: each.unclear for name, each in scores.items() if each.unclear}
    if not (whole.rows or unclear):
        sought = f"whose {truth.key or 'path'!r} is in {truth.file} " if truth.file else ""
        raise InvalidRequest(f"{path} has no row {sought}with a value in {paired.truth_names[0]!r} to score against.")
    for name, problems in unclear.items():
        log.warning("%s: truths that are left out: %d. %s", name, len(problems), problems[0])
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


class _FieldScore:
    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.values = ColumnValues(pair.field or "label")
        self.unclear: list[str] = []  # Why each truth that is left out cannot be read.
        # Apart, because an empty truth may mean that nobody has labelled the row, or that the field is absent.
        self._with_truth, self._without = _Tally(), _Tally()
        self._failed = 0
        self._by_answerer = Counter[tuple[str, bool]]()
        self._spellings: dict[Hashable, str] = {}
        self._true, self._given, self._hits = Counter[Hashable](), Counter[Hashable](), Counter[Hashable]()
        self._confusions = Counter[tuple[Hashable, Hashable]]()
        self._truths = Counter[frozenset[Hashable]]()
        self._truth_cells: dict[frozenset[Hashable], str] = {}
        self._entries = Counter[str]()  # Of lists: how many are true, given, and both.
        self._items = ItemScore()
        self._has_empty_answers = False

    def add(self, truth: str, row: PairedRow) -> bool | None:
        """Whether the answer is right. None if the truth cannot be read."""
        try:
            field, true_values, given_values = self.values.read(truth, row.cells[self.pair.answer], row.text)
        except InvalidRequest as error:
            self.unclear.append(f"{row.where}: {error}")
            return None
        has_items = field.is_list and are_items(true_values, given_values)
        if has_items:
            true, given = self._items.add(true_values, given_values)
        else:
            true, given = (
                frozenset(key_of(field, each) for each in own) - {None} for own in (true_values, given_values)
            )
        right = true == given and not row.failed
        tally = self._with_truth if truth else self._without
        tally.add(right, _confidence(row, self.pair.confidence))
        if not given and not row.failed and (field.is_list or not self.pair.is_label):
            self._has_empty_answers = True
        if truth:
            self._failed += row.failed
            self._by_answerer[row.answered_by, right] += 1
            self._truths[true] += 1
            self._truth_cells.setdefault(true, truth)
        if field.is_list:
            self._entries.update(true=len(true), given=len(given), both=len(true & given))
        if (truth or field.is_list) and not has_items and len(self._spellings) <= MOST_LABELS:
            for value in given_values + true_values:
                self._spellings.setdefault(key_of(field, value), cell_of(value))
            for counter, labels in (self._true, true), (self._given, given), (self._hits, true & given):
                counter.update(labels)
            self._confusions.update((missed, instead) for missed in true - given for instead in given - true)
        return right

    def figures(self, every_row: bool) -> dict[str, Any]:
        """An empty truth is scored as "no value" if the job can answer so, or if several fields are scored."""
        scored, truths, without_truth = _Tally(), self._truths.copy(), self._without.rows.total()
        tallies = [self._with_truth]
        if self._has_empty_answers or every_row:
            tallies.append(self._without)
            truths[frozenset()] += without_truth
            without_truth = 0
        for tally in tallies:
            scored.rows += tally.rows
            scored.above += tally.above
        found = share(scored.rows[True], scored.rows.total())
        found |= {"failed": self._failed, "without_truth": without_truth, "unclear_truth": len(self.unclear)}
        [(commonest, count)] = truths.most_common(1) or [(frozenset(), 0)]
        found["commonest"] = {"value": self._truth_cells.get(commonest, ""), "accuracy": _ratio(count, found["rows"])}
        if self._entries:
            found["items"] = self._item_figures()
        if by_field := self._items.figures():
            found["item_fields"] = by_field
        if len(self._spellings) <= MOST_LABELS:
            found |= {"labels": self._labels(), "confusions": self._commonest_confusions()}
        if self.pair.confidence is not None:
            found["thresholds"] = scored.thresholds()
        by = self._by_answerer
        if answerers := sorted({name for name, _ in by if name}):
            found["answered_by"] = {name: share(by[name, True], by[name, True] + by[name, False]) for name in answerers}
        return found

    def _item_figures(self) -> dict[str, Any]:
        true, given, both = (self._entries[name] for name in ("true", "given", "both"))
        return {"precision": _ratio(both, given), "recall": _ratio(both, true), "f1": _ratio(2 * both, true + given)}

    def _labels(self) -> dict[str, Any]:
        commonest_first = sorted(self._spellings.items(), key=lambda item: (-self._true[item[0]], item[1].casefold()))
        return {
            spelling: {
                "rows": self._true[label],
                "given": self._given[label],
                "precision": _ratio(self._hits[label], self._given[label]),
                "recall": _ratio(self._hits[label], self._true[label]),
            }
            for label, spelling in commonest_first
            if label is not None
        }

    def _commonest_confusions(self) -> list[dict[str, Any]]:
        return [
            {"truth": self._spellings[true], "answer": self._spellings[given], "rows": rows}
            for (true, given), rows in self._confusions.most_common(CONFUSIONS_KEPT)
        ]


def _confidence(row: PairedRow, place: int | None) -> float:
    cell = "" if place is None else row.cells[place]
    try:
        return float(cell.replace(",", ".") or 0)
    except ValueError as error:
        raise InvalidRequest(f"{row.where}: the confidence {cell!r} is not a number.") from error


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def share(right: int, rows: int) -> dict[str, Any]:
    """The share of rows that are right, with Wilson's 95% interval."""
    interval = None
    if rows:
        spread = Z_95 * math.sqrt(right * (rows - right) / rows + Z_95**2 / 4)
        middle, scale = right + Z_95**2 / 2, rows + Z_95**2
        interval = [max(0.0, (middle - spread) / scale), min(1.0, (middle + spread) / scale)]
    return {"accuracy": _ratio(right, rows), "interval": interval, "right": right, "rows": rows}
