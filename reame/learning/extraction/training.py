"""Fits a reader for each field, and measures it on examples that it has not seen."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain, combinations, product
from typing import Any, NamedTuple

import numpy as np

from reame.documents.values import ISO_DATE
from reame.errors import Cancelled
from reame.learning.extraction.captions import Captions
from reame.learning.extraction.choices import ChoiceTrainer
from reame.learning.extraction.confidence import Familiarity, calibrate
from reame.learning.extraction.decoding import USUAL_BOOST, Decoder
from reame.learning.extraction.extractor import Extractor, Reader
from reame.learning.extraction.lexicon import Known, Lexicon, Usualness
from reame.learning.extraction.options import Embedder, Option
from reame.learning.extraction.page import Page, pages_of
from reame.learning.extraction.presence import Presence
from reame.learning.extraction.readings import ReadingTrainer, stands_in
from reame.learning.extraction.spans import SpanTrainer, items_of, locate
from reame.learning.extraction.word_vectors import WordVectors
from reame.learning.folds import folds_of_groups, near_copies
from reame.learning.optimizer import load_optimizer
from reame.schema.field import Field, Guess, Span
from reame.schema.same import key_of

FOLDS, FOLDS_WHEN_LARGE, LARGE = 5, 3, 500
SHORT_WORDS = 128
MAX_UNDECLARED_CHOICES = 30
OFTEN_FOUND = 0.8

Places = dict[str, list[Span]]  # The first and last word of each mention of each of an example's values.


class _Column(NamedTuple):
    field: Field
    values: list[Any]
    places: list[Places]  # Empty, unless the field is learnt as runs of words.
    found: float
    chosen: bool  # It is learnt as a choice.


class Trained(NamedTuple):
    extractor: Extractor
    held_out: dict[str, list[Guess]]  # For each example, from a fit that had seen neither it nor its near copies.
    found: dict[str, float]  # The share of a field's values that were located in their texts.


def train(
    fields: Sequence[Field],
    texts: Sequence[str],
    records: Sequence[Mapping[str, Any]],
    embedder: Embedder,
    locale: str | None = None,
    abandoned: Callable[[], bool] = bool,
    date_order: str | None = None,
) -> Trained:
    """Train and cross-validate an extractor. Of an example that is longer than a page, only the first page is used."""
    if not texts or len(texts) != len(records):
        raise ValueError("An extractor needs at least one example, and a record for each text.")
    load_optimizer()
    pages, groups = [next(pages_of(text, date_order)) for text in texts], near_copies(texts)
    columns = [_column(field, pages, [record.get(field.name) for record in records], locale) for field in fields]
    lexicon, usualness = _mark(pages, groups.tolist(), columns)
    short = bool(np.quantile([len(page) for page in pages], 0.9) <= SHORT_WORDS)
    word_vectors = WordVectors(
        short and any(column.places for column in columns), any(column.chosen for column in columns)
    )
    word_vectors.add(pages, embedder)

    folds = folds_of_groups(groups, FOLDS if len(texts) < LARGE else FOLDS_WHEN_LARGE)
    readers: list[Reader] = []
    options: list[list[list[Option]]] = [[] for _ in texts]
    with _one_thread():
        for column in columns:
            trainer = _trainer(column, pages, groups.tolist(), locale)
            readers.append(trainer.fit(folds >= 0))
            for fold in np.unique(folds):
                if abandoned():
                    raise Cancelled
                reader = trainer.fit(folds != fold)
                for row in np.flatnonzero(folds == fold):
                    options[row].append(reader.options(pages[row]))

    distinct = np.unique(groups, return_index=True)[1].tolist()  # Near copies are no further evidence.
    decoder = Decoder(list(fields), _rivals(columns), [0.0 if column.chosen else USUAL_BOOST for column in columns])
    decoder = decoder.tuned([options[row] for row in distinct], [[c.values[row] for c in columns] for row in distinct])
    decoded = [decoder.cells(own) for own in options]
    calibrations, captions, held_out = [], [], {}
    presences: list[Presence | None] = []
    for number, (field, values, _, found, chosen) in enumerate(columns):
        cells, truths = [decoded[row][number] for row in distinct], [values[row] for row in distinct]
        calibration = calibrate(field, cells, truths)
        calibrations.append(calibration)
        held_out[field.name] = [
            own[number]._replace(confidence=calibration.confidence(own[number], value))
            for own, value in zip(decoded, values, strict=True)
        ]
        if chosen or found < OFTEN_FOUND:  # It is not copied from the text.
            captions.append(Captions(field, [], []))
            presences.append(None)
        else:
            captions.append(Captions.learn(field, [pages[row] for row in distinct], truths, locale))
            presences.append(Presence.learn(field, cells, [options[row][number] for row in distinct], truths))
    familiarity = Familiarity.of(usualness, texts)
    extractor = Extractor(
        readers, calibrations, captions, presences, decoder, lexicon, familiarity, word_vectors, locale
    )
    return Trained(extractor, held_out, {column.field.name: column.found for column in columns})


def _one_thread() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread. The products are small, and more threads would only spin against the model's."""
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

    limits: AbstractContextManager[Any] = threadpool_limits(limits=1, user_api="blas")
    return limits


