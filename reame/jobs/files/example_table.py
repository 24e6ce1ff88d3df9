"""Open a table of examples, whose texts may be in files that a `path` column names."""

from collections.abc import Iterator
from pathlib import Path

from reame.documents.read import read
from reame.errors import InvalidRequest
from reame.private_files import file_digest
from reame.schema.cell_text import plain_name
from reame.tables.readers import open_table
from reame.tables.readers.table import Layout, Record, Table, UnknownColumn, Wanted


def open_examples(path: Path, asked: Wanted, answers: list[Wanted], layout: Layout) -> Table:
    """`asked` has the prompt's columns, and `answers` each set of columns that the answers may be in."""
    by_path = {"path" if plain_name(name) == "text" else name: option for name, option in asked.items()}
    errors = []
    for texts in asked, by_path:
        for columns in answers:
            try:
                table = open_table(path, {**texts, **columns}, layout)
            except UnknownColumn as error:
                errors.append(error)
            else:
                return table if texts is asked else WithDocuments(table, asked, layout)
    # If the texts were found in either way, what is missing is the answers.
    raise next((error for error in errors if error.column not in {*asked, *by_path}), errors[0])


class WithDocuments(Table):
    """A table of examples with a column `text` added, which is read from the file that each row's `path` names."""

    def __init__(self, table: Table, asked: Wanted, layout: Layout) -> None:
        self._table, self._layout = table, layout
        self.path, self.unit, self.columns = table.path, table.unit, [*table.columns, "text"]
        texts = {name: len(table.columns) for name in asked if plain_name(name) == "text"}
        self.places = table.places | texts
        self.documents: list[Path] = []  # Those that have been read.
        self.digests: dict[int, str] = {}  # Of the document on each line that has been read.

    def as_json(self, record: Record) -> str:
        return self._table.as_json(record._replace(cells=record.cells[:-1]))

    def exact_cells(self, record: Record) -> list[str]:
        return [*self._table.exact_cells(record._replace(cells=record.cells[:-1])), record.cells[-1]]

    def records(self) -> Iterator[Record]:
        for record in self._table.records():
            name = record.cells[self.places["path"]].strip()
            yield record._replace(cells=[*record.cells, name and self._text(name, record.line)])

    def _text(self, name: str, line: int) -> str:
        path = self.path.parent / name
        try:
            # A table made on Windows parts folders with backslashes.
            path = path if path.exists() else self.path.parent / name.replace("\\", "/")
            if path.exists():
                self.documents.append(path)
                self.digests[line] = file_digest(path).hex()
                return read(path, self._layout.encoding, self._layout.cache).text
        except (InvalidRequest, OSError) as error:
            raise InvalidRequest(f"{self.where(line)}: {error}") from error
        raise InvalidRequest(f"{self.where(line)}: there is no file {path}. A path starts from the table's own folder.")
