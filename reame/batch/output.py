"""The output file: the rows that have results, in the input's order."""

import io
import itertools
import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from reame.batch.journal import Journal, has_content
from reame.batch.ownership import Edited, keep_and_say, lock_for_writing, release
from reame.batch.source import Source
from reame.batch.worklist import Worklist
from reame.errors import Conflict, InvalidRequest, StorageError
from reame.private_files import file_digest, private, replacing
from reame.tables.writers.csv_file import CsvWriter
from reame.tables.writers.item_tables import file_beside
from reame.tables.writers.rows import LineWriter, OutputRow, Rows, WholeWriter

log = logging.getLogger(__name__)

ROWS_PER_WRITE = 256
WAIT_PER_WRITING = 20


@contextmanager
def open_output(
    path: Path, journal: Journal, worklist: Worklist, source: Source, overwrite: bool
) -> Iterator["Output"]:
    """Refuses a file that holds anything but this job's own rows, unless it may be overwritten. Writes nothing."""
    with closing(io.FileIO(path, "a+", opener=private)) as file:
        lock_for_writing(file, path)  # A hard link gives one output a second journal.
        rows = _Rows(journal, worklist, source)

        def opened() -> WholeOutput | LineOutput:
            if isinstance(source.writer, WholeWriter):
                return WholeOutput(path, journal, rows, source.writer.write)
            return LineOutput(path, file, journal, rows, source.writer)

        if overwrite and journal.description():
            try:
                opened()
            except Conflict:
                keep_and_say(path, path)
        item_files = list(_item_files(path, journal, rows, source, overwrite))
        if overwrite:
            file.truncate(0)
        if not item_files:
            yield opened()
            return
        output = WithItemFiles(opened(), item_files)
        try:
            yield output
        except KeyboardInterrupt:
            output.catch_up()
            raise


def _item_files(
    output: Path, journal: Journal, rows: "_Rows", source: Source, overwrite: bool
) -> Iterator["WholeOutput"]:
    if not isinstance(writer := source.writer, CsvWriter):
        return
    for table in writer.item_tables:
        path, given = file_beside(output, table.field), source.options.input
        if path.exists() and (not path.is_file() or path.samefile(given)):
            raise InvalidRequest(f"The items would go to {path}, which is the input or no file. Choose another output.")
        if has_content(path) and not journal.wrote(file_digest(path)):
            if overwrite:
                keep_and_say(path, output)
                release(path, journal, is_whole=True)
            elif not journal.description():
                raise Conflict(
                    f"The items would go to {path}, which exists. Add --overwrite, or choose another output."
                )
        yield WholeOutput(path, journal, rows, partial(writer.write_items, table), output)


class _Rows:
    """The input's rows, joined with their results."""

    def __init__(self, journal: Journal, worklist: Worklist, source: Source) -> None:
        self._journal = journal
        self._worklist = worklist
        self._source = source
        self.count = worklist.length
        self.is_table = not source.options.has_requests
        self._has_paths = source.options.input.is_dir()

    def __call__(self, after: int = 0, through: int | None = None) -> Iterator[OutputRow | None]:
        """None for a row with no result yet. Past --limit, empty rows are left out with the rest."""
        is_complete = True
        for position, key, copied in self._worklist.items(after, through):
            result = (self._worklist.checked.get(key) or self._journal.result(key)) if key else None
            if key:
                is_complete = result is not None
            if not is_complete:
                yield None
                continue
            path = self._has_paths and key and json.loads(self._worklist.input(key).others).get("path")
            yield self._source.output_row(copied, result)._replace(name=path or position)

    def every_version(self) -> Iterator[OutputRow]:
        """Each row with each result that an output may have shown for it."""
        for _, key, copied in self._worklist.items():
            results = [self._journal.result(key), *self._journal.earlier(key)] if key else [None]
            yield from (self._source.output_row(copied, result) for result in results)


class WholeOutput:
    """Replaced in one step when the job ends, so that it can always be read."""

    def __init__(
        self,
        path: Path,
        journal: Journal,
        rows: _Rows,
        write: Callable[[IO[bytes], Rows], None],
        output: Path | None = None,
    ) -> None:
        """`output` is given if this is one of its files of items."""
        self._path = path.resolve()
        self._journal = journal
        self._rows = rows
        self._write = write
        self._output = output
        self._check_ownership()

    def begin(self) -> None:
        if not has_content(self._path):
            self.finish()

    def _check_ownership(self) -> None:
        if has_content(self._path) and not self._journal.wrote(file_digest(self._path)):
            raise Edited(str(self._path), self._path, is_table=True, output=self._output)

    def write_through(self, position: int) -> None:
        """The journal alone holds the rows until the end."""

    def finish(self, through: int | None = None) -> None:
        try:
            with replacing(self._path) as file:
                self._write(file, lambda: self._rows(0, through))
                file.flush()
                self._journal.note_written([file_digest(Path(file.name))])
                self._check_ownership()
        except OSError as error:
            raise StorageError(f"Could not write {self._path}: {error.strerror or error}.") from error


