"""Read a Parquet file, a few rows at a time."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from reame.batch.cells import cell_of, distinct_names, to_json
from reame.batch.readers.table import Layout, Record, Table, Wanted, locate, optional_library
from reame.errors import InvalidRequest

ROWS_PER_BATCH = 1024
READ_BUFFER_BYTES = 1 << 20


class ParquetTable(Table):
    unit = "row"

    def __init__(self, path: Path, wanted: Wanted, layout: Layout) -> None:
        self.path = path
        self._arrow = optional_library("pyarrow", path)
        # A Parquet output takes its columns from here when the job ends, and the input may have changed by then.
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        try:
            with path.open("rb") as file:
                shutil.copyfileobj(file, copy)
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
            # Python's datetime has no nanoseconds, and older writers store text as bytes.
            if arrow.types.is_timestamp(kind) and kind.unit == "ns":
                column = column.cast(arrow.timestamp("us", kind.tz), safe=False)
            elif arrow.types.is_binary(kind) or arrow.types.is_large_binary(kind):
                return [value and value.decode(errors="replace") for value in column.to_pylist()]
            return list(column.to_pylist())
        except (arrow.ArrowException, ValueError, OverflowError) as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: Exception) -> InvalidRequest:
        return InvalidRequest(f"Could not read {self.path} as Parquet: {error}")
