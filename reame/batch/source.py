"""What a run needs from its input: a table, a folder, or a file of requests."""

from collections.abc import Callable, Container, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from reame.batch.journal import Journal, State
from reame.batch.results import Finished
from reame.batch.worklist import Worklist
from reame.jobs.fit import fit_and_report
from reame.jobs.host import JobHost
from reame.jobs.job import FittedJob
from reame.jobs.prompt import Segments
from reame.jobs.service import JobService
from reame.jobs.spec import JobSpec
from reame.tables.readers.table import Layout
from reame.tables.writers.rows import OutputRow, Writer

Groups = Generator[list[tuple[int, Finished]], None, None]


@dataclass(frozen=True)
class BatchOptions:
    """What the user asked for."""

    input: Path
    output: Path
    spec: JobSpec  # Not yet checked.
    layout: Layout
    command: str = ""  # For review to show.
    has_requests: bool = False
    limit: int | None = None
    overwrite: bool = False
    relearn: bool = False
    watch: bool = False
    unsettled: Container[Path] = ()  # Of a watched folder: the files that may still be being written.
    is_later_round: bool = False  # Of a job that watches. The journal was verified, and failed files tried, before.
    fit: Callable[[JobHost, JobSpec], FittedJob] = fit_and_report


class Source(Protocol):
    """A run calls these in the order in which they stand."""

    options: BatchOptions
    facts: dict[str, Any]  # What finished rows depend on, by the name that the user knows it by.
    unit: str  # What a row's `line` counts.

    @property
    def writer(self) -> Writer: ...

    def check(self, worklist: Worklist) -> None:
        """Refuse a bad input, before there is a journal."""

    def match(self, worklist: Worklist, journal: Journal, starts_over: bool) -> None:
        """Complete the worklist with what the journal and the checked rows know. The journal is left as it is."""

    def begin(self, worklist: Worklist, journal: Journal, settings: dict[str, Any], starts_over: bool) -> list[str]:
        """Bring the journal up to date. Returns what has become of its rows since the last run, in sentences."""

    def read(self, worklist: Worklist, wanted: Iterable[int]) -> Iterator[tuple[int, Finished | None]]:
        """Get each wanted row's question into the worklist. A row that needs no model comes with its result."""

    def answer(self, service: JobService, worklist: Worklist, wanted: Iterable[int]) -> Groups:
        """Get ready, then give the wanted rows in groups, as they finish."""

    def output_row(self, copied: str, result: str | None) -> OutputRow: ...

    def labels_in(self, result: str) -> Iterable[tuple[str, str]]:
        """Each label that an answered row was given, after its column's name."""


def note_lines(worklist: Worklist, journal: Journal) -> int:
    """Tell the journal where its rows are now. Returns how many answered rows have left the input."""
    left = {key: state for key, state in journal.placed() if key not in worklist}
    journal.note_lines(worklist.lines(), list(left))
    return sum(state != State.FAILED for state in left.values())


def notes_on_rows_that_left(count: int) -> list[str]:
    if not count:
        return []
    return [f"answered rows that were edited or deleted in the input, and have left the output: {count}"]


class Mapped(Sequence[Segments]):
    """The questions as a job's rows. Each is read when it is asked for."""

    def __init__(self, questions: Sequence[str], read: Callable[[str], Segments]) -> None:
        self._questions = questions
        self._read = read

    def __len__(self) -> int:
        return len(self._questions)

    def __getitem__(self, position: Any) -> Any:
        return self._read(self._questions[position])
