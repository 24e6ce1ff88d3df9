"""Read a table of examples. Each row's text goes through the same prompt as the job's own rows."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from reame.batch.cells import added_column, cell_of, plain_name, segments_of, unguarded
from reame.batch.readers import open_table
from reame.batch.readers.table import Layout, Record, Table
from reame.errors import InvalidRequest
from reame.jobs import schema_fields as fields
from reame.jobs.prompt import WHOLE_TEXT, Prompt
from reame.jobs.spec import Example


def read_examples(
    path: Path,
    *,
    prompt: str = WHOLE_TEXT,
    label_column: str | None = None,
    labels: Iterable[str] = (),
    multi: bool = False,
    schema: fields.Schema | None = None,
    encoding: str = "utf-8",
) -> list[Example]:
    """Without a schema, the answers are labels, spelt as in `labels`. The task's own check refuses a wrong answer."""
    template = Prompt(prompt)
    column = label_column or (None if schema else "label")
    wanted = template.wanted | ({column: "--label-column"} if column else {})
    table = open_table(path, wanted, Layout(encoding))
    if schema:
        examples = list(_records(table, template, schema, column))
    else:
        examples = _labelled(table, template, table.places[column or ""], list(labels), multi)
    if not examples:
        raise InvalidRequest(f"{path} has no examples.")
    return examples


def label_set(cell: str, known: Iterable[str] = ()) -> list[str]:
    """The labels in a cell: a JSON list, or names parted by commas, semicolons or bars."""
    if cell.startswith("["):
        with suppress(msgspec.DecodeError, RecursionError):
            return [cell_of(value).strip() for value in msgspec.json.decode(cell, type=list[Any])]
    if any(plain_name(cell) == plain_name(label) for label in known):
        return [cell]
    # Python prints a list as ['a', 'b'], and pandas saves that.
    parts = re.split(r"[,;|\n]", cell[1:-1] if cell.startswith("[") and cell.endswith("]") else cell)
    return [label for part in parts if (label := part.strip(" '\""))]


def _texts(table: Table, prompt: Prompt, answer_places: Iterable[int]) -> Iterator[tuple[str, Record]]:
    for record in table.records():
        if segments := segments_of(prompt, record.cells, table.places):
            yield "".join(segments), record
        elif any(record.cells[place].strip() for place in answer_places):
            raise InvalidRequest(f"{table.where(record.line)}: this example has an answer but no text.")


def _labelled(table: Table, prompt: Prompt, place: int, labels: list[str], multi: bool) -> list[Example]:
    found = []
    for text, record in _texts(table, prompt, [place]):
        cell, where = unguarded(record.cells[place].strip()), table.where(record.line)
        if not (cell or multi):
            raise InvalidRequest(f"{where}: this example has no label. Give it one, or delete the row.")
        found.append(Example(text, label_set(cell, labels) if multi else [cell], where))
    # "Spam" and "spam" are one label, spelt as the job spells it, or else as most examples do.
    counts = Counter(label for example in found for label in example.answer)
    preferred = labels or [label for label, _ in counts.most_common()]
    spellings = {plain_name(label): label for label in reversed(preferred)}
    spelt = {label: label if label in labels else spellings.get(plain_name(label), label) for label in counts}
    answers = ([*dict.fromkeys(spelt[label] for label in example.answer)] for example in found)
    return [each._replace(answer=answer if multi else answer[0]) for each, answer in zip(found, answers, strict=True)]


def _records(table: Table, prompt: Prompt, schema: fields.Schema, column: str | None) -> Iterator[Example]:
    """A column for each field, or one column with the whole answer."""
    taken = [table.places[name] for name in prompt.columns]
    types = {name: fields.FieldType(field, schema) for name, field in fields.properties(schema).items()}
    places = {name: at for name in types if (at := added_column(table.columns, name, taken)) is not None}
    if column or not places:
        yield from _whole_answers(
            table, prompt, schema, table.places[column] if column else _answer_place(table, schema)
        )
        return
    needed = fields.required(schema)
    if absent := [name for name in needed if name not in places]:
        raise InvalidRequest(f"{table.path} has no column {absent[0]!r}, which is a required field of the schema.")
    for text, record in _texts(table, prompt, places.values()):
        cells = {name: unguarded(record.cells[at].strip()) for name, at in places.items()}
        answer = {name: types[name].value_of(cell) for name, cell in cells.items() if cell or name in needed}
        yield Example(text, answer, table.where(record.line))


def _answer_place(table: Table, schema: fields.Schema) -> int:
    for name in "answer", "label":
        if (place := added_column(table.columns, name)) is not None:
            return place
    listed = ", ".join(fields.properties(schema))
    each_field = f"a column for each of the schema's fields ({listed}), or " if listed else ""
    raise InvalidRequest(f"{table.path} needs {each_field}a column of whole answers, named by --label-column.")


def _whole_answers(table: Table, prompt: Prompt, schema: fields.Schema, place: int) -> Iterator[Example]:
    whole, described = fields.FieldType(schema, schema), fields.properties(schema)
    for text, record in _texts(table, prompt, [place]):
        cell = unguarded(record.cells[place].strip())
        if len(described) == 1 and not cell.startswith("{"):
            answer = {name: fields.FieldType(field, schema).value_of(cell) for name, field in described.items()}
        else:
            answer = whole.value_of(cell)
        yield Example(text, answer, table.where(record.line))
