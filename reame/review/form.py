"""An answer's values as the texts in the page's fields, and back."""

import json
from typing import Any

import msgspec

from reame.documents import values as in_text
from reame.errors import InvalidRequest
from reame.learning.items.sums import list_adds_up
from reame.review import items
from reame.schema.cell_text import cell_of, to_json
from reame.schema.cells import CellReader
from reame.schema.field import Field
from reame.schema.spellings import CellConventions
from reame.schema.validate import Schema, Values


class Form:
    def __init__(self, schema: Schema, locale: str | None) -> None:
        self.schema = schema
        self.locale = locale
        self._reader = CellReader(locale, CellConventions(expects_points=not locale), takes_selections=True)

    def describe(self, field: Field) -> dict[str, Any]:
        return {
            "name": field.name,
            "kind": field.kind,
            "description": field.description,
            "choices": [*dict.fromkeys(map(cell_of, field.choices))],
            "nullable": field.nullable,
            "children": list(map(self.describe, field.children)),
        }

    def cell(self, name: str, values: Values) -> str:
        """A list of texts has an entry on each line. A list of objects is a JSON list of rows of texts."""
        field, value = self.schema.columns[name], values.get(name)
        if field.kind == "objects":
            return to_json(items.rows_of(field, value))
        if field.kind == "texts" and value and not any("\n" in each or each.startswith("[") for each in value):
            return "".join(f"{each}\n" for each in value)
        if field.kind == "texts" and not value:
            return ""
        if field.kind in ("list", "other") and isinstance(value, list | dict) and value:
            return json.dumps(value, ensure_ascii=False, indent=1)
        return cell_of(value)

    def value(self, name: str, cell: str, known: list[Values], text: str) -> Any:
        """A cell that still shows one of the `known` values is that value, whatever else it could be read as."""
        field = self.schema.columns[name]
        for values in known:
            if values.get(name) is not None and cell == self.cell(name, values):
                return values[name]
        if field.kind != "objects":
            return self._read(field, cell, text)
        try:
            rows = msgspec.json.decode(cell or "[]", type=list[list[str]])
        except msgspec.DecodeError:
            return self._read(field, cell, text)  # The objects themselves, as JSON.
        if any(len(row) != len(field.children) for row in rows):
            raise InvalidRequest("The job's fields have changed. Reload the page.")
        if not any(map(any, rows)) and known[0].get(name) is None:
            return self._reader.read(field, "")
        earlier = [item for values in known for item in values.get(name) or ()]
        return items.items_of(field, rows, earlier, lambda child, cell: self._read(child, cell, text))

    def _read(self, field: Field, cell: str, text: str) -> Any:
        try:
            return self._reader.read(field, cell, text)
        except InvalidRequest:
            # The rest of the text may tell whether a date that was selected in it has the day first.
            dates = in_text.dates(text, self.locale) if field.kind == "date" else []
            selected = {each.value for each in dates if text[each.start : each.end] in cell}
            if len(selected) == 1:
                return selected.pop()
            raise

    def sums(self, values: Values, text: str) -> dict[str, bool | None]:
        """For each list of objects, whether it adds up to an amount in the text."""
        lists = (field for field in self.schema.columns.values() if field.kind == "objects")
        return {field.name: list_adds_up(values.get(field.name), field, text, self.locale) for field in lists}

    def split_lines(self, name: str, text: str) -> list[list[str]]:
        field = self.schema.columns.get(name)
        return items.split_lines(field, text, self.locale) if field else []
