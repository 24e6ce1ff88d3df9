"""A folder in, and a table with a row for each of its files out. A row follows its file's bytes."""

import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

from reame.batch import results
from reame.batch.journal import Journal, KnownFile, State, has_content, path_for
from reame.batch.results import Finished
from reame.batch.table_source import TableSource
from reame.batch.worklist import DIGEST_BYTES, Row, Worklist, key_of
from reame.cache import keys
from reame.documents.document import Document
from reame.documents.read import read
from reame.documents.read_ahead import read_ahead
from reame.errors import InvalidRequest, ReameError
from reame.jobs.answers import Answer
from reame.jobs.spec import JobSpec
from reame.private_files import file_digest, file_stamp, stamp_of
from reame.schema.cell_text import to_json
from reame.tables.readers.folder import FolderTable

log = logging.getLogger(__name__)

FORMER_PATHS = "former paths"  # Among a row's other cells, so that an old copy of the output can still be matched.
GONE = "gone"  # The stamp of a file that a run did not find.
FRESH_SECONDS = 0.4  # While it watches, a job leaves so new a file alone, even if it has not heard of it yet.
_CHANGES = {
    "new": "new",
    "changed": "changed, and answered again",
    "moved": "renamed or moved, with their answers",
    "gone": "gone, with their rows kept",
}


