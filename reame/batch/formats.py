"""What a job needs from its input: a table with a prompt, or a file of requests."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from reame.batch.journal import State
from reame.jobs.answers import Tokens
from reame.jobs.prompt import Segments
from reame.jobs.service import JobService


class Row(NamedTuple):
    line: int
    content: Any  # Plain data: all that makes this row what it is. None for a row that asks nothing.
    question: str = ""
    text: str = ""  # What the output repeats of the row.
    name: str | None = None  # An id that may not repeat.
    others: str | None = None  # Of a table's row: the cells that are not in the question, as a JSON object.
    failure: "Finished | None" = None  # For a row that could not be read.


class Finished(NamedTuple):
    state: State
    result: str  # What the journal keeps, and the writer is given.
    tokens: Tokens = Tokens()
    error: str | None = None
    confidence: float | None = None
    field_confidence: str | None = None


Groups = Generator[list[tuple[int, Finished]], None, None]


class Mapped(Sequence[Segments]):
    """The questions as a job's rows. Each is read when it is asked for."""

    def __init__(self, questions: Sequence[str], read: Callable[[str], Segments]) -> None:
        self._questions = questions
        self._read = read

    def __len__(self) -> int:
        return len(self._questions)

    def __getitem__(self, position: Any) -> Any:
        return self._read(self._questions[position])


class Format(Protocol):
    facts: dict[str, Any]  # What finished rows depend on, by the name that the user knows it by.
    unit: str  # What a row's `line` counts.

    def rows(self) -> Iterator[Row]: ...

    def answer(self, service: JobService, questions: Sequence[str], wanted: Iterable[int]) -> Groups:
        """Get ready, then give the wanted rows in groups, as they finish."""

    def labels_in(self, result: str) -> Iterable[tuple[str, str]]:
        """Each label that an answered row was given, after its column's name."""
