"""Which of a table's columns hold a schema's fields. A nested field's column is named like `buyer.city`."""

from collections.abc import Iterator
from typing import Any

from reame.batch.cells import added_column, plain_name
from reame.batch.readers.table import Table
from reame.errors import InvalidRequest
from reame.jobs import schema_fields as fields

Name = tuple[str, ...]


class FieldColumns:
    def __init__(self, table: Table, schema: fields.Schema, taken: list[int], dotted: bool) -> None:
        self._table, self._schema, self._taken = table, schema, taken
        self._dotted = [plain_name(column) for column in table.columns if dotted and "." in column]
        self._objects: dict[Name, tuple[fields.Schema, list[str]]] = {}  # The properties and required names of each.
        self.found = dict(self._search((), fields.properties(schema), fields.required(schema)))  # Schema and place.

    def _search(self, outer: Name, parts: fields.Schema, required: list[str]) -> Iterator[tuple[Name, tuple[Any, int]]]:
        self._objects[outer] = parts, required
        for key, field in parts.items():
            name = (*outer, key)
            if (place := added_column(self._table.columns, ".".join(name), self._taken)) is not None:
                yield name, (field, place)
            elif any(column.startswith(plain_name(".".join(name)) + ".") for column in self._dotted):
                inner = next((part for part in fields.alternatives(field, self._schema) if "properties" in part), None)
                if inner:
                    yield from self._search(name, fields.properties(inner), fields.required(inner))

    def check_required(self) -> None:
        for outer, (_, required) in self._objects.items():
            for name in ((*outer, key) for key in required):
                if name not in self.found and name not in self._objects:
                    raise InvalidRequest(
                        f"{self._table.path} has no column {'.'.join(name)!r}, which is a required field of the schema."
                    )

    def answer(self, filled: dict[Name, Any], outer: Name = ()) -> dict[str, Any]:
        """From the values of a row's cells that are not empty."""
        (parts, required), answer = self._objects[outer], {}
        for key, field in parts.items():
            name = (*outer, key)
            if name in filled:
                answer[key] = filled[name]
            elif any(each[: len(name)] == name for each in filled):
                answer[key] = self.answer(filled, name)
            elif key in required:
                empty = fields.FieldType(field, self._schema).value_of("")
                answer[key] = self.answer(filled, name) if empty is not None and name in self._objects else empty
        return answer
