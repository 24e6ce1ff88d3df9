"""Which of a table's columns hold a schema's fields. A nested field's column is named like `buyer.city`."""

from collections.abc import Iterator
from typing import Any

from reame.errors import InvalidRequest
from reame.schema import json_schema
from reame.schema.cell_text import plain_name
from reame.schema.cells import CellReader
from reame.schema.field import Field, field_of
from reame.schema.json_schema import JsonSchema
from reame.tables.cells import added_column
from reame.tables.readers.table import Table

Name = tuple[str, ...]


class FieldColumns:
    def __init__(self, table: Table, schema: JsonSchema, taken: list[int]) -> None:
        self._table, self._schema, self._taken = table, schema, taken
        self._nested = [plain_name(column) for column in table.columns if "." in column]
        self._objects: dict[Name, tuple[JsonSchema, list[str]]] = {}  # The properties and required names of each.
        self.found = dict(
            self._search((), json_schema.properties(schema), json_schema.required(schema))
        )  # Each field and its place.

    def _search(self, outer: Name, parts: JsonSchema, required: list[str]) -> Iterator[tuple[Name, tuple[Field, int]]]:
        self._objects[outer] = parts, required
        for key, field in parts.items():
            name = (*outer, key)
            if (place := added_column(self._table.columns, ".".join(name), self._taken)) is not None:
                yield name, (field_of(field, self._schema, name), place)
            elif any(column.startswith(plain_name(".".join(name)) + ".") for column in self._nested):
                inner = next(
                    (part for part in json_schema.alternatives(field, self._schema) if "properties" in part), None
                )
                if inner:
                    yield from self._search(name, json_schema.properties(inner), json_schema.required(inner))

    def check_required(self) -> None:
        for outer, (_, required) in self._objects.items():
            for name in ((*outer, key) for key in required):
                if name not in self.found and name not in self._objects:
                    raise InvalidRequest(
                        f"{self._table.path} has no column {'.'.join(name)!r}, which is a required field of the schema."
                    )

    def answer(self, filled: dict[Name, Any], outer: Name = ()) -> dict[str, Any]:
        """Build the nested record from the values of a row's cells that are not empty."""
        (parts, required), answer = self._objects[outer], {}
        for key, field in parts.items():
            name = (*outer, key)
            if name in filled:
                answer[key] = filled[name]
            elif any(each[: len(name)] == name for each in filled):
                answer[key] = self.answer(filled, name)
            elif key in required:
                empty = CellReader().read(field_of(field, self._schema), "")
                answer[key] = self.answer(filled, name) if empty is not None and name in self._objects else empty
        return answer
