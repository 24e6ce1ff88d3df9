"""Read a .docx file as Word shows it: headers, body, notes and footers, with tracked changes as if accepted."""

import io
import itertools
import re
import zipfile
from typing import Any

from reame.documents.formats import markup, word_objects
from reame.documents.formats.source import Source
from reame.documents.formats.word_package import Package, attribute, children, find, is_on, number, setting, tag_of
from reame.documents.formats.word_styles import Look, Styles, is_shaded
from reame.errors import InvalidRequest

_OLD_OR_LOCKED = b"\xd0\xcf\x11\xe0"
_MARKS = {"tab": "\t", "ptab": "\t", "cr": "\n", "br": "\n", "noBreakHyphen": "-"}
# `Fallback` repeats a text box for older programs.
_UNSEEN = ("del", "moveFrom", "Fallback", "pPr", "rPr", "rt", "sdtPr", "sectPr", "tcPr")
# Where Word last ended a page. It also does so after each break that was typed.
_SHOWN_BREAK = "\v"
_PLAIN = Look(hidden=False, white=False, raised=False, font="")


def pages_of(source: Source) -> list[str]:
    if source.data.startswith(_OLD_OR_LOCKED):
        raise InvalidRequest(f"{source.name} is locked with a password, or is an old .doc file. Save a plain .docx.")
    with zipfile.ZipFile(io.BytesIO(source.data)) as archive:
        return _Document(Package(archive, source)).pages()


