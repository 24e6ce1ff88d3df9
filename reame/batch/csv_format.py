"""A table and a prompt in, and the same table with the answers beside it out."""

import argparse
import codecs
import json
import logging
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from reame.batch.formats import Row, check_schema
from reame.batch.prompt import Prompt
from reame.batch.request_file import CHAT
from reame.batch.table import DELIMITERS, Table, plain_name
from reame.errors import InvalidRequest
from reame.service.replies import Json

log = logging.getLogger(__name__)

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_LINE_BREAK = re.compile(r"\r\n?")
# With any of these, a schema's `properties` may not be all that an answer holds.
_OPENINGS = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref")


class CsvFormat:
    def __init__(self, args: argparse.Namespace, fields: Json, opening: list[Json]) -> None:
        self._prompt = Prompt(args.prompt)
        self._table = table = Table(args.input, args.encoding, self._prompt.columns, args.delimiter, args.header_line)
        self._opening = opening
        self._body = dict(fields)
        self._structured = "response_format" in fields
        self._properties: list[str] = []
        self._keeps_whole_answer = True
        if self._structured:
            self._use_schema(fields["response_format"]["json_schema"]["schema"])
        self._voting = "best_of" in fields
        self._added = self._new_columns()
        self._ending = "\n" if table.header.text.endswith("\n") and not table.header.text.endswith("\r\n") else "\r\n"
        self.facts: dict[str, Any] = {"--prompt": args.prompt, "the input's columns": table.header.cells}
        if title := table.title():
            log.info("the header is on line %d, and what is above it is copied", table.header.line)
        # The output is UTF-8, since an answer can hold any character. Excel knows that only by the mark.
        with args.input.open("rb") as file:
            marked = file.read(3) == codecs.BOM_UTF8 or codecs.lookup(args.encoding).name != "utf-8"
        self.heading = "\ufeff" * marked + title + self._line(table.header.text.rstrip("\r\n"), self._added)

    def _use_schema(self, schema: Json) -> None:
        check_schema(schema)
        if str(schema.get("$ref")).startswith(("#/$defs/", "#/definitions/")):
            _, section, name = schema["$ref"].split("/", 2)
            described = schema[section].get(name)
        else:
            described = schema
        self._properties = list(described.get("properties", {})) if isinstance(described, dict) else []
        undescribed = set(schema.get("required", [])) - set(self._properties)
        if self._properties and not undescribed and not any(map(schema.get, _OPENINGS)):
            # A field that the model made up would have no column.
            schema = {"type": "object", **schema, "additionalProperties": False}
            self._body["response_format"] = {"type": "json_schema", "json_schema": {"schema": schema}}
            self._keeps_whole_answer = False
            field = self._body.get("vote_on")
            if field and not {field, field.partition(".")[0]} & set(self._properties):
                raise InvalidRequest(f"--vote-on {field}: the schema's fields are {', '.join(self._properties)}.")

    def _new_columns(self) -> list[str]:
        taken = set(map(plain_name, self._table.header.cells))

        def free(wish: str) -> str:
            name = wish
            while plain_name(name) in taken:
                name = f"reame_{name}"
            taken.add(plain_name(name))
            if name != wish:
                log.info("there is a column %r already, so the new one is %r", wish, name)
            return name

        own = [*map(free, ["answer"] * self._keeps_whole_answer + ["consensus"] * self._voting + ["error"])]
        return [*map(free, self._properties), *own]

    def rows(self) -> Iterator[Row]:
        unasked = 0
        for record in self._table.records():
            asks = any(record.cells[place].strip() for place in self._table.places.values())
            unasked += bool(record.filled and not asks)
            cells = [_LINE_BREAK.sub("\n", cell) for cell in record.cells]
            yield Row(record.line, cells if asks else None, text=record.text)
        if unasked:
            log.warning("rows with nothing in the prompt's columns are copied without an answer: %d", unasked)

    def request(self, row: Row) -> tuple[str, Json]:
        question = self._prompt.fill({name: row.content[place] for name, place in self._table.places.items()})
        return CHAT, {**self._body, "messages": [*self._opening, {"role": "user", "content": question}]}

    def success(self, row: Row, reply: Json) -> str:
        [choice] = reply["choices"]
        answer = choice["message"]["content"].strip()
        record = msgspec.json.decode(answer, type=dict[str, msgspec.Raw]) if self._is_record(answer) else {}
        cells = [_value(bytes(record.get(name, b"null")).decode()) for name in self._properties]
        if self._keeps_whole_answer:
            cells.append(_value(answer) if self._structured else answer)
        if self._voting:
            # A bare count, since a spreadsheet reads 2/3 as a date.
            cells.append(str(reply["reame"].get("consensus", int(choice["finish_reason"] != "length"))))
        return json.dumps([*cells, ""])

    def _is_record(self, answer: str) -> bool:
        return bool(self._properties) and answer.startswith("{")

    def failure(self, row: Row, status: int, body: Json) -> str:
        return json.dumps([""] * (len(self._added) - 1) + [body["error"]["message"]])

    def render(self, row: Row, result: str | None) -> str:
        return self._line(row.text, json.loads(result) if result else [""] * len(self._added))

    def _line(self, text: str, cells: list[str]) -> str:
        delimiter = self._table.delimiter
        return delimiter.join([text, *(_quoted(_as_text(cell), delimiter) for cell in cells)]) + self._ending


def _value(source: str) -> str:
    """A JSON value as a cell. Numbers keep the digits that the model wrote."""
    return "" if source == "null" else json.loads(source) if source.startswith('"') else source


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell


def _quoted(cell: str, delimiter: str) -> str:
    """Any delimiter is quoted, or a spreadsheet that splits at several could find a formula after one."""
    return '"' + cell.replace('"', '""') + '"' if set(cell) & {*DELIMITERS, delimiter, *'"\r\n'} else cell
