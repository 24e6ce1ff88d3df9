"""Read a table of examples. Each row's text goes through the same prompt as the job's own rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from reame.cache.folder import CacheFolder
from reame.errors import InvalidRequest
from reame.jobs.files.example_table import WithDocuments, open_examples
from reame.jobs.files.field_columns import FieldColumns, Name
from reame.jobs.prompt import WHOLE_TEXT, Prompt
from reame.jobs.spec import Example
from reame.schema import json_schema
from reame.schema.cell_text import plain_name, tick_in
from reame.schema.cells import AmbiguousCell, CellReader
from reame.schema.field import Field, field_of
from reame.schema.json_schema import JsonSchema
from reame.schema.label_cells import label_set
from reame.schema.spellings import CellConventions
from reame.schema.validate import Schema
from reame.tables.cells import added_column, distinct_names, unguarded
from reame.tables.readers.table import Layout, Record, Table, Wanted

_Row = tuple[str, Record]  # An example's text, and the row that it is from.
_EMPTY = object()
CHECKED_NOTE = "reame_checked"  # The key that marks a line of a file of checked rows.


def read_examples(
    path: Path,
    *,
    prompt: str = WHOLE_TEXT,
    label_column: str | None = None,
    labels: Iterable[str] = (),
    multi: bool = False,
    schema: JsonSchema | None = None,
    encoding: str = "utf-8",
    locale: str | None = None,
    cache: CacheFolder | None = None,
    on_read: Callable[[Path], object] = bool,
) -> list[Example]:
    """Read a file of examples. Without a schema, the answers are labels, spelt as in `labels`.

    A wrong answer is not refused here, but by the task's own check.
    """
    template, labels = Prompt(prompt), list(labels)
    column = label_column or (None if schema else "label")
    answers: list[Wanted] = [{column: "--label-column"} if column else {}]
    if multi and labels and not (schema or label_column):
        answers.append(dict.fromkeys(labels, "--labels"))
    layout = Layout(encoding, cache=cache)
    table = open_examples(path, template.wanted, answers, layout)
    if schema:
        examples = _records(table, template, schema, column, locale)
    elif column and column in table.places:
        examples = _labelled(table, template, table.places[column], labels, multi)
    else:
        examples = list(_ticked(table, template, labels))
    if not examples:
        raise InvalidRequest(f"{path} has no examples.")
    if isinstance(table, WithDocuments):
        for document in table.documents:
            on_read(document)
    return examples


def _texts(table: Table, prompt: Prompt, answer_places: Iterable[int]) -> Iterator[_Row]:
    for record in table.records():
        if record.error:
            raise InvalidRequest(f"{table.where(record.line)}: {record.error}")
        if segments := prompt.of_cells(record.cells, table.places):
            yield "".join(segments), record
        # A person may have checked the row of a file that could not be read.
        elif CHECKED_NOTE not in table.columns and any(record.cells[place].strip() for place in answer_places):
            raise InvalidRequest(f"{table.where(record.line)}: this example has an answer but no text.")


def _ticked(table: Table, prompt: Prompt, labels: list[str]) -> Iterator[Example]:
    """Read examples from a table that has a column of 1 and 0 for each label."""
    for text, record in _texts(table, prompt, [table.places[label] for label in labels]):
        cells, where = {label: record.cells[table.places[label]] for label in labels}, table.where(record.line)
        for label, cell in cells.items():
            if tick_in(cell) is None:
                raise InvalidRequest(f"{where}: the column {label!r} holds {cell!r}, and should hold 1 or 0.")
        yield _example(table, (text, record), [label for label, cell in cells.items() if tick_in(cell)])


def _labelled(table: Table, prompt: Prompt, place: int, labels: list[str], multi: bool) -> list[Example]:
    found = []
    for text, record in _texts(table, prompt, [place]):
        cell, where = unguarded(record.cells[place].strip()), table.where(record.line)
        if not (cell or multi):
            raise InvalidRequest(f"{where}: this example has no label. Give it one, or delete the row.")
        found.append(_example(table, (text, record), label_set(cell, labels) if multi else [cell]))
        if multi and "..." in found[-1].answer and "..." not in labels:
            raise InvalidRequest(f"{where}: this list was shortened with ... when it was printed. Save it whole.")
    # "Spam" and "spam" are one label, spelt as the job spells it, or else as most examples do.
    counts = Counter(label for example in found for label in example.answer)
    preferred = labels or [label for label, _ in counts.most_common()]
    spellings = {plain_name(label): label for label in reversed(preferred)}
    spelt = {label: label if label in labels else spellings.get(plain_name(label), label) for label in counts}
    answers = ([*dict.fromkeys(spelt[label] for label in example.answer)] for example in found)
    return [each._replace(answer=answer if multi else answer[0]) for each, answer in zip(found, answers, strict=True)]


def _records(table: Table, prompt: Prompt, schema: JsonSchema, column: str | None, locale: str | None) -> list[Example]:
    """Read examples from a table with a column for each field, or one column with the whole answer."""
    columns = FieldColumns(table, schema, [table.places[name] for name in prompt.columns])
    if column or not columns.found:
        place = table.places[column] if column else _answer_place(table, schema)
        return _whole_answers(table, prompt, Schema(schema), place, locale)
    columns.check_required()
    rows = list(_texts(table, prompt, [place for _, place in columns.found.values()]))
    filled: list[dict[Name, Any]] = [{} for _ in rows]
    for name, (field, place) in columns.found.items():
        for values, value in zip(filled, _column_values(table, rows, field, place, locale), strict=True):
            if value is not _EMPTY:
                values[name] = value
    return [_example(table, row, columns.answer(values)) for row, values in zip(rows, filled, strict=True)]


def _column_values(table: Table, rows: list[_Row], field: Field, place: int, locale: str | None) -> Iterator[Any]:
    """Read a field's column. A text is taken as its sheet shows it, and a date or a number as it is stored."""
    is_stored = field.kind in ("date", "number") or field.has_time
    cells = [unguarded((table.exact_cells(row) if is_stored else row.cells)[place].strip()) for _, row in rows]
    conventions = CellConventions()
    for cell in cells if is_stored else ():
        conventions.note(cell)
    reader, key = CellReader(locale, conventions), distinct_names(table.columns)[place]
    for (text, record), cell in zip(rows, cells, strict=True):
        # A number that the file stores as one has a decimal point, whatever the locale.
        stored = msgspec.json.decode(table.as_json(record)).get(key) if field.kind == "number" else None
        try:
            if isinstance(stored, int | float) and not isinstance(stored, bool):
                yield int(stored) if stored == int(stored) else stored
            else:
                yield reader.read(field, cell, text) if cell else _EMPTY
        except AmbiguousCell as error:
            raise InvalidRequest(f"{table.where(record.line)}: {error} Or give --locale, such as en_US.") from error
        except InvalidRequest as error:
            raise InvalidRequest(f"{table.where(record.line)}: {error}") from error


