"""One writer for each format of output. The file's name chooses it."""

from pathlib import Path

from reame.errors import InvalidRequest
from reame.tables.readers import JSONL, OTHER_BINARY, PARQUET, WORKBOOKS
from reame.tables.readers.table import Table
from reame.tables.writers.csv_file import CsvWriter
from reame.tables.writers.json_lines import JsonlWriter
from reame.tables.writers.parquet import ParquetWriter
from reame.tables.writers.rows import AddedColumn, Writer
from reame.tables.writers.workbook import WorkbookWriter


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
    added = [column.name for column in columns]
    if kind == "parquet":
        return ParquetWriter(path, table, added)
    return JsonlWriter(table, added) if kind == "jsonl" else CsvWriter(path, table, added)
