"""A folder of Parquet parts, as Spark, Dask and Polars write a table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from reame.documents.folder import Skip, files_in
from reame.errors import InvalidRequest
from reame.tables.readers.table import optional_library

MAGIC = b"PAR1"


def parts_in(folder: Path, is_output: Skip) -> list[Path]:
    """A folder's Parquet parts, or none if it holds anything else but its writer's notes, such as _SUCCESS."""
    parts = []
    for name, path in files_in(folder, is_output):
        if not re.search(r"(^|/)_[^=/]*(/|$)", name):
            if not _is_parquet(path):
                return []
            parts.append(path)
    if parts and (folder / "_delta_log").exists():
        raise InvalidRequest(f"{folder} is a Delta table, whose files may hold deleted rows. Export it as Parquet.")
    return sorted(parts, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))


def _is_parquet(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.suffix.lower() == ".parquet" or file.read(len(MAGIC)) == MAGIC
    except OSError:
        return False


def join(folder: Path, parts: Sequence[Path], file: IO[bytes], batch_rows: int) -> None:
    """Write them as one file. A subfolder such as `year=2024` gives a column."""
    arrow, parquet, datasets = (optional_library(f"pyarrow{name}", folder) for name in ("", ".parquet", ".dataset"))
    schema = arrow.unify_schemas([parquet.read_schema(part) for part in parts], promote_options="permissive")
    names = list(map(str, parts))
    options = {"format": "parquet", "partition_base_dir": str(folder)}
    keys = dict.fromkeys(key for part in parts for key in re.findall(r"([^/=]+)=[^/]*/", str(part.relative_to(folder))))
    # As text, since a guess at their type would turn the code 007 into 7.
    schema = arrow.schema(
        [*schema, *((key, arrow.string()) for key in keys if key not in schema.names)], schema.metadata
    )
    partitioning = datasets.partitioning(arrow.schema(map(schema.field, keys)), flavor="hive")
    dataset = datasets.dataset(names, schema, partitioning=partitioning, **options)
    with parquet.ParquetWriter(file, schema) as writer:
        for batch in dataset.to_batches(
            batch_size=batch_rows, use_threads=False, fragment_readahead=1, batch_readahead=1
        ):
            writer.write_batch(batch)
