"""Read a table of examples. Each row's text goes through the same prompt as the job's own rows."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from reame.batch import checked
from reame.batch.cells import added_column, distinct_names, plain_name, segments_of, tick_in, unguarded
from reame.batch.example_table import open_examples
from reame.batch.example_values import Cell, Column
from reame.batch.field_columns import FieldColumns, Name
from reame.batch.label_cells import label_set
from reame.batch.readers.table import Layout, Record, Table, Wanted
from reame.cache.folder import CacheFolder
from reame.errors import InvalidRequest
from reame.jobs import schema_fields as fields
from reame.jobs.prompt import WHOLE_TEXT, Prompt
from reame.jobs.spec import EDITION, Example


def read_examples(
    path: Path,
    *,
    prompt: str = WHOLE_TEXT,
    label_column: str | None = None,
    labels: Iterable[str] = (),
    multi: bool = False,
    schema: fields.Schema | None = None,
    encoding: str = "utf-8",
    locale: str | None = None,
    cache: CacheFolder | None = None,
    edition: int = EDITION,
) -> list[Example]:
    """Without a schema, the answers are labels, spelt as in `labels`. The task's own check refuses a wrong answer."""
    template, labels = Prompt(prompt), list(labels)
    column = label_column or (None if schema else "label")
    answers: list[Wanted] = [{column: "--label-column"} if column else {}]
    if multi and labels and not (schema or label_column):
        answers.append(dict.fromkeys(labels, "--labels"))
    layout = Layout(encoding, edition=edition, cache=cache)
    table = open_examples(path, template.wanted, answers, layout)
    if schema:
        examples = _records(table, template, schema, column, locale, edition)
    elif column and column in table.places:
        examples = _labelled(table, template, table.places[column], labels, multi, edition)
    else:
        examples = list(_ticked(table, template, labels))
    if not examples:
        raise InvalidRequest(f"{path} has no examples.")
    return examples


def _texts(table: Table, prompt: Prompt, answer_places: Iterable[int]) -> Iterator[tuple[str, Record]]:
    for record in table.records():
        if record.error:
            raise InvalidRequest(f"{table.where(record.line)}: {record.error}")
        if segments := segments_of(prompt, record.cells, table.places):
            yield "".join(segments), record
        # A person may have checked the row of a file that could not be read.
        elif checked.NOTE not in table.columns and any(record.cells[place].strip() for place in answer_places):
            raise InvalidRequest(f"{table.where(record.line)}: this example has an answer but no text.")


def _ticked(table: Table, prompt: Prompt, labels: list[str]) -> Iterator[Example]:
    """A column for each label."""
    for text, record in _texts(table, prompt, [table.places[label] for label in labels]):
        cells, where = {label: record.cells[table.places[label]] for label in labels}, table.where(record.line)
        for label, cell in cells.items():
            if tick_in(cell) is None:
                raise InvalidRequest(f"{where}: the column {label!r} holds {cell!r}, and should hold 1 or 0.")
        yield Example(text, [label for label, cell in cells.items() if tick_in(cell)], where)


def _labelled(table: Table, prompt: Prompt, place: int, labels: list[str], multi: bool, edition: int) -> list[Example]:
    found = []
    for text, record in _texts(table, prompt, [place]):
        cell, where = unguarded(record.cells[place].strip()), table.where(record.line)
        if not (cell or multi):
            raise InvalidRequest(f"{where}: this example has no label. Give it one, or delete the row.")
        found.append(Example(text, label_set(cell, labels, edition) if multi else [cell], where))
        if multi and edition > 1 and "..." in found[-1].answer and "..." not in labels:
            raise InvalidRequest(f"{where}: this list was shortened with ... when it was printed. Save it whole.")
    # "Spam" and "spam" are one label, spelt as the job spells it, or else as most examples do.
    counts = Counter(label for example in found for label in example.answer)
    preferred = labels or [label for label, _ in counts.most_common()]
    spellings = {plain_name(label): label for label in reversed(preferred)}
    spelt = {label: label if label in labels else spellings.get(plain_name(label), label) for label in counts}
    answers = ([*dict.fromkeys(spelt[label] for label in example.answer)] for example in found)
    return [each._replace(answer=answer if multi else answer[0]) for each, answer in zip(found, answers, strict=True)]


def _records(
    table: Table, prompt: Prompt, schema: fields.Schema, column: str | None, locale: str | None, edition: int
) -> list[Example]:
    """A column for each field, or one column with the whole answer."""
    columns = FieldColumns(table, schema, [table.places[name] for name in prompt.columns], dotted=edition > 1)
    if column or not columns.found:
        place = table.places[column] if column else _answer_place(table, schema)
        return list(_whole_answers(table, prompt, schema, place))
    columns.check_required()
    rows = list(_texts(table, prompt, [place for _, place in columns.found.values()]))
    stored = [msgspec.json.decode(table.as_json(record)) for _, record in rows]
    keys = distinct_names(table.columns)
    filled: list[dict[Name, Any]] = [{} for _ in rows]
    for name, (field, place) in columns.found.items():
        cells = [
            Cell(unguarded(record.cells[place].strip()), typed.get(keys[place]), text, table.where(record.line))
            for (text, record), typed in zip(rows, stored, strict=True)
        ]
        reader, kind = Column(field, schema, cells, locale), fields.FieldType(field, schema)
        for row, cell in enumerate(cells):
            if cell.shown:
                filled[row][name] = reader.value(row) if edition > 1 else kind.value_of(cell.shown)
    return [
        Example(text, columns.answer(values), table.where(record.line))
        for (text, record), values in zip(rows, filled, strict=True)
    ]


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
