"""Fits a reader for each field, and measures it on examples that it has not seen."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from reame.learning.extraction.choices import ChoiceTeacher
from reame.learning.extraction.confidence import Familiarity, calibrate
from reame.learning.extraction.decoding import decode
from reame.learning.extraction.extractor import Extractor
from reame.learning.extraction.fields import Cell, Embedder, Field, Span, key_of, same
from reame.learning.extraction.lexicon import Known, Lexicon
from reame.learning.extraction.meanings import Meanings
from reame.learning.extraction.page import Page, pages_of
from reame.learning.extraction.readings import ReadingTeacher, stands_in
from reame.learning.extraction.spans import SpanTeacher, items_of, locate
from reame.learning.folds import folds_of_groups, near_copies

FOLDS, FOLDS_WHEN_LARGE, LARGE = 5, 3, 500
SHORT_WORDS = 128

Places = list[dict[str, list[Span]]]  # For each example, the first and last word of each mention of each value.
Teacher = SpanTeacher | ReadingTeacher | ChoiceTeacher


class Trained(NamedTuple):
    extractor: Extractor
    held_out: dict[str, list[Cell]]  # For each example, from a fit that had seen neither it nor its near copies.
    found: dict[str, float]  # The share of a field's values that were located in their texts.


def train(
    fields: Sequence[Field],
    texts: Sequence[str],
    records: Sequence[Mapping[str, Any]],
    embedder: Embedder,
    locale: str | None = None,
) -> Trained:
    import scipy.optimize  # type: ignore[import-untyped]  # noqa: F401 (Its BLAS must be loaded to be limited.)
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

    if not texts or len(texts) != len(records):
        raise ValueError("An extractor needs at least one example, and a record for each text.")
    # These products are too small for threads, which would only spin against the model's.
    with threadpool_limits(limits=1, user_api="blas"):
        return _train(
            list(fields), texts, [[record.get(field.name) for record in records] for field in fields], embedder, locale
        )


def _train(
    fields: list[Field], texts: Sequence[str], columns: list[list[Any]], embedder: Embedder, locale: str | None
) -> Trained:
    pages, groups = [next(pages_of(text)) for text in texts], near_copies(texts)
    places = {
        number: [
            {item: locate(page, item) for item in items_of(field, value)}
            for page, value in zip(pages, values, strict=True)
        ]
        for number, (field, values) in enumerate(zip(fields, columns, strict=True))
        if field.kind in ("text", "texts")
    }
    found = [_found(field, pages, columns[n], places.get(n), locale) for n, field in enumerate(fields)]
    chosen = [_is_choice(*each) for each in zip(fields, columns, found, strict=True)]
    places = {number: own for number, own in places.items() if not chosen[number]}
    lexicon, usualness = _mark(pages, groups.tolist(), places)
    short = bool(np.quantile([len(page) for page in pages], 0.9) <= SHORT_WORDS)
    meanings = Meanings(of_words=short and bool(places), of_texts=any(chosen))
    meanings.add(pages, embedder)

    count = FOLDS if len(texts) < LARGE else FOLDS_WHEN_LARGE
    folds, readers, options = folds_of_groups(groups, count), [], []
    for number, (field, values) in enumerate(zip(fields, columns, strict=True)):
        teacher: Teacher
        if chosen[number]:
            teacher = ChoiceTeacher(field, pages, values)
        elif number in places:
            teacher = SpanTeacher(field, pages, places[number], groups.tolist())
        else:
            teacher = ReadingTeacher(field, pages, values, locale)
        unseen = {}
        for fold in np.unique(folds):
            reader = teacher.fit(folds != fold)
            unseen.update({row: reader.options(pages[row]) for row in np.flatnonzero(folds == fold).tolist()})
        options.append(unseen)
        readers.append(teacher.fit(folds >= 0))

    apart = _apart(fields, places)
    rows = [decode(fields, [unseen[row] for unseen in options], apart) for row in range(len(texts))]
    distinct = np.unique(groups, return_index=True)[1].tolist()  # Near copies are no further evidence.
    calibrations, held_out = [], {}
    for number, (field, values) in enumerate(zip(fields, columns, strict=True)):
        cells = [row[number] for row in rows]
        calibration = calibrate(
            [cells[row] for row in distinct], [same(field, cells[row].value, values[row]) for row in distinct]
        )
        calibrations.append(calibration)
        held_out[field.name] = [cell._replace(confidence=calibration.confidence(cell)) for cell in cells]
    extractor = Extractor(fields, readers, calibrations, apart, lexicon, Familiarity.of(usualness), meanings)
    return Trained(extractor, held_out, {field.name: share for field, share in zip(fields, found, strict=True)})


def _found(field: Field, pages: list[Page], values: list[Any], places: Places | None, locale: str | None) -> float:
    """A label need not stand in its text, so it counts as found."""
    located: list[bool] = []
    if places is not None:
        located = [bool(spans) for own in places for spans in own.values()]
    elif field.kind != "label":
        given = [(page, value) for page, value in zip(pages, values, strict=True) if key_of(field, value) is not None]
        located = [bool(stands_in(page, field, value, locale).any()) for page, value in given]
    return sum(located) / len(located) if located else 1.0


def _is_choice(field: Field, values: list[Any], found: float) -> bool:
    """A few values that recur and are seldom in the text, such as a rating, are labels in all but name."""
    given = [key for value in values if (key := key_of(field, value)) is not None]
    recur = len(set(given)) <= min(len(given) / 4, 30)
    return field.kind == "label" or (field.kind in ("text", "number") and found < 0.5 and recur)


def _mark(pages: list[Page], groups: list[int], places: dict[int, Places]) -> tuple[Lexicon, list[float]]:
    words: dict[int, set[int]] = defaultdict(set)
    values: dict[int, set[Known]] = {group: set() for group in groups}
    for row, (page, group) in enumerate(zip(pages, groups, strict=True)):
        words[group].update(page.hashes.tolist())
        letters, hashes = page.letters
        for number, own in places.items():
            for first, last in (spans[0] for spans in own[row].values() if spans):
                if phrase := tuple(hashes[letters.searchsorted(first) : letters.searchsorted(last, "right")]):
                    values[group].add((number, phrase))
    lexicon = Lexicon.of(list(words.values()), list(values.values()))
    return lexicon, [lexicon.mark(page, values[group]) for page, group in zip(pages, groups, strict=True)]


def _apart(fields: list[Field], places: dict[int, Places]) -> list[tuple[int, int]]:
    """The pairs of text fields whose values seldom shared a word."""

    def clash(first: dict[str, list[Span]], second: dict[str, list[Span]]) -> bool:
        pairs = [(a, b) for one in first.values() for a in one for other in second.values() for b in other]
        return bool(pairs) and all(a[0] <= b[1] and b[0] <= a[1] for a, b in pairs)

    single = [number for number in places if fields[number].kind == "text"]
    return [
        (a, b)
        for a, b in combinations(single, 2)
        if sum(map(clash, places[a], places[b]))
        <= 0.05 * sum(bool(x and y) for x, y in zip(places[a], places[b], strict=True))
    ]
