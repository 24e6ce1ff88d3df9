"""The reader: a small extractive model that points at the words of an English text which answer a question."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from reame.engine.embedding_steps import EmbeddingSteps
from reame.errors import BackendError, Cancelled, ReameError, Unavailable
from reame.ffi.embedding_context import SpanContext
from reame.models.catalog import READER
from reame.service.encoder import Encoder
from reame.text.english import is_english
from reame.text.vocab import Vocab

log = logging.getLogger(__name__)

# The lengths that the reader was trained with, in tokens. A longer text is read in windows that overlap.
WINDOW, OVERLAP = 384, 96
LONGEST_QUESTION, LONGEST_ANSWER = 64, 30
SPANS_KEPT = 8

_WORD = regex.compile(r"\S+")


class Span(NamedTuple):
    """A possible answer, as characters of the text."""

    start: int
    end: int
    margin: float  # Its log-odds against "the text has no answer".


class LoadedReader(NamedTuple):
    vocab: Vocab
    specials: tuple[list[int], list[int]]  # What opens and closes a text.
    steps: EmbeddingSteps


class _Token(NamedTuple):
    id: int
    start: int
    end: int


class _Window(NamedTuple):
    pair: int  # Which question and text it is of.
    before: list[int]  # The question, with the special tokens around it.
    text: list[_Token]


class Reader(Encoder[LoadedReader]):
    @cached_property
    def problem(self) -> str | None:
        """Why it cannot be fetched or loaded, if it cannot. The language model then answers alone."""
        try:
            _ = self._model
        except Unavailable:
            raise
        except ReameError as error:
            log.warning("the reader could not be loaded, so answers are less often right: %s", error)
            return str(error)
        return None

    def suits(self, texts: Sequence[str]) -> bool:
        """Whether the texts are in English."""
        tokenize = self._model.vocab.tokenize
        return is_english(texts, lambda word: any(len(tokenize(f" {form}")) == 1 for form in (word, word.lower())))

    def read(self, pairs: Sequence[tuple[str, str]], abandoned: Callable[[], bool] = bool) -> list[list[Span]]:
        """For each question and its text, the likeliest answers, the best first."""
        windows = list(self._windows(pairs, abandoned))
        closing = self._model.specials[1]
        inputs = [[*window.before, *(token.id for token in window.text), *closing] for window in windows]
        found: list[list[Span]] = [[] for _ in pairs]
        for window, logits in zip(windows, self._model.steps.embed(inputs, abandoned), strict=True):
            if not np.isfinite(logits).all():
                raise BackendError(f"{READER} gave scores that are not finite. Its file may be damaged.")
            found[window.pair] += _best_spans(window, logits.reshape(-1, 2))
        return [_without_repeats(spans) for spans in found]

    def _windows(self, pairs: Sequence[tuple[str, str]], abandoned: Callable[[], bool]) -> Iterator[_Window]:
        opening, closing = self._model.specials
        tokenized: dict[str, list[_Token]] = {}
        for pair, (question, text) in enumerate(pairs):
            if abandoned():
                raise Cancelled
            if text not in tokenized:
                tokenized[text] = self._tokens(text)
            asked = [token.id for token in self._tokens(question)[:LONGEST_QUESTION]]
            before, tokens = [*opening, *asked, *closing, *closing], tokenized[text]
            room = WINDOW - len(before) - len(closing)
            for start in range(0, len(tokens), room - OVERLAP):
                yield _Window(pair, before, tokens[start : start + room])
                if start + room >= len(tokens):
                    break

    def _tokens(self, text: str) -> list[_Token]:
        """Any run of white space is read as one space, since the reader was trained on paragraphs."""
        vocab = self._model.vocab
        tokens: list[_Token] = []
        for word in _WORD.finditer(text):
            space = " " if tokens else ""
            ids = vocab.tokenize(space + word[0])
            # A token is a run of bytes, and may hold only a part of a character.
            places = [at for at, char in enumerate(word[0], word.start()) for _ in char.encode(errors="replace")]
            ends = list(accumulate((len(vocab.piece(token)) for token in ids), initial=-len(space)))
            for token, start, end in zip(ids, ends, ends[1:], strict=False):
                tokens.append(_Token(token, places[max(start, 0)], places[max(end - 1, 0)] + 1))
        return tokens

    def _load(self, resources: ExitStack) -> LoadedReader:
        model = self._open_model(READER, resources)
        steps = self._open_steps(SpanContext(model, threads=self._threads), resources)
        log.info("%s: kernels %s", READER, model.kernels)
        return LoadedReader(model.vocab, model.vocab.added_specials(), steps)


def _best_spans(window: _Window, logits: NDArray[np.float32]) -> list[Span]:
    """`logits` has each token's score as a start and as an end. The first token's stand for no answer."""
    count = len(window.text)
    as_start, as_end = logits[len(window.before) :][:count].T
    lengths = np.arange(count) - np.arange(count)[:, None]
    firsts, lasts = np.nonzero((lengths >= 0) & (lengths < LONGEST_ANSWER))
    margins = as_start[firsts] + as_end[lasts] - logits[0].sum()
    best = np.argsort(-margins, kind="stable")[:SPANS_KEPT]
    return [Span(window.text[firsts[at]].start, window.text[lasts[at]].end, float(margins[at])) for at in best]


def _without_repeats(spans: list[Span]) -> list[Span]:
    """The best first. Windows overlap, so two may find the same span."""
    best: dict[tuple[int, int], Span] = {}
    for span in sorted(spans, key=lambda span: -span.margin):
        best.setdefault((span.start, span.end), span)
    return list(best.values())[:SPANS_KEPT]
