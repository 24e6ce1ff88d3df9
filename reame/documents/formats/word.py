"""Read a .docx file: headers, body, notes and footers, with tracked changes as if accepted."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

from lxml import etree

from reame.documents import limits
from reame.documents.formats.source import Source
from reame.errors import InvalidRequest

# A longer cell lays out the page, so it keeps its lines.
CELL_CHARACTERS = 200

_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"
_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
_MARKS = {"tab": "\t", "ptab": "\t", "cr": "\n", "br": "\n", "noBreakHyphen": "-"}
# `Fallback` repeats a text box for older programs.
_UNSEEN = ("del", "moveFrom", "Fallback", "pPr", "rPr", "rt")
# Where Word last ended a page. It also does so after each break that was typed.
_SHOWN_BREAK = "\v"


def pages_of(source: Source) -> list[str]:
    if source.data.startswith(_OLD_OR_LOCKED):
        raise InvalidRequest(f"{source.name} is locked with a password, or is an old .doc file. Save a plain .docx.")
    with zipfile.ZipFile(io.BytesIO(source.data)) as package:
        unpacked = sum(part.file_size for part in package.infolist())
        limits.check(unpacked >> 20, limits.UNPACKED_MB, f"{source.name} unpacks to {{}} MB")

        def texts(*kinds: str) -> list[str]:
            names = (name for name in _parts(package, kinds) if name.endswith(".xml"))
            return list(dict.fromkeys(_text(etree.fromstring(package.read(name), _PARSER)) for name in names))

        if not (body := texts("document")):
            raise ValueError("it has no word/document.xml")
        pages = [page for typed in body[0].split("\f") for page in _shown_pages(typed)]
        if not any(map(str.strip, pages)):
            pages = list(_scans(package, source)) or pages
        pages[0] = "".join(texts("header")).lstrip() + pages[0]
        pages[-1] += "".join(text.lstrip() for text in texts("footnotes", "endnotes", "footer"))
        return pages


def _parts(package: zipfile.ZipFile, kinds: tuple[str, ...]) -> list[str]:
    names = sorted(package.namelist(), key=lambda name: (len(name), name))
    return [name for kind in kinds for name in names if name.startswith(f"word/{kind}")]


def _shown_pages(text: str) -> list[str]:
    first, *rest = text.split(_SHOWN_BREAK)
    return [first, *rest] if first.strip() or not rest else rest


def _scans(package: zipfile.ZipFile, source: Source) -> Iterator[str]:
    from reame.documents.formats import image

    for name in _parts(package, ("media/",)):
        if name.lower().endswith((".png", ".jpg", ".jpeg")):
            yield from image.pages_of(Source(package.read(name), source.name, source.encoding))


def _name(element: Any) -> str:
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _attribute(element: Any, name: str) -> str | None:
    return next((value for key, value in element.items() if key.endswith("}" + name)), None)


def _is_on(element: Any, path: str) -> bool:
    return (found := element.find(path)) is not None and _attribute(found, "val") not in ("0", "false", "off")


def _text(element: Any) -> str:
    name = _name(element)
    if name in _UNSEEN or (name == "r" and _is_on(element, "{*}rPr/{*}vanish")):
        return ""
    if name == "t":
        return element.text or ""
    if name == "lastRenderedPageBreak":
        return _SHOWN_BREAK
    if name in _MARKS:
        return "\f" if _attribute(element, "type") == "page" else _MARKS[name]
    text = "".join(map(_text, element))
    if name == "p":
        return "\f" * _is_on(element, "{*}pPr/{*}pageBreakBefore") + text + "\n" + _section_break(element)
    if name == "tc":
        lines = text.strip(" \n")
        return (lines.replace("\n", " ") if len(lines) <= CELL_CHARACTERS else lines + "\n") + "\t"
    if name == "tr":
        # Each cell of a row that starts a page has the mark.
        return _SHOWN_BREAK * (_SHOWN_BREAK in text) + text.replace(_SHOWN_BREAK, "").rstrip("\t\n") + "\n"
    return f"\n{text}" if name == "txbxContent" else text


def _section_break(paragraph: Any) -> str:
    """The section that follows says whether it starts a page."""
    if paragraph.find("{*}pPr/{*}sectPr") is None:
        return ""
    following = paragraph.xpath("following::*[local-name() = 'sectPr'][1]/*[local-name() = 'type']")
    return "" if following and _attribute(following[0], "val") in ("continuous", "nextColumn") else "\f"
