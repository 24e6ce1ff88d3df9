"""Compare a job's answers with the right ones."""

import json
import math
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from reame.batch.cells import PREFIX, added_column, plain_name, unguarded
from reame.batch.examples import label_set
from reame.batch.readers import open_table
from reame.batch.readers.table import Layout, Table
from reame.errors import InvalidRequest

THRESHOLDS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
Z_95 = 1.959964
MOST_LABELS = 1000  # A column with more values is free text, and is scored by its accuracy alone.
CONFUSIONS_KEPT = 10


def score(path: Path, truths: list[str], layout: Layout) -> dict[str, Any]:
    """Each truth is `COLUMN` for the label, or `FIELD=COLUMN`."""
    table, pairs = _open(path, truths, layout)
    truth_places = [table.places[column] for _, column in pairs]
    scores = {field or "label": _Score(_columns(table, field, column, truth_places)) for field, column in pairs}
    if len(scores) < len(pairs):
        raise InvalidRequest("--truth names one field twice.")
    error, answered_by = (added_column(table.columns, name, truth_places) for name in ("error", "answered_by"))
    whole = Counter[bool]()
    for record in filter(lambda each: each.filled, table.records()):
        cells = [unguarded(cell.strip()) for cell in record.cells]
        failed = error is not None and bool(cells[error])
        who = "" if answered_by is None else cells[answered_by]
        results = [each.add(cells, failed, who, table.where(record.line)) for each in scores.values()]
        if any(cells[place] for place in truth_places):
            whole[all(results)] += 1
    found = {name: each.figures(every_row=len(scores) > 1) for name, each in scores.items()}
    if not (rows := sum(each["rows"] for each in found.values())):
        raise InvalidRequest(f"{path} has no row with a value in {pairs[0][1]!r} to score against.")
    if pairs[0][0] is None and len(pairs) == 1:
        return found["label"]
    overall = _share(sum(each["right"] for each in found.values()), rows)
    first = next(iter(found.values())) if len(found) == 1 else {}
    return first | overall | {"whole_rows": _share(whole[True], whole.total()), "fields": found}


def _open(path: Path, truths: list[str], layout: Layout) -> tuple[Table, list[tuple[str | None, str]]]:
    pairs: list[tuple[str | None, str]] = []
    for truth in truths:
        field, equals, column = truth.partition("=")
        pairs.append((field.strip(), column.strip()) if equals else (None, truth))
    if path.is_dir():
        raise InvalidRequest(f"{path} is a folder. Give the table that `reame batch` wrote.")
    return open_table(path, {column: "--truth" for _, column in pairs}, layout), pairs


class _Columns(NamedTuple):
    truth: int
    answer: int
    confidence: int | None
    is_label: bool


def _columns(table: Table, field: str | None, truth: str, truth_places: list[int]) -> _Columns:
    for name in [field] if field else ["label", "answer"]:
        if (answer := added_column(table.columns, name, truth_places)) is not None:
            plain = name.removeprefix(PREFIX)
            names = ["confidence", "label_confidence"] if plain == "label" else [f"{plain}_confidence"]
            places = (added_column(table.columns, each, truth_places) for each in names)
            # A job adds its columns at the end, and one before the answer is the input's own.
            confidence = next((place for place in places if place is not None and place > answer), None)
            return _Columns(table.places[truth], answer, confidence, field is None)
    listed = ", ".join(map(repr, table.columns))
    if field:
        raise InvalidRequest(f"{table.path} has no column of answers for the field {field!r}. It has {listed}.")
    raise InvalidRequest(
        f"{table.path} has no column of labels to compare with {truth!r}. It has {listed}. "
        "Score a schema's field with --truth FIELD=COLUMN."
    )


class _Tally:
    """Counts for one group of rows."""

    def __init__(self) -> None:
        self.rows = Counter[bool]()  # By whether they are right.
        self.above = Counter[tuple[float, bool]]()


class _Score:
    def __init__(self, columns: _Columns) -> None:
        self._columns = columns
        # Apart, because an empty truth may mean that nobody has labelled the row, or that the field is absent.
        self._with_truth, self._without = _Tally(), _Tally()
        self._failed = 0
        self._by_answerer = Counter[tuple[str, bool]]()
        self._spellings: dict[str, str] = {}
        self._true, self._given, self._hits = Counter[str](), Counter[str](), Counter[str]()
        self._confusions = Counter[tuple[str, str]]()
        self._has_empty_answers = False

    def add(self, cells: list[str], failed: bool, answered_by: str, where: str) -> bool:
        truth, answer = cells[self._columns.truth], cells[self._columns.answer]
        is_list = answer.startswith("[")
        true_values, given_values = _values(truth, is_list), _values(answer, is_list)
        true, given = set(map(_comparable, true_values)), set(map(_comparable, given_values))
        right = true == given and not failed
        tally = self._with_truth if truth else self._without
        tally.rows[right] += 1
        confidence = self._confidence(cells, where)
        tally.above.update((threshold, right) for threshold in THRESHOLDS if confidence >= threshold)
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

    def _confidence(self, cells: list[str], where: str) -> float:
        cell = "" if self._columns.confidence is None else cells[self._columns.confidence]
        try:
            return float(cell.replace(",", ".") or 0)
        except ValueError as error:
            raise InvalidRequest(f"{where}: the confidence {cell!r} is not a number.") from error

    def figures(self, every_row: bool) -> dict[str, Any]:
        """An empty truth is scored as "no value" if the job can answer so, or if several fields are scored."""
        tallies = [self._with_truth, *[self._without] * (self._has_empty_answers or every_row)]
        rows, above = Counter[bool](), Counter[tuple[float, bool]]()
        for tally in tallies:
            rows += tally.rows
            above += tally.above
        found = _share(rows[True], rows.total())
        found |= {"failed": self._failed, "without_truth": self._without.rows.total() * (len(tallies) == 1)}
        if len(self._spellings) <= MOST_LABELS:
            found |= {"labels": self._labels(), "confusions": self._commonest_confusions()}
        if self._columns.confidence is not None:
            kept = ((threshold, above[threshold, True], above[threshold, False]) for threshold in THRESHOLDS)
            found["thresholds"] = [
                {"confidence": threshold, "share": _ratio(right + wrong, rows.total()), **_share(right, right + wrong)}
                for threshold, right, wrong in kept
            ]
        by = self._by_answerer
        if answerers := sorted({name for name, _ in by if name}):
            found["answered_by"] = {
                name: _share(by[name, True], by[name, True] + by[name, False]) for name in answerers
            }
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


def _values(cell: str, as_list: bool) -> list[str]:
    return label_set(cell) if as_list else [cell] * bool(cell)


def _comparable(value: str) -> str:
    """Letter case, spacing and the way that a number or an object is written make no difference."""
    with suppress(ValueError, RecursionError):
        parsed = json.loads(value)
        if isinstance(parsed, float) and parsed.is_integer():
            parsed = int(parsed)
        value = json.dumps(parsed, sort_keys=True, ensure_ascii=False)
    return plain_name(value)


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _share(right: int, rows: int) -> dict[str, Any]:
    """With Wilson's 95% interval."""
    interval = None
    if rows:
        spread = Z_95 * math.sqrt(right * (rows - right) / rows + Z_95**2 / 4)
        middle, scale = right + Z_95**2 / 2, rows + Z_95**2
        interval = [max(0.0, (middle - spread) / scale), min(1.0, (middle + spread) / scale)]
    return {"accuracy": _ratio(right, rows), "interval": interval, "right": right, "rows": rows}
