"""How much one table may cost."""

from pathlib import Path

from reame.errors import InvalidRequest

MB = 1_000_000

CSV_CELL_CHARACTERS = 16 << 20
# Real workbooks and Parquet files unpack to 3 to 30 times their size.
UNPACKING_FACTOR = 100
ALWAYS_UNPACKED_BYTES = 100 * MB
# A workbook is held in memory.
WORKBOOK_BYTES = 1000 * MB
BYTES_PER_CELL = 40  # About what one takes in an .xlsx file. It counts for a cell that is stored as a repeat too.
SHEET_CELLS = 20_000_000  # From A1 to the last row and column in use.
EMPTY_ROWS = 50_000
NEARLY_EMPTY_CELLS = 5_000_000  # Of a sheet that uses less than one cell in 100.


class OverLimit(InvalidRequest):
    pass


def most_unpacked(packed: int) -> int:
    return max(ALWAYS_UNPACKED_BYTES, UNPACKING_FACTOR * packed)


def check_unpacked(path: Path, packed: int, unpacked: int) -> None:
    """`unpacked` may be only what is known so far."""
    if unpacked > most_unpacked(packed):
        raise OverLimit(
            f"{path} has {packed:,} bytes, and unpacks to {unpacked // MB:,} MB or more. The limit is "
            f"{ALWAYS_UNPACKED_BYTES // MB} MB, or {UNPACKING_FACTOR} times the file's size if that is more. "
            "Save it as CSV."
        )


def check_workbook(path: Path, unpacked: int) -> None:
    check_unpacked(path, path.stat().st_size, unpacked)
    if unpacked > WORKBOOK_BYTES:
        raise OverLimit(
            f"{path} unpacks to {unpacked // MB:,} MB or more, and the limit for a workbook is "
            f"{WORKBOOK_BYTES // MB:,} MB. Save it as CSV."
        )
