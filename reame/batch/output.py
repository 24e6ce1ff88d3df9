"""The output file: the rows that have results, in the input's order."""

import fcntl
import io
import itertools
import logging
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Protocol

from blake3 import blake3

from reame.batch.description import EDITED_SUFFIX
from reame.batch.journal import Journal, damaged, has_content, path_for
from reame.batch.worklist import Worklist
from reame.batch.writers import Writer
from reame.batch.writers.parquet import ParquetWriter
from reame.batch.writers.workbook import WorkbookWriter
from reame.errors import Conflict, InvalidRequest, StorageError

log = logging.getLogger(__name__)

ROWS_PER_WRITE = 256
PARTIAL_SUFFIX = ".reame-partial"


class LineWriter(Protocol):
    heading: str

    def render(self, copied: str, result: str | None) -> str: ...


_Row = tuple[str, str | None, bytes | None]  # What the writer copied of it, its result and its key.
AnyWriter = LineWriter | ParquetWriter | WorkbookWriter


class Edited(Conflict):
    """The output holds something that the job did not write."""

    def __init__(self, what: str, path: Path, is_table: bool) -> None:
        name = shlex.quote(str(path))
        keep = f"To keep your corrections, run `reame review {name} --from {name}`. " * is_table
        super().__init__(
            f"{what} is not as this job wrote it, so the file is left alone. {keep}"
            f"{'Otherwise move' if is_table else 'Move'} it away and run again: the finished rows will be written "
            "anew from the journal."
        )


def check_path(path: Path, source: Path, overwrite: bool) -> None:
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise InvalidRequest(f"The output must be a file, so that the job can resume, and {path} is not one.")
    if not path.parent.is_dir():
        raise InvalidRequest(f"There is no folder {path.parent} for the output.")
    if path.exists() and source.exists() and path.samefile(source):
        raise InvalidRequest(f"{path} is the input. Choose another output.")
    if not has_content(path) or has_content(path_for(path)) or overwrite:
        return
    if path_for(path).exists():
        raise damaged(path_for(path), "it is empty")
    raise Conflict(
        f"{path} exists, and no job's journal ({path_for(path).name}) is beside it. Add --overwrite, or choose "
        "another output."
    )


def release(path: Path, journal: Journal, is_whole: bool) -> None:
    """Let the job write over the file as it stands."""
    with path.open("rb") as file:
        journal.note_written([_digest(path)] if is_whole else file)


def keep_edited(path: Path) -> str:
    """Copy an output that holds a person's edits, before it is written anew. Returns the copy's name."""
    endings = (EDITED_SUFFIX + f"-{number}" * (number > 1) for number in itertools.count(1))
    copy = next(each for end in endings if not (each := Path(f"{path}{end}{path.suffix}")).exists())
    return str(shutil.copy(path, copy))


@contextmanager
def open_output(
    path: Path, journal: Journal, worklist: Worklist, writer: AnyWriter, overwrite: bool
) -> Iterator["LineOutput | WholeOutput"]:
    """Refuses a file that holds anything but this job's own rows, unless it may be overwritten. Writes nothing."""
    with closing(io.FileIO(path, "a+")) as file:
        try:
            # The journal has its own lock, but a hard link gives one output a second journal.
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise Conflict(f"Another job is writing {path}. Wait for it, or choose another output.") from error

        def opened() -> LineOutput | WholeOutput:
            if isinstance(writer, ParquetWriter | WorkbookWriter):
                return WholeOutput(path, journal, worklist, writer)
            return LineOutput(path, file, journal, worklist, writer)

        if overwrite and journal.description():
            try:
                opened()
            except Edited:
                command = shlex.join(["reame", "review", str(path), "--from", copy := keep_edited(path)])
                log.warning("%s was edited, and is kept as %s. To take its corrections, run `%s`.", path, copy, command)
        if overwrite:
            file.truncate(0)
        yield opened()


