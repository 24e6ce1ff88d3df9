"""Read what is pasted into a Word file: pictures, diagrams and other files. What cannot be read is an omission."""

import io
import posixpath
import re
from typing import Any

from reame.documents import limits
from reame.documents.formats import markup
from reame.documents.formats.word_package import Package, Relation, attribute, find, number, tag_of

EMU_PER_PIXEL = 9525
_DRAWN = (".emf", ".wmf", ".emz", ".wmz", ".svg")
_UNREAD = {"chart": "chart", "control": "ActiveX control", "subDoc": "linked document", "contentPart": "handwriting"}
_PIXELS = {"pt": 4 / 3, "in": 96, "cm": 37.8, "mm": 3.78, "px": 1}

TAGS = ("blip", "imagedata", "altChunk", "OLEObject", "relIds", *_UNREAD)

Crop = tuple[float, ...]  # The shares that are cut from the left, top, right and bottom.


class Objects:
    def __init__(self, package: Package) -> None:
        self._package, self._source = package, package.source
        self._pictures: dict[tuple[str, Crop], str] = {}

    def text(self, element: Any, part: str) -> str:
        """`element` has one of `TAGS`, and stands in `part`."""
        tag = tag_of(element)
        identities = (attribute(element, name) for name in ("embed", "id", "dm", "link"))
        if not (relation := self._package.relation(part, next(filter(None, identities), None))):
            return ""
        name = posixpath.basename(relation.target.partition("?")[0])
        if tag in _UNREAD:
            markup.omit(f"Reame cannot read the {_UNREAD[tag]} {name}.", self._source)
            return ""
        if tag == "relIds":
            text = self._diagram(relation)
        elif tag in ("blip", "imagedata"):
            text = self._picture(element, relation, name)
        else:
            text = self._file(relation, name)
        return f"\n{markup.counted(text, self._source)}\n" if text else ""

    def _content(self, relation: Relation, name: str) -> bytes | None:
        data = self._package.read(relation.target)
        if data is None:
            markup.omit(f"{name} is not in the file, and nothing is fetched.", self._source)
        return data

    def _file(self, relation: Relation, name: str) -> str:
        if not (data := self._content(relation, name)):
            return ""
        return "\f".join(markup.embedded_pages(self._source.part(data, name)))

    def _diagram(self, relation: Relation) -> str:
        tree = self._package.tree(relation.target)
        paragraphs = () if tree is None else tree.iter("{*}p")
        return "\n".join(text for each in paragraphs if (text := "".join(each.itertext("{*}t", with_tail=False))))

    def _picture(self, element: Any, relation: Relation, name: str) -> str:
        size = _shown_size(element)
        is_preview = next(element.iterancestors("{*}object"), None) is not None
        if markup.is_small(*size) or (name.lower().endswith(_DRAWN) and (is_preview or not markup.is_large(*size))):
            return ""
        key = relation.target, _crop(element)
        if key not in self._pictures:
            data = self._content(relation, name)
            self._pictures[key] = markup.picture_text(_cropped(data, key[1]), name, self._source) if data else ""
        return self._pictures[key]


def _shown_size(picture: Any) -> tuple[float | None, float | None]:
    if tag_of(picture) == "imagedata":
        style = picture.getparent().get("style", "")
        found = re.findall(r"(?<![\w-])(width|height):\s*(\d+(?:\.\d+)?)(pt|in|cm|mm|px)", style)
        sides = {side: float(length) * _PIXELS[unit] for side, length, unit in found}
        return sides.get("width"), sides.get("height")
    if (extent := find(next(picture.iterancestors("{*}inline", "{*}anchor"), None), "extent")) is None:
        return None, None
    return number(extent.get("cx"), 0) / EMU_PER_PIXEL, number(extent.get("cy"), 0) / EMU_PER_PIXEL


def _crop(picture: Any) -> Crop:
    if tag_of(picture) == "imagedata":  # In 65,536ths, with an "f" after them.
        sides = (picture.get(f"crop{side}", "") for side in ("left", "top", "right", "bottom"))
        return tuple(max(0, number(side.removesuffix("f"), 0)) / 65536 for side in sides)
    rectangle = find(picture.getparent(), "srcRect")
    return () if rectangle is None else tuple(max(0, number(rectangle.get(side), 0)) / 100_000 for side in "ltrb")


def _cropped(data: bytes, crop: Crop) -> bytes:
    """Crop a picture as Word shows it. If that fails, it is passed on whole, for its reader to say why."""
    if not any(crop):
        return data
    from PIL import Image

    from reame.documents.formats.image import FORMATS

    left, top, right, bottom = crop
    try:
        picture = Image.open(io.BytesIO(data), formats=FORMATS)
        width, height = picture.size
        if width * height // 10**6 > limits.MEGAPIXELS:
            return data
        shown = picture.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))
        shown.save(file := io.BytesIO(), "TIFF")
    except (OSError, ValueError):
        return data
    return file.getvalue()
