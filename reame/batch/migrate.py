"""Read the journals of versions 1 to 3, and bring them up to today's. Nothing else knows how they were laid out.

Version 1 knew CSV tables and files of requests. Version 2 added other tables and folders. Version 3 added the job's
description, each row's input and the checked rows. In all three, a table's result was a list with a value for each
added column, and a file was known by its path and its text.
"""

import json
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from reame.batch import results, resume
from reame.batch.columns import Column, wanted_columns
from reame.batch.description import Description
from reame.batch.folder_source import FolderSource
from reame.batch.journal import TABLES, VERSION, Journal, KnownFile, checksum, damaged
from reame.batch.source import Source
from reame.batch.table_source import TableSource, content_of, examples_digest
from reame.batch.worklist import DIGEST_BYTES, Worklist, key_of
from reame.cache import keys
from reame.documents.lines import read_lines
from reame.documents.read import is_document, read
from reame.errors import InvalidRequest
from reame.jobs.answers import Answer
from reame.jobs.label_checks import learns
from reame.jobs.spec import Example, JobSpec, plain_text, schema_of
from reame.private_files import file_digest
from reame.schema.cell_text import cell_of, plain_name, to_json
from reame.schema.validate import Schema
from reame.tables.readers.csv_file import CsvTable
from reame.tables.readers.parquet import ParquetTable
from reame.tables.readers.table import Record, Table, optional_library
from reame.tables.readers.workbook import WorkbookTable

log = logging.getLogger(__name__)

# A setting of version 3. Edition 1, the only one before that, read some tables otherwise, so their rows had other keys.
# An upgraded journal keeps it until a run has stored its own settings.
_EDITION = "the edition"


def output_format(journal: Journal) -> str | None:
    """Version 1 named none, and wrote CSV under any name."""
    return journal.settings().get(resume.OUTPUT_FORMAT, "csv") if journal.settings() else None


