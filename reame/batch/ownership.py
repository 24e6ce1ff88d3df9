"""Whose an output is: one job writes it at a time, and never over what a person has written."""

import fcntl
import itertools
import logging
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from reame.batch import checked
from reame.batch.journal import SUFFIX, Journal, damaged, has_content, path_for
from reame.errors import Conflict, InvalidRequest
from reame.private_files import file_digest, private, replacing
from reame.tables.writers.item_tables import outputs_beside

log = logging.getLogger(__name__)

EDITED_SUFFIX = ".edited"  # In the name of the copy of an output that was edited in place.


class Busy(Conflict):
    """Another job has the output."""


class Edited(Conflict):
    """The output holds something that the job did not write."""

    def __init__(self, what: str, path: Path, is_table: bool, output: Path | None = None) -> None:
        """`output` is given if the edited file is one of its files of items."""
        self.path = path
        advice = f"To keep your corrections, run `{_import_command(output or path, path)}`. Otherwise move"
        advice = advice if is_table else "Move"
        super().__init__(
            f"{what} is not as this job wrote it, so the file is left alone. {advice} it away and run again: the "
            "finished rows will be written anew from the journal."
        )


def _import_command(output: Path, edited: Path | str) -> str:
    return shlex.join(["reame", "review", str(output), "--from", str(edited)])


def is_a_jobs_file(path: Path, output: Path) -> bool:
    """Whether the file is an output or belongs to one, and so is no document of the folder that it is in."""
    name = path.name
    if SUFFIX in os.path.splitext(name)[1] or name.endswith(checked.SUFFIX):  # noqa: PTH122 - it runs for every file
        return True
    original = name.rpartition(EDITED_SUFFIX)[0]
    outputs = filter(None, [name, original, *outputs_beside(original or name)])
    folder = str(path).removesuffix(name)
    if any(os.path.lexists(folder + each + SUFFIX) for each in outputs):
        return True
    return name == output.name and path.resolve() == output.resolve()


@contextmanager
def only_writer(output: Path) -> Iterator[None]:
    """Keep other jobs from this output. The journal stays open to review."""
    path = path_for(output).with_suffix(f"{SUFFIX}-lock")
    while True:
        with open(path, "ab", opener=private) as lock:
            lock_for_writing(lock, output)
            # The job before may have removed the file between our opening and our locking it.
            if not (path.exists() and os.path.samestat(os.fstat(lock.fileno()), path.stat())):
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def lock_for_writing(file: IO[bytes], output: Path) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise Busy(f"Another job is writing {output}. Wait for it, or choose another output.") from error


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
        journal.note_written([file_digest(path)] if is_whole else file)


def keep_edited(path: Path) -> str:
    """Copy an output that holds a person's edits, before it is written anew. Returns the copy's name."""
    for number in itertools.count(1):
        ending = EDITED_SUFFIX if number == 1 else f"{EDITED_SUFFIX}-{number}"
        if not (copy := Path(f"{path}{ending}{path.suffix}")).exists():
            break
    with path.open("rb") as edited, replacing(copy) as file:
        shutil.copyfileobj(edited, file)
    return str(copy)


def keep_and_say(edited: Path, output: Path) -> None:
    """Keep a copy of an edited file, and say how to import it."""
    copy = keep_edited(edited)
    command = _import_command(output, copy)
    log.warning("%s was edited, and is kept as %s. To take its corrections, run `%s`.", edited, copy, command)
