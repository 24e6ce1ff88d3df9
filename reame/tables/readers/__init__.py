"""One reader for each format of table. The file's name chooses it."""

import logging
import re
from collections.abc import Callable
from pathlib import Path

from reame.documents.folder import files_in
from reame.documents.lines import warn_if_utf8
from reame.documents.read import is_document
from reame.errors import InvalidRequest
from reame.tables.readers.csv_file import CsvTable
from reame.tables.readers.folder import FolderTable
from reame.tables.readers.json_lines import JsonlTable
from reame.tables.readers.parquet import ParquetTable
from reame.tables.readers.parquet_parts import parts_in
from reame.tables.readers.table import Layout, Table, Wanted
from reame.tables.readers.workbook import WorkbookTable

log = logging.getLogger(__name__)

JSONL = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq", ".parq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TEXT_TABLE = re.compile(r"\.(csv|tsv|part|jsonl|ndjson)$|(^|/)part-\d+", re.IGNORECASE)
OTHER_BINARY = (
    *(".numbers", ".feather", ".arrow", ".ipc", ".orc", ".avro", ".pkl", ".pickle", ".h5", ".hdf5", ".npy", ".npz"),
    *(".sav", ".dta", ".rds", ".sqlite", ".sqlite3", ".db", ".duckdb", ".pdf", ".doc", ".docx", ".odt"),
    *(".zip", ".gz", ".bz2", ".xz", ".zst", ".7z", ".tar", ".tgz"),
)


def open_table(
    path: Path, wanted: Wanted, layout: Layout, is_output: Callable[[Path], bool] = lambda path: False
) -> Table:
    """Any name that is not known is read as CSV. `is_output` tells a job's own files from a folder's documents."""
    suffix = path.suffix.lower()
    if path.is_dir():
        refuse_layout(layout, path)
        if parts := parts_in(path, is_output):
            log.info("%s is read as one table, in %d Parquet files", path, len(parts))
            return ParquetTable(path, wanted, layout, parts)
        if table := next(
            (name for name, _ in files_in(path, is_output, None, layout.follow_links) if _TEXT_TABLE.search(name)), None
        ):
            advice = "To answer their rows, give one such file as the input, or save the table as Parquet"
            log.warning("each file in %s is one text, and so are tables such as %s. %s", path, table, advice)
        return FolderTable(path, wanted, layout, is_output)
    if not path.is_file():
        raise InvalidRequest(f"There is no file {path}. A table must be a file, since it is read more than once.")
    if is_document(path):
        refuse_layout(layout, path)
        return FolderTable(path, wanted, layout, is_output)
    if suffix in OTHER_BINARY:
        raise InvalidRequest(f"Reame cannot read {suffix} files. Save {path} as CSV, JSONL, .xlsx or Parquet.")
    if suffix in WORKBOOKS:
        refuse_layout(layout, path, allowed=("--header-line", "--sheet"))
        return WorkbookTable(path, wanted, layout)
    if suffix not in PARQUET:
        warn_if_utf8(path, layout.encoding)
    if suffix in (*JSONL, *PARQUET):
        refuse_layout(layout, path)
        return (JsonlTable if suffix in JSONL else ParquetTable)(path, wanted, layout)
    refuse_layout(layout, path, allowed=("--delimiter", "--header-line"))
    return CsvTable(path, wanted, layout)


def refuse_layout(layout: Layout, source: object, allowed: tuple[str, ...] = ()) -> None:
    given = {"--delimiter": layout.delimiter, "--header-line": layout.header_line, "--sheet": layout.sheet}
    for option, value in given.items():
        if value is not None and option not in allowed:
            raise InvalidRequest(f"{option} does not apply to {source}.")
