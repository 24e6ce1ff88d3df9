"""From each field's scored options to its value, and the ranker's own belief in it."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from reame.learning.extraction.fields import Cell, Field, Option, Span, key_of


def decode(fields: Sequence[Field], options: Sequence[list[Option]], apart: Sequence[tuple[int, int]]) -> list[Cell]:
    """`apart` has the pairs of fields that never shared a word in the examples, so that each word goes to one."""
    scores = [np.array([option.score for option in own]) for own in options]
    spans = [np.array([option.span or (0, 0) for option in own]) for own in options]
    beliefs = [np.exp(own - np.logaddexp.reduce(own)) for own in scores]
    for pair in apart:
        first, second = (spans[field] for field in pair)
        clash = (first[:, :1] < second[:, 1]) & (second[:, 0] < first[:, 1:])
        scores[pair[0]] += np.log(1.001 - clash @ beliefs[pair[1]])
        scores[pair[1]] += np.log(1.001 - beliefs[pair[0]] @ clash)
    cells = []
    for field, own, adjusted in zip(fields, options, scores, strict=True):
        merged = _by_value(field, list(map(Option, (o.value for o in own), adjusted.tolist(), (o.span for o in own))))
        cells.append(_list_cell(merged) if field.kind == "texts" else _single_cell(field, merged))
    return cells


def _by_value(field: Field, options: list[Option]) -> list[Option]:
    """Best first. A value has the odds of all its mentions, and the place of its best."""
    merged: dict[Hashable, Option] = {}
    for option in sorted(options, key=lambda option: -option.score):
        key = key_of(field, option.value)
        if best := merged.get(key):
            option = best._replace(score=best.score + math.log1p(math.exp(option.score - best.score)))
        merged[key] = option if key is not None else Option(None, option.score)
    return sorted(merged.values(), key=lambda option: -option.score)


def _single_cell(field: Field, options: list[Option]) -> Cell:
    best = next((option for option in options if field.nullable or option.value is not None), None)
    if best is None:
        return Cell(None, 0.0)
    belief = math.exp(best.score - np.logaddexp.reduce([option.score for option in options]))
    return Cell(best.value, belief, (best.span,) if best.span else ())


def _list_cell(options: list[Option]) -> Cell:
    """Each value that beats "no value", and that no better one overlaps. The list is right if every such choice is."""
    nothing = next(option.score for option in options if option.value is None)
    taken: dict[Span, Option] = {}
    doubt = 0.0
    for option in options:
        if option.span:
            start, end = option.span
            rivals = [other.score for (first, last), other in taken.items() if first < end and start < last]
            margin = option.score - max(rivals, default=nothing)
            doubt += math.log1p(math.exp(-abs(margin)))
            if margin > 0:
                taken[option.span] = option
    spans = tuple(sorted(taken))
    return Cell([taken[span].value for span in spans], math.exp(-doubt), spans)
