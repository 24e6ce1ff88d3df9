"""Read a Parquet file, or a folder of its parts, a few rows at a time."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from reame.errors import InvalidRequest
from reame.schema.cell_text import cell_of, to_json
from reame.tables.cells import distinct_names
from reame.tables.readers.parquet_parts import join
from reame.tables.readers.table import Layout, Record, Table, Wanted, locate, optional_library

ROWS_PER_BATCH = 1024
READ_BUFFER_BYTES = 1 << 20


class ParquetTable(Table):
    unit = "row"

    def __init__(self, path: Path, wanted: Wanted, layout: Layout, parts: Sequence[Path] = ()) -> None:
        self.path = path
        self._arrow = optional_library("pyarrow", path)
        # A Parquet output takes its columns from here when the job ends, and the input may have changed by then.
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        try:
            if parts:
                join(path, parts, copy)
            else:
                with path.open("rb") as file:
                    shutil.copyfileobj(file, copy)
            copy.flush()
            parquet = optional_library("pyarrow.parquet", path)
            self._file = parquet.ParquetFile(copy, buffer_size=READ_BUFFER_BYTES, pre_buffer=False)
        except (self._arrow.ArrowException, OSError) as error:
            raise self._unreadable(error) from error
        self.schema = self._file.schema_arrow
        self.columns = self.schema.names
        self.places = locate(wanted, self.columns, path)

    def batches(self) -> Iterator[Any]:
        try:
            yield from self._file.iter_batches(ROWS_PER_BATCH, use_threads=False)
        except (self._arrow.ArrowException, OSError) as error:
            raise self._unreadable(error) from error

    def records(self) -> Iterator[Record]:
        keys = distinct_names(self.columns)
        rows = (row for batch in self.batches() for row in zip(*map(self._values, batch.columns), strict=True))
        for line, values in enumerate(rows, 1):
            yield Record(line, list(map(cell_of, values)), to_json(dict(zip(keys, values, strict=True))))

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
        """With microseconds for nanoseconds, which Python's times and durations cannot hold."""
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
