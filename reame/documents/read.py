"""A file's text, page by page."""

import logging
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
from blake3 import blake3

from reame.cache import keys, texts
from reame.cache.folder import CacheFolder
from reame.documents import limits, worker
from reame.documents.formats import kinds
from reame.documents.formats.source import Source
from reame.documents.lines import warn_if_utf8
from reame.errors import InvalidRequest

log = logging.getLogger(__name__)

PAGE_BREAK = "\n\f\n"
# Raise this when a format is read differently, so that stored texts are made again.
READERS_VERSION = 3

_LINE_BREAK = re.compile(r"\r\n?")


@dataclass(frozen=True)
class Document:
    pages: list[str]

    @cached_property
    def text(self) -> str:
        """The page of an offset is `text.count("\\f", 0, offset) + 1`."""
        return PAGE_BREAK.join(self.pages)


def is_document(path: Path) -> bool:
    """Whether its name says that it is a PDF, a Word file, a web page, a mail or an image."""
    return path.suffix.lower() in kinds.BY_SUFFIX


def read(path: str | os.PathLike[str], encoding: str = "utf-8", cache: CacheFolder | None = None) -> Document:
    """`encoding` is that of text files, and of web pages that state none."""
    source = Source(_content(Path(path)), os.fsencode(path).decode(errors="replace"), encoding)
    kind = kinds.kind_of(source)
    if kind == kinds.TEXT:
        pages = source.plain_text().split("\f")
        warn_if_utf8(Path(path), encoding)
    else:
        pages = _parsed(source, kind, cache if cache and cache.budget("texts") else None)
    return Document([_LINE_BREAK.sub("\n", page).strip() for page in pages])


def _content(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InvalidRequest(f"{path} is not a file.")
        limits.check(path.stat().st_size >> 20, limits.FILE_MB, f"{path} has {{}} MB")
        return path.read_bytes()
    except OSError as error:
        raise InvalidRequest(f"Could not read {path}: {error.strerror}.") from error


def _parsed(source: Source, kind: str, cache: CacheFolder | None) -> list[str]:
    name = keys.digest(READERS_VERSION, kind, source.encoding, blake3(source.data).hexdigest())
    if cache and (stored := texts.get(cache, name)):
        parsed = msgspec.json.decode(stored, type=worker.Parsed)
    else:
        parsed = worker.parse(source)
        if cache:
            texts.put(cache, name, msgspec.json.encode(parsed))
    for omission in parsed.omissions:
        log.warning("%s is read without an attachment: %s", source.name, omission)
    return parsed.pages
