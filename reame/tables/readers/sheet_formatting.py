"""What a sheet shows that its values do not tell: formats, errors, merged cells and formulas with no result."""

import io
import itertools
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from reame.tables.readers.number_formats import shown
from reame.tables.readers.table import optional_library

Place = tuple[int, int]  # A row and a column, from 0.

# The formats that a file names by number alone. Those left out depend on the reader's country.
_BUILT_IN = {
    **{1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00"},
    **{15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss"},
    **dict.fromkeys((37, 38, 41), "#,##0;(#,##0)"),
    **dict.fromkeys((39, 40, 43), "#,##0.00;(#,##0.00)"),
    **{0: "General", 45: "mm:ss", 46: "[h]:mm:ss"},
}
_ODF = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


@dataclass
class SheetFormatting:
    rows: list[list[Any]]  # The values. Nothing beyond them is noted.
    texts: dict[Place, str] = field(default_factory=dict)
    merged: list[tuple[Place, int]] = field(default_factory=list)  # Each first cell, and how many rows it spans.
    uncomputed: list[Place] = field(default_factory=list)

    def value(self, row: int, column: int) -> Any:
        return self.rows[row][column] if row < len(self.rows) and column < len(self.rows[row]) else ""

    def format(self, place: Place, code: str | None) -> None:
        value = self.value(*place)
        if not code or isinstance(value, str) or (code == "General" and value == _whole(value)):
            return
        if text := shown(value, code):
            self.texts[place] = text


def _whole(value: Any) -> Any:
    return round(value) if isinstance(value, float) else value


def formatting_of(path: Path, sheet: str, rows: list[list[Any]]) -> SheetFormatting:
    formatting = SheetFormatting(rows)
    if not zipfile.is_zipfile(path):
        _read_xls(path, sheet, formatting)
        return formatting
    with zipfile.ZipFile(path) as package:
        if "xl/workbook.xml" in package.namelist():
            _read_xlsx(package, sheet, formatting)
        elif "content.xml" in package.namelist():
            _read_ods(package, sheet, formatting)
    return formatting


def _place(reference: str) -> Place:
    letters, digits = re.findall(r"[A-Z]+|\d+", reference)
    return int(digits) - 1, sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1


def _read_xlsx(package: zipfile.ZipFile, sheet: str, formatting: SheetFormatting) -> None:
    def part(name: str) -> ElementTree.Element:
        return ElementTree.fromstring(package.read(name) if name in package.namelist() else "<none/>")

    book, styles = part("xl/workbook.xml"), part("xl/styles.xml")
    entry = next(each for each in book.iterfind("{*}sheets/*") if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    target = next(each.attrib["Target"] for each in part("xl/_rels/workbook.xml.rels") if each.get("Id") == link)
    own = {int(each.attrib["numFmtId"]): each.attrib["formatCode"] for each in styles.iterfind("{*}numFmts/*")}
    codes = dict(enumerate((_BUILT_IN | own).get(int(xf.get("numFmtId", 0))) for xf in styles.iterfind("{*}cellXfs/*")))
    results: dict[Place, str | None] = {}
    row = -1
    with package.open(target[1:] if target.startswith("/") else f"xl/{target}") as file:
        for _, element in ElementTree.iterparse(file):
            if element.tag.endswith("}mergeCell"):
                first, _, last = element.attrib["ref"].partition(":")
                formatting.merged.append((_place(first), _place(last or first)[0] - _place(first)[0] + 1))
            elif element.tag.endswith("}row"):
                row, column = int(element.get("r", row + 2)) - 1, -1
                for cell in element:
                    column = _place(cell.attrib["r"])[1] if "r" in cell.attrib else column + 1
                    formatting.format((row, column), codes.get(int(cell.get("s", 0))))
                    if cell.get("t") == "e":
                        formatting.texts[row, column] = cell.findtext("{*}v", "")
                    if cell.find("{*}f") is not None:
                        results[row, column] = "text" if cell.get("t") == "str" else cell.findtext("{*}v")
                element.clear()
    # Some libraries store 0 for every formula, and ask the spreadsheet to compute them all when it opens the file.
    all_zero = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None and set(results.values()) == {"0"}
    formatting.uncomputed = [place for place, result in results.items() if all_zero or not result]


def _read_ods(package: zipfile.ZipFile, sheet: str, formatting: SheetFormatting) -> None:
    """It stores each cell's text beside its value."""
    tables = ElementTree.fromstring(package.read("content.xml")).iter(f"{_ODF}table")
    lines = next(each for each in tables if each.get(f"{_ODF}name") == sheet).iter(f"{_ODF}table-row")

    def repeated(elements: Any, unit: str, limit: int) -> Any:
        counted = (itertools.repeat(each, int(each.get(f"{_ODF}number-{unit}-repeated", 1))) for each in elements)
        return enumerate(itertools.islice(itertools.chain.from_iterable(counted), limit))

    for row, line in repeated(lines, "rows", len(formatting.rows)):
        for column, cell in repeated(line, "columns", len(formatting.rows[row])):
            value, text = formatting.value(row, column), "".join(t for p in cell.iterfind("{*}p") for t in p.itertext())
            if text and (value == "" or not isinstance(value, str | bool)):
                formatting.texts[row, column] = text
            if f"{_ODF}formula" in cell.attrib and value == "" and cell.find("{*}p") is None:
                formatting.uncomputed.append((row, column))
            if (span := int(cell.get(f"{_ODF}number-rows-spanned", 1))) > 1:
                formatting.merged.append(((row, column), span))


def _read_xls(path: Path, sheet: str, formatting: SheetFormatting) -> None:
    xlrd = optional_library("xlrd", path)
    with xlrd.open_workbook(path, formatting_info=True, on_demand=True, logfile=io.StringIO()) as book:
        cells = book.sheet_by_name(sheet)
        for place in itertools.product(range(cells.nrows), range(cells.ncols)):
            key = book.xf_list[cells.cell_xf_index(*place)].format_key
            formatting.format(place, _BUILT_IN.get(key) if key < 50 else book.format_map[key].format_str)
            if cells.cell_type(*place) == xlrd.XL_CELL_ERROR:
                formatting.texts[place] = xlrd.error_text_from_code[cells.cell_value(*place)]
        formatting.merged = [((top, left), below - top) for top, below, left, _ in cells.merged_cells]