class LineOutput:
    """Starts from the top in every run, and leaves the file as it is for as long as it already says the same."""

    def __init__(self, path: Path, file: io.FileIO, journal: Journal, rows: _Rows, writer: LineWriter) -> None:
        self._path = path
        self._file = file
        self._journal = journal
        self._rows = rows
        self._writer = writer
        self._position = -1  # Of the last row dealt with. The heading is row 0.
        self._offset = 0
        self._size = os.fstat(file.fileno()).st_size
        self._check_ownership()

    def _check_ownership(self) -> None:
        """Every line must be one that this job wrote, but a crash may have torn the last."""
        with self._path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if self._journal.wrote(line):
                    continue
                if not line.endswith(b"\n") and self._is_torn(line.rstrip(b"\0")):
                    log.warning("%s ends in a torn line, which is written again", self._path)
                    continue
                if number > 1 and self._is_beyond_journal(number, file):
                    raise Conflict(
                        f"{self._path} has rows from line {number} on that its journal does not know. If you did not "
                        f"add them, {self._journal.path.name} is an older copy, or has lost its -wal file. Put back "
                        "the newest, or add --overwrite: that keeps a copy of the output, and all checked rows."
                    )
                raise Edited(f"{self._path}, line {number}", self._path, self._rows.is_table)

    def _is_torn(self, start: bytes) -> bool:
        """Whether it begins a line that this job wrote."""
        if self._journal.wrote(start + b"\n") or self._journal.wrote(start + b"\r\n"):
            return True
        texts = itertools.chain([self._writer.heading], map(self._writer.render, self._rows.every_version()))
        lines = (line for text in texts for line in io.BytesIO(text.encode()))
        return any(line.startswith(start) for line in lines)

    def _is_beyond_journal(self, number: int, rest: Iterable[bytes]) -> bool:
        """Whether the lines from this one on come after all that the journal has results for, and none is ours."""
        if number <= self._journal.written_count():
            return False
        known = self._writer.heading.count("\n")
        for row in self._rows():
            if row is None:
                return number > known and not any(map(self._journal.wrote, rest))
            known += self._writer.render(row).count("\n")
        return False

    def begin(self) -> None:
        """An empty file is as good as one with no rows."""

    def write_through(self, position: int) -> None:
        texts = self._texts(position)
        while group := list(itertools.islice(texts, ROWS_PER_WRITE)):
            self._write("".join(group).encode())
        self._position = max(self._position, position)

    def finish(self) -> None:
        self.write_through(self._rows.count)
        self._check_undisturbed()
        if self._size > self._offset:
            self._file.truncate(self._offset)
        os.fsync(self._file)

    def _texts(self, through: int) -> Iterator[str]:
        if self._position < 0:
            yield self._writer.heading
        for row in filter(None, self._rows(self._position, through)):
            yield self._writer.render(row)

    def _write(self, data: bytes) -> None:
        self._check_undisturbed()
        if os.pread(self._file.fileno(), len(data), self._offset) != data:
            self._journal.note_written(io.BytesIO(data))
            try:
                self._file.truncate(self._offset)
                unwritten = memoryview(data)
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
            except OSError as error:
                raise StorageError(f"Could not write {self._path}: {error.strerror}.") from error
            self._size = self._offset + len(data)
        self._offset += len(data)

    def _check_undisturbed(self) -> None:
        ours = os.fstat(self._file.fileno())
        if ours.st_size != self._size or not (self._path.exists() and os.path.samestat(ours, self._path.stat())):
            raise StorageError(f"Another program has changed, moved or deleted {self._path}.")


class WithItemFiles:
    """A CSV output, and a file for each of its lists. Those are replaced whole, so that a deleted line is noticed."""

    def __init__(self, main: LineOutput | WholeOutput, item_files: list[WholeOutput]) -> None:
        self._main = main
        self._item_files = item_files
        self._position = 0
        self._due = 0.0

    def begin(self) -> None:
        for each in self._main, *self._item_files:
            each.begin()

    def write_through(self, position: int) -> None:
        self._main.write_through(position)
        self._position = max(self._position, position)
        if time.monotonic() >= self._due:
            self.catch_up()

    def catch_up(self) -> None:
        if not self._position:
            return
        start = time.monotonic()
        for each in self._item_files:
            each.finish(self._position)
        # However long they grow, writing them takes a small share of the time.
        self._due = time.monotonic() + WAIT_PER_WRITING * (time.monotonic() - start)

    def finish(self) -> None:
        for each in self._main, *self._item_files:
            each.finish()


Output = LineOutput | WholeOutput | WithItemFiles
