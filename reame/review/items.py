"""A list of objects as rows of cells, which is how the page's grid and a workbook's second sheet show it."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from reame.documents import values as in_text
from reame.errors import InvalidRequest
from reame.schema.cell_text import cell_of
from reame.schema.field import Field, is_empty

_AMOUNTS = re.compile(r"\s+(?=(?:[-(@x]?[$€£¥]?\d[\d.,]*[-)%]?\s*)+$)")
_COUNT = re.compile(r"^(\d{1,3}) ?x? +(?=\D)")


def rows_of(field: Field, items: Any) -> list[list[str]]:
    return [[cell_of(child.value_in(item)) for child in field.children] for item in items or ()]


def items_of(
    field: Field, rows: Iterable[Sequence[str]], earlier: list[Any], read: Callable[[Field, str], Any]
) -> list[Any]:
    """Read a grid's rows as items.

    Empty rows are left out. A cell that an `earlier` item shows in the same column has that item's value.
    """
    shown = rows_of(field, earlier)
    whole = {tuple(row): item for row, item in zip(shown, earlier, strict=True)}
    cells = {
        (child.name, cell): child.value_in(item)
        for row, item in zip(shown, earlier, strict=True)
        for child, cell in zip(field.children, row, strict=True)
        if cell
    }
    items = []
    for number, row in enumerate(rows, 1):
        if tuple(row) in whole:
            items.append(whole[tuple(row)])
        elif any(map(str.strip, row)):
            try:
                values = [
                    cells[child.name, cell] if (child.name, cell) in cells else read(child, cell)
                    for child, cell in zip(field.children, row, strict=True)
                ]
            except InvalidRequest as error:
                raise InvalidRequest(f"{field.name}, row {number}: {error}", field.name) from error
            items.append(_item(field, values))
    return items


def _item(field: Field, values: list[Any]) -> dict[str, Any]:
    """An optional object with nothing in it is null, or is left out."""
    item: dict[str, Any] = {}
    filled = {child.parent for child, value in zip(field.children, values, strict=True) if not is_empty(value)}
    for child, value in zip(field.children, values, strict=True):
        path, is_written = child.path, value is not None or child.required or child.nullable
        if child.parent and child.parent not in filled:
            path, value, is_written = child.parent.path, None, child.parent.nullable
        within = item
        for key in path[:-1]:
            within = within.setdefault(key, {})
        if is_written:
            within[path[-1]] = value
    return item


def split_lines(field: Field, text: str, locale: str | None) -> list[list[str]]:
    """Lines of a document as rows, with each cell in a column of its kind. There are none if it is just one cell."""
    lines = [cells for line in text.splitlines() if (cells := _cells_in(line))]
    if all(len(cells) == 1 for cells in lines):
        return []
    return [_placed(field.children, cells, locale) for cells in lines]


def _cells_in(line: str) -> list[str]:
    """Where only spaces part them, as on a receipt, the amounts at its end and a count at its start are cells."""
    cells = [cell for part in re.split(r"\t|  +", line) if (cell := part.strip())]
    if len(cells) != 1:
        return cells
    name, *amounts = _AMOUNTS.split(cells[0])
    if not any(re.search(r"[.,]\d", amount) for amount in amounts):
        return cells
    return [*filter(None, _COUNT.split(name)), *amounts]


def _placed(columns: Sequence[Field], cells: list[str], locale: str | None) -> list[str]:
    row = [""] * len(columns)
    for kind in "date", "number", "text":
        places = [at for at, column in enumerate(columns) if column.kind == kind]
        own = cells if kind == "text" else [cell for cell in cells if _is_of_kind(cell, kind, locale)]
        if not places:
            continue
        cells = [cell for cell in cells if cell not in own]
        if kind == "number" and own:
            # The last is the line's amount. Where there are too many, the first is its position, or a rate of tax.
            *own, row[places.pop()] = [cell for cell in own if not cell.endswith("%")] or own
            own = own[max(0, len(own) - len(places)) :]
        elif kind == "text" and len(own) > len(places):
            longest = sorted(own, key=len)[-len(places) :]
            own = [cell for cell in own if cell in longest]
        for at, cell in zip(places, own, strict=False):
            row[at] = cell
    return row


def _is_of_kind(cell: str, kind: str, locale: str | None) -> bool:
    """Whether the cell holds one date or number, as `kind` asks, with at most a unit or a currency beside it."""
    found = (in_text.dates if kind == "date" else in_text.numbers)(cell, locale)
    if not found:
        return False
    rest = cell[: found[0].start] + cell[found[0].end :]
    return bool(re.fullmatch(r"\W*([^\W\d]{0,3}\W*)", rest)) and not re.match(r"[^\W\d]{1,3}-?\d", cell)
