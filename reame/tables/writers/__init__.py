"""One writer for each format of output. The file's name chooses it."""

import logging
from pathlib import Path

from reame.errors import InvalidRequest
from reame.tables.readers import JSONL, OTHER_BINARY, PARQUET, WORKBOOKS
from reame.tables.readers.table import Table
from reame.tables.writers.csv_file import CsvWriter
from reame.tables.writers.json_lines import JsonlWriter
from reame.tables.writers.parquet import ParquetWriter
from reame.tables.writers.rows import AddedColumn, Writer
from reame.tables.writers.workbook import WorkbookWriter

log = logging.getLogger(__name__)


def format_named_by(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return "xlsx"
    if suffix in (*WORKBOOKS, *OTHER_BINARY):
        raise InvalidRequest(f"Reame cannot write {suffix} files. Name the output .csv, .xlsx, .jsonl or .parquet.")
    if suffix in PARQUET:
        return "parquet"
    return "jsonl" if suffix in JSONL[:2] else "csv"


def make_writer(kind: str, path: Path, table: Table, columns: list[AddedColumn]) -> Writer:
    if kind == "xlsx":
        return WorkbookWriter(path, table, columns)
    _warn_of_hidden_cells(table, path)
    added = [column.name for column in columns]
    if kind == "parquet":
        return ParquetWriter(path, table, added)
    return JsonlWriter(table, added) if kind == "jsonl" else CsvWriter(path, table, columns)


def _warn_of_hidden_cells(table: Table, output: Path) -> None:
    hidden = [f"the column {table.columns[at]!r}" for at in table.hidden_columns]
    if table.hidden_row_count:
        hidden.append(f"{table.hidden_row_count:,} of its rows")
    if hidden:
        what = ", ".join(hidden)
        log.warning("%s shows what %s hides: %s. Only an .xlsx output can hide them.", output, table.path, what)
