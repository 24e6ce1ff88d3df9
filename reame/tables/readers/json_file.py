"""Read a file that is one JSON value, in any of the shapes that a table is saved in."""

import itertools
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from reame.documents.lines import read_lines
from reame.errors import InvalidRequest
from reame.schema.cell_text import from_json
from reame.tables.json_objects import fault_in
from reame.tables.readers.table import Wanted, missing

_NOT_A_TABLE = 'Save it as a list of objects, like [{"text": "..."}], or with one object a line.'


def whole_file_rows(path: Path, encoding: str, wanted: Wanted) -> list[dict[str, Any]] | None:
    """The rows of a file that is one JSON value. None if it has one object a line, and so can be streamed."""
    first, *second = [*itertools.islice(filter(str.strip, read_lines(path, encoding)), 2)] or [""]
    named_json = path.suffix.lower() == ".json"
    with suppress(ValueError):
        if second and isinstance(from_json(first.encode()), dict):
            return None
    if not first or (second and not named_json and first.strip() not in ("[", "{")):
        return None
    data = "".join(read_lines(path, encoding)).encode()
    try:
        from_json(data)  # A number that is too large for a float is refused only here.
        value = from_json(data, keeps_digits=True)
    except ValueError as error:
        at = re.search(r"\(byte (\d+)\)", str(error))
        line = data.count(b"\n", 0, int(at[1]) if at else len(data.rstrip())) + 1
        raise InvalidRequest(f"{path}, line {line}: {fault_in(data, error)}. {_NOT_A_TABLE}") from error
    rows = _rows(value, wanted, named_json) if isinstance(value, dict) else value
    if rows is None:
        return [value] if second else None
    if not isinstance(rows, list):
        raise InvalidRequest(f"{path} holds no table. {_NOT_A_TABLE}")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise InvalidRequest(f"{path}, row {number}: it is not a JSON object. {_NOT_A_TABLE}")
    return rows


def _rows(value: dict[str, Any], wanted: Wanted, named_json: bool) -> list[Any] | None:
    """The rows of a table that is written as a JSON object. None if the object is just one record."""
    parts = list(value.values())
    names, data = value.get("columns"), value.get("data")
    if isinstance(names, list) and _all_are(list, data) and {len(row) for row in value["data"]} == {len(names)}:
        return [dict(zip(map(str, names), row, strict=True)) for row in value["data"]]
    is_column = not missing(wanted, list(value)) if wanted else not all(map(str.isdigit, value))
    if _all_are(dict, parts):
        index = dict.fromkeys(key for part in parts for key in part)
        if not is_column:
            return parts
        if all(map(str.isdigit, index)) or (named_json and set(index).intersection(*parts)):
            return [{name: part.get(key) for name, part in value.items()} for key in index]
    if not (is_column and wanted):
        # Under a key such as "data" or "results".
        lists = [part for part in parts if _all_are(dict, part) and not missing(wanted, list(part[0]))]
        if len(lists) == 1 and (wanted or len(parts) == 1 or lists[0] is data):
            return list(lists[0])
    if named_json and _all_are(list, parts) and len(set(map(len, parts))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*parts, strict=True)]
    return None


def _all_are(kind: type, values: Any) -> bool:
    return isinstance(values, list) and bool(values) and all(isinstance(value, kind) for value in values)
