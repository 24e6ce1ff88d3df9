"""How Word shows a run of text, by its own properties and its styles', and how it numbers a paragraph."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from reame.documents.formats import markup
from reame.documents.formats.word_package import Package, attribute, children, find, is_on, number, setting, tag_of

# In half points.
SMALLEST_LEGIBLE_SIZE = 3
RAISED_BY = 5
MAX_STYLE_DEPTH = 20
LIST_LEVELS = 9

_SWITCHES = ("vanish", "strike", "dstrike")
_FIRST_NUMERALS = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}

Properties = dict[str, Any]  # Elements, by their tags.


class Look(NamedTuple):
    hidden: bool  # Or struck out, or too small to read.
    white: bool  # With no shading of its own.
    raised: bool
    font: str


class Styles:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._resolved: dict[tuple[str | None, str], Properties] = {}
        self._counts: dict[str | None, dict[int, int]] = {}  # For each list, the last number on each level.
        self._started: set[tuple[str, int]] = set()

    @cached_property
    def _tree(self) -> Any:
        return self._package.tree("word/styles.xml")

    @cached_property
    def _styles(self) -> dict[str | None, Any]:
        """The styles by id. The style of a paragraph that names none is under None."""
        styles = {}
        for style in children(self._tree, "style"):
            styles[attribute(style, "styleId")] = style
            if attribute(style, "type") == "paragraph" and attribute(style, "default") in ("1", "true"):
                styles[None] = style
        return styles

    @cached_property
    def _defaults(self) -> Properties:
        return _properties(find(self._tree, "docDefaults/rPrDefault/rPr"))

    def _lineage(self, identity: str | None) -> Iterator[Any]:
        for _ in range(MAX_STYLE_DEPTH):
            if (style := self._styles.get(identity)) is None:
                return
            yield style
            if not (identity := setting(style, "basedOn")):
                return

    def _of_style(self, identity: str | None, kind: str) -> Properties:
        if (identity, kind) not in self._resolved:
            properties: Properties = {}
            for style in self._lineage(identity):
                properties = _properties(find(style, kind)) | properties
            self._resolved[identity, kind] = properties
        return self._resolved[identity, kind]

    def of_paragraph(self, paragraph: Any) -> Properties:
        own = _properties(find(paragraph, "pPr"))
        return self._of_style(attribute(own.get("pStyle"), "val"), "pPr") | own

    def look(self, own_properties: Any, paragraph_style: str | None) -> Look:
        own = _properties(own_properties)
        by_paragraph = self._of_style(paragraph_style, "rPr")
        by_character = self._of_style(attribute(own["rStyle"], "val"), "rPr") if "rStyle" in own else {}
        merged = self._defaults | by_paragraph | by_character | own

        def is_set(name: str) -> bool:
            # What both a paragraph's style and a character's switch on is off again.
            is_undone = name not in own and is_on(by_paragraph.get(name)) and is_on(by_character.get(name))
            return is_on(merged.get(name)) and not is_undone

        def value(name: str) -> str | None:
            return attribute(merged.get(name), "val")

        is_tiny = number(value("sz"), SMALLEST_LEGIBLE_SIZE) < SMALLEST_LEGIBLE_SIZE
        return Look(
            hidden=is_tiny or any(map(is_set, _SWITCHES)),
            white=(value("color") or "").upper() == "FFFFFF" and "highlight" not in merged and not is_shaded(merged),
            raised=value("vertAlign") == "superscript" or (number(value("position"), 0) >= RAISED_BY and "sz" in own),
            font=attribute(merged.get("rFonts"), "ascii") or "",
        )

    @cached_property
    def _lists(self) -> dict[str | None, tuple[Any, Any]]:
        """Each list's element, and that of the definition which it may share with others."""
        tree = self._package.tree("word/numbering.xml")
        shared = {attribute(each, "abstractNumId"): each for each in children(tree, "abstractNum")}
        return {
            attribute(own, "numId"): (own, shared.get(setting(own, "abstractNumId"))) for own in children(tree, "num")
        }

    def list_marker(self, paragraph: Properties) -> str:
        """The number or the bullet before a paragraph. Ask once for each, in their order."""
        identity = setting(paragraph.get("numPr"), "numId")
        if not identity or identity not in self._lists:
            return ""
        own, shared = self._lists[identity]
        depth = number(setting(paragraph["numPr"], "ilvl"), 0)
        overrides = {number(attribute(each, "ilvl"), 0): each for each in children(own, "lvlOverride")}
        levels = {number(attribute(each, "ilvl"), 0): each for each in children(shared, "lvl")}
        levels |= {at: level for at, each in overrides.items() if (level := find(each, "lvl")) is not None}
        if depth not in levels:
            return ""
        pattern = (setting(levels[depth], "lvlText") or "")[:100]
        if setting(levels[depth], "numFmt") == "bullet":
            bullet = markup.in_font(pattern, self.look(find(levels[depth], "rPr"), None).font)
            return f"{bullet} " if bullet in (markup.TICKED, markup.UNTICKED, "✓", "✗") else "• "

        counts = self._counts.setdefault(attribute(shared, "abstractNumId"), {})
        count = counts[depth] + 1 if depth in counts else number(setting(levels[depth], "start"), 1)
        if (identity, depth) not in self._started:
            self._started.add((identity, depth))
            count = number(setting(overrides.get(depth), "startOverride"), count)
        counts[depth] = count
        for deeper in range(depth + 1, LIST_LEVELS):
            counts.pop(deeper, None)

        def numeral(place: re.Match[str]) -> str:
            at = int(place[1]) - 1
            first = _FIRST_NUMERALS.get(setting(levels.get(at), "numFmt") or "", "1")
            return markup.numeral(counts.get(at, number(setting(levels.get(at), "start"), 1)), first)

        return re.sub(r"%([1-9])", numeral, pattern) + " " if pattern else ""


def is_shaded(properties: Properties) -> bool:
    shading = properties.get("shd")
    is_filled = (attribute(shading, "fill") or "auto").upper() not in ("AUTO", "FFFFFF")
    return is_filled or attribute(shading, "val") not in (None, "clear", "nil")


def _properties(element: Any) -> Properties:
    return {tag_of(child): child for child in children(element)}
