"""A list of objects as a table of its own, with a row for each item: a second sheet, or a file beside a CSV file."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from reame.schema.field import Field
from reame.tables.cells import PREFIX
from reame.tables.readers.folder import FolderTable
from reame.tables.readers.table import Table
from reame.tables.writers.rows import AddedColumn, Rows

MAIN_SHEET, LONGEST_SHEET_NAME = "Answers", 31


class ItemRow(NamedTuple):
    parent: str | int
    values: list[Any]  # One for each of the item's fields.
    is_doubtful: bool
    copied: str  # What the writer copied of its parent.


class ItemTable(NamedTuple):
    field: Field
    place: int  # Of the added column that holds the list, or the object that it is in.
    parent_column: str

    @property
    def columns(self) -> list[str]:
        return [self.parent_column, *(child.name for child in self.field.children)]

    def rows(self, parents: Rows) -> Iterator[ItemRow]:
        within = self.field.but(path=self.field.path[1:])
        for row in parents():
            if row is None or row.added is None:
                continue
            items = within.value_in(json.loads(row.added)[self.place])
            for item in items if isinstance(items, list) else ():
                values = [child.value_in(item) for child in self.field.children]
                yield ItemRow(row.name, values, self.place in row.doubtful, row.copied)


def item_tables(table: Table, added: Sequence[AddedColumn]) -> list[ItemTable]:
    key = "path" if isinstance(table, FolderTable) else "row"
    return [
        ItemTable(field, at, parent_column(field, key)) for at, column in enumerate(added) for field in column.lists
    ]


def parent_column(field: Field, key: str) -> str:
    """`key` is `path` for a folder, and `row` for a table, whose rows of data count from 1."""
    while any(child.name.casefold() == key for child in field.children):
        key = PREFIX + key
    return key


def file_beside(output: Path, field: Field) -> Path:
    """`out.items.csv` for `out.csv`."""
    return output.with_name(f"{output.stem}.{_safe_name(field)}{output.suffix}")


def outputs_beside(name: str) -> list[str]:
    """The names of the outputs whose file of items might have this name."""
    stem, _, suffix = name.rpartition(".")
    if suffix.lower() not in ("csv", "tsv"):
        return []
    return [f"{stem[:at]}.{suffix}" for at, letter in enumerate(stem) if letter == "." and at]


def sheet_names(fields: Sequence[Field]) -> list[str]:
    """A sheet's name for each list. Excel wants it short, and different from the others in more than its case."""
    names = [MAIN_SHEET]
    for number, field in enumerate(fields, 1):
        name = _safe_name(field)[:LONGEST_SHEET_NAME]
        if name.casefold() in ("history", *map(str.casefold, names)):  # Excel keeps that one for itself.
            name = f"{name[: LONGEST_SHEET_NAME - 6]} ({number})"
        names.append(name)
    return names[1:]


def _safe_name(field: Field) -> str:
    return re.sub(r"[^\w .-]", "_", field.name)
