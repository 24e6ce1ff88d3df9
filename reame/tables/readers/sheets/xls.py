"""Survey the sheets of an .xls workbook."""

import io
import zipfile
from pathlib import Path
from typing import Any

from reame.tables.readers.sheets.survey import Link, Survey
from reame.tables.readers.table import optional_library

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_BUILT_IN_FORMATS = 50


def is_compound_file(path: Path) -> bool:
    """Whether the file is in Office's old binary container. One that holds a zipped theme can pass for a zip file."""
    with path.open("rb") as file:
        return file.read(len(_COMPOUND_FILE)) == _COMPOUND_FILE


def survey_sheets(path: Path) -> dict[str, Survey]:
    xlrd = optional_library("xlrd", path)
    options = {"formatting_info": True, "on_demand": True, "ragged_rows": True, "logfile": io.StringIO()}
    surveys = {}
    with Survey(path, "").noting_failure(), xlrd.open_workbook(path, **options) as book:
        for name in book.sheet_names():
            survey = surveys[name] = Survey(path, name, is_asked_plain=zipfile.is_zipfile(path))
            with survey.noting_failure():
                _fill(xlrd, book, book.sheet_by_name(name), survey)
                book.unload_sheet(name)
    return surveys


def _fill(xlrd: Any, book: Any, sheet: Any, survey: Survey) -> None:
    survey.hidden_rows = [range(at, at + 1) for at, row in sheet.rowinfo_map.items() if row.hidden]
    columns = sheet.colinfo_map.items()
    survey.hidden_columns = [range(at, at + 1) for at, column in columns if column.hidden or not column.width]
    survey.merged = [((top, left), below - top) for top, below, left, _ in sheet.merged_cells]
    survey.notes = {place: note.text for place, note in sheet.cell_note_map.items()}
    for link in sheet.hyperlink_list:
        if target := link.url_or_path:
            target = target if isinstance(target, str) else target.decode(errors="replace")
            anchor = f"#{link.textmark}" if link.textmark else ""
            survey.links.append(Link((link.frowx, link.fcolx), (link.lrowx, link.lcolx), target + anchor))
    for row in range(sheet.nrows):
        for column, kind in enumerate(sheet.row_types(row)):
            if kind in (xlrd.XL_CELL_EMPTY, xlrd.XL_CELL_BLANK):
                continue
            value = sheet.cell_value(row, column)
            survey.count((row, column), len(value) if kind == xlrd.XL_CELL_TEXT else 0)
            if kind == xlrd.XL_CELL_ERROR:
                survey.errors[row, column] = xlrd.error_text_from_code[value]
            elif kind != xlrd.XL_CELL_TEXT:
                key = book.xf_list[sheet.cell_xf_index(row, column)].format_key
                survey.formats[row][column] = key if key < _BUILT_IN_FORMATS else book.format_map[key].format_str