def _column(field: Field, pages: list[Page], values: list[Any], locale: str | None) -> _Column:
    if field.kind == "choice":
        return _Column(field, values, [], found=1.0, chosen=True)
    places, given = [], [row for row, value in enumerate(values) if key_of(field, value) is not None]
    if field.kind == "text" and given and all(ISO_DATE.fullmatch(str(values[row])) for row in given):
        field = field.but(kind="date")  # A schema often calls a date just a string.
    if field.kind in ("date", "number"):
        located = [bool(stands_in(pages[row], field, values[row], locale).any()) for row in given]
    else:
        pairs = zip(pages, values, strict=True)
        places = [{item: locate(page, item) for item in items_of(field, value)} for page, value in pairs]
        located = [bool(spans) for own in places for spans in own.values()]
    found = sum(located) / len(located) if located else 1.0
    # A few values that recur and are seldom in the text, such as a rating, are labels in all but name.
    recur = len({key_of(field, values[row]) for row in given}) <= min(len(given) / 4, MAX_UNDECLARED_CHOICES)
    chosen = field.kind in ("text", "number") and found < 0.5 and recur
    return _Column(field, values, [] if chosen else places, found, chosen)


def _trainer(
    column: _Column, pages: list[Page], groups: list[int], locale: str | None
) -> ChoiceTrainer | SpanTrainer | ReadingTrainer:
    if column.chosen:
        return ChoiceTrainer(column.field, pages, column.values)
    if column.places:
        return SpanTrainer(column.field, pages, column.places, groups)
    return ReadingTrainer(column.field, pages, column.values, locale)


def _mark(pages: list[Page], groups: list[int], columns: list[_Column]) -> tuple[Lexicon, list[Usualness]]:
    words: dict[int, set[int]] = defaultdict(set)
    values: dict[int, set[Known]] = {group: set() for group in groups}
    for row, (page, group) in enumerate(zip(pages, groups, strict=True)):
        words[group].update(page.hashes.tolist())
        letters, hashes = page.letters
        for number, column in enumerate(columns):
            mentions = column.places[row].values() if column.places else ()
            for first, last in (spans[0] for spans in mentions if spans):
                if phrase := tuple(hashes[letters.searchsorted(first) : letters.searchsorted(last, "right")]):
                    values[group].add((number, phrase))
    lexicon = Lexicon.of(list(words.values()), list(values.values()))
    return lexicon, [lexicon.mark(page, values[group]) for page, group in zip(pages, groups, strict=True)]


def _rivals(columns: list[_Column]) -> list[list[int]]:
    """For each text field, the others whose values seldom shared a word with its own."""
    rivals: list[list[int]] = [[] for _ in columns]
    texts = [number for number, column in enumerate(columns) if column.places and column.field.kind == "text"]
    for first, second in combinations(texts, 2):
        both = [pair for pair in zip(columns[first].places, columns[second].places, strict=True) if all(pair)]
        if sum(_must_overlap(*pair) for pair in both) <= 0.05 * len(both):
            rivals[first].append(second)
            rivals[second].append(first)
    return rivals


def _must_overlap(first: Places, second: Places) -> bool:
    overlaps = [a[0] <= b[1] and b[0] <= a[1] for a, b in product(chain(*first.values()), chain(*second.values()))]
    return bool(overlaps) and all(overlaps)
