"""Work out how a browser on a wide screen would show each element of a page, as far as that bears on its text."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import cssselect2
import tinycss2
from tinycss2.color3 import parse_color

from reame.documents import limits
from reame.documents.formats.source import Source

SCREEN_WIDTH = 1280
OFF_SCREEN = -500
SMALLEST_LEGIBLE_FONT = 2

_PROPERTIES = re.compile(
    "display|visibility|opacity|color|background.*|font(-size|-family)?|(max-)?(height|width)|overflow(-y)?|clip|"
    "clip-path|position|left|top|text-indent|text-decoration(-line)?|vertical-align|white-space|flex-direction|float|"
    "animation(-name)?|content|list-style(-type)?"
)
_DEFAULTS = {
    "none": "head title meta link script style template datalist desc metadata defs symbol rp rt noframes noembed",
    "block": "html body address article aside blockquote center dd details dialog div dl dt fieldset figcaption figure "
    "footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend main menu nav ol p pre section summary ul caption iframe "
    "text",
    "list-item": "li",
    "table": "table",
    "table-row": "tr",
    "table-cell": "td th",
    "inline-block": "button textarea",
}
_DISPLAY_OF = {tag: display for display, tags in _DEFAULTS.items() for tag in tags.split()}
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "em": 16, "rem": 16, "in": 96, "cm": 37.8, "mm": 3.78}
_LENGTH = re.compile(r"(-?(?:\d+\.?\d*|\.\d+))([a-z%]*)")
_WIDTH_QUERY = re.compile(r"\(\s*(min|max)-(?:device-)?width\s*:\s*([\w.]+)\s*\)")
_OTHER_MEDIUM = re.compile(r"\b(print|speech|dark|portrait|coarse|reduce|forced-colors|-ms-high-contrast)\b")
_EMBEDDED_FILE = re.compile(r"url\(\s*[\"']?data:[^()]*\)")
_WHITE, _BLACK = (1.0, 1.0, 1.0, 1.0), (0.0, 0.0, 0.0, 1.0)

Declared = dict[str, str]
AllDeclared = dict[str | None, Declared]  # For an element under None, and for its "before" and "after".
Color = tuple[float, ...] | None  # None is a colour that is not known, such as a picture's.


class Style(NamedTuple):
    """What an element passes on to its text and its children."""

    visible: bool = True
    tiny: bool = False
    struck: bool = False
    raised: bool = False
    keeps_spaces: bool = False
    font: str = ""
    color: Color = _BLACK
    background: Color = _WHITE
    has_bullets: bool = True

    @property
    def shows_text(self) -> bool:
        blends_in = self.color is not None and self.color == self.background
        return self.visible and not (self.tiny or self.struck or blends_in)


class StyleSheets:
    def __init__(self, tree: Any, source: Source, included: Callable[[str], bytes | None]) -> None:
        """`included` gives a file that came with the page. No other is loaded."""
        self._matcher = cssselect2.Matcher()
        # A sheet that is missing, or a layer below the text, may give white text its background.
        self.knows_backgrounds = not tree.xpath("//*[contains(@style, 'absolute') or contains(@style, 'fixed')]")
        for element in tree.xpath("//style[not(ancestor::template)] | //link[@rel = 'stylesheet']"):
            sheet = element.text or ""
            if element.tag == "link":
                sheet = (included(element.get("href", "")) or b"").decode(errors="replace")
            if "@import" in sheet or (element.tag == "link" and not sheet):
                self.knows_backgrounds = False
            if _applies(element.get("media", "")):
                sheet = _EMBEDDED_FILE.sub("url(data)", sheet)
                source.spend(len(sheet), "MB of style sheets", limits.STYLE_SHEET_MB, 1 << 20)
                self._add(tinycss2.parse_stylesheet(sheet, skip_comments=True, skip_whitespace=True))
        self._inline: dict[str, list[tuple[bool, str, str]]] = {}

    def _add(self, rules: Iterable[Any]) -> None:
        for rule in rules:
            if rule.type == "qualified-rule" and (declarations := _declarations(rule.content)):
                try:
                    selectors = cssselect2.compile_selector_list(rule.prelude)
                except cssselect2.SelectorError:  # A browser skips such a rule too.
                    continue
                for selector in selectors:
                    self._matcher.add_selector(selector, declarations)
                if any(name == "position" and value in ("absolute", "fixed") for _, name, value in declarations):
                    self.knows_backgrounds = False
            elif _is_group(rule) and _applies(tinycss2.serialize(rule.prelude)):
                self._add(tinycss2.parse_rule_list(rule.content, skip_comments=True, skip_whitespace=True))

    def declared(self, node: Any) -> AllDeclared:
        """The values that win the cascade."""
        found = [(pseudo, each) for _, _, pseudo, declarations in self._matcher.match(node) for each in declarations]
        if inline := node.etree_element.get("style"):
            if inline not in self._inline:
                self._inline[inline] = _declarations(_EMBEDDED_FILE.sub("url(data)", inline))
            found += [(None, each) for each in self._inline[inline]]
        winners: AllDeclared = {None: _defaults(node.etree_element)}
        for pseudo, (_, name, value) in sorted(found, key=lambda each: each[1][0]):
            winners.setdefault(pseudo, {})[name] = value
        if node.etree_element.tag in ("html", "body"):  # A page that hides all of itself waits for a script.
            winners[None] |= {"display": "block", "visibility": "visible", "opacity": "1"}
        return winners


def _is_group(rule: Any) -> bool:
    return bool(rule.type == "at-rule" and rule.content and rule.lower_at_keyword in ("media", "supports", "layer"))


def _declarations(content: Any) -> list[tuple[bool, str, str]]:
    """Whether each is important, its name and its value."""
    found = []
    for each in tinycss2.parse_blocks_contents(content, skip_comments=True, skip_whitespace=True):
        if each.type == "declaration" and _PROPERTIES.fullmatch(each.lower_name):
            if each.lower_name == "content":
                value = "".join(token.value for token in each.value if token.type == "string")
            else:
                value = tinycss2.serialize(each.value).strip().lower()
            found.append((each.important, each.lower_name.removesuffix("-line").removesuffix("-type"), value))
    return found


def _applies(queries: str) -> bool:
    """Whether one of these media queries holds on a wide, light screen."""
    for query in queries.lower().split(","):
        holds = not _OTHER_MEDIUM.search(query)
        query = re.sub(r"width\s*>=?", "min-width:", re.sub(r"width\s*<=?", "max-width:", query))
        for bound, length in _WIDTH_QUERY.findall(query):
            width = pixels(length) or 0
            holds = holds and (width <= SCREEN_WIDTH if bound == "min" else width >= SCREEN_WIDTH)
        if holds != query.strip().startswith("not "):
            return True
    return False


def _defaults(element: Any) -> Declared:
    """What an element's tag and attributes say of its style."""
    tag, attributes = element.tag, element.attrib
    declared = {"display": _DISPLAY_OF.get(tag, "inline")}
    if "hidden" in attributes or (tag == "dialog" and "open" not in attributes):
        declared["display"] = "none"
    if tag in ("del", "s", "strike"):
        declared["text-decoration"] = "line-through"
    elif tag == "sup":
        declared["vertical-align"] = "super"
    elif tag in ("pre", "textarea"):
        declared["white-space"] = "pre"
    elif tag == "table" or (tag == "font" and "size" in attributes):
        declared["font-size"] = "medium"  # In a page with no doctype, as many mails are, a table inherits no size.
    elif tag == "a" and "href" in attributes:
        declared["color"] = "blue"
    names = {"bgcolor": "background-color", "background": "background-image", "face": "font-family", "text": "color"}
    for attribute, value in attributes.items():
        if attribute in ("color", "width", "height", *names):
            declared[names.get(attribute, attribute)] = value.lower()
    return declared


