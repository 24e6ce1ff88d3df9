"""Tell which of a job's rows each row of an edited copy is, though it was sorted, filtered and respelt."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from reame.batch.journal import Journal
from reame.batch.stored_job import AnsweredRow, StoredJob
from reame.review.respelling import is_respelling, outline, tidy
from reame.schema.cell_text import plain_name, tick_in
from reame.schema.spellings import CellConventions

MARK, FORCE = "checked", "force"  # A column that a person may add, and the word there that overrules all doubt.
TWINS_COMPARED = 20  # Of rows whose inputs are the same, so many are looked at for the one with the nearest answer.

Distance = tuple[int, ...]  # All zeros for a row that is as its copy.


class CopiedRow(NamedTuple):
    line: int
    inputs: dict[str, str]  # By plain name.
    added: dict[int, str]  # By place among the job's columns.
    mark: str  # Its cell in the `checked` column.

    @property
    def is_marked(self) -> bool:
        return bool(tick_in(self.mark)) or self.is_forced

    @property
    def is_forced(self) -> bool:
        return plain_name(self.mark) == FORCE


def pair_up(
    copies: list[CopiedRow],
    known_by: list[str],
    job: StoredJob,
    journal: Journal,
    distance: Callable[[CopiedRow, AnsweredRow], Distance],
) -> tuple[list[tuple[CopiedRow, bytes]], list[CopiedRow]]:
    """The pairs, and the rows that are left. Sure matches go first, so that no edited row takes a twin's place."""
    pairs: dict[bytes, CopiedRow] = {}
    every_column = list(copies[0].inputs) if copies else []
    paths = {copy.inputs.get("path", "") for copy in copies}
    for names in dict.fromkeys([tuple(every_column), tuple(map(plain_name, known_by))]):
        for simplify in tidy, outline:
            if not copies:
                break
            index: dict[int, dict[bytes, None]] = defaultdict(dict)
            for row in (job.answered(each) for each in journal.rows() if each.key not in pairs):
                for inputs in _inputs(row, paths):
                    index[_digest(inputs, names, simplify)][row.key] = None
            left = []
            for copy in copies:
                keys = index[_digest(copy.inputs, names, simplify)]
                rows = (job.answered(found) for key in keys if key not in pairs and (found := journal.row(key)))
                rows = (row for row in rows if any(_may_be(copy, each, names) for each in _inputs(row, paths)))
                if nearest := _nearest(copy, rows, distance):
                    pairs[nearest] = copy
                    del keys[nearest]
                else:
                    left.append(copy)
            copies = left
    return sorted(((copy, key) for key, copy in pairs.items()), key=lambda pair: pair[0].line), copies


def paths_of(row: AnsweredRow, copied_paths: Container[str]) -> tuple[str, ...]:
    """Those that a copy may know a file's row by. It may be older than a move, and another file may have come since."""
    return (row.title,) if row.title in copied_paths else (row.title, *row.former_paths)


def _inputs(row: AnsweredRow, copied_paths: Container[str]) -> list[dict[str, str]]:
    """The row's cells, once for each of its paths."""
    cells = {plain_name(name): cell for name, cell in (row.cells | row.others).items()}
    return [cells, *(cells | {"path": former} for former in paths_of(row, copied_paths)[1:])]


def _digest(inputs: Mapping[str, str], names: tuple[str, ...], simplify: Callable[[str], Hashable]) -> int:
    return hash(tuple(simplify(inputs.get(name, "")) for name in names))


_ANY_CONVENTIONS = CellConventions()


def _may_be(copy: CopiedRow, inputs: Mapping[str, str], names: tuple[str, ...]) -> bool:
    return all(is_respelling(copy.inputs[name], inputs.get(name, ""), _ANY_CONVENTIONS) for name in names)


def _nearest(
    copy: CopiedRow, rows: Iterator[AnsweredRow], distance: Callable[[CopiedRow, AnsweredRow], Distance]
) -> bytes | None:
    seen = []
    for row in islice(rows, TWINS_COMPARED):
        has_moved = bool(row.former_paths) and copy.inputs["path"] != row.title
        seen.append(((*distance(copy, row), has_moved), row.key))
        if not any(seen[-1][0]):
            break
    return min(seen)[1] if seen else None
