"""Text fields and lists of text: every run of words is a candidate, scored by its start, its end and what it holds."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reame.learning.extraction.options import Option
from reame.learning.extraction.page import Page, Template, coarse, slots
from reame.learning.extraction.ranker import (
    HOPELESS,
    NOTHING,
    OPTIONS,
    Indices,
    Keys,
    Problem,
    RankingExample,
    Scores,
    Weights,
)
from reame.learning.extraction.spelling import Spelling, learn_spelling
from reame.schema.field import Field, Span
from reame.schema.same import key_of

# A feature that is named twice weighs more. Those are the general ones, which carry over to unseen words.
START = Template(
    "start",
    "word:0 word:-1 word:-1 word:-2 word:1 pair:0 prefix:0 suffix:0 context:-10:-1 shape:0 shape:-1 spaced_shape:0 "
    "shape_pair:0 shape_pair:1 case:0 case:-1 case_pair:0 case_pair:0 case_run:0 case_run:1 gap:0 gap:0 line_number:0 "
    "place:0 line_above:0 line_shape:0 line_end:0 line_end:-1 repeats:0 known_start:0 known_start:0 known_end:-1 "
    "rarity:0 rarity:0 rarity:-1",
)
END = Template(
    "end",
    "word:0 word:1 word:2 word:-1 pair:1 pair:0 suffix:0 context:1:6 shape:0 shape:1 spaced_shape:1 shape_pair:1 "
    "shape_pair:0 case:0 case:1 case_pair:1 case_pair:1 case_run:1 case_run:2 gap:1 gap:1 line_number:0 line_below:0 "
    "line_shape:0 line_shape:1 line_end:0 line_end:1 repeats:0 known_end:0 known_end:0 known_start:1 rarity:0 rarity:0 "
    "rarity:1",
)
INSIDE = Template("inside", "word:0 suffix:0 spaced_shape:0 case:0 line_end:0 known_inside:0 rarity:0")

# A span's line breaks, whose number is often the same in every example.
MOST_BREAKS = 6
BREAK_KEYS = np.stack([slots("breaks", np.arange(MOST_BREAKS + 1))] * 4, axis=1)

PENALTY = 0.7
MAX_WORDS = 200
LIST_OPTIONS = 1000
# A text with more candidates is taught by the wrong ones that a fit likes best, over several rounds.
ALL_CANDIDATES, ROUNDS = 300, 3
WORDS_AT_ONCE = 4096


class SpanReader(Struct, frozen=True, tag=True):
    weights: Weights
    longest: int
    most_options: int
    spelling: Spelling

    def options(self, page: Page) -> list[Option]:
        options = [Option(None, 0.0)]
        if self.weights.slots and len(page):
            firsts, lasts, scores = _best_spans(page, self.weights, self.longest, self.most_options)
            for start, end, score in zip(page.starts[firsts].tolist(), page.ends[lasts].tolist(), scores, strict=True):
                if score > min(0, scores[0]) - HOPELESS:
                    options.append(Option(self.spelling.value_of(page.text[start:end]), float(score), (start, end)))
        return options


@cache
def _length_keys(longest: int) -> Keys:
    lengths = np.arange(longest)
    return np.stack([slots("length", coarse(lengths)), slots("any", 0 * lengths)], axis=1)


def _best_spans(page: Page, weights: Weights, longest: int, count: int) -> tuple[Indices, Indices, Scores]:
    chunks = np.split(np.arange(len(page)), range(WORDS_AT_ONCE, len(page), WORDS_AT_ONCE))
    roles = np.concatenate(
        [[weights.of(role.keys(page, words)).sum(axis=1) for role in (START, END, INSIDE)] for words in chunks], axis=1
    )
    if weights.dense and page.word_vectors:
        roles += weights.of_vectors(page.word_vectors).T
    start, end, inside = roles.astype(np.float64)
    held = inside.cumsum()
    ends = sliding_window_view(np.concatenate([end + held, np.full(longest - 1, -np.inf)]), longest)
    scores = (start - held + inside)[:, None] + ends + weights.of(_length_keys(longest)).sum(axis=1)
    last_lines = sliding_window_view(np.concatenate([page.lines, np.full(longest - 1, page.lines[-1])]), longest)
    scores += weights.of(BREAK_KEYS).sum(axis=1).take(last_lines - page.lines[:, None], mode="clip")
    # The best spans start at the best starts, and there are far fewer of those to sort.
    firsts = np.argsort(-scores.max(axis=1))[:count]
    best = np.argsort(-scores[firsts], axis=None)[:count]
    firsts, lengths = firsts[best // longest], best % longest
    real = firsts + lengths < len(page)
    return firsts[real], (firsts + lengths)[real], scores[firsts, lengths][real].astype(np.float32)


def items_of(field: Field, value: Any) -> list[str]:
    items = value if isinstance(value, list | tuple) else [value]
    return list({key: str(item) for item in items if (key := key_of(field, item)) is not None}.values())


def locate(page: Page, value: str) -> list[Span]:
    """The first and last word of each place where the value stands."""
    firsts, lasts = page.words_of(page.phrases.places(value))
    return [
        (first, last) for first, last in zip(firsts.tolist(), lasts.tolist(), strict=True) if last - first < MAX_WORDS
    ]


class SpanTrainer:
    def __init__(
        self, field: Field, pages: Sequence[Page], places: Sequence[dict[str, list[Span]]], groups: list[int]
    ) -> None:
        """`places` has, for each example, where each of its values stands."""
        self._field, self._pages, self._places, self._groups = field, pages, places, groups
        lengths = [last - first + 1 for own in places for spans in own.values() for first, last in spans]
        self._longest = max(lengths, default=0) * 5 // 4 + 4
        # A value that was not found teaches nothing: the text does not lack it.
        taught = [row for row, own in enumerate(places) if len(pages[row]) and (not own or any(own.values()))]
        candidates = {row: self._first_candidates(row) for row in taught}
        large = [row for row in taught if not self._is_small(pages[row])]
        examples = {row: self._example(row, sorted(spans)) for row, spans in candidates.items()}
        self._problem = Problem(list(examples.values()), PENALTY, roles=3)
        # Where most texts are small, theirs are enough of a start.
        for _ in range(ROUNDS - 1 if 2 * len(large) > len(taught) else bool(large)):
            weights = self._problem.fit(np.ones(len(pages), bool))
            for row in large:
                count = OPTIONS + min(sum(map(len, places[row].values())), LIST_OPTIONS)
                firsts, lasts, _ = _best_spans(pages[row], weights, self._longest, count)
                candidates[row].update(zip(firsts.tolist(), lasts.tolist(), strict=True))
                examples[row] = self._example(row, sorted(candidates[row]))
            self._problem = Problem(list(examples.values()), PENALTY, roles=3)

    def fit(self, examples: NDArray[np.bool_]) -> SpanReader:
        pairs = [
            (page.text[page.starts[spans[0][0]] : page.ends[spans[0][1]]], value, group)
            for page, own, group, used in zip(self._pages, self._places, self._groups, examples, strict=True)
            for value, spans in own.items()
            if used and spans
        ]
        weights = self._problem.fit(examples) if pairs else Weights(b"", b"", b"")
        most_options = LIST_OPTIONS if self._field.kind == "texts" else OPTIONS
        return SpanReader(weights, self._longest, most_options, learn_spelling(self._field, pairs))

    def _is_small(self, page: Page) -> bool:
        return len(page) * min(len(page), self._longest) <= ALL_CANDIDATES

    def _first_candidates(self, row: int) -> set[Span]:
        page = self._pages[row]
        right = [span for spans in self._places[row].values() for span in spans]
        if self._is_small(page):
            spans = [(first, first + length) for first in range(len(page)) for length in range(self._longest)]
        else:
            random = np.random.default_rng(row)
            firsts, lengths = random.integers(len(page), size=OPTIONS), random.integers(self._longest, size=OPTIONS)
            spans = list(zip(firsts.tolist(), (firsts + lengths // 2).tolist(), strict=True))
            for first, last in right[:4]:
                spans += [span for step in (-2, -1, 1, 2) for span in ((first + step, last), (first, last + step))]
        return {(first, last) for first, last in right + spans if 0 <= first <= last < len(page)}

    def _example(self, row: int, spans: list[Span]) -> RankingExample:
        page, places = self._pages[row], self._places[row]
        firsts, lasts = np.array(spans, np.intp).reshape(-1, 2).T
        example, each, sizes = (
            RankingExample(row, len(spans), page.word_vectors),
            np.arange(len(spans)),
            lasts - firsts + 1,
        )
        if not spans:
            return example
        holders = each.repeat(sizes)
        held = np.arange(len(holders)) - (sizes.cumsum() - sizes - firsts).repeat(sizes)
        for role, (template, users, words) in enumerate(
            ((START, each, firsts), (END, each, lasts), (INSIDE, holders, held))
        ):
            distinct, parts = np.unique(words, return_inverse=True)
            example.add(template.keys(page, distinct), users, parts)
            example.add_vectors(users, words, role)
        example.add(_length_keys(self._longest), each, sizes - 1)
        example.add(BREAK_KEYS, each, np.minimum(page.lines[lasts] - page.lines[firsts], MOST_BREAKS))

        number = {span: index for index, span in enumerate(spans)}
        rights = [[number[span] for span in found] for found in places.values()]
        taken = {index for right in rights for index in right}
        wrong = [index for index in range(len(spans)) if index not in taken]
        for right in rights:
            example.ask(right, [*wrong, NOTHING])
        # A list ends where "no value" beats all that is left.
        if not rights or (self._field.kind == "texts" and all(rights)):
            example.ask([NOTHING], wrong)
        return example
