"""What a reader gives: named columns, and records whose cells are text."""

import difflib
import importlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from reame.cache.folder import CacheFolder
from reame.errors import InvalidRequest
from reame.schema.cell_text import plain_name
from reame.tables.sheet_cells import SheetRow, sheet_cell

# The columns that must be there, each with the option that names it.
Wanted = Mapping[str, str]


@dataclass(frozen=True)
class Layout:
    """What the user has said of a file."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    follow_links: bool = False  # Even those that lead out of a folder.
    cache: CacheFolder | None = None  # For the text of documents.


class Record(NamedTuple):
    line: int  # Where it starts.
    cells: list[str]  # As the prompt gets them. A row's key in the journal is their hash.
    text: str = ""  # As a CSV file has it. From any other format, a JSON object, which keeps the values' types.
    error: str = ""  # Why its file or its cell could not be read. That fails this row alone.
    values: Sequence[Any] = ()  # Of a Parquet file, with their types.

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class UnknownColumn(InvalidRequest):
    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column


class Table(ABC):
    path: Path
    columns: list[str]
    places: dict[str, int]  # Of the wanted columns.
    unit = "line"  # What a record's number counts.
    keeps_empty_rows = False  # In a spreadsheet they are layout, not data.
    has_header = True  # Without one, a new record can bring a new column.
    hidden_columns: Sequence[int] = ()
    hidden_row_count = 0

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Each is as wide as `columns`."""

    def as_json(self, record: Record) -> str:
        return record.text

    def exact_cells(self, record: Record) -> list[str]:
        """The cells as they are stored, where a format shows them otherwise."""
        return record.cells

    def full_cells(self, record: Record) -> list[str]:
        """The cells for a copy: as they are shown, but with any digits that a format hides."""
        return record.cells

    def sheet_row(self, record: Record) -> SheetRow:
        """The cells that a workbook output repeats."""
        return SheetRow(list(map(sheet_cell, self.copied(record.cells))))

    def copied(self, cells: list[str]) -> list[str]:
        """The cells, or column names, that an output repeats."""
        return cells

    def where(self, line: int) -> str:
        return f"{self.path}, {self.unit} {line}"


def missing(wanted: Wanted, columns: Sequence[str]) -> list[str]:
    names = set(map(plain_name, columns))
    return [name for name in wanted if plain_name(name) not in names]


def locate(wanted: Wanted, columns: Sequence[str], where: object) -> dict[str, int]:
    if absent := missing(wanted, columns):
        raise unknown_column(absent[0], wanted[absent[0]], columns, where)
    return {name: _place(name, columns, where) for name in wanted}


def unknown_column(name: str, option: str, columns: Sequence[str], where: object) -> UnknownColumn:
    names = [column.strip()[:60] for column in columns if column.strip()]
    close = difflib.get_close_matches(name, names, n=1)
    if option == "--prompt":
        hint = f" Did you mean {{{close[0]}}}?" if close else f" To keep the braces as text, write {{{{{name}}}}}."
    else:
        hint = f" Did you mean {close[0]!r}?" if close else ""
    return UnknownColumn(
        f"{where}: there is no column {name!r}, which {option} names. "
        f"The columns are {', '.join(map(repr, names))}.{hint}",
        name,
    )


def _place(name: str, columns: Sequence[str], where: object) -> int:
    exact = [at for at, column in enumerate(columns) if column.strip() == name]
    places = exact or [at for at, column in enumerate(columns) if plain_name(column) == plain_name(name)]
    if len(places) > 1:
        raise InvalidRequest(
            f"{where}: columns {places[0] + 1} and {places[1] + 1} are both named {name!r}. Rename one."
        )
    return places[0]


def optional_library(name: str, path: Path) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InvalidRequest(
            f"{path} needs Reame's `tables` extra. In its folder, run pip install '.[tables]'"
        ) from error
