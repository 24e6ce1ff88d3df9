"""Read a CSV file as spreadsheets save it. The columns that are wanted tell which row is the header."""

import csv
import difflib
import itertools
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from reame.batch.request_file import read_lines
from reame.errors import InvalidRequest

DELIMITERS = ",;\t|"
HEADER_SEARCH_ROWS = 50
MAX_CELL_CHARACTERS = 16 << 20


class Malformed(InvalidRequest):
    pass


class Record(NamedTuple):
    line: int  # Where it starts.
    cells: list[str]
    text: str  # As the file has it, with its line ending.

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def plain_name(name: str) -> str:
    """Names that look alike in a spreadsheet are equal here."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


class Table:
    def __init__(
        self, path: Path, encoding: str, wanted: Sequence[str], delimiter: str | None, header_line: int | None
    ) -> None:
        csv.field_size_limit(MAX_CELL_CHARACTERS)
        self.path = path
        self._encoding = encoding
        self._wanted = wanted
        self._header_line = header_line
        self.delimiter, self.header = self._find_header(delimiter or DELIMITERS)
        if len(self.header.cells) == 1 and not delimiter:
            # One column shows no delimiter in its header, and a spreadsheet quotes only the one that it uses.
            self.delimiter = next(filter(self._fits, DELIMITERS), self.delimiter)
        self.places = {name: self._place(name) for name in wanted}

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
            yield Record(record.line, cells[:width] + [""] * -extra, text + delimiter * -extra)

    def _too_wide(self, record: Record, delimiter: str) -> Malformed:
        return Malformed(
            f"{self.path}, line {record.line}: {len(record.cells)} cells under a header of {len(self.header.cells)}. "
            f"Put double quotes around any cell that holds a {delimiter!r}, or give every column a name."
        )

    def _read(self, delimiter: str, line: int = 1, strict: bool = True) -> Iterator[Record]:
        taken: list[str] = []

        def lines(skipped: int) -> Iterator[str]:
            for text in itertools.islice(read_lines(self.path, self._encoding), skipped, None):
                taken.append(text)
                yield text

        try:
            for cells in csv.reader(lines(line - 1), delimiter=delimiter, strict=strict):
                yield Record(line, cells, "".join(taken))
                line += len(taken)
                taken.clear()
        except csv.Error as error:
            raise Malformed(
                f"{self.path}, line {line}: {error}. A cell that starts with a double quote must end with one, and "
                'any within it must be doubled ("").'
            ) from error

    def _fits(self, delimiter: str) -> bool:
        with suppress(Malformed):
            return all(len(record.cells) <= 1 for record in self._read(delimiter, self.header.line))
        return False

    def _top(self, delimiter: str) -> list[Record]:
        """The rows that may be the header. Read under the wrong delimiter, they need not be well formed."""
        found: list[Record] = []
        with suppress(Malformed):
            records = (record for record in self._read(delimiter, self._header_line or 1, False) if record.filled)
            found.extend(itertools.islice(records, 1 if self._header_line else HEADER_SEARCH_ROWS))
        return found

    def _missing(self, record: Record) -> list[str]:
        names = set(map(plain_name, record.cells))
        return [name for name in self._wanted if plain_name(name) not in names]

    def _find_header(self, delimiters: str) -> tuple[str, Record]:
        tops = {delimiter: self._top(delimiter) for delimiter in delimiters}
        candidates = [(delimiter, record) for delimiter, top in tops.items() for record in top]
        if not candidates:
            where = f" from line {self._header_line} on" if self._header_line else ""
            raise InvalidRequest(f"{self.path} is empty{where}.")
        # A title has fewer cells than a header, so what follows a row as full is data, whatever its words.
        plausible = [
            (delimiter, record)
            for delimiter, record in candidates
            if all(above.filled < max(2, record.filled) for above in tops[delimiter] if above.line < record.line)
        ]
        if matches := [pair for pair in plausible if not self._missing(pair[1])]:
            # A lone cell above a row that also matches is a title with the name of a column.
            return min(matches, key=lambda pair: (pair[1].filled == 1, pair[1].line, -len(pair[1].cells)))
        for _, record in candidates:
            if not self._missing(record):
                raise InvalidRequest(
                    f"{self.path}, line {record.line} has the prompt's columns, but the rows above it look like data. "
                    f"If it is the header, add --header-line {record.line}. If not, check the names in --prompt."
                )
        raise self._unknown_column(tops)

    def _unknown_column(self, tops: dict[str, list[Record]]) -> InvalidRequest:
        def likeness(record: Record, top: list[Record]) -> tuple[int, int, int]:
            alike = sum(len(other.cells) == len(record.cells) > 1 for other in top)
            return -len(self._missing(record)), alike * (record.filled > 1), -record.line

        header, _ = max(((record, top) for top in tops.values() for record in top), key=lambda pair: likeness(*pair))
        name, names = self._missing(header)[0], [cell.strip()[:60] for cell in header.cells if cell.strip()]
        close = difflib.get_close_matches(name, names, n=1)
        hint = f"Did you mean {{{close[0]}}}?" if close else f"To keep the braces as text, write {{{{{name}}}}}."
        return InvalidRequest(
            f"{self.path}, line {header.line}: there is no column {name!r}, which --prompt names. "
            f"The columns are {', '.join(map(repr, names))}. {hint}"
        )

    def _place(self, name: str) -> int:
        cells = self.header.cells
        exact = [at for at, cell in enumerate(cells) if cell.strip() == name]
        places = exact or [at for at, cell in enumerate(cells) if plain_name(cell) == plain_name(name)]
        if len(places) > 1:
            raise InvalidRequest(
                f"{self.path}, line {self.header.line}: columns {places[0] + 1} and {places[1] + 1} are both named "
                f"{name!r}. Rename one."
            )
        return places[0]
