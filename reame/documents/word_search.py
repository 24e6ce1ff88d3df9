"""Search by words, with the BM25 of SQLite's FTS5. One document and a whole folder are searched alike."""

import sqlite3
import unicodedata
from collections.abc import Iterable

import regex

# The table keeps no text. Marks count as letters, or Indic words would fall apart.
SCHEMA = """CREATE VIRTUAL TABLE words USING fts5(
    text, content = '', tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
)"""
MAX_QUERY_WORDS = 128
# FTS5 gives a word that half of the passages have a score near zero.
LEAST_SCORE = 1e-3

_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
# Scripts that have no spaces, or that join particles to their words.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]+")
# Question words are rare in documents, so BM25 would take them for telling ones.
_EMPTY_WORDS = regex.compile(
    "a|an|and|are|as|at|be|by|can|did|do|does|for|from|had|has|have|how|i|in|is|it|its|many|much|my|of|on|or|our|s|"
    "that|the|their|there|this|to|was|we|were|what|when|where|which|who|whom|whose|why|with|you|your"
)


def _pairs(run: regex.Match[str]) -> str:
    letters = run[0]
    return f" {' '.join(letters[at : at + 2] for at in range(max(1, len(letters) - 1)))} "


def _searchable(text: str) -> str:
    if text.isascii():
        return text.lower()
    plain = unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).casefold()
    return _UNSPACED.sub(_pairs, plain.replace("\N{SOFT HYPHEN}", ""))


def words(text: str) -> list[str]:
    """The text's words, in lower case. Where a script has no spaces, each pair of characters is a word."""
    return _WORD.findall(_searchable(text))


def telling_words(text: str) -> list[str]:
    return [word for word in dict.fromkeys(words(text)) if not _EMPTY_WORDS.fullmatch(word)]


def add(db: sqlite3.Connection, passages: Iterable[tuple[int, str]]) -> None:
    db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", ((at, _searchable(text)) for at, text in passages))


def remove(db: sqlite3.Connection, passages: Iterable[tuple[int, str]]) -> None:
    """Each must be just as it was added."""
    statement = "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)"
    db.executemany(statement, ((at, _searchable(text)) for at, text in passages))


def purge(db: sqlite3.Connection) -> None:
    """Erase the words of removed passages. FTS5 only marks them as deleted, until its segments are merged."""
    db.execute("INSERT INTO words (words) VALUES ('optimize')")


def matches(db: sqlite3.Connection, query: str, limit: int) -> dict[int, float]:
    """The scores of the best passages that have a telling word of the query, by their ids, the best first."""
    asked = telling_words(query)[:MAX_QUERY_WORDS]
    if not asked:
        return {}
    statement = "SELECT rowid, -bm25(words) AS score FROM words WHERE words MATCH ? ORDER BY score DESC, rowid LIMIT ?"
    found = db.execute(statement, (" OR ".join(f'"{word}"' for word in asked), limit))
    return {at: score for at, score in found if score > LEAST_SCORE}
