"""What every writer is given, and the two ways in which one writes."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple, Protocol, runtime_checkable

from reame.schema.field import Field
from reame.tables.readers.table import Record


class AddedColumn(NamedTuple):
    name: str
    field: Field | None = None  # If it holds an answer's value.
    lists: Sequence[Field] = ()  # The lists of objects that this value is or holds.


class OutputRow(NamedTuple):
    copied: str  # What the writer's `copy` made of the input's row.
    added: str | None = None  # A JSON list with a value for each added column. None if the row asked nothing.
    doubtful: Sequence[int] = ()  # The added columns whose values a person should check.
    name: str | int = 0  # How its items refer to it: by its path, or by its number.


# Gives every row of the input, as often as it is called. A row that is left out is None.
Rows = Callable[[], Iterator[OutputRow | None]]


class LineWriter(Protocol):
    """A writer that can add to its file row by row."""

    heading: str

    def copy(self, record: Record) -> str: ...

    def render(self, row: OutputRow) -> str: ...


@runtime_checkable
class WholeWriter(Protocol):
    """A writer that writes its file in one go."""

    def copy(self, record: Record) -> str: ...

    def write(self, file: IO[bytes], rows: Rows) -> None: ...


Writer = LineWriter | WholeWriter