class _Document:
    def __init__(self, package: Package) -> None:
        self._package, self._source = package, package.source
        self._styles, self._objects = Styles(package), word_objects.Objects(package)
        self._part = self._main_part = package.main_part()
        self._tree = package.tree(self._main_part)
        self._sections = self._tree.xpath("//*[local-name() = 'sectPr'][not(parent::*[local-name() = 'sectPrChange'])]")
        self._next_section = dict(itertools.pairwise(self._sections))
        # White text may be meant for a dark page, or for a shape behind it.
        self._is_page_white = next(self._tree.iter("{*}background", "{*}anchor", "{*}pict"), None) is None
        self._notes: dict[tuple[str, str | None], str] = {}  # The mark of each note that is referred to.
        self._open_fields: list[bool] = []  # For each, whether its instruction has ended and its result begun.
        self._paragraph_style: str | None = None
        self._is_on_white = False

    def pages(self) -> list[str]:
        pages = [page for typed in self._text(self._tree).split("\f") for page in _shown_pages(typed)]
        pages[0] = self._margins("header") + pages[0]
        pages[-1] += self._note_texts("footnote") + self._note_texts("endnote") + self._margins("footer")
        return pages

    def _margins(self, kind: str) -> str:
        """Each header or footer once. Word keeps those for first and even pages even when they are switched off."""
        shown = {"default": True, "even": is_on(find(self._package.tree("word/settings.xml"), "evenAndOddHeaders"))}
        names = []
        for section in self._sections:
            shown["first"] = is_on(find(section, "titlePg"))
            for reference in children(section, f"{kind}Reference"):
                relation = self._package.relation(self._main_part, attribute(reference, "id"))
                if relation and shown.get(attribute(reference, "type") or "default"):
                    names.append(relation.target)
        texts = [self._text_in(name, self._package.tree(name)) for name in dict.fromkeys(names)]
        return "".join(dict.fromkeys(texts))

    def _note_texts(self, kind: str) -> str:
        if not self._notes:
            return ""
        name, texts = f"word/{kind}s.xml", []
        for note in children(self._package.tree(name), kind):
            if (mark := self._notes.get((kind, attribute(note, "id")))) is not None:
                texts.append(f"{mark} {self._text_in(name, note).lstrip()}".lstrip())
        return "".join(texts)

    def _text_in(self, part: str, element: Any) -> str:
        self._part, self._open_fields, self._is_page_white = part, [], False
        text = "" if element is None else self._text(element).replace(_SHOWN_BREAK, "").lstrip(" \n")
        return text if text.strip() else ""

    def _text(self, element: Any, look: Look = _PLAIN) -> str:
        tag = tag_of(element)
        if tag == "t":
            text = markup.counted(markup.in_font(element.text or "", look.font), self._source)
            return markup.raised(text) if look.raised else text
        if tag in _UNSEEN or _is_hidden_drawing(element, tag):
            return ""
        if tag == "r":
            return self._run(element)
        if tag == "p":
            return self._paragraph(element)
        if tag == "tbl":
            return self._table(element)
        if tag == "sdt":
            return self._control(element)
        if tag == "lastRenderedPageBreak":
            return _SHOWN_BREAK
        if tag in _MARKS:
            return "\f" if attribute(element, "type") == "page" else _MARKS[tag]
        if tag == "sym":
            return _symbol(element)
        if tag in ("footnoteReference", "endnoteReference"):
            return self._note_mark(element, tag.removesuffix("Reference"))
        if tag in word_objects.TAGS:
            return self._objects.text(element, self._part)
        text = self._children(element)
        if tag == "sup":  # This and `den` are parts of a formula.
            return markup.raised(text)
        return {"txbxContent": "\n", "den": "/"}.get(tag, "") + text

    def _children(self, element: Any) -> str:
        return "".join(self._text(child) for child in element)

    def _paragraph(self, paragraph: Any) -> str:
        properties, outer = self._styles.of_paragraph(paragraph), (self._paragraph_style, self._is_on_white)
        self._paragraph_style = attribute(properties.get("pStyle"), "val")
        is_in_body = tag_of(paragraph.getparent()) == "body"
        self._is_on_white = self._is_page_white and is_in_body and not is_shaded(properties)
        text = self._children(paragraph)
        self._paragraph_style, self._is_on_white = outer
        is_mark_deleted = find(properties.get("rPr"), "del") is not None
        # An empty paragraph is numbered too, as in a table's first column, unless its text is hidden or deleted.
        if "numPr" in properties and (text.strip() or not (is_mark_deleted or find(paragraph, "r/t") is not None)):
            breaks = text[: len(text) - len(text.lstrip("\f" + _SHOWN_BREAK))]
            text = breaks + markup.counted(self._styles.list_marker(properties), self._source) + text[len(breaks) :]
        if is_on(properties.get("pageBreakBefore")) and paragraph.getprevious() is not None:
            text = "\f" + text
        if "\n" in text and next(paragraph.iter("{*}drawing", "{*}pict", "{*}object"), None) is not None:
            text = re.sub("\n\n+", "\n", text.strip("\n"))  # A picture's or a text box's lines bring their own breaks.
        if not (is_mark_deleted and not text):
            text += "\n"
        following = self._next_section.get(properties.get("sectPr"))
        if following is not None and setting(following, "type") not in ("continuous", "nextColumn"):
            text += "\f"
        return text

    def _run(self, run: Any) -> str:
        look = self._styles.look(find(run, "rPr"), self._paragraph_style)
        is_shown = not look.hidden and not (look.white and self._is_on_white)
        texts = []
        for child in run:
            if tag_of(child) == "fldChar":
                value = self._field_mark(child)
                texts.append(value if is_shown else "")
            elif is_shown and all(self._open_fields):
                texts.append(self._text(child, look))
        return "".join(texts)

    def _field_mark(self, mark: Any) -> str:
        """Follow the start, the middle and the end of a field. A form's field has its value at its start."""
        kind = attribute(mark, "fldCharType")
        if kind == "begin":
            self._open_fields.append(False)
        elif self._open_fields and kind == "separate":
            self._open_fields[-1] = True
        elif self._open_fields:
            self._open_fields.pop()
        if (box := find(mark, "ffData/checkBox")) is not None:
            state = find(box, "checked")
            return _box(is_on(find(box, "default") if state is None else state))
        if (menu := find(mark, "ffData/ddList")) is not None:
            entries = children(menu, "listEntry")
            chosen = number(setting(menu, "result") or setting(menu, "default"), 0)
            if 0 <= chosen < len(entries):
                return attribute(entries[chosen], "val") or ""
        return ""

    def _control(self, control: Any) -> str:
        """The text of a content control. One that was never filled in holds only a prompt, which is left out."""
        text = self._children(control)
        if (box := find(control, "sdtPr/checkbox")) is not None and text:
            return _box(is_on(find(box, "checked"))) + text[len(text.rstrip("\n")) :]
        if is_on(find(control, "sdtPr/showingPlcHdr")) and text.count("\n") <= 1:
            return "\n" if text.endswith("\n") else ""
        return text

    def _note_mark(self, reference: Any, kind: str) -> str:
        # Without brackets, two marks after a price would be its cents.
        mark = f"⁽{markup.raised(str(len(self._notes) + 1))}⁾"
        has_own_mark = attribute(reference, "customMarkFollows") in ("1", "true")
        return self._notes.setdefault((kind, attribute(reference, "id")), "" if has_own_mark else mark)

    def _table(self, table: Any) -> str:
        rows, starts_page = [], []
        for row in _within(table, "tr"):
            if find(row, "trPr/del") is not None:
                continue
            cells = [self._cell(cell) for cell in _within(row, "tc")]
            if skipped := number(setting(row, "trPr/gridBefore"), 0):
                cells.insert(0, markup.Cell("", skipped))
            # Each cell of a row that starts a page has the mark. A lone cell may run over several pages.
            starts_page.append(len(cells) > 1 and any(_SHOWN_BREAK in cell.text for cell in cells))
            if starts_page[-1]:
                cells = [cell._replace(text=cell.text.replace(_SHOWN_BREAK, "")) for cell in cells]
            rows.append(cells)
        texts = markup.row_texts(rows, self._source)
        return "".join(_SHOWN_BREAK + text if starts else text for text, starts in zip(texts, starts_page, strict=True))

    def _cell(self, cell: Any) -> markup.Cell:
        is_merged_upwards = find(cell, "tcPr/vMerge") is not None and setting(cell, "tcPr/vMerge") != "restart"
        text = "" if is_merged_upwards else self._children(cell)
        control = cell.getparent().getparent()
        if tag_of(control) == "sdt" and is_on(find(control, "sdtPr/showingPlcHdr")):
            text = ""
        holds_table = next(cell.iter("{*}tbl"), None) is not None
        return markup.Cell(text, number(setting(cell, "tcPr/gridSpan"), 1), holds_table=holds_table)


def _shown_pages(text: str) -> list[str]:
    first, *rest = text.split(_SHOWN_BREAK)
    return [first, *rest] if first.strip() or not rest else rest


def _within(element: Any, tag: str) -> list[Any]:
    """A table's rows or a row's cells, some of which may be wrapped in content controls."""
    found = []
    for child in element:
        if tag_of(child) == tag:
            found.append(child)
        elif tag_of(child) in ("sdt", "sdtContent", "customXml", "ins", "moveTo"):
            found += _within(child, tag)
    return found


def _is_hidden_drawing(element: Any, tag: str) -> bool:
    if tag in ("anchor", "inline"):
        properties = find(element, "docPr")
        return properties is not None and properties.get("hidden") in ("1", "true")
    return tag in ("shape", "rect") and "visibility:hidden" in element.get("style", "").replace(" ", "")


def _box(is_ticked: bool) -> str:
    return markup.TICKED if is_ticked else markup.UNTICKED


def _symbol(element: Any) -> str:
    code = attribute(element, "char") or ""
    if not re.fullmatch("[0-9A-Fa-f]{1,4}", code):
        return ""
    return markup.in_font(chr(int(code, 16)), attribute(element, "font") or "")
