"""The parts of a .docx file, and how they refer to each other."""

import posixpath
import zipfile
from typing import Any, NamedTuple
from urllib.parse import unquote

from lxml import etree

from reame.documents import limits
from reame.documents.formats import markup
from reame.documents.formats.source import Source

_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)


class Relation(NamedTuple):
    kind: str  # Such as "image" or "header".
    target: str  # A part's name, or the address of something outside the file.


class Package:
    def __init__(self, archive: zipfile.ZipFile, source: Source) -> None:
        self._archive, self.source = archive, source
        self._entries = {entry.filename.lower(): entry for entry in archive.infolist()}
        self._relations: dict[str, dict[str, Relation]] = {}
        unpacked = sum(entry.file_size for entry in archive.infolist())
        limits.check(unpacked >> 20, limits.UNPACKED_MB, f"{source.name} unpacks to {{}} MB")

    def main_part(self) -> str:
        names = [name for name in self._entries if name.startswith("word/document") and name.endswith(".xml")]
        if not names:
            raise ValueError("it has no word/document.xml")
        return min(names, key=len)

    def read(self, name: str) -> bytes | None:
        if not (entry := self._entries.get(name.lower())):
            return None
        self.source.spend(entry.file_size, "MB unpacked", limits.UNPACKED_MB, 1 << 20)
        # With a size, no more is unpacked than the archive has stated.
        with self._archive.open(entry) as file:
            return file.read(entry.file_size + 1)

    def tree(self, name: str) -> Any:
        """The parsed XML of a part, or None if there is no such part."""
        if not (entry := self._entries.get(name.lower())):
            return None
        self.source.spend(entry.file_size, "MB of markup", limits.MARKUP_MB, 1 << 20)
        data = self.read(name) or b""
        markup.check_cost(data, self.source)
        return etree.fromstring(data, _PARSER)

    def relation(self, part: str, identity: str | None) -> Relation | None:
        if part not in self._relations:
            folder, name = posixpath.split(part)
            tree = self.tree(f"{folder}/_rels/{name}.rels")
            self._relations[part] = {each.get("Id"): _relation(each, folder) for each in children(tree)}
        return self._relations[part].get(identity or "")


def _relation(element: Any, folder: str) -> Relation:
    target = element.get("Target", "")
    if element.get("TargetMode") != "External":
        target = posixpath.normpath(posixpath.join(folder, unquote(target))).lstrip("/")
    return Relation(element.get("Type", "").rpartition("/")[2], target)


def children(element: Any, name: str = "*") -> list[Any]:
    return [] if element is None else list(element.iterchildren("{*}" + name))


def tag_of(element: Any) -> str:
    """The element's tag without its namespace, which differs between the usual and the strict format."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def attribute(element: Any, name: str) -> str | None:
    if element is None:
        return None
    return next((value for key, value in element.items() if key.endswith("}" + name)), None)


def setting(element: Any, path: str) -> str | None:
    """The value of the element at a path such as "pPr/pStyle"."""
    return attribute(find(element, path), "val")


def number(text: str | None, default: int) -> int:
    return int(text) if text and len(text) < 12 and text.removeprefix("-").isdecimal() else default


def find(element: Any, path: str) -> Any:
    for name in path.split("/"):
        if element is None:
            break
        element = next(element.iterchildren("{*}" + name), None)
    return element


def is_on(switch: Any) -> bool:
    return switch is not None and attribute(switch, "val") not in ("0", "false", "off")