class FolderSource(TableSource):
    table: FolderTable

    def check(self, worklist: Worklist) -> None:
        self._present: dict[bytes, Path] = {}
        self._stamps: dict[bytes, str] = {}  # Of the files that are ready to be read.
        self._omissions: dict[int, list[str]] = {}
        self.skipped: list[Path] = []  # The files that may still be being written.
        for path in self.table.files():
            with suppress(FileNotFoundError):
                status, name = path.stat(), self.table.name_of(path)
                self._present[name] = path
                is_fresh = abs(time.time() - status.st_ctime) < FRESH_SECONDS
                if self.options.watch and (is_fresh or path in self.options.unsettled):
                    self.skipped.append(path)
                else:
                    self._stamps[name] = file_stamp(status)
        if not (self._present or self.options.watch or has_content(path_for(self.options.output))):
            raise InvalidRequest(f"{self.options.input} has no rows to answer.")

    def differs(self, path: Path) -> bool:
        """Whether a path in the folder is now otherwise than this run saw it."""
        if not path.is_relative_to(self.table.path) or self.table.is_skipped(path):
            return False
        name, stamp = self.table.name_of(path), stamp_of(path)
        if stamp is None:
            return any(each == name or each.startswith(name + b"/") for each in self._present)
        return stamp != self._stamps.get(name)

    def match(self, worklist: Worklist, journal: Journal, starts_over: bool) -> None:
        self._known = known = {each.path: each for each in journal.files()}
        self._changes = Counter[str]()
        self._moved: set[bytes] = set()  # The keys that have gone to another file.
        self._files = self._present_files()
        claimed = {each.key for each in self._files.values()}
        for name, each in known.items():
            if each.key in claimed or starts_over or journal.state(each.key) in (None, State.FAILED, State.BLANK):
                continue
            if name in self._files and each.stamp != GONE:
                self._changes["changed"] += 1
                self._changes["new"] -= self._files[name].key not in self._moved
            elif journal.row(each.key):
                self._keep_gone(each)
        self._names = sorted(self._files)
        worklist.fill(self._file_rows(journal), self.options.input, may_be_empty=True)
        super().match(worklist, journal, starts_over)

    def _keep_gone(self, file: KnownFile) -> None:
        """Its row stays. If another file has taken its name, as a scanner's next one does, the row gets a new name."""
        name = file.path
        if name in self._files:
            names = (b"%s (gone %d)" % (file.path, number) for number in count(1))
            name = next(each for each in names if each not in self._files and each not in self._known)
        self._changes["gone"] += 1
        self._files[name] = KnownFile(name, GONE, file.key)

    def _present_files(self) -> dict[bytes, KnownFile]:
        """Give each file its key. A file keeps its own, and a renamed one takes over the key of the same bytes."""
        files: dict[bytes, KnownFile] = {}
        unknown: dict[bytes, bytes] = {}
        for name in self._present:
            known, stamp = self._known.get(name), self._stamps.get(name)
            if stamp is None or (known and known.stamp == stamp):
                if known:
                    files[name] = known
                continue
            digest = self._digest(name, known)
            if known and known.key.startswith(digest):
                files[name] = known._replace(stamp=self._stamps[name])
            else:
                unknown[name] = digest
        free = defaultdict(list)
        for name, known in self._known.items():
            if name not in files:
                free[known.key[:DIGEST_BYTES]].append(known)
        taken = {each.key for each in self._known.values()}
        for name, digest in unknown.items():
            if free[digest]:
                key = free[digest].pop(0).key
                self._moved.add(key)
            else:
                key = next(key for copy in count() if (key := key_of(digest, copy)) not in taken)
                taken.add(key)
            self._changes["moved" if key in self._moved else "new"] += 1
            files[name] = KnownFile(name, self._stamps[name], key)
        return files

    def _digest(self, name: bytes, known: KnownFile | None) -> bytes:
        try:
            return file_digest(self._present[name])[:DIGEST_BYTES]
        except OSError:
            # An answered file keeps its row while it cannot be read. Any other fails, and says why.
            self._stamps[name] = ""
            return known.key[:DIGEST_BYTES] if known else keys.digest("unreadable", name.hex())[:DIGEST_BYTES]

    def _file_rows(self, journal: Journal) -> Iterator[Row]:
        """Yield each file's row.

        A file is read only when it is answered, and the journal has the text of a lost one.
        """
        for number, name in enumerate(self._names, 1):
            key, record = self._files[name].key, self.table.record_of(number, name)
            kept = None if name in self._present else journal.row(key)
            question, others = kept.question if kept else "", to_json({"path": record.cells[0]})
            yield Row(number, None, question, self.writer.copy(record), others=others, key=key)

    def begin(self, worklist: Worklist, journal: Journal, settings: dict[str, Any], starts_over: bool) -> list[str]:
        self._had_rows = not starts_over and journal.has_answers()
        changed = [each for name, each in self._files.items() if each != self._known.get(name)]
        others = {}
        for each in changed:
            if row := journal.row(each.key):
                stored, path = json.loads(row.others), each.path.decode(errors="replace")
                if stored["path"] != path:
                    formers = [*stored.get(FORMER_PATHS, []), stored["path"]]
                    others[each.key] = to_json({"path": path, FORMER_PATHS: formers})
        journal.note_files(changed, self._known.keys() - self._files.keys(), others)
        return super().begin(worklist, journal, settings, starts_over)

    def _notes(self, left: int) -> list[str]:
        counts = [f"{self._changes[kind]} {words}" for kind, words in _CHANGES.items() if self._changes[kind] > 0]
        return [f"files since the last run: {'; '.join(counts)}"] if counts and self._had_rows else []

    def read(self, worklist: Worklist, wanted: Iterable[int]) -> Iterator[tuple[int, Finished | None]]:
        layout = self.options.layout

        def read_file(position: int) -> Document | None:
            path = self._present.get(self._names[position - 1])
            return read(path, layout.encoding, layout.cache) if path else None

        with closing(read_ahead(wanted, read_file)) as documents:
            for position, document in documents:
                yield position, None if document is None else self._take(worklist, position, document)

    def _take(self, worklist: Worklist, position: int, document: Document | InvalidRequest) -> Finished | None:
        """Make the row's question of its document. Returns its result if the model is not needed for that."""
        name = self._names[position - 1]
        if isinstance(document, InvalidRequest):
            worklist.set_question(position, "[]")
            return results.finished(document)
        segments = self.prompt.of_cells([name.decode(errors="replace"), document.text], self.table.places)
        worklist.set_question(position, json.dumps(segments or [], ensure_ascii=False))
        if not segments:
            log.warning("%s has no text, so its row is left without an answer", self._present[name])
            return results.BLANK
        self.corrections.follow(worklist, [position])
        if checked := worklist.checked.get(worklist.key_and_line(position)[0]):
            return Finished(State.ANSWERED, checked, confidence=1.0)
        if document.omissions:
            self._omissions[position] = document.omissions
        return None

    def _with_date_order(self, worklist: Worklist) -> JobSpec:
        """Files are read only as they are answered, so the others cannot settle one's date."""
        return self.spec

    def _finished(self, position: int, outcome: Answer | ReameError) -> Finished:
        omissions = self._omissions.pop(position, [])
        return super()._finished(
            position, outcome.with_omissions(omissions) if isinstance(outcome, Answer) else outcome
        )
