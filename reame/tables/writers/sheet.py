"""Write one sheet of an .xlsx workbook, a row at a time."""

import functools
import logging
import re
import warnings
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any

from reame.tables.sheet_cells import GENERAL, TEXT, SheetCell

log = logging.getLogger(__name__)

MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS = 1_048_575, 16_384, 32_767
NARROWEST, WIDEST = 11, 50
TINT = "#FFEB9C"
_HAS_SCHEME = re.compile(r"[a-zA-Z][\w+.-]+:")


class SheetWriter:
    def __init__(self, book: Any, name: str, columns: Sequence[str], hidden_columns: Container[int] = ()) -> None:
        self._book = book
        self._sheet = book.add_worksheet(name, worksheet_class=_worksheet_class())
        self._hidden_columns = hidden_columns
        self._styles: dict[tuple[str | int, bool, bool], Any] = {}
        self._widths = [len(column) + 3 for column in columns]
        self._line = 0
        self._cut_cells = self._lost_links = 0
        # Without a height of its own, a row grows to show all of a long text.
        self._sheet.set_default_row(15.5)
        heading = book.add_format({"bold": True, "bottom": 1})
        for at, column in enumerate(columns):
            self._write_text(at, column, heading)

    def add_row(self, cells: Sequence[SheetCell], tinted: Container[int] = (), is_hidden: bool = False) -> None:
        self._line += 1
        if is_hidden:
            self._sheet.set_row(self._line, options={"hidden": True})
        for at, cell in enumerate(cells):
            style = self._style(cell.number_format, at in tinted, bool(cell.link))
            if cell.link:
                self._write_link(at, cell.link, style)
            if cell.note:
                self._sheet.write_comment(self._line, at, cell.note[:MOST_CHARACTERS])
            if cell.is_error:
                self._sheet.write_formula(self._line, at, f"={cell.value}", style, cell.value)
            elif isinstance(cell.value, str):
                self._write_text(at, cell.value, style)
            else:
                self._sheet.write(self._line, at, cell.value, style)
            self._widths[at] = max(self._widths[at], _width(cell))

    def finish(self) -> None:
        sheet = self._sheet
        for at, width in enumerate(self._widths):
            options = {"hidden": at in self._hidden_columns}
            sheet.set_column(at, at, min(max(width + 1, NARROWEST), WIDEST), options=options)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, self._line, len(self._widths) - 1)
        if self._cut_cells:
            log.warning("cells of %r that are cut at %d characters: %d", sheet.name, MOST_CHARACTERS, self._cut_cells)
        if self._lost_links:
            log.warning("links that a workbook cannot hold, whose cells keep only their text: %d", self._lost_links)

    def _style(self, number_format: str | int, is_tinted: bool, is_link: bool) -> Any:
        key = number_format, is_tinted, is_link
        if key not in self._styles:
            style = self._styles[key] = self._book.add_format({"num_format": number_format})
            if is_tinted:
                style.set_bg_color(TINT)
            if is_link:
                style.set_font_color("blue")
                style.set_underline()
        return self._styles[key]

    def _write_text(self, at: int, text: str, style: Any) -> None:
        self._cut_cells += len(text) > MOST_CHARACTERS
        text = text[:MOST_CHARACTERS]
        if text.startswith("<r>"):
            # XlsxWriter takes a string in <r> tags for markup of its own, unless it is given in pieces.
            self._sheet.write_rich_string(self._line, at, text[0], text[1], text[2:], style)
        else:
            self._sheet.write_string(self._line, at, text, style)

    def _write_link(self, at: int, target: str, style: Any) -> None:
        """The cell's value is written over the text that this leaves."""
        url = target if _HAS_SCHEME.match(target) else f"external:{target}"
        with warnings.catch_warnings(), suppress(ValueError):
            warnings.simplefilter("ignore")
            if self._sheet.write_url(self._line, at, url, style) == 0:
                return
        self._lost_links += 1


def _width(cell: SheetCell) -> int:
    """The width that a cell needs, in characters. A spreadsheet shows #### for a number that does not fit."""
    if cell.number_format in (GENERAL, TEXT) or cell.value is None:
        return len(str(cell.value))
    if isinstance(cell.number_format, str) and re.search("yy|h", cell.number_format):
        return len(cell.number_format)
    return len(f"{cell.value:,.2f}") + 7  # With room for a currency, or for the time after a date.


@functools.cache
def _worksheet_class() -> Any:
    from xlsxwriter.worksheet import Worksheet

    class ExactWorksheet(Worksheet):  # type: ignore[misc]
        def _xml_formula_element(self, formula: str, result: str, attributes: Any = ()) -> None:
            """XlsxWriter writes an error only as a formula's result. This leaves the formula out."""
            self._write_value(result, attributes)

        def _xml_number_element(self, number: float, attributes: Any = ()) -> None:
            """XlsxWriter would round it to 16 digits."""
            self._write_value(repr(number), attributes)

        def _write_value(self, text: str, attributes: Any) -> None:
            self._xml_start_tag("c", attributes)
            self._xml_data_element("v", text)
            self._xml_end_tag("c")

    return ExactWorksheet
