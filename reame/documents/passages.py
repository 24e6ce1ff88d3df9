"""Cut a text into passages, and choose those that a query is about, by its words (BM25) and its meaning together."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np
import regex
from blake3 import blake3
from cachetools import LRUCache
from numpy.typing import NDArray

from reame.documents import word_search

Span = tuple[int, int]
Vectors = NDArray[np.float32]
Embed = Callable[[Sequence[str]], Vectors]

SHORTEST, USUAL, LONGEST = 150, 500, 700  # In characters.
SHORTLIST = 8  # So many of the best by words, beyond those asked for, are embedded.
MAX_BY_MEANING = 2000  # When words do not help, up to so many passages are all embedded.
WORDS_WEIGHT = 0.4  # What the best match of words is worth, beside a cosine.
REMEMBERED = 8192

_PAGE = regex.compile(r"\S(?:[^\f]*\S)?")
_TEXT = regex.compile(r"\S")
_PARAGRAPH_END = regex.compile(r"\S(?=[^\S\n]*\n[^\S\n]*\n|[^\S\u2029]*\u2029)")
# Neither an initial, a title such as "Dr." nor a list's number ends a sentence.
SENTENCE_END = (
    r"""(?<!\b\p{Lu}\p{Ll}{0,2}|\n *\d+)\p{STerm}[\p{Pe}\p{Pf}"']*(?=\s+[^\s\p{Ll}])|[。！？][\p{Pe}\p{Pf}]*"""
)
# The strongest first. A line's end is weak, since many texts are wrapped.
_ENDS = [
    regex.compile(pattern)
    for pattern in (
        SENTENCE_END,
        r"\S(?=[^\S\r\n]*[\r\n])",
        r"[,;:](?=\s)|[、，；]",
        r"\S(?=\s)",
        r"\S\p{M}*",
    )
]


def cut(text: str) -> list[Span]:
    """Cut the text into passages, in order, with nothing but white space between them. None crosses a page."""
    return [span for page in _PAGE.finditer(text) for span in _cut_page(text, *page.span())]


def _cut_page(text: str, start: int, page_end: int) -> Iterator[Span]:
    paragraph_end = start
    while first := _TEXT.search(text, start, page_end):
        start = first.start()
        if paragraph_end < start + SHORTEST:  # A heading goes with what follows it.
            found = _PARAGRAPH_END.search(text, min(start + SHORTEST, page_end), page_end)
            paragraph_end = found.end() if found else page_end
        end = paragraph_end if paragraph_end - start <= LONGEST else _end_within(text, start, paragraph_end)
        yield start, end
        start = end


def _end_within(text: str, start: int, paragraph_end: int) -> int:
    length = paragraph_end - start
    even = start + length // max(2, round(length / USUAL))
    for kind in _ENDS:
        # An end that would leave only a scrap of the paragraph is passed over.
        last = min(start + LONGEST, paragraph_end - SHORTEST)
        if ends := [end for found in kind.finditer(text, start + SHORTEST, last + 8) if (end := found.end()) <= last]:
            return min(ends, key=lambda end: abs(end - even))
    return start + len(text[start:even].rstrip())


def page_of(text: str, offset: int) -> int:
    return text.count("\f", 0, offset) + 1


def best(text: str, queries: Sequence[str], count: int, embed: Embed) -> list[list[Span]]:
    """For each query, the `count` passages most likely to answer it, the best first. A short text is all kept."""
    spans = cut(text)
    if len(spans) <= count:
        return [list(spans) for _ in queries]
    passages = [text[start:end] for start, end in spans]
    chosen = []
    for query, scores in zip(queries, word_scores(passages, queries), strict=True):
        places = sorted(scores, key=lambda place: -scores[place])[: count + SHORTLIST]
        if len(places) < count:
            places = sorted({*places, *range(min(len(spans), max(count, MAX_BY_MEANING)))})
        vectors = embed([query, *(passages[place] for place in places)])
        order = ranked([scores.get(place, 0) for place in places], vectors[1:] @ vectors[0])
        chosen.append([spans[places[at]] for at in list(order)[:count]])
    return chosen


def excerpt(text: str, spans: Sequence[Span]) -> str:
    """What the model reads: each passage once, in the text's order. Neighbours stay joined as they were."""
    joined: list[Span] = []
    for start, end in sorted(set(spans)):
        if joined and not text[joined[-1][1] : start].strip():
            start = joined.pop()[0]
        joined.append((start, end))
    return "\n\n".join(text[start:end] for start, end in joined)


def word_scores(passages: Sequence[str], queries: Sequence[str]) -> list[dict[int, float]]:
    """For each query, the BM25 score of each passage that has a word of it, by the passage's place."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(word_search.SCHEMA)
        word_search.add(db, enumerate(passages))
        return [word_search.matches(db, query, len(passages)) for query in queries]


def ranked(by_words: Sequence[float], cosines: NDArray[np.float32]) -> dict[int, float]:
    """The candidates' scores by their places, the best first."""
    scores = cosines + WORDS_WEIGHT * np.array(by_words) / max([*by_words, 1.0])
    return {place: float(scores[place]) for place in np.argsort(-scores, kind="stable").tolist()}


class Memo:
    """An `Embed` that keeps its latest vectors. Give each job its own, so that scopes share nothing."""

    def __init__(self, embed: Embed, size: int = REMEMBERED) -> None:
        self._embed = embed
        self._vectors: LRUCache[bytes, Vectors] = LRUCache(size)
        self._lock = threading.Lock()  # Held while embedding, since rows at work together often share a document.

    def __call__(self, texts: Sequence[str]) -> Vectors:
        names = [blake3(text.encode(errors="replace")).digest() for text in texts]
        with self._lock:
            known = {name: self._vectors[name] for name in names if name in self._vectors}
            if new := {name: text for name, text in zip(names, texts, strict=True) if name not in known}:
                for name, vector in zip(new, self._embed(list(new.values())), strict=True):
                    known[name] = self._vectors[name] = vector.copy()
        return np.stack([known[name] for name in names])
