"""One writer for each format of output. The file's name chooses it."""

from pathlib import Path

from reame.batch.readers import JSONL, OTHER_BINARY, PARQUET, WORKBOOKS
from reame.batch.readers.table import Table
from reame.batch.results import Results
from reame.batch.writers.csv_file import CsvWriter
from reame.batch.writers.json_lines import JsonlWriter
from reame.batch.writers.parquet import ParquetWriter
from reame.batch.writers.workbook import WorkbookWriter
from reame.errors import InvalidRequest

Writer = CsvWriter | JsonlWriter | ParquetWriter | WorkbookWriter


def format_named_by(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        return "xlsx"
    if suffix in (*WORKBOOKS, *OTHER_BINARY):
        raise InvalidRequest(f"Reame cannot write {suffix} files. Name the output .csv, .xlsx, .jsonl or .parquet.")
    return "parquet" if suffix in PARQUET else "jsonl" if suffix in JSONL[:2] else "csv"


def make_writer(kind: str, path: Path, table: Table, added: list[str], results: Results) -> Writer:
    if kind == "xlsx":
        return WorkbookWriter(path, table, added, results)
    if kind == "parquet":
        return ParquetWriter(path, table, added)
    return JsonlWriter(table, added) if kind == "jsonl" else CsvWriter(path, table, added)
