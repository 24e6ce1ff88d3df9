"""Read HTML as a browser would show it. No script runs, and nothing that it names is loaded."""

import base64
import codecs
import re
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import lxml.html
from cssselect2 import ElementWrapper
from msgspec.structs import replace

from reame.documents import limits
from reame.documents.formats import css, markup
from reame.documents.formats.source import Source
from reame.errors import InvalidRequest

# The parser allows elements 2,048 deep, and tags that are never closed do nest so.
RECURSION_LIMIT = 10_000
# A page with less text than this may well have been sent for its picture.
FEW_CHARACTERS = 200

_CHARSET = re.compile(rb"""<(?:meta[^<>]+charset|\?xml[^<>]+encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_SPACES = re.compile(r"[ \t\n\r\f]+")
_NOT_TYPED = ("hidden", "password", "submit", "reset", "button", "image", "file")
_SET_APART = ("p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre")
_DECORATION = re.compile("logo|icon|banner|pixel|spacer|track|signature|header|footer", re.IGNORECASE)

Included = Callable[[str], bytes | None]  # The content of a file that came with the page, by its address.


def pages_of(source: Source) -> list[str]:
    html = replace(source, stated=source.stated or _stated(source.data)).plain_text()
    return [text_of(html, source)]


def _stated(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-8" if data.startswith(codecs.BOM_UTF8) else "utf-16"
    return found[1].decode() if (found := _CHARSET.search(data)) else ""


def text_of(html: str, source: Source, included: Included = lambda address: None) -> str:
    # The parser drops what follows the page's end, where mail servers add their footers.
    data = re.sub(r"(?i)</(body|html)\s*>", "", html).encode(errors="replace")
    source.spend(len(data), "MB of markup", limits.MARKUP_MB, 1 << 20)
    markup.check_cost(data, source)
    source.spend(data.count(b"<") - data.count(b"</"), "HTML tags", limits.HTML_TAGS)
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    tree = lxml.html.document_fromstring(data + b"<p>", parser)
    if fatal := parser.error_log.filter_from_fatals():
        cause = fatal[0].message.partition(", use XML_PARSE_HUGE")[0].strip()
        raise InvalidRequest(f"Could not read all of {source.name} as HTML: {cause}.")
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    return _Page(tree, source, included).text()


class _Box:
    """The text of a page or of a cell, with spaces and line breaks collapsed as a browser does."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._breaks, self._space = 0, False  # What is owed before the next word.
        self.holds_table = False
        self.rows: list[list[markup.Cell]] | None = None  # Those of a table that is open in it.
        self.marker = ""  # A list item's number or bullet, which waits for its first word.

    def words(self, text: str) -> None:
        text = _SPACES.sub(" ", text)
        self._space = self._space or text.startswith(" ")
        if stripped := text.strip(" "):
            self.verbatim(stripped)
            self._space = text.endswith(" ")

    def verbatim(self, text: str) -> None:
        if self._pieces:
            space = " " if self._space else ""
            self._pieces.append("\n" * min(self._breaks, 2) if self._breaks else space)
        self._pieces.append(self.marker + text)
        self._breaks, self._space, self.marker = 0, False, ""

    def end_block(self, breaks: int = 1) -> None:
        self._breaks = max(self._breaks, breaks)

    def end_line(self) -> None:
        self._breaks += 1

    def block(self, text: str) -> None:
        if text := text.strip("\n"):
            self.end_block()
            self.verbatim(text)
            self.end_block()

    def text(self) -> str:
        return "".join(self._pieces)


class _Page:
    def __init__(self, tree: Any, source: Source, included: Included) -> None:
        self._tree, self._source, self._included = tree, source, included
        self._sheets = css.StyleSheets(tree, source, included)
        self._pictures: dict[bytes, str] = {}
        self._missing_pictures: list[str] = []  # Those of unknown size.
        self._item_numbers: dict[Any, int] = {}

    def text(self) -> str:
        box = _Box()
        self._element(ElementWrapper.from_html_root(self._tree), css.Style(), box)
        text = "\n".join(line.rstrip(" \xa0") for line in box.text().split("\n"))
        if len(text) < FEW_CHARACTERS:
            for address in self._missing_pictures:
                self._omit("picture", address)
        return re.sub(r"\n{3,}", "\n\n", text).strip("\n")

    def _element(self, node: Any, parent: css.Style, box: _Box, cells: list[markup.Cell] | None = None) -> None:
        """`cells` is given where each child of the parent stands in a row."""
        element, all_declared = node.etree_element, self._sheets.declared(node)
        declared = all_declared[None]
        style, display = css.inherited(parent, declared), declared["display"]
        if not self._sheets.knows_backgrounds:
            style = style._replace(background=None)
        if css.is_out_of_sight(declared):
            # A page that draws its own tick boxes hides the real ones.
            if _is_labelled(element):
                box.words(_tick(element))
        elif cells is not None or (display == "table-cell" and box.rows is not None):
            self._cell(node, style, all_declared, _last_row(box) if cells is None else cells)
        else:
            self._laid_out(node, style, all_declared, box)

    def _cell(self, node: Any, style: css.Style, declared: css.AllDeclared, row: list[markup.Cell]) -> None:
        box, element = _Box(), node.etree_element
        self._laid_out(node, style, declared, box)
        row.append(markup.Cell(box.text(), _count(element, "colspan"), _count(element, "rowspan"), box.holds_table))

    def _laid_out(self, node: Any, style: css.Style, declared: css.AllDeclared, box: _Box) -> None:
        element, own = node.etree_element, declared[None]
        display = own["display"]
        if display in ("table", "inline-table") or (display == "table-row" and box.rows is None):
            outer, box.rows = box.rows, []
            box.end_block()
            self._content(node, style, declared, box)
            box.block("".join(markup.row_texts(box.rows, self._source)))
            box.end_block(2)
            box.rows, box.holds_table = outer, True
        elif display == "table-row" and box.rows is not None:
            box.rows.append([])
            self._content(node, style, declared, box)
        elif display == "flex" and not own.get("flex-direction", "").startswith("column") and _has_no_text(element):
            cells: list[markup.Cell] = []
            for child in node.iter_children():
                self._element(child, style, box, cells)
            box.block(markup.row_texts([[cell for cell in cells if cell.text]], self._source)[0])
            box.holds_table = True
        elif display.startswith("inline") or display in ("contents", "table-cell"):
            is_apart = display not in ("inline", "contents") or own.get("float", "none") != "none"
            box.words(" " if is_apart else "")
            self._content(node, style, declared, box)
            box.words(" " if is_apart else "")
        else:
            breaks = 2 if element.tag in _SET_APART else 1
            box.end_block(breaks)
            if display == "list-item" and style.has_bullets:
                box.marker = self._marker(element)
            self._content(node, style, declared, box)
            if display == "list-item":
                box.marker = ""
            box.end_block(breaks)

    def _content(self, node: Any, style: css.Style, declared: css.AllDeclared, box: _Box) -> None:
        element = node.etree_element
        if element.tag == "br":
            box.end_line()
        elif element.tag in ("input", "select"):
            box.words(f" {_field_value(element)} " if style.visible else "")
        elif element.tag == "img":
            box.block(self._picture(element, declared[None]) if style.visible else "")
        elif element.tag in ("iframe", "frame", "embed", "object"):
            box.block(self._frame(element, declared[None]) if style.visible else "")
        else:
            box.words(_tick(element))
            self._generated(declared.get("before"), style, box)
            self._text(element.text, style, box)
            for child in node.iter_children():
                self._element(child, style, box)
                self._text(child.etree_element.tail, style, box)
            self._generated(declared.get("after"), style, box)

    def _generated(self, declared: css.Declared | None, parent: css.Style, box: _Box) -> None:
        """The text that a style sheet puts before or after an element. An icon font's private characters are none."""
        if declared and not css.is_out_of_sight({"display": "inline"} | declared):
            self._text(re.sub("[\ue000-\uf8ff]", "", declared.get("content", "")), css.inherited(parent, declared), box)

    def _text(self, text: str | None, style: css.Style, box: _Box) -> None:
        if not text:
            return
        if not style.shows_text:
            box.words(" " if text != text.strip() else "")
            return
        text = markup.counted(markup.in_font(text, style.font), self._source)
        if style.raised:
            text = markup.raised(text)
        if style.keeps_spaces and not (box.rows is not None and text.isspace()):
            box.verbatim(text)
        else:
            box.words(text)

    def _marker(self, item: Any) -> str:
        parent = item.getparent()
        if parent.tag != "ol":
            return "• "
        number = _count(item, "value", self._item_numbers.get(parent, _count(parent, "start")))
        self._item_numbers[parent] = number + 1
        return f"{markup.numeral(number, parent.get('type', '1'))}. "

    def _picture(self, element: Any, declared: css.Declared) -> str:
        address = element.get("src", "").strip()
        width, height = css.pixels(declared.get("width")), css.pixels(declared.get("height"))
        if markup.is_small(width, height):
            return ""
        if data := self._file(address):
            if data not in self._pictures:
                self._pictures[data] = markup.picture_text(data, _name(address), self._source)
            return markup.counted(self._pictures[data], self._source)
        if address and not any(_DECORATION.search(element.get(name, "")) for name in ("src", "alt", "class", "id")):
            if markup.is_large(width, height):
                self._omit("picture", address)
            elif width is None and height is None:
                self._missing_pictures.append(address)
        return ""

    def _frame(self, element: Any, declared: css.Declared) -> str:
        address = (element.get("src") or element.get("data") or "").strip()
        if markup.is_small(css.pixels(declared.get("width")), css.pixels(declared.get("height"))):
            return ""
        if html := element.get("srcdoc"):
            return text_of(html, self._source.part(b"", self._source.name), self._included)
        if data := self._file(address):
            return "\n".join(markup.embedded_pages(self._source.part(data, _name(address))))
        if address and address != "about:blank":
            self._omit("frame", address)
        return ""

    def _file(self, address: str) -> bytes | None:
        if not address.lower().startswith("data:"):
            return self._included(address)
        kind, _, content = address.partition(",")
        try:
            return base64.b64decode(unquote(content) + "==") if kind.endswith("base64") else unquote(content).encode()
        except ValueError:
            return None

    def _omit(self, kind: str, address: str) -> None:
        markup.omit(f"The {kind} {_name(address)} is not in the file, and nothing is fetched.", self._source)


def _name(address: str) -> str:
    """An address as a message may show it. Its query may hold a secret, and a `data:` address is the whole file."""
    return "in the page" if address.lower().startswith("data:") else address.partition("?")[0][:100]


def _last_row(box: _Box) -> list[markup.Cell]:
    assert box.rows is not None
    if not box.rows:
        box.rows.append([])
    return box.rows[-1]


def _has_no_text(element: Any) -> bool:
    """Whether all of its text is in its children."""
    return not any((text or "").strip() for text in (element.text, *(child.tail for child in element)))


def _count(element: Any, attribute: str, default: int = 1) -> int:
    value = element.get(attribute, "").strip()
    return int(value) if value.isdecimal() and len(value) < 10 else default


def _is_labelled(element: Any) -> bool:
    if element.tag != "input":
        return False
    neighbours = element.getparent(), element.getnext(), element.getprevious()
    return any(each is not None and each.tag == "label" for each in neighbours)


def _tick(element: Any) -> str:
    if element.tag == "input" and element.get("type", "").lower() in ("checkbox", "radio"):
        is_ticked = "checked" in element.attrib
    elif element.get("role") in ("checkbox", "radio", "switch"):
        is_ticked = element.get("aria-checked") == "true"
    else:
        return ""
    return f" {markup.TICKED if is_ticked else markup.UNTICKED} "


def _field_value(field: Any) -> str:
    """What is typed or ticked, and of a list only what is chosen."""
    if field.tag == "input":
        return _tick(field) or ("" if field.get("type", "").lower() in _NOT_TYPED else field.get("value", ""))
    chosen = field.xpath(".//option[@selected]")
    if not chosen and "multiple" not in field.attrib:
        chosen = field.xpath(".//option")[:1]
    return ", ".join(option.text_content().strip() for option in chosen)
