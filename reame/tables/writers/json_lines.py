"""Write JSONL: each record as it was, with the added columns as further keys."""

import msgspec

from reame.schema.cell_text import to_json
from reame.tables.readers.table import Record, Table
from reame.tables.writers.rows import OutputRow


class JsonlWriter:
    heading = ""

    def __init__(self, table: Table, added: list[str]) -> None:
        self._table = table
        self._added = added

    def copy(self, record: Record) -> str:
        """The input's row as JSON, or nothing for a spreadsheet's empty row."""
        return self._table.as_json(record) if record.filled or self._table.keeps_empty_rows else ""

    def render(self, row: OutputRow) -> str:
        if not row.copied:
            return ""
        values = msgspec.json.decode(row.added, type=list[msgspec.Raw]) if row.added else [None] * len(self._added)
        own, added = row.copied[1:-1].strip(), to_json(dict(zip(self._added, values, strict=True)))[1:-1]
        return "{" + ",".join(filter(None, [own, added])) + "}\n"