def description(journal: Journal) -> Description | None:
    """Versions 1 and 2 have none."""
    if journal.version == VERSION:
        return Description.read(journal)
    if journal.version < 3 or not (stored := journal.description()):
        return None
    try:
        old = json.loads(stored)
        old["layout"].pop("edition", None)
        held = [*old["held"], ("error", "error", None)]
        old["columns"] = [(name, holds, field) for name, (_, holds, field) in zip(old["added"], held, strict=True)]
        old["relearnt"] = examples_digest(Example(*each) for each in old["learnt"])
        return msgspec.convert(old, Description)
    except (KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise damaged(journal.path, f"its description of the job cannot be read ({error})") from error


def settings(journal: Journal, today: resume.Settings, spec: JobSpec | None) -> resume.Settings:
    """The journal's settings, as this release would have stored them. Without a `spec`, nothing is compared."""
    stored = journal.settings()
    if spec is None or not (stored and (journal.version < VERSION or _EDITION in stored)):
        return stored
    # The embedder was known only by its file's name, and edition 1 named none for a record job.
    stored[resume.EMBEDDER] = today[resume.EMBEDDER]
    # The examples were known by their texts as they were read then, which cannot be repeated.
    if stored.get(resume.EXAMPLES) and today[resume.EXAMPLES]:
        if not _same_examples(stored[resume.EXAMPLES], spec, description(journal)):
            log.warning(
                "--examples do not read as they did when this job began. Its finished rows are kept. "
                "If you have changed the examples, --overwrite answers those rows again."
            )
        stored[resume.EXAMPLES] = today[resume.EXAMPLES]
    return {name: value for name, value in stored.items() if name != _EDITION}


def _same_examples(old_digest: str, spec: JobSpec, before: Description | None) -> bool:
    if old_digest == examples_digest(spec.examples):
        return True
    old_answers = [each.answer for each in before.spec.examples] if before else []
    return all(each.file_digest and each.answer in old_answers for each in spec.examples)


def upgrade(journal: Journal, source: Source, worklist: Worklist, starts_over: bool) -> None:
    """Each step is one transaction, so a kill leaves a journal that the next run can upgrade."""
    if journal.version < VERSION:
        if not isinstance(source, TableSource):
            _upgrade_format(journal, None, [])
        elif before := description(journal):
            upgrade_alone(journal, before)
        else:
            # Before version 3, a record job had none of these columns.
            later: tuple[str, ...] = ("confidence", "answered_by", "adds_up") if source.spec.kind == "records" else ()
            if source.spec.kind == "labels" and not learns(source.spec):
                later = ("answered_by",)
            columns = [each for each in wanted_columns(source.spec, source.schema) if each.holds not in later]
            today = source.describe(journal.settings(), None, worklist)
            if starts_over:  # They are of another job, with columns that nothing names.
                with journal.db:
                    journal.db.execute("DELETE FROM results")
            _upgrade_format(journal, today, columns)
    has_old_keys = journal.db.execute("SELECT 1 FROM sqlite_master WHERE name = 'old_keys'").fetchone()
    if has_old_keys and isinstance(source, TableSource):
        _upgrade_keys(journal, source, worklist)
    elif isinstance(source, FolderSource) and not journal.description():
        _upgrade_lone_checks(source)


def upgrade_alone(journal: Journal, before: Description) -> None:
    """Version 3 describes its job, so it can be reviewed without its input."""
    if journal.version < VERSION:
        _upgrade_format(journal, before, before.columns)


def _upgrade_format(journal: Journal, described: Description | None, columns: list[Column]) -> None:
    db, version, stored = journal.db, journal.version, journal.settings()
    schema = schema_of(described.spec) if described else None

    def converted(result: str, confidence: float | None = None, by_field: str | None = None) -> tuple[str, Any]:
        if schema is None:
            return result, None  # A request's result is its line of the output, as it is today.
        try:
            answer = _answer(result, columns, schema, version, confidence, json.loads(by_field or "null"))
        except (ValueError, msgspec.DecodeError) as error:
            raise damaged(journal.path, "a result cannot be read") from error
        return results.dump(answer), 0 if answer.error else answer.confidence

    db.execute("PRAGMA journal_mode = DELETE")  # It folds the old write-ahead log in.
    with db:
        db.execute("BEGIN EXCLUSIVE")
        old_tables = ["results", "earlier"] if version == 3 else ["results"]
        for name in old_tables:
            db.execute(f"ALTER TABLE {name} RENAME TO old_{name}")
        for name, layout in TABLES.items():
            db.execute(f"CREATE TABLE IF NOT EXISTS {name} {layout}")
        for key, line, state, *old in db.execute("SELECT * FROM old_results"):
            result, confidence = converted(*old)
            values = key, line, state, result, confidence, checksum(key, result)
            db.execute("INSERT INTO results VALUES (?, ?, ?, ?, ?, ?)", values)
        if version == 3:
            for key, result in db.execute("SELECT key, result FROM old_earlier ORDER BY rowid"):
                db.execute("INSERT OR REPLACE INTO earlier VALUES (?, ?)", [key, converted(result)[0]])
        for name in old_tables:
            db.execute(f"DROP TABLE old_{name}")
        marks = {_EDITION: stored.get(_EDITION, 1), resume.OUTPUT_FORMAT: output_format(journal)}
        if described:  # The table stays until the rows have been matched with the input.
            db.execute("CREATE TABLE old_keys AS SELECT ? AS edition", [marks[_EDITION]])
        journal.describe(stored | marks if stored else {}, described.as_json() if described else None)
        db.execute(f"PRAGMA user_version = {VERSION}")
    journal.version = VERSION


def _answer(
    result: str, columns: list[Column], schema: Schema, version: int, confidence: float | None, by_field: Any
) -> Answer:
    raw = msgspec.json.decode(result, type=list[msgspec.Raw])
    written = [bytes(each).decode() for each in raw]
    if version == 1:
        written = [_typed(json.loads(cell), column, schema) for cell, column in zip(written, columns, strict=True)]
    found = {(column.holds, column.field): each for column, each in zip(columns, written, strict=True)}
    own = {holds: json.loads(each) for (holds, field), each in found.items() if field is None}
    if own["error"]:
        return Answer(answered_by=None, error=own["error"])

    def of_fields(holds: str) -> dict[str, Any] | None:
        return {field: json.loads(each) for (kind, field), each in found.items() if kind == holds and field} or None

    fields = {field: msgspec.Raw(each) for (holds, field), each in found.items() if holds == "value" and field}
    whole = found.get(("value", None)) or to_json(fields)
    in_columns = {name: each for name, each in (of_fields("field_confidence") or {}).items() if each is not None}
    by_field = by_field or in_columns or None
    confidence = own.get("confidence", confidence)
    if confidence is None and by_field:
        confidence = min(by_field.values())
    return Answer(
        json.loads(whole),
        confidence,
        answered_by=own.get("answered_by", "model"),
        sources=own.get("sources") or of_fields("sources"),
        field_confidence=by_field,
        consensus=own.get("consensus"),
        written=whole,
    )


def _typed(cell: str, column: Column, schema: Schema) -> str:
    """A value of version 1, which was the text of its cell, as JSON."""
    if not cell:
        return "null"
    field = schema.columns.get(column.field or column.name) if column.holds == "value" else None
    is_text = column.holds == "error" or bool(field and (field.kind in ("text", "date") or cell in field.choices))
    with suppress(ValueError):
        if not is_text and json.loads(cell) is not None:
            return cell
    return to_json(cell)


def _upgrade_keys(journal: Journal, source: TableSource, worklist: Worklist) -> None:
    """Give the finished and the checked rows today's keys. No row is matched by its line, since rows may move."""
    db, checked = journal.db, source.corrections.file
    old_keys = {key for [key] in db.execute("SELECT key FROM results")} | checked.by_key.keys()
    [edition] = db.execute("SELECT edition FROM old_keys").fetchone()
    files: list[KnownFile] = []
    if isinstance(source, FolderSource):
        moves, inputs = _file_keys(journal, source, old_keys, files)
    else:
        moves = dict(_row_keys(source.table, worklist, old_keys)) if edition == 1 else {}
        inputs = {}
    # The checked rows go first. If a kill follows, the next run works the same moves out again.
    if moves.keys() & checked.by_key.keys():
        with checked.locked():
            checked.move(moves)
    with db:
        db.execute("BEGIN EXCLUSIVE")
        db.create_function("checksum", 2, checksum)
        for table in "results", "inputs", "earlier":
            db.executemany(f"UPDATE OR REPLACE {table} SET key = ?2 WHERE key = ?1", moves.items())
        db.executemany(
            "UPDATE results SET checksum = checksum(key, result) WHERE key = ?", [[k] for k in moves.values()]
        )
        db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", files)
        # Before version 3, the rows' inputs were not kept.
        for [key] in db.execute("SELECT key FROM results WHERE key NOT IN (SELECT key FROM inputs)").fetchall():
            if row := inputs.get(key) or (worklist.input(key) if key in worklist else None):
                db.execute("INSERT INTO inputs VALUES (?, ?, ?)", row)
        db.execute("DROP TABLE old_keys")


def _upgrade_lone_checks(source: FolderSource) -> None:
    """Give new keys to a folder's checked rows that have outlived their old journal.

    Each has the text that its old key was made of.
    """
    table, checked = source.table, source.corrections.file
    digests: dict[str, bytes] = {}
    for path in table.files() if checked.by_key else ():
        with suppress(OSError):
            digests[table.name_of(path).decode(errors="replace")] = file_digest(path)[:DIGEST_BYTES]
    # A plain text still reads the same, so its row is found by its text, and only if that is unchanged.
    documents = [name for name in digests if is_document(Path(name))]
    present, moves = set(digests.values()), {}
    for key, check in checked.by_key.items():
        text = next((cell for name, cell in check.cells.items() if plain_name(name) == "text"), None)
        if text is None or key[:DIGEST_BYTES] in present:
            continue
        if name := next((name for name in documents if _old_file_key(name, text, table) == key), None):
            twins = [each for each in documents if digests[each] == digests[name]]
            moves[key] = key_of(digests[name], twins.index(name))
    if moves:
        with checked.locked():
            checked.move(moves)


def _old_file_key(name: str, text: str, table: Table) -> bytes:
    return key_of(keys.digest(content_of(Record(0, [name, text]), table))[:DIGEST_BYTES], 0)


def _row_keys(table: Table, worklist: Worklist, old_keys: set[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each old key that differs from today's, by reading the table both ways side by side."""
    today, copies = dict(worklist.lines()), Counter[bytes]()
    for record, cells in _as_edition_1_read(table):
        digest = keys.digest(content_of(record._replace(cells=cells), table))[:DIGEST_BYTES]
        old = key_of(digest, copies[digest])
        copies[digest] += 1
        if old in old_keys and today.get(record.line, old) != old:
            yield old, today[record.line]


def _as_edition_1_read(table: Table) -> Iterable[tuple[Record, list[str]]]:
    """Each record, with its cells as the first release read them.

    That release took a workbook's stored values, Parquet's as pyarrow gave them, and any quotes in a CSV file for
    quoting.
    """
    if isinstance(table, WorkbookTable):
        with optional_library("python_calamine", table.path).load_workbook(table.path) as book:
            rows = book.get_sheet_by_name(table.sheet).to_python(skip_empty_area=False)
        records = (record for record in table.records() if record.line <= len(rows))
        return ((each, [_stored_cell(rows[each.line - 1][at]) for at in table.used_columns]) for each in records)
    if isinstance(table, ParquetTable):
        return zip(table.records(), _parquet_rows(table), strict=False)
    if isinstance(table, CsvTable) and not table.is_quoted:
        return ((record, list(map(_unquoted, record.cells))) for record in table.records())
    return ()


def _stored_cell(value: Any) -> str:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1 << 53
    return cell_of(int(value) if is_whole else value)


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _parquet_rows(table: ParquetTable) -> Iterator[list[str]]:
    arrow = optional_library("pyarrow", table.path)

    def values(column: Any) -> list[Any]:
        if column.type in (arrow.binary(), arrow.large_binary()):
            return [value and value.decode(errors="replace") for value in column.to_pylist()]
        if arrow.types.is_timestamp(column.type) and column.type.unit == "ns":
            column = column.cast(arrow.timestamp("us", column.type.tz), safe=False)
        return list(column.to_pylist())

    with suppress(arrow.ArrowException, ValueError, OverflowError):  # Edition 1 could not read such a file either.
        for batch in table.batches():
            yield from (list(map(cell_of, row)) for row in zip(*map(values, batch.columns), strict=True))


def _file_keys(
    journal: Journal, source: FolderSource, old_keys: set[bytes], files: list[KnownFile]
) -> tuple[dict[bytes, bytes], dict[bytes, tuple[bytes, str, str]]]:
    """Today's key for each old one, and the inputs that version 2 lacked. Each matched file is added to `files`.

    Old journals have no digest of a file's bytes, so this once a file is matched by its path.
    """
    table, encoding = source.table, source.options.layout.encoding
    by_path = {json.loads(row.others).get("path"): row for row in journal.rows()}
    moves, inputs, copies = {}, {}, Counter[bytes]()
    for path in table.files():
        name = table.name_of(path)
        shown = name.decode(errors="replace")
        with suppress(OSError, InvalidRequest):
            if row := by_path.pop(shown, None):
                old = row.key
                if not _could_be_unchanged(path, row.question, source):
                    files.append(KnownFile(name, "", old))
                    continue
            else:
                text = "".join(read_lines(path, encoding)).strip()
                old = _old_file_key(shown, text, table)
            if old in old_keys:
                digest = file_digest(path)[:DIGEST_BYTES]
                moves[old] = key = key_of(digest, copies[digest])
                copies[digest] += 1
                files.append(KnownFile(name, "", key))
                if not row:
                    segments = source.prompt.of_cells([shown, text], table.places)
                    inputs[key] = key, json.dumps(segments or [], ensure_ascii=False), to_json({"path": shown})
    files += [KnownFile(shown.encode(), "", row.key) for shown, row in by_path.items() if shown]  # These are gone.
    return moves, inputs


def _could_be_unchanged(path: Path, question: str, source: FolderSource) -> bool:
    """False if the file has plainly changed. Only plain text reads the same in every release."""
    old_cells = [plain_text(cell) for cell in json.loads(question)[1::2]]
    names = list(map(plain_name, source.prompt.columns))
    if len(old_cells) != len(names) or "text" not in names:
        return True
    old_text, output, layout = old_cells[names.index("text")], source.options.output, source.options.layout
    if not is_document(path):
        return plain_text(read(path, layout.encoding).text) == old_text
    if output.exists() and path.stat().st_mtime <= output.stat().st_mtime:
        return True
    try:
        return _could_be_one_document(old_text, read(path, layout.encoding, layout.cache).text)
    except InvalidRequest:
        return True


def _could_be_one_document(old: str, new: str) -> bool:
    """Another reading may add text, leave some out or reorder it. It does not replace digits, or most of the words."""
    texts = [unicodedata.normalize("NFKC", text).casefold() for text in (old, new)]
    old_digits, new_digits = (Counter(re.findall(r"\d", text)) for text in texts)
    if old_digits or new_digits:
        return old_digits <= new_digits or new_digits <= old_digits
    old_words, new_words = (set(re.findall(r"\w+", text)) for text in texts)
    return 2 * len(old_words & new_words) >= min(len(old_words), len(new_words))
