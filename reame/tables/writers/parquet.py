"""Write Parquet. A column's type is known only when all of its values are, so the file is written whole."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import IO, Any

from reame.schema.cell_text import cell_of, from_json
from reame.tables.cells import float_if_exact
from reame.tables.readers.parquet import ParquetTable
from reame.tables.readers.table import Record, Table, optional_library
from reame.tables.writers.json_lines import JsonlWriter
from reame.tables.writers.rows import Rows

ROWS_PER_GROUP = 8192
GROUP_CHARACTERS = 8 << 20


class ParquetWriter:
    def __init__(self, path: Path, table: Table, added: list[str]) -> None:
        self._arrow = optional_library("pyarrow", path)
        self._parquet = optional_library("pyarrow.parquet", path)
        self._table = table
        self._added = added
        self._lines = JsonlWriter(table, added)

    def copy(self, record: Record) -> str:
        """A Parquet input's own columns are taken from the file, with their types."""
        return "{}" if isinstance(self._table, ParquetTable) else self._lines.copy(record)

    def write(self, file: IO[bytes], rows: Rows) -> None:
        def lines() -> Iterator[str]:
            return (self._lines.render(row) if row else "" for row in rows())

        schema = self._schema(lines())
        if isinstance(table := self._table, ParquetTable):
            whole = self._arrow.schema([*table.schema, *schema], table.schema.metadata)
            batches = self._beside(table, lines(), schema, whole)
        else:
            whole, batches = schema, (self._batch(group, schema) for group in _groups(filter(None, lines())))
        with self._parquet.ParquetWriter(file, whole) as writer:
            for batch in batches:
                writer.write(batch)

    def _beside(self, table: ParquetTable, lines: Iterator[str], schema: Any, whole: Any) -> Iterator[Any]:
        for batch in table.batches():
            group = list(islice(lines, len(batch)))
            if any(group):
                # In slices, since Arrow cannot filter a column of every type.
                runs = [
                    [at for at, _ in run] for kept, run in groupby(enumerate(group), lambda pair: bool(pair[1])) if kept
                ]
                own = self._arrow.Table.from_batches([batch.slice(run[0], len(run)) for run in runs])
                added = self._batch(list(filter(None, group)), schema)
                yield self._arrow.table([*own.columns, *added.columns], schema=whole)

    def _schema(self, lines: Iterator[str]) -> Any:
        kinds: dict[str, set[str]] = defaultdict(set)
        for line in filter(None, lines):
            for name, value in _values(line).items():
                kinds[name].add(_kind(value))
        arrow = self._arrow
        types = {
            ("bool",): arrow.bool_(),
            ("int",): arrow.int64(),
            ("long",): arrow.int64(),
            ("int", "long"): arrow.int64(),
            ("float",): arrow.float64(),
            ("float", "int"): arrow.float64(),
            ("texts",): arrow.list_(arrow.string()),
        }
        names = [*(name for name in kinds if name not in self._added), *self._added]
        return arrow.schema((name, types.get(tuple(sorted(kinds[name] - {"NoneType"})), "string")) for name in names)

    def _batch(self, lines: list[str], schema: Any) -> Any:
        records, columns = list(map(_values, lines)), []
        for field in schema:
            values = [record.get(field.name) for record in records]
            if convert := {"string": cell_of, "double": float}.get(str(field.type)):
                values = [None if value is None else convert(value) for value in values]
            columns.append(values)
        return self._arrow.record_batch(columns, schema=schema)


def _values(line: str) -> dict[str, Any]:
    return {name: float_if_exact(value) for name, value in from_json(line.encode(), keeps_digits=True).items()}


def _kind(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "texts"
    if isinstance(value, int) and abs(value) > 1 << 53:  # A float would lose its last digits.
        return "long" if abs(value) < 1 << 63 else "too large"
    return type(value).__name__


def _groups(lines: Iterator[str]) -> Iterator[list[str]]:
    group, characters = [], 0
    for line in lines:
        group.append(line)
        if (characters := characters + len(line)) > GROUP_CHARACTERS or len(group) == ROWS_PER_GROUP:
            yield group
            group, characters = [], 0
    if group:
        yield group
