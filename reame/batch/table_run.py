"""The parts of one run over a table: its reader and writer, and what it tells the journal."""

import dataclasses
import logging
import os
from pathlib import Path
from typing import Any

from reame.batch.columns import Columns
from reame.batch.corrections import Corrections
from reame.batch.description import Description, is_a_jobs_file
from reame.batch.journal import Journal
from reame.batch.readers import open_table
from reame.batch.readers.table import Layout
from reame.batch.results import Results, rearranging
from reame.batch.table_format import TableFormat, added_columns
from reame.batch.worklist import Worklist
from reame.batch.writers import make_writer
from reame.cache import keys
from reame.documents.folder import stamped_files
from reame.jobs.checks import checked
from reame.jobs.prompt import Prompt
from reame.jobs.spec import EDITION, Example, JobSpec

log = logging.getLogger(__name__)


@dataclasses.dataclass
class TableRun:
    spec: JobSpec  # Becomes the checked one, with the learnt rows among its examples.
    source: Path
    layout: Layout
    output: Path
    kind: str
    command: str
    learnt: tuple[Example, ...] = ()
    relearn: bool = False

    def __post_init__(self) -> None:
        # These options need examples, and the checked rows may be the only ones.
        later = {key: getattr(self.spec, key) for key in ("answer_with", "nearest")}
        learns = self.relearn or self.learnt
        self.spec = checked(self.spec.but(answer_with=None, nearest=0) if learns else self.spec)
        self._first_columns = Columns(self.spec)
        self.corrections = corrections = Corrections(self.spec, self.output)
        form = corrections.form
        if self.relearn:
            self.learnt = corrections.examples()
        if fitting := tuple(each for each in self.learnt if form.allows(each.answer)):
            # Every row is answered anew, so a job of an older edition has nothing left to finish.
            self.spec = checked(self.spec.with_examples(fitting).but(edition=EDITION, **later))
        self.columns = Columns(self.spec, names_answerer=bool(corrections.checks or self.learnt))
        wanted = Prompt(self.spec.prompt).wanted
        self._table = open_table(self.source, wanted, self.layout, lambda path: is_a_jobs_file(path, self.output))
        self._added = added_columns(self.columns, self._table.columns)
        self._results = Results(form, self.columns.held)
        self.writer = make_writer(self.kind, self.output, self._table, self._added, self._results)
        self.form = TableFormat(self._table, self.spec, self.columns, self.writer)

    def begin(self, journal: Journal, settings: dict[str, Any], worklist: Worklist, forget: bool) -> None:
        before = Description.read(journal)
        taught = [example[:2] for example in self.learnt]
        is_new_round = taught != [example[:2] for example in before.learnt] if before else bool(taught)
        rearranged = rearranging(before.held if before else self._first_columns.held, self.columns)
        docs_stamp = self._docs_stamp(before.docs_stamp if before and not forget and journal.count() else None)
        description = self._describe(keys.digest(settings, taught).hex()[:16], docs_stamp).as_json()
        journal.begin(settings, description, forget=forget, again=is_new_round, rearranged=rearranged)
        journal.drop_failed(worklist.__contains__)
        journal.catch_up(worklist.lines(), worklist.input)
        if not before:
            journal.note_confidences(self._results.confidence)
        self.corrections.apply(worklist, journal, self.columns)

    def _docs_stamp(self, first: str | None) -> str | None:
        """A folder that grows must not stop a long job, so a change in it is only a warning."""
        if not self.spec.docs:
            return None
        stamps = [(name, stamp) for name, _, stamp in stamped_files(Path(self.spec.docs), lambda error: None)]
        now = keys.digest(stamps).hex()
        if first not in (None, now):
            log.warning("--docs has changed since the first rows were answered. --overwrite answers those again.")
        return first or now

    def _describe(self, round_name: str, docs_stamp: str | None) -> Description:
        layout = {field.name: getattr(self.layout, field.name) for field in dataclasses.fields(self.layout)}
        cache = layout.pop("cache")
        return Description(
            spec=self.spec,
            learnt=self.learnt,
            round=round_name,
            source=os.path.relpath(self.source.resolve(), self.output.resolve().parent),
            layout=layout,
            cache=(str(cache.root.absolute()), cache.max_bytes),
            kind=self.kind,
            unit=self._table.unit,
            copied=self._table.copied(self._table.columns),
            added=self._added,
            held=self.columns.held,
            command=self.command,
            docs_stamp=docs_stamp,
        )
