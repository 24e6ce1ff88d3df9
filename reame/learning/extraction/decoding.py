"""From each field's scored options to its value, and the ranker's own belief in it."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from reame.learning.extraction.options import Option
from reame.schema.field import Field, Guess, Span
from reame.schema.same import key_of

# A ranker scores its own examples' values higher than new ones, so it says "no value" too readily.
USUAL_BOOST = 1.5
BOOSTS = np.linspace(-2, 6, 33)

Options = Sequence[list[Option]]  # One text's, for each field.


class Decoder(Struct, frozen=True):
    fields: list[Field]
    rivals: list[list[int]]  # For each field, those that seldom shared a word with it in the examples.
    boosts: list[float]  # What each field's values gain against "no value".

    def cells(self, options: Options) -> list[Guess]:
        pairs = zip(self.fields, self._merged(options), strict=True)
        return [_list_cell(own) if field.kind == "texts" else _single_cell(field, own) for field, own in pairs]

    def tuned(self, held_out: Sequence[Options], records: Sequence[Sequence[Any]]) -> "Decoder":
        """A copy with the boosts that best tell, on held-out examples, a right value from a needless one."""
        margins: list[list[tuple[float, int]]] = [[] for _ in self.fields]
        for options, record in zip(held_out, records, strict=True):
            for own, field, merged, value in zip(margins, self.fields, self._merged(options), record, strict=True):
                own += _margins(field, merged, value)
        boosts = []
        for own, boost in zip(margins, self.boosts, strict=True):
            margin, sign = np.array(own).reshape(-1, 2).T
            losses = np.logaddexp(0, -sign * (margin + BOOSTS[:, None] - boost)).sum(axis=1)
            boosts.append(float(BOOSTS[np.argmin(losses + (BOOSTS - boost) ** 2)]))
        return Decoder(self.fields, self.rivals, boosts)

    def _merged(self, options: Options) -> Iterator[list[Option]]:
        options = [
            [option if option.value is not None else Option(None, option.score - boost) for option in own]
            for own, boost in zip(options, self.boosts, strict=True)
        ]
        claims = [_claims(own) for own in options]
        for field, own, rivals in zip(self.fields, options, self.rivals, strict=True):
            contested = [claims[rival] for rival in rivals if claims[rival]]
            yield _by_value(field, [_contested(option, contested) for option in own] if contested else own)


def _margins(field: Field, options: list[Option], value: Any) -> list[tuple[float, int]]:
    """By how much the best values beat "no value", with 1 where they should and -1 where they should not."""
    nothing = next((option.score for option in options if option.value is None), None)
    wanted = key_of(field, value)
    if nothing is None:
        return []
    if field.kind == "texts":
        right = wanted if isinstance(wanted, frozenset) else {wanted}
        best = _side_by_side(options)[0]
        return [(option.score - nothing, 1 if key_of(field, option.value) in right else -1) for option in best]
    best = [option for option in options if option.value is not None][:1]
    return [(o.score - nothing, -1 if wanted is None else 1) for o in best if wanted in (None, key_of(field, o.value))]


def _claims(options: list[Option]) -> list[tuple[Span, float]]:
    """The spans that a field may well take, each with its chance."""
    total = _total(options)
    return [(span, chance) for _, score, span in options if span and (chance := math.exp(score - total)) > 0.01]


def _contested(option: Option, rivals: list[list[tuple[Span, float]]]) -> Option:
    """The option's odds, times the chance that each rival leaves its words free."""
    if not option.span:
        return option
    start, end = option.span
    taken = (sum(chance for (first, last), chance in claims if first < end and start < last) for claims in rivals)
    return Option(option.value, option.score + sum(math.log(1.001 - chance) for chance in taken if chance), option.span)


def _total(options: list[Option]) -> float:
    best = max(option.score for option in options)
    return best + math.log(sum(math.exp(option.score - best) for option in options))


def _by_value(field: Field, options: list[Option]) -> list[Option]:
    """Best first. A value has the odds of all its mentions, and the place of its best."""
    merged: dict[Hashable, Option] = {}
    for option in sorted(options, key=lambda option: -option.score):
        key = key_of(field, option.value)
        if best := merged.get(key):
            option = best._replace(score=best.score + math.log1p(math.exp(option.score - best.score)))
        merged[key] = option if key is not None else Option(None, option.score)
    return sorted(merged.values(), key=lambda option: -option.score)


def _single_cell(field: Field, options: list[Option]) -> Guess:
    best = next((option for option in options if field.nullable or option.value is not None), None)
    if best is None:
        return Guess(None, 0.0)
    belief = math.exp(best.score - _total(options))
    return Guess(best.value, belief, (best.span,) if best.span else ())


def _side_by_side(options: list[Option]) -> tuple[list[Option], list[tuple[Option, Option]]]:
    """The options that no better one overlaps, and each of the rest with the one that does."""
    kept: dict[Span, Option] = {}
    beaten = []
    for option in options:
        if option.span:
            start, end = option.span
            if better := next((other for (first, last), other in kept.items() if first < end and start < last), None):
                beaten.append((option, better))
            else:
                kept[option.span] = option
    return list(kept.values()), beaten


def _list_cell(options: list[Option]) -> Guess:
    """Each value that beats "no value". The list is right if every such choice is."""
    nothing = next(option.score for option in options if option.value is None)
    kept, beaten = _side_by_side(options)
    margins = [option.score - nothing for option in kept]
    margins += [max(better.score, nothing) - option.score for option, better in beaten]
    taken = sorted((option.span, option.value) for option in kept if option.span and option.score > nothing)
    belief = math.exp(-sum(math.log1p(math.exp(-abs(margin))) for margin in margins))
    return Guess([value for _, value in taken], belief, tuple(span for span, _ in taken))
