"""Read a Parquet file, or a folder of its parts, a few rows at a time."""

import base64
import math
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from reame.errors import InvalidRequest
from reame.schema.cell_text import cell_of, to_json
from reame.tables.cells import distinct_names, for_json
from reame.tables.readers.parquet_parts import join
from reame.tables.readers.parquet_size import open_parquet, rows_per_batch
from reame.tables.readers.table import Layout, Record, Table, Wanted, locate, optional_library
from reame.tables.sheet_cells import SheetRow, sheet_cell


class ParquetTable(Table):
    unit = "row"

    def __init__(self, path: Path, wanted: Wanted, layout: Layout, parts: Sequence[Path] = ()) -> None:
        self.path = path
        self._arrow = optional_library("pyarrow", path)
        # A Parquet output takes its columns from here when the job ends, and the input may have changed by then.
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        try:
            self._batch_rows = rows_per_batch(path, parts or [path])
            if parts:
                join(path, parts, copy, self._batch_rows)
            else:
                with path.open("rb") as file:
                    shutil.copyfileobj(file, copy)
            copy.flush()
            self._file = open_parquet(path, copy)
        except (self._arrow.ArrowException, OSError) as error:
            raise self._unreadable(error) from error
        self.schema = self._file.schema_arrow
        self.columns = self.schema.names
        self.places = locate(wanted, self.columns, path)

    def batches(self) -> Iterator[Any]:
        try:
            yield from self._file.iter_batches(self._batch_rows, use_threads=False)
        except (self._arrow.ArrowException, OSError) as error:
            raise self._unreadable(error) from error

    def records(self) -> Iterator[Record]:
        keys, line = distinct_names(self.columns), 0
        for batch in self.batches():
            plain = list(map(self._values, batch.columns))
            exact = map(self._exact_values, batch.columns, plain)
            for values, copies in zip(zip(*plain, strict=True), zip(*exact, strict=True), strict=True):
                line += 1
                text = to_json(dict(zip(keys, map(for_json, copies), strict=True)))
                yield Record(line, list(map(cell_of, values)), text, values=copies)

    def full_cells(self, record: Record) -> list[str]:
        return [cell_of(for_json(value)) for value in record.values]

    def sheet_row(self, record: Record) -> SheetRow:
        return SheetRow(list(map(sheet_cell, record.values)))

    def _exact_values(self, column: Any, values: list[Any]) -> list[Any]:
        """The column's `values` for copying, with what they lack put back, such as bytes and nanoseconds."""
        arrow, kind = self._arrow, column.type
        if kind in (arrow.binary(), arrow.large_binary(), arrow.binary_view()):
            return [data and _text_or_base64(data) for data in column.to_pylist()]
        if arrow.types.is_floating(kind):
            if kind == arrow.float32():  # Or 0.1 would be copied as 0.10000000149011612.
                values = [text and float(text) for text in column.cast(arrow.string()).to_pylist()]
            return [str(value) if value and math.isinf(value) else value for value in values]
        if getattr(kind, "unit", None) == "ns":
            counts = column.cast(arrow.int64()).to_pylist()
            if any(count and count % 1000 for count in counts):
                return [_with_nanoseconds(value, count) for value, count in zip(values, counts, strict=True)]
        return values

    def _values(self, column: Any) -> list[Any]:
        arrow, kind = self._arrow, column.type
        try:
            # Older writers store text as bytes.
            if kind in (arrow.binary(), arrow.large_binary(), arrow.binary_view()):
                return [value and value.decode(errors="replace") for value in column.to_pylist()]
            if (coarser := self._coarser(kind)) != kind:
                column = column.cast(coarser, safe=False)
            return list(column.to_pylist())
        except (arrow.ArrowException, ValueError, OverflowError) as error:
            raise self._unreadable(error) from error

    def _coarser(self, kind: Any) -> Any:
        """The type with microseconds for nanoseconds, which Python's times and durations cannot hold."""
        arrow, types = self._arrow, self._arrow.types
        if "[ns" not in str(kind):
            return kind
        if types.is_timestamp(kind):
            return arrow.timestamp("us", kind.tz)
        if types.is_struct(kind):
            return arrow.struct([field.with_type(self._coarser(field.type)) for field in kind])
        if types.is_map(kind):
            return arrow.map_(self._coarser(kind.key_type), self._coarser(kind.item_type))
        if hasattr(kind, "value_type"):
            inner = self._coarser(kind.value_type)
            return inner if types.is_dictionary(kind) else arrow.large_list(inner)
        return arrow.duration("us") if types.is_duration(kind) else arrow.time64("us")

    def _unreadable(self, error: Exception) -> InvalidRequest:
        return InvalidRequest(f"Could not read {self.path} as Parquet: {error}")


def _text_or_base64(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return base64.b64encode(data).decode()


def _with_nanoseconds(value: Any, nanoseconds: int | None) -> Any:
    """`value` is a time or a duration, cut to microseconds."""
    if not nanoseconds or not nanoseconds % 1000:
        return value
    if isinstance(value, timedelta):
        return f"{Decimal(nanoseconds).scaleb(-9):f} s"
    if nanoseconds < 0:  # It was cut towards 1970.
        value -= timedelta(microseconds=1)
    return re.sub(r"\.\d{6}", rf"\g<0>{nanoseconds % 1000:03}", value.isoformat(timespec="microseconds"))
