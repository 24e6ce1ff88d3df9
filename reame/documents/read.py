"""A file's text, page by page."""

import logging
import os
from pathlib import Path

import msgspec
from blake3 import blake3

from reame.cache import keys, texts
from reame.cache.folder import CacheFolder
from reame.documents import limits, worker
from reame.documents.document import Document as Document
from reame.documents.formats import kinds
from reame.documents.formats.source import Source
from reame.documents.lines import warn_if_utf8, with_newlines
from reame.errors import InvalidRequest

log = logging.getLogger(__name__)

# Raise this when a format is read differently, so that stored texts are made again.
READERS_VERSION = 7


def is_document(path: Path) -> bool:
    """Whether its name says that it is a PDF, a Word file, a web page, a mail or an image."""
    return path.suffix.lower() in kinds.BY_SUFFIX


def read(path: str | os.PathLike[str], encoding: str = "utf-8", cache: CacheFolder | None = None) -> Document:
    """`encoding` is that of text files, and of web pages that state none."""
    source = Source(_content(Path(path)), os.fsencode(path).decode(errors="replace"), encoding)
    document = read_bytes(source.data, source.name, encoding, cache)
    if kinds.kind_of(source) == kinds.TEXT:
        warn_if_utf8(Path(path), encoding)
    return document


def read_bytes(
    data: bytes, name: str, encoding: str = "utf-8", cache: CacheFolder | None = None, scope: str = ""
) -> Document:
    """`name` serves for messages and for its suffix, and is never opened. Scopes share no stored text."""
    source = _source(data, name, encoding)
    kind = kinds.kind_of(source)
    if kind == kinds.TEXT:
        return Document([with_newlines(page).strip() for page in source.plain_text().split("\f")])
    cache_key = keys.digest(READERS_VERSION, scope, kind, source.encoding, blake3(source.data).hexdigest())
    parsed = _parsed(source, kind, cache if cache and cache.budget("texts") else None, cache_key, scope)
    for omission in parsed.omissions:
        log.warning("a part of %s is left out: %s", source.name, omission)
    pages = [_trimmed(with_newlines(page.text)) for page in parsed.pages]
    return Document(pages, parsed.omissions, [page.boxes for page in parsed.pages], cache_key)


def render_page(path: str | os.PathLike[str], page: int, long_side: int = 1600) -> bytes:
    """A page of a PDF or a scan as a PNG, turned and cropped as its words' boxes are. Pages count from 1."""
    if not 1 <= long_side <= limits.PICTURE_SIDE:
        raise InvalidRequest(f"A page's long side must be from 1 to {limits.PICTURE_SIDE} pixels, not {long_side}.")
    return worker.render(_source(_content(Path(path)), os.fspath(path), "utf-8"), page, long_side)


def _source(data: bytes, name: str, encoding: str) -> Source:
    name = name.encode(errors="replace").decode()
    limits.check(len(data) >> 20, limits.FILE_MB, f"{name} has {{}} MB")
    return Source(data, name, encoding)


def _trimmed(page: str) -> str:
    """Remove the blank lines around a page, but not the tabs of its first and last rows' empty cells."""
    if not page.strip():
        return ""
    start = page.rfind("\n", 0, len(page) - len(page.lstrip())) + 1
    end = page.find("\n", len(page.rstrip()))
    return page[start : end if end >= 0 else None].strip(" ")


def _content(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InvalidRequest(f"{path} is not a file.")
        limits.check(path.stat().st_size >> 20, limits.FILE_MB, f"{path} has {{}} MB")
        return path.read_bytes()
    except OSError as error:
        raise InvalidRequest(f"Could not read {path}: {error.strerror}.") from error


def _parsed(source: Source, kind: str, cache: CacheFolder | None, name: bytes, scope: str) -> worker.Parsed:
    if cache and (stored := texts.get(cache, name)):
        return msgspec.msgpack.decode(stored, type=worker.Parsed)
    parsed = worker.parse(source)
    if cache:
        texts.put(cache, name, msgspec.msgpack.encode(parsed), scope)
    return parsed