def pixels(length: str | None) -> float | None:
    """A CSS length in pixels. None if it is no length, or is relative to another."""
    if not (match := _LENGTH.fullmatch((length or "").strip())):
        return None
    number = float(match[1])
    if match[2] in _PIXELS:
        return number * _PIXELS[match[2]]
    return None if number else 0.0


def is_out_of_sight(declared: Declared) -> bool:
    """Whether the element is not drawn at all, with all that it holds."""
    fades_in = "animation" in declared or "animation-name" in declared
    if declared["display"] == "none" or (pixels(declared.get("opacity")) == 0 and not fades_in):
        return True
    if "hidden" in (declared.get("overflow"), declared.get("overflow-y")):
        sides = [pixels(declared.get(side)) for side in ("height", "max-height", "width", "max-width")]
        if declared["display"] != "inline" and any(side is not None and side <= 1 for side in sides):
            return True
    if declared.get("position") in ("absolute", "fixed", "relative"):
        if any((pixels(declared.get(side)) or 0) < OFF_SCREEN for side in ("left", "top")):
            return True
        if re.fullmatch(r"rect\(([01](px)?[ ,]*){4}\)", declared.get("clip", "")):
            return True
    return (pixels(declared.get("text-indent")) or 0) < OFF_SCREEN or declared.get("clip-path") == "inset(50%)"


def inherited(parent: Style, declared: Declared) -> Style:
    style = parent
    for name, value in declared.items():
        if value == "inherit":
            continue
        if name == "visibility":
            style = style._replace(visible=value not in ("hidden", "collapse"))
        elif name in ("font-size", "font"):
            style = style._replace(tiny=_is_tiny(value, parent))
        elif name == "text-decoration" and "line-through" in value:
            style = style._replace(struck=True)
        elif name == "vertical-align" and declared.get("display", "inline") == "inline":
            is_small_and_high = value in ("top", "text-top") and "font-size" in declared
            style = style._replace(raised=parent.raised or value == "super" or is_small_and_high)
        elif name == "white-space":
            style = style._replace(keeps_spaces=value.startswith(("pre", "break-spaces")))
        elif name == "font-family":
            style = style._replace(font=value.split(",")[0].strip(" \"'"))
        elif name == "list-style":
            style = style._replace(has_bullets="none" not in value)
        elif name == "color":
            style = style._replace(color=_color(value))
    backgrounds = [declared.get(name, "none") for name in ("background-image", "background-color", "background")]
    if painted := [value for value in backgrounds if value not in ("none", "transparent", "inherit")]:
        style = style._replace(background=_color(painted[0]) if len(set(painted)) == 1 else None)
    return style


def _is_tiny(font: str, parent: Style) -> bool:
    sizes = [size for word in font.split() if (size := _LENGTH.fullmatch(word.split("/")[0]))]
    if not sizes:
        return False
    if sizes[-1][2] in ("em", "%"):
        return parent.tiny or not float(sizes[-1][1])
    height = pixels(sizes[-1][0])
    return height is not None and height < SMALLEST_LEGIBLE_FONT


def _color(value: str) -> Color:
    color = parse_color(value)
    return tuple(color) if isinstance(color, tuple) else None