def _example(table: Table, row: _Row, answer: Any) -> Example:
    text, record = row
    digest = table.digests.get(record.line, "") if isinstance(table, WithDocuments) else ""
    return Example(text, answer, table.where(record.line), digest)


def _answer_place(table: Table, schema: JsonSchema) -> int:
    for name in "answer", "label":
        if (place := added_column(table.columns, name)) is not None:
            return place
    listed = ", ".join(json_schema.properties(schema))
    each_field = f"a column for each of the schema's fields ({listed}), or " if listed else ""
    raise InvalidRequest(f"{table.path} needs {each_field}a column of whole answers, named by --label-column.")


def _whole_answers(table: Table, prompt: Prompt, schema: Schema, place: int, locale: str | None) -> list[Example]:
    """Read examples from a column of whole answers. A record of one field may be given as its value alone."""
    rows = list(_texts(table, prompt, [place]))
    [field, *others] = schema.columns.values()
    is_json = any(unguarded(record.cells[place].strip()).startswith("{") for _, record in rows)
    is_bare = schema.is_record and not (others or is_json)
    if not is_bare:
        field = field_of(schema.json, schema.json)
    values = (
        CellReader().read(field, "") if each is _EMPTY else each
        for each in _column_values(table, rows, field, place, locale)
    )
    return [
        _example(table, row, {field.name: value} if is_bare else value) for row, value in zip(rows, values, strict=True)
    ]
