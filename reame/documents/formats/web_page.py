"""Read HTML as a browser would show it. No script runs, and nothing that it names is loaded."""

import codecs
import re

import lxml.html
from inscriptis.css_profiles import CSS_PROFILES
from inscriptis.html_engine import Inscriptis
from inscriptis.model.config import ParserConfig
from msgspec.structs import replace

from reame.documents.formats.source import Source
from reame.errors import InvalidRequest

_CHARSET = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_UNSEEN = "//script | //style | //template | //svg | //*[@hidden] | //datalist"
_NOT_TYPED = ("hidden", "password", "checkbox", "radio", "submit", "reset", "button", "image")
_BLOCKS = ".//br | .//table | .//li | .//*[self::p or self::div][preceding-sibling::*]"
_CONFIG = ParserConfig(css=CSS_PROFILES["strict"], table_cell_separator="\t")


def pages_of(source: Source) -> list[str]:
    return [text_of(replace(source, stated=source.stated or _stated(source.data)).plain_text(), source.name)]


def _stated(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-8" if data.startswith(codecs.BOM_UTF8) else "utf-16"
    return found[1].decode() if (found := _CHARSET.search(data)) else ""


def text_of(html: str, name: str) -> str:
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True)
    # The parser drops what follows the page's end, where mail servers add their footers.
    html = re.sub(r"(?i)</(body|html)\s*>", "", html)
    tree = lxml.html.document_fromstring(html.encode(errors="replace") + b"<p>", parser)
    if fatal := parser.error_log.filter_from_fatals():
        raise InvalidRequest(f"Could not read all of {name} as HTML: {fatal[0].message.strip()}.")
    for element in tree.xpath(_UNSEEN):
        element.drop_tree()
    _show_form_values(tree)
    for row in tree.xpath("//tr"):
        _keep_cells_whole(row)
    lines = Inscriptis(tree, _CONFIG).get_text().split("\n")
    text = "\n".join(re.sub(r" *\t *", "\t", line).lstrip(" ").rstrip() for line in lines)
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _show_form_values(tree: lxml.html.HtmlElement) -> None:
    """What is typed into a field, and of a list only what is chosen."""
    for field in tree.xpath("//input[@value]"):
        if field.type not in _NOT_TYPED:
            field.text = f" {field.get('value')} "
    for menu in tree.xpath("//select"):
        chosen = menu.xpath(".//option[@selected]") or menu.xpath(".//option")[:1]
        menu[:], menu.text = [], f" {', '.join(option.text_content() for option in chosen)} "


def _keep_cells_whole(row: lxml.html.HtmlElement) -> None:
    """Inscriptis sets cells side by side, which would mix the lines of two addresses."""
    cells = row.xpath("td | th")
    for cell in cells:
        cell.set("valign", "top")
    if sum(bool(cell.xpath(_BLOCKS)) for cell in cells) > 1:
        for cell in cells:
            cell.tag = "div"
        whole = lxml.html.Element("td")
        whole.extend(cells)
        row.append(whole)
