"""Survey a sheet of an .xlsb workbook, whose parts are runs of binary records (MS-XLSB)."""

import struct
import zipfile
from collections.abc import Iterator
from typing import IO

from reame.tables.readers.sheets.survey import Link, NumberFormat, Survey
from reame.tables.readers.sheets.xlsx import part_named_by, relationships

_BOOK = "xl/workbook.bin"
# The types of records.
_ROW, _SHARED_STRING_CELL, _STRING, _FORMAT, _STYLE, _COLUMNS, _SHEET = 0, 7, 19, 44, 47, 60, 156
_LINK, _CELL_STYLES = 494, 617
_CELLS, _NUMBER_CELLS, _ERROR_CELLS = range(2, 12), (2, 5, 9), (3, 11)
_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A"}
_HIDDEN_ROW, _HIDDEN_COLUMNS = 0x10, 0x01


def fill(package: zipfile.ZipFile, survey: Survey) -> None:
    survey.is_asked_plain = True
    sheets = (_strings(data[8:]) for kind, data in _records(package, _BOOK) if kind == _SHEET)
    relationship = next(each[0] for each in sheets if each[1] == survey.name)
    part = part_named_by(relationships(package, _BOOK)[relationship], _BOOK)
    related, formats = relationships(package, part), _formats(package)
    strings = _records(package, "xl/sharedStrings.bin")
    lengths = [_number(data, 1) for kind, data in strings if kind == _STRING]
    row = 0
    for kind, data in _records(package, part):
        if kind == _ROW:
            row = _number(data, 0)
            if data[11] & _HIDDEN_ROW:
                survey.hidden_rows.append(range(row, row + 1))
        elif kind in _CELLS:
            column = _number(data, 0)
            survey.count((row, column), lengths[_number(data, 8)] if kind == _SHARED_STRING_CELL else 0)
            if kind in _ERROR_CELLS:
                survey.errors[row, column] = _ERRORS.get(data[8], "#N/A")
            elif kind in _NUMBER_CELLS and (style := int.from_bytes(data[4:7], "little")) < len(formats):
                survey.formats[row][column] = formats[style]
        elif kind == _COLUMNS and data[16] & _HIDDEN_COLUMNS:
            survey.hidden_columns.append(range(_number(data, 0), _number(data, 4) + 1))
        elif kind == _LINK and (link := related.get(_strings(data[16:])[0])):
            top, bottom, left, right = struct.unpack_from("<4I", data)
            survey.links.append(Link((top, left), (bottom, right), link["Target"]))


def _formats(package: zipfile.ZipFile) -> list[NumberFormat]:
    """The number formats, by the number of a cell's style."""
    codes: dict[int, str] = {}
    numbers: list[int] = []
    for kind, data in _records(package, "xl/styles.bin"):
        if kind == _FORMAT:
            codes[int.from_bytes(data[:2], "little")] = _strings(data[2:])[0]
        elif kind == _CELL_STYLES:
            numbers = []  # Those before it belong to named styles.
        elif kind == _STYLE:
            numbers.append(int.from_bytes(data[2:4], "little"))
    return [codes.get(number, number) for number in numbers]


def _records(package: zipfile.ZipFile, part: str) -> Iterator[tuple[int, bytes]]:
    if part in package.namelist():
        with package.open(part) as file:
            while (kind := _varint(file)) is not None:
                yield kind, file.read(_varint(file) or 0)


def _varint(file: IO[bytes]) -> int | None:
    number = 0
    for shift in 0, 7, 14, 21:
        if not (byte := file.read(1)):
            return None
        number |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            break
    return number


def _number(data: bytes, at: int) -> int:
    return int.from_bytes(data[at : at + 4], "little")


def _strings(data: bytes) -> list[str]:
    """Each is its length in UTF-16 units, and then those. A length of -1 stands for no string."""
    found, at = [], 0
    while at < len(data):
        end = at + 4 + 2 * max(0, struct.unpack_from("<i", data, at)[0])
        found.append(data[at + 4 : end].decode("utf-16-le", "replace"))
        at = end
    return found
