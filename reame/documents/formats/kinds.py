"""Tell a file's kind, and call its reader."""

import importlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from types import ModuleType

from reame.documents import limits
from reame.documents.document import Page
from reame.documents.formats.source import MissingLibrary, Source
from reame.errors import InvalidRequest

# Each of the others is the name of its reader's module.
TEXT = "text"
BY_SUFFIX = {
    ".pdf": "pdf",
    **dict.fromkeys((".docx", ".docm", ".dotx"), "word"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "web_page"),
    **dict.fromkeys((".eml", ".mht", ".mhtml"), "mail"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp"), "image"),
}
WITH_GEOMETRY = ("pdf", "image")  # Their readers give boxes with the text, and pictures of pages.
_CALLED = {"pdf": "a PDF", "word": "a Word file", "web_page": "HTML", "mail": "a mail", "image": "an image"}
# Downloads and attachments often have no suffix, or a wrong one.
_SIGNATURES = {
    "pdf": re.compile(rb"\s*%PDF-\d"),
    "image": re.compile(rb"\x89PNG\r\n|\xff\xd8\xff|II\*\0|MM\0\*|GIF8[79]a|RIFF....WEBP", re.DOTALL),
}
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)[\s>]", re.IGNORECASE)
_MAIL = re.compile(rb"(?=(?:.+\n)*?From:)(?=(?:.+\n)*?(?:MIME-Version|Message-ID):)[\w-]+:", re.IGNORECASE)
_OTHER_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf", b"%!PS", b"\x1f\x8b", b"PAR1\x15")
_OTHER_SUFFIXES = (".doc", ".odt", ".rtf", ".msg", ".mbox", ".heic", ".svg", ".mp3", ".mp4", ".wav", ".7z", ".exe")
_HEAD_BYTES = 16 << 10


def kind_of(source: Source) -> str:
    suffix, head = PurePath(source.name).suffix.lower(), source.data[:_HEAD_BYTES]
    for kind, signature in _SIGNATURES.items():
        if signature.match(head):
            return kind
    if suffix in BY_SUFFIX:
        return BY_SUFFIX[suffix]
    if head.startswith(b"PK") and b"word/document" in source.data:
        return "word"
    if suffix in _OTHER_SUFFIXES or head.startswith(_OTHER_SIGNATURES):
        raise InvalidRequest(
            f"Reame cannot read this kind of file as a document: {source.name}. Save it as PDF, .docx, HTML, .eml, "
            "PNG, JPEG or plain text."
        )
    if suffix != ".txt" and _WEB_PAGE.match(head):
        return "web_page"
    return "mail" if suffix != ".txt" and _MAIL.match(head) else TEXT


def pages_of(source: Source) -> list[str]:
    return [page.text for page in pages_with_boxes(source)]


def pages_with_boxes(source: Source) -> list[Page]:
    if (kind := kind_of(source)) == TEXT:
        return [Page(source.plain_text())]
    with _reader(source, kind) as reader:
        pages = reader.pages_of(source)
    limits.check(len(pages), limits.PAGES, f"{source.name} has {{}} pages")
    return pages if kind in WITH_GEOMETRY else [Page(text) for text in pages]


def png_of(source: Source, number: int, long_side: int) -> bytes:
    if (kind := kind_of(source)) not in WITH_GEOMETRY:
        raise InvalidRequest(f"{source.name} is not a PDF or a scan, so it has no page to show.")
    with _reader(source, kind) as reader:
        reader.picture_of(source, number, long_side).save(png := io.BytesIO(), "PNG", compress_level=3)
    return png.getvalue()


@contextmanager
def _reader(source: Source, kind: str) -> Iterator[ModuleType]:
    """The reader's module. Whatever goes wrong meanwhile becomes an error that names the file."""
    if not source.data:
        raise InvalidRequest(f"{source.name} is empty.")
    limits.start_page()
    try:
        yield importlib.import_module(f"{__package__}.{kind}")
    except InvalidRequest:
        raise
    except ImportError as error:
        raise MissingLibrary(
            f"{source.name} needs Reame's `documents` extra ({error}). In its folder, run pip install '.[documents]'"
        ) from error
    except MemoryError as error:
        raise InvalidRequest(f"{source.name} takes too much memory. The limit is {limits.MEMORY_MB} MB.") from error
    except Exception as error:  # A parser that is given a damaged file may raise anything.
        cause = str(error).rstrip(".") or type(error).__name__
        raise InvalidRequest(f"{source.name} is damaged, or is not {_CALLED[kind]}: {cause}.") from error