def _rows(journal: Journal, worklist: Worklist, after: int, through: int) -> Iterator[_Row | None]:
    """None for a row with no result yet. Past --limit, empty rows are left out with the rest."""
    complete = True
    for _, key, text in worklist.items(after, through):
        result = (worklist.given.get(key) or journal.result(key)) if key else None
        if key:
            complete = result is not None
        yield (text, result, key) if complete else None


class WholeOutput:
    """Replaced in one step when the job ends, so that it can always be read."""

    def __init__(
        self, path: Path, journal: Journal, worklist: Worklist, writer: ParquetWriter | WorkbookWriter
    ) -> None:
        self._path = path.resolve()
        self._journal = journal
        self._worklist = worklist
        self._writer = writer
        self._check_ownership()

    def begin(self) -> None:
        if not has_content(self._path):
            self.finish()

    def _check_ownership(self) -> None:
        if has_content(self._path) and not self._journal.wrote(_digest(self._path)):
            raise Edited(str(self._path), self._path, is_table=True)

    def write_through(self, position: int) -> None:
        """The journal alone holds the rows until the end."""

    def finish(self) -> None:
        partial = self._path.with_name(self._path.name + PARTIAL_SUFFIX)
        try:
            with partial.open("wb") as file:
                self._write(file)
                file.flush()
                os.fsync(file)
            self._journal.note_written([_digest(partial)])
            self._check_ownership()
            partial.replace(self._path)
        except OSError as error:
            raise StorageError(f"Could not write {self._path}: {error.strerror or error}.") from error
        finally:
            partial.unlink(missing_ok=True)

    def _write(self, file: IO[bytes]) -> None:
        def rows() -> Iterator[_Row | None]:
            return _rows(self._journal, self._worklist, 0, self._worklist.length)

        def confidences(key: bytes | None) -> tuple[float | None, str | None]:
            return self._journal.field_confidence(key) if key and key not in self._worklist.given else (None, None)

        if isinstance(self._writer, ParquetWriter):
            self._writer.write(file, lambda: (row and row[:2] for row in rows()))
        else:
            self._writer.write(file, ((text, result, *confidences(key)) for text, result, key in filter(None, rows())))


def _digest(path: Path) -> bytes:
    digest = blake3()
    with path.open("rb") as file:
        while data := file.read(1 << 20):
            digest.update(data)
    return digest.digest()


class LineOutput:
    """Starts from the top in every run, and leaves the file as it is for as long as it already says the same."""

    def __init__(self, path: Path, file: io.FileIO, journal: Journal, worklist: Worklist, writer: LineWriter) -> None:
        self._path = path
        self._file = file
        self._journal = journal
        self._worklist = worklist
        self._writer = writer
        self._position = -1  # Of the last row dealt with. The heading is row 0.
        self._offset = 0
        self._size = os.fstat(file.fileno()).st_size
        self._check_ownership()

    def _check_ownership(self) -> None:
        """Every whole line must be one that this job wrote."""
        with self._path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if self._journal.wrote(line):
                    continue
                if not line.endswith(b"\n") and (number > 1 or self._first_line().startswith(line)):
                    log.warning("%s ends in a torn line, which is dropped: %r", self._path, line[:200])
                    continue
                raise Edited(f"{self._path}, line {number}", self._path, isinstance(self._writer, Writer))

    def begin(self) -> None:
        """An empty file is as good as one with no rows."""

    def _first_line(self) -> bytes:
        return next(filter(None, self._texts(self._worklist.length)), "").encode()

    def write_through(self, position: int) -> None:
        texts = self._texts(position)
        while group := list(itertools.islice(texts, ROWS_PER_WRITE)):
            self._write("".join(group).encode())
        self._position = max(self._position, position)

    def finish(self) -> None:
        self.write_through(self._worklist.length)
        self._check_undisturbed()
        if self._size > self._offset:
            self._file.truncate(self._offset)
        os.fsync(self._file)

    def _texts(self, through: int) -> Iterator[str]:
        if self._position < 0:
            yield self._writer.heading
        for row in filter(None, _rows(self._journal, self._worklist, self._position, through)):
            yield self._writer.render(*row[:2])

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
