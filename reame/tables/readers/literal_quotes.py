"""Tell whether the double quotes in a file parted by tabs or bars are only text, as databases and scripts write it."""

from collections.abc import Iterator

from reame.errors import InvalidRequest
from reame.tables.limits import OverLimit
from reame.tables.readers.table import Record

# Cells seldom hold these, so many programs write them with no quoting at all.
RARE_DELIMITERS = "\t|"


def swallows_rows(record: Record, delimiter: str, width: int) -> bool:
    """Whether a quoted cell runs over lines that would be whole rows by themselves."""
    lines = [line for line in record.text.split("\n" if "\n" in record.text else "\r") if line.strip()]
    whole = sum(line.count(delimiter) == width - 1 for line in lines)
    return width > 1 and whole >= max(2, len(lines) / 2)


def quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"' if '"' in cell else cell


def _is_quoted(record: Record, delimiter: str) -> bool:
    """Whether a cell needs its quotes, or all have them."""
    needed = (
        delimiter in cell or "\n" in cell or ('"' in cell and quoted(cell) in record.text) for cell in record.cells
    )
    return any(needed) or record.text.rstrip("\r\n") == delimiter.join(f'"{cell}"' for cell in record.cells)


def first_literal_quote(records: Iterator[Record], delimiter: str, width: int) -> int | None:
    """The line from which quoting would merge rows or fail, unless a cell shows that the file is quoted."""
    found, line = None, 1
    try:
        for record in records:
            joins_cells = len(record.cells) < width == record.text.count(delimiter) + 1
            if joins_cells or swallows_rows(record, delimiter, width):
                found = found or record.line
            elif '"' in record.text and _is_quoted(record, delimiter):
                return None
            line = record.line + max(1, record.text.count("\n"))
    except OverLimit:
        raise
    except InvalidRequest:
        return found or line
    return found
