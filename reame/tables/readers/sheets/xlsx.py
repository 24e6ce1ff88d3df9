"""Survey a sheet of an .xlsx or .xlsm workbook."""

import posixpath
import re
import zipfile
from contextlib import suppress
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from reame.tables.readers.sheets.survey import (
    Link,
    NumberFormat,
    Place,
    Survey,
    corners_of,
    local_name,
    parse_xml,
    place_of,
)

_TRUE = ("1", "true")
_LINK_FORMULA = re.compile(r'HYPERLINK\("([^"]+)"[,)]')


class Element(NamedTuple):
    parent: str
    name: str
    attributes: dict[str, str]
    texts: list[str]  # Those of all that it holds.


class _Collector:
    def __init__(self, names: tuple[str, ...]) -> None:
        self.found: list[Element] = []
        self._names = names
        self._open = [""]
        self._texts: list[str] | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if (name := local_name(tag)) in self._names:
            self._texts = []
            named = {local_name(key): value for key, value in attributes.items()}
            self.found.append(Element(self._open[-1], name, named, self._texts))
        self._open.append(name)

    def data(self, text: str) -> None:
        if self._texts is not None and self._open[-1] == "t":
            self._texts.append(text)

    def end(self, tag: str) -> None:
        if self._open.pop() in self._names:
            self._texts = None


def elements(package: zipfile.ZipFile, part: str, *names: str) -> list[Element]:
    """The elements with these names. A part that is missing has none."""
    collector = _Collector(names)
    if part in package.namelist():
        with package.open(part) as file:
            parse_xml(file, collector)
    return collector.found


def relationships(package: zipfile.ZipFile, part: str) -> dict[str, dict[str, str]]:
    folder, name = posixpath.split(part)
    found = elements(package, f"{folder}/_rels/{name}.rels", "Relationship")
    return {each.attributes["Id"]: each.attributes for each in found}


def part_named_by(relationship: dict[str, str], source: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(source), relationship["Target"])).lstrip("/")


def fill(package: zipfile.ZipFile, survey: Survey) -> None:
    book = elements(package, "xl/workbook.xml", "sheet", "calcPr")
    entry = next(each.attributes for each in book if each.attributes.get("name") == survey.name)
    part = part_named_by(relationships(package, "xl/workbook.xml")[entry["id"]], "xl/workbook.xml")
    formats: dict[str, NumberFormat] = {}
    with survey.noting_failure():
        formats = _formats(package)
    sheet = _SheetReader(survey, formats, _string_lengths(package))
    with package.open(part) as file:
        parse_xml(file, sheet)
    # Some libraries store 0 for every formula, and ask the spreadsheet to compute them all when it opens the file.
    computes_on_load = any(each.attributes.get("fullCalcOnLoad") == "1" for each in book)
    all_zero = computes_on_load and set(sheet.results.values()) == {"0"}
    survey.uncomputed = [place for place, result in sheet.results.items() if all_zero or not result]
    with suppress(ParseError, LookupError, ValueError):
        _add_links_and_notes(package, part, sheet.links, survey)


def _formats(package: zipfile.ZipFile) -> dict[str, NumberFormat]:
    """The number formats, by the number of a cell's style."""
    found = elements(package, "xl/styles.xml", "numFmt", "xf")
    own = (each.attributes for each in found if each.parent == "numFmts")
    codes = {int(each["numFmtId"]): each["formatCode"] for each in own}
    numbers = (int(each.attributes.get("numFmtId", 0)) for each in found if each.parent == "cellXfs")
    return {str(style): codes.get(number, number) for style, number in enumerate(numbers)}


class _StringLengths:
    def __init__(self) -> None:
        self.lengths: list[int] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if tag.endswith("}si"):
            self.lengths.append(0)

    def data(self, text: str) -> None:
        if self.lengths:
            self.lengths[-1] += len(text)


def _string_lengths(package: zipfile.ZipFile) -> list[int]:
    strings = _StringLengths()
    with suppress(KeyError, ParseError), package.open("xl/sharedStrings.xml") as file:
        parse_xml(file, strings)
    return strings.lengths


def _add_links_and_notes(package: zipfile.ZipFile, part: str, links: list[dict[str, str]], survey: Survey) -> None:
    related = relationships(package, part)
    for link in links:
        if "id" in link:  # Any other leads to a place in the workbook.
            anchor = f"#{link['location']}" if "location" in link else ""
            survey.links.append(Link(*corners_of(link["ref"]), related[link["id"]]["Target"] + anchor))
    for each in related.values():
        if each["Type"].endswith("/comments"):
            for comment in elements(package, part_named_by(each, part), "comment"):
                survey.notes[place_of(comment.attributes["ref"])] = "".join(comment.texts)


class _SheetReader:
    def __init__(self, survey: Survey, formats: dict[str, NumberFormat], string_lengths: list[int]) -> None:
        self.results: dict[Place, str] = {}  # Of the formulas.
        self.links: list[dict[str, str]] = []
        self._survey = survey
        self._formats = formats
        self._string_lengths = string_lengths
        self._row = self._column = -1
        self._cell: dict[str, str] = {}
        self._parts: dict[str, list[str]] = {}  # The texts of the cell's value, formula and inline string.
        self._texts: list[str] | None = None

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        name = local_name(tag)
        if name == "c":
            self._column = place_of(attributes["r"])[1] if "r" in attributes else self._column + 1
            self._cell, self._parts = attributes, {}
        elif name in ("v", "f", "is"):
            self._texts = self._parts[name] = []
        elif name == "row":
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1
            if _is_hidden(attributes, "ht"):
                self._survey.hidden_rows.append(range(self._row, self._row + 1))
        elif name == "col" and _is_hidden(attributes, "width"):
            self._survey.hidden_columns.append(range(int(attributes["min"]) - 1, int(attributes["max"])))
        elif name == "mergeCell":
            first, last = corners_of(attributes["ref"])
            self._survey.merged.append((first, last[0] - first[0] + 1))
        elif name == "hyperlink":
            self.links.append({local_name(key): value for key, value in attributes.items()})

    def data(self, text: str) -> None:
        if self._texts is not None:
            self._texts.append(text)

    def end(self, tag: str) -> None:
        self._texts = None
        if self._parts and tag.endswith("}c"):
            self._end_cell()

    def _end_cell(self) -> None:
        survey, place, kind = self._survey, (self._row, self._column), self._cell.get("t", "n")
        value = "".join(self._parts.get("v", ()))
        is_shared = kind == "s" and value.isdigit() and int(value) < len(self._string_lengths)
        survey.count(place, self._string_lengths[int(value)] if is_shared else 0)
        if kind == "e":
            survey.errors[place] = value
        elif kind in ("n", "d") and (number_format := self._formats.get(self._cell.get("s", "0"))) is not None:
            survey.formats[self._row][self._column] = number_format
        if "f" in self._parts:
            self.results[place] = "text" if kind == "str" else value
            if link := _LINK_FORMULA.match("".join(self._parts["f"])):
                survey.links.append(Link(place, place, link[1]))


def _is_hidden(attributes: dict[str, str], size: str) -> bool:
    return attributes.get("hidden") in _TRUE or attributes.get(size) in ("0", "0.0")
