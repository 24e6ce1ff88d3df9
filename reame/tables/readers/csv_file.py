"""Read a CSV file as spreadsheets save it."""

import codecs
import csv
import itertools
import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from reame.documents.lines import read_lines
from reame.errors import InvalidRequest
from reame.schema.cell_text import to_json
from reame.tables.cells import distinct_names
from reame.tables.limits import CSV_CELL_CHARACTERS, OverLimit
from reame.tables.readers.header import find_header, top_rows
from reame.tables.readers.literal_quotes import RARE_DELIMITERS, first_literal_quote, quoted, swallows_rows
from reame.tables.readers.table import Layout, Record, Table, Wanted, locate

log = logging.getLogger(__name__)

DELIMITERS = ",;\t|"


class Malformed(InvalidRequest):
    pass


class CsvTable(Table):
    def __init__(self, path: Path, wanted: Wanted, layout: Layout) -> None:
        csv.field_size_limit(CSV_CELL_CHARACTERS)
        self.path = path
        self._encoding = layout.encoding
        self.is_quoted = True
        tops = {delimiter: self._top(delimiter, layout.header_line) for delimiter in layout.delimiter or DELIMITERS}
        if not any(tops.values()):
            where = f" from line {layout.header_line} on" if layout.header_line else ""
            raise InvalidRequest(f"{path} is empty{where}.")
        self.delimiter, self.header = find_header(tops, wanted, self.where)
        if len(self.header.cells) == 1 and not layout.delimiter:
            # One column shows no delimiter in its header, and a spreadsheet quotes only the one that it uses.
            self.delimiter = next(filter(self._fits, DELIMITERS), self.delimiter)
        self.columns = self.header.cells
        self.places = locate(wanted, self.columns, self.where(self.header.line))
        self._keys = distinct_names(self.columns)
        if len(self.columns) > 1:
            self._check_quotes()

    def _check_quotes(self) -> None:
        width, start = len(self.columns), self.header.line
        rare = self.delimiter in RARE_DELIMITERS
        if rare and (line := first_literal_quote(self._read(self.delimiter, start), self.delimiter, width)):
            self.is_quoted = False
            log.warning("%s: double quotes are read as text, and each line as one row", self.where(line))
            return
        with suppress(Malformed):
            for record in self._read(self.delimiter, start):
                # Two lines with a comma in each are too common in honest text.
                if (rare or record.text.count(self.delimiter) > 2) and swallows_rows(record, self.delimiter, width):
                    advice = 'If they are rows, put the cell in double quotes, and double ("") the one within it'
                    log.warning(
                        "%s: a double quote joins the next lines into one cell. %s", self.where(record.line), advice
                    )
                    return

    def as_json(self, record: Record) -> str:
        return to_json(dict(zip(self._keys, record.cells, strict=True)))

    def is_unmarked_utf8(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(3) != codecs.BOM_UTF8 and codecs.lookup(self._encoding).name == "utf-8"

    def title(self) -> str:
        """All that stands above the header."""
        return "".join(itertools.islice(read_lines(self.path, self._encoding), self.header.line - 1))

    def records(self) -> Iterator[Record]:
        """The rows under the header, each as wide as it is, and without its line ending."""
        return self._body(self.delimiter)

    def _body(self, delimiter: str) -> Iterator[Record]:
        width = len(self.header.cells)
        first: Record | None = None
        for record in self._read(delimiter, self.header.line):
            if record.line == self.header.line:
                continue
            cells, text = record.cells or [""], record.text.rstrip("\r\n")
            if record.filled:
                first = first or record
                widest = max(first, record, key=lambda each: len(each.cells))
                # Some programs end every row with a delimiter. In one row alone, it means that cells have shifted.
                if len(widest.cells) > width and len(cells) != len(first.cells):
                    raise self._too_wide(widest, delimiter)
            if (extra := len(cells) - width) > 0:
                if not text.endswith(delimiter * extra):
                    raise self._too_wide(record, delimiter)
                text = text[:-extra]
            missing = max(0, width - len(cells))
            yield Record(record.line, cells[:width] + [""] * missing, text + delimiter * missing)

    def _too_wide(self, record: Record, delimiter: str) -> Malformed:
        return Malformed(
            f"{self.path}, line {record.line}: {len(record.cells)} cells under a header of {len(self.header.cells)}. "
            f"Put double quotes around any cell that holds a {delimiter!r}, with no space before them, or give every "
            "column a name."
        )

    def _read(self, delimiter: str, line: int = 1, strict: bool = True) -> Iterator[Record]:
        taken: list[str] = []

        def lines(skipped: int) -> Iterator[str]:
            for text in itertools.islice(read_lines(self.path, self._encoding), skipped, None):
                taken.append(text)
                yield text

        try:
            quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.is_quoted else csv.QUOTE_NONE
            for cells in csv.reader(lines(line - 1), delimiter=delimiter, strict=strict, quoting=quoting):
                # An output is quoted throughout, since its added cells may hold anything.
                yield Record(line, cells, "".join(taken) if self.is_quoted else delimiter.join(map(quoted, cells)))
                line += len(taken)
                taken.clear()
        except csv.Error as error:
            if "field limit" in str(error) and strict and not self._are_rows(taken):
                raise OverLimit(
                    f"{self.where(line)}: a cell is longer than the limit of {CSV_CELL_CHARACTERS:,} characters. "
                    "Shorten it, or if it runs on into the next rows, end it with a double quote."
                ) from error
            raise Malformed(
                f"{self.path}, line {line}: {error}. A cell that starts with a double quote must end with one, and "
                'any within it must be doubled ("").'
            ) from error

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether the lines of a long cell are rows, which a double quote that is never closed has swallowed."""
        return swallows_rows(Record(0, [], "".join(lines)), self.delimiter, len(self.header.cells))

    def _fits(self, delimiter: str) -> bool:
        with suppress(Malformed):
            return all(len(record.cells) <= 1 for record in self._read(delimiter, self.header.line))
        return False

    def _top(self, delimiter: str, header_line: int | None) -> list[Record]:
        """Read under the wrong delimiter, these rows need not be well formed."""
        found: list[Record] = []
        with suppress(Malformed):
            found.extend(top_rows(self._read(delimiter, header_line or 1, strict=False), header_line))
        return found
