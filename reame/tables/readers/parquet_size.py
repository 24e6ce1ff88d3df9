"""Measure what Parquet files unpack to, before any of their rows is used."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reame.tables import limits
from reame.tables.readers.table import optional_library

MOST_ROWS_PER_BATCH = 1024
BATCH_BYTES = 32 * limits.MB
READ_BUFFER_BYTES = 1 << 20


def open_parquet(path: Path, source: Any) -> Any:
    """`source` is a path or an open file, and `path` is the input that it belongs to."""
    return optional_library("pyarrow.parquet", path).ParquetFile(
        source, buffer_size=READ_BUFFER_BYTES, pre_buffer=False
    )


def rows_per_batch(path: Path, files: Sequence[Path]) -> int:
    """How many of the widest rows fit in a batch. Refuses files that unpack to more than the limit.

    A file's own figures are not enough, since a value that it stores once may fill any number of rows.
    """
    packed = sum(file.stat().st_size for file in files)
    stated = unpacked = 0
    widest = 1
    for name in files:
        with open_parquet(path, name) as file:
            groups = _group_sizes(file.metadata)
            stated += sum(groups)
            limits.check_unpacked(path, packed, stated)
            # No row is larger than its group, so a batch of this many rows is within the limit.
            safe_rows = limits.most_unpacked(packed) // max([1, *groups])
            for batch in file.iter_batches(min(safe_rows, MOST_ROWS_PER_BATCH), use_threads=False):
                size = sum(map(_size, batch.columns))
                unpacked += max(size, 8 * len(batch))
                limits.check_unpacked(path, packed, unpacked)
                widest = max(widest, size // max(1, len(batch)))
    return max(1, min(BATCH_BYTES // widest, MOST_ROWS_PER_BATCH))


def _group_sizes(metadata: Any) -> list[int]:
    """The bytes of each group of rows once it is decompressed. A repeated value counts once."""
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    return [sum(group.column(at).total_uncompressed_size for at in range(group.num_columns)) for group in groups]


def _size(column: Any) -> int:
    is_categorical = hasattr(column, "dictionary_decode")
    return int((column.dictionary_decode() if is_categorical else column).nbytes)
