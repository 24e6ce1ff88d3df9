"""What a folder's index holds, in SQLite: its files, their passages and words, and the vectors made so far."""

import sqlite3
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from reame.documents import passages, word_search

# Raise this when the tables change, or when a text is cut or searched differently.
VERSION = 2
SCHEMA = f"""
CREATE TABLE files (path BLOB PRIMARY KEY, name TEXT, stamp TEXT, cache_key BLOB) WITHOUT ROWID;
CREATE TABLE passages (id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB, page INTEGER, text TEXT, vector BLOB);
CREATE INDEX by_path ON passages (path);
{word_search.SCHEMA}
"""


class File(NamedTuple):
    path: bytes
    name: str
    stamp: str  # Changes when the file does.
    cache_key: bytes  # Of its text among the stored documents. Empty for a text file.
    passages: list[tuple[int, str]]  # Each with its page.


class Candidate(NamedTuple):
    id: int
    name: str
    page: int
    text: str
    vector: bytes  # Empty until it is needed.
    by_words: float


def paged_passages(pages: Iterable[str]) -> list[tuple[int, str]]:
    return [(number, page[start:end]) for number, page in enumerate(pages, 1) for start, end in passages.cut(page)]


def stamps(db: sqlite3.Connection) -> dict[bytes, str]:
    return dict(db.execute("SELECT path, stamp FROM files"))


def file_count(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM files").fetchone()[0])


def passage_count(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM passages").fetchone()[0])


def _searched(db: sqlite3.Connection, path: bytes) -> list[tuple[int, str]]:
    """Each passage's id and words. The file's name is among them: page 9 of a contract seldom says whose it is."""
    rows = db.execute("SELECT id, name, text FROM passages JOIN files USING (path) WHERE path = ?", [path])
    return [(at, f"{name.rsplit('.', 1)[0]} {text}") for at, name, text in rows]


def cache_keys(db: sqlite3.Connection, paths: Iterable[bytes]) -> set[bytes]:
    query = "SELECT cache_key FROM files WHERE path = ? AND length(cache_key)"
    return {key for path in paths for [key] in db.execute(query, [path])}


def loses_text(db: sqlite3.Connection, file: File) -> bool:
    """Whether the index has some passage of this file that the file no longer has."""
    known = {text for [text] in db.execute("SELECT text FROM passages WHERE path = ?", [file.path])}
    return not known <= {text for _, text in file.passages}


def remove(db: sqlite3.Connection, path: bytes) -> None:
    word_search.remove(db, _searched(db, path))
    db.execute("DELETE FROM passages WHERE path = ?", [path])
    db.execute("DELETE FROM files WHERE path = ?", [path])


def put(db: sqlite3.Connection, file: File) -> None:
    """The passages that an edit has left alone keep their vectors."""
    vectors = dict(db.execute("SELECT text, vector FROM passages WHERE path = ?", [file.path]))
    remove(db, file.path)
    db.execute("INSERT INTO files VALUES (?, ?, ?, ?)", (file.path, file.name, file.stamp, file.cache_key))
    rows = [(file.path, page, text, vectors.get(text, b"")) for page, text in file.passages]
    db.executemany("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", rows)
    word_search.add(db, _searched(db, file.path))


def candidates(db: sqlite3.Connection, scores: Mapping[int, float], everything: bool) -> list[Candidate]:
    """The passages that have a score, or all of them, in the order of their files."""
    chosen = "" if everything else f"WHERE id IN ({', '.join(map(str, scores))})"
    query = f"SELECT id, name, page, text, vector FROM passages JOIN files USING (path) {chosen} ORDER BY name, id"
    return [Candidate._make((*row, scores.get(row[0], 0))) for row in db.execute(query)]


def keep_vectors(db: sqlite3.Connection, vectors: Iterable[tuple[Candidate, bytes]]) -> None:
    """The text is compared too, since the index may have been made anew meanwhile."""
    rows = [(vector, candidate.id, candidate.text) for candidate, vector in vectors]
    db.executemany("UPDATE passages SET vector = ? WHERE id = ? AND text = ?", rows)
