"""Answer lines as they come, several at once, and hand them on in their order."""

import logging
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from typing import Any

import msgspec

from reame.batch.columns import Columns
from reame.batch.journal import State, path_for
from reame.batch.results import finished
from reame.batch.summary import Summary
from reame.documents.lines import check_decoded
from reame.errors import Conflict, InvalidRequest, ReameError
from reame.jobs.answers import Answer
from reame.jobs.job import FittedJob
from reame.jobs.runner import Steps, ready
from reame.private_files import private
from reame.schema.cell_text import one_line, to_json
from reame.service.events import Caller
from reame.tables.readers.table import Record, Table, Wanted, locate
from reame.tables.writers.rows import OutputRow, WholeWriter, Writer

log = logging.getLogger(__name__)

# How many rows may wait behind a slow one, as a multiple of those that run at once.
READ_AHEAD = 4

# Is given a line, its answer alone, and its result. A blank line has neither.
Emit = Callable[[Record, str, str | None], None]
Outcome = Answer | ReameError | None


class LineTable(Table):
    """A table of one column that can be read once."""

    keeps_empty_rows = True

    def __init__(self, lines: Iterable[str], wanted: Wanted, encoding: str) -> None:
        self.path = Path("stdin")
        self.encoding = encoding
        self.columns = ["text"]
        self.places = locate(wanted, self.columns, self.path)
        self._lines = lines

    def records(self) -> Iterator[Record]:
        for number, line in enumerate(self._lines, 1):
            yield Record(number, [line.rstrip("\r\n").removeprefix("\ufeff")])

    def as_json(self, record: Record) -> str:
        return to_json({"text": record.cells[0]})


class _Reader:
    """Waits for lines on a thread of its own, which neither an answer nor Ctrl-C has to wait for."""

    def __init__(self, records: Iterable[Record], ahead: int) -> None:
        self.wake: SimpleQueue[Any] = SimpleQueue()
        self.room: SimpleQueue[None] = SimpleQueue()
        self.failure: Exception | None = None
        self._came: deque[Record] = deque()
        self._ended = False
        for _ in range(ahead):
            self.room.put(None)
        Thread(target=self._read, args=(records,), name="reame-stdin", daemon=True).start()

    def _read(self, records: Iterable[Record]) -> None:
        try:
            for record in records:
                self._came.append(record)
                self.wake.put(None)
                self.room.get()
        except Exception as error:
            self.failure = error
        self._ended = True
        self.wake.put(None)

    def arrivals(self) -> Iterator[list[Record]]:
        """Yield, again and again, the records that have come since the last time, which may be none."""
        while not self._ended or self._came:
            yield [self._came.popleft() for _ in range(len(self._came))]


def answer_lines(job: FittedJob, records: Iterable[Record], table: LineTable, columns: Columns, emit: Emit) -> Summary:
    summary = Summary()
    reader = _Reader(records, READ_AHEAD * job.service.width)

    def begun() -> Iterator[tuple[Record, Steps[Outcome]] | None]:
        for came in reader.arrivals():
            asking = []
            for record in came:
                try:
                    check_decoded(record.cells[0], table.where(record.line), table.encoding)
                except InvalidRequest as error:
                    yield record, ready(error)
                    continue
                if segments := job.prompt.of_cells(record.cells, table.places):
                    asking.append((record, segments))
                else:
                    yield record, ready(None)
            if asking:
                yield from zip(
                    [each for each, _ in asking], job.begin([row for _, row in asking], Caller()), strict=True
                )
            yield None

    done: dict[int, tuple[Record, Outcome]] = {}
    line = 1
    summary.start(time.monotonic())
    with closing(job.service.runner.run(begun(), reader.wake)) as groups:
        for group in groups:
            done.update((record.line, (record, outcome)) for record, outcome in group)
            while line in done:
                _hand_on(*done.pop(line), columns, summary, emit)
                reader.room.put(None)
                line += 1
    if reader.failure:
        raise reader.failure
    return summary


def _hand_on(record: Record, outcome: Outcome, columns: Columns, summary: Summary, emit: Emit) -> None:
    row = finished(outcome) if outcome else None
    if row:
        summary.add(row, time.monotonic())
        if row.error:
            log.warning("line %d failed: %s", record.line, row.error)
        if row.state is not State.FAILED:
            summary.count(columns.labels_in(row.result))
    shown = record._replace(cells=[record.cells[0].encode(errors="replace").decode()])
    emit(shown, _one_line(outcome) if isinstance(outcome, Answer) else "", row.result if row else None)


def _one_line(answer: Answer) -> str:
    if answer.written is None and isinstance(answer.value, str):
        return " ".join(filter(None, answer.value.splitlines()))
    return one_line(answer.text)


@contextmanager
def to_file(path: Path, writer: Writer, columns: Columns) -> Iterator[Emit]:
    """A stream's rows go straight to their file, with no journal."""
    if path_for(path).exists():
        raise Conflict(f"{path} belongs to a job on a file, whose journal is beside it. Choose another output.")
    if not isinstance(writer, WholeWriter):
        with open(path, "w", encoding="utf-8", newline="", buffering=1, opener=private) as file:
            file.write(writer.heading)

            def write(record: Record, line: str, result: str | None) -> None:
                file.write(writer.render(columns.output_row(writer.copy(record), result)))

            yield write
        return
    with tempfile.TemporaryFile() as kept, open(path, "wb", opener=private) as whole:

        def keep(record: Record, line: str, result: str | None) -> None:
            kept.write(msgspec.json.encode([writer.copy(record), result]) + b"\n")

        def rows() -> Iterator[OutputRow]:
            kept.seek(0)
            return (columns.output_row(*msgspec.json.decode(line)) for line in kept)

        try:
            yield keep
        finally:
            writer.write(whole, rows)
