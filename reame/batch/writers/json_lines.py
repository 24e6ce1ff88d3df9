"""Write JSONL: each record as it was, with the added columns as further keys."""

import msgspec

from reame.batch.cells import to_json
from reame.batch.readers.table import Record, Table


class JsonlWriter:
    heading = ""

    def __init__(self, table: Table, added: list[str]) -> None:
        self._table = table
        self._added = added

    def copy(self, record: Record) -> str:
        """Nothing for a spreadsheet's empty row."""
        return self._table.as_json(record) if record.filled or self._table.keeps_empty_rows else ""

    def render(self, copied: str, result: str | None) -> str:
        if not copied:
            return ""
        values = msgspec.json.decode(result, type=list[msgspec.Raw]) if result else [None] * len(self._added)
        own, added = copied[1:-1].strip(), to_json(dict(zip(self._added, values, strict=True)))
        return "{" + own + "," * bool(own) + added[1:] + "\n"
