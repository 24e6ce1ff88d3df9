"""Answer lines as they come, several at once, and hand them on in their order."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from reame.batch.cells import to_json
from reame.batch.formats import Finished
from reame.batch.journal import State
from reame.batch.prompt import Prompt
from reame.batch.readers.table import Record, Table, Wanted, locate
from reame.batch.row_tasks import Answer, RowTask
from reame.batch.summary import Summary
from reame.batch.table_format import finished, labels_in
from reame.documents.lines import check_decoded
from reame.errors import ReameError
from reame.service.concurrency import cancelling, result_of
from reame.service.events import Caller
from reame.service.service import Service

log = logging.getLogger(__name__)

# So many times the rows under way may wait behind a slow one.
READ_AHEAD = 4

# Is given a line, its answer alone, and its result. A blank line has neither.
Emit = Callable[[Record, str, str | None], None]


class LineTable(Table):
    """A table of one column, `text`, that can be read once."""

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


def answer_lines(
    service: Service, records: Iterable[Record], table: LineTable, prompt: Prompt, task: RowTask, emit: Emit
) -> Summary:
    summary, room = Summary(), threading.Semaphore(READ_AHEAD * service.width)
    failures: list[BaseException] = []

    def answer(record: Record) -> Answer | None:
        check_decoded(record.cells[0], table.where(record.line), table.encoding)
        segments = prompt.segments(record.cells, table.places)
        return answerer.one(task.question(segments)) if segments else None

    def hand_on(record: Record, future: Future[Answer | None]) -> None:
        try:
            if not failures:
                result = result_of(future)
                row = finished(task, result) if result else None
                _note(summary, task, record, row)
                shown = record._replace(cells=[record.cells[0].encode(errors="replace").decode()])
                emit(shown, result.line if isinstance(result, Answer) else "", row.result if row else None)
        except (ReameError, OSError, UnicodeError) as error:
            failures.append(error)
        finally:
            room.release()

    # Left in reverse order, so that an interruption cancels the rows before it waits for them.
    with (
        ThreadPoolExecutor(service.width, "reame-row") as rows,
        ThreadPoolExecutor(1, "reame-writer") as writer,
        cancelling(Caller()) as caller,
    ):
        answerer = task.start(service, caller)
        summary.start(time.monotonic())
        for record in records:
            room.acquire()
            if failures:
                break
            writer.submit(hand_on, record, rows.submit(answer, record))
        writer.submit(bool).result()
    if failures:
        raise failures[0]
    return summary


def _note(summary: Summary, task: RowTask, record: Record, row: Finished | None) -> None:
    if row:
        summary.add(row, time.monotonic())
        if row.state is State.FAILED:
            log.warning("line %d failed: %s", record.line, row.error)
        else:
            summary.count(labels_in(task, row.result))
