"""One named job in one scope. While it learns from newly added examples, its last fit goes on answering."""

import logging
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from reame.cache.added_examples import Added, AddedExamples
from reame.errors import Cancelled, InvalidRequest, ReameError, Unavailable
from reame.jobs.checks import checked
from reame.jobs.fit import fit
from reame.jobs.host import JobHost
from reame.jobs.job import FittedJob, known_answers
from reame.jobs.parsing import examples_of
from reame.jobs.runner import as_failure
from reame.jobs.spec import Example, JobSpec, plain_text
from reame.service import bodies
from reame.service.events import Caller

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Revision:
    """A job's file together with one state of its added examples."""

    file_spec: JobSpec
    version: tuple[int, int]
    spec: JobSpec  # With the added examples.
    added_texts: set[str]
    known: dict[str, Any]
    notes: list[str]
    problem: str | None = None  # Why its last fitting failed.
    is_invalid: bool = False  # Fitting it again would fail again.


class _Fit(NamedTuple):
    revision: _Revision
    job: FittedJob


class ServedJob:
    def __init__(
        self, service: JobHost, added: AddedExamples, name: str, account: str, caching: bodies.Warm, rows: Counter[str]
    ) -> None:
        """`caching` has the `cache_salt` and `cache_prompt` of the job's callers. `rows` counts who answered them."""
        self._service = service
        self._added = added
        self._name = name
        self._caching = caching
        self._rows = rows
        self._closed = False
        # Others wait for a fit too, so it goes on even if the caller who began it leaves.
        self._caller = Caller(account, lambda: self._closed)
        self._scope = service.scope_of(caching, self._caller)
        self._latest: _Revision | None = None
        self._fit: _Fit | None = None
        self._has_thread = False
        self._reading, self._fitting = threading.Lock(), threading.Lock()

    def job(self, file_spec: JobSpec, wait: bool = False) -> FittedJob:
        """The job to answer with. Unless `wait` is set, the last fit stands in while it only lacks added examples."""
        revision, last = self._revision_of(file_spec), self._fit
        if last and last.revision is revision:
            return last.job
        if (
            last
            and not wait
            and last.revision.file_spec is file_spec
            and last.revision.added_texts <= revision.added_texts
        ):
            self.fit_in_background(file_spec)
            return last.job.knowing(revision.known)
        return self._fit_latest()

    def status(self, file_spec: JobSpec) -> tuple[str, str | None, FittedJob | None]:
        """The job's state, its problem and its last fit. It does not wait, and starts any fitting that is due."""
        revision, last = self._revision_of(file_spec), self._fit
        if last and last.revision is revision:
            return "ready", None, last.job
        if not revision.problem:
            self.fit_in_background(file_spec)
        return "broken" if revision.problem else "fitting", revision.problem, last.job if last else None

    def _revision_of(self, file_spec: JobSpec) -> _Revision:
        with self._reading:
            latest, version = self._latest, self._added.version(self._scope, self._name)
            if not (latest and latest.file_spec is file_spec and latest.version == version):
                latest = self._latest = self._read_revision(file_spec, version)
            return latest

    def _read_revision(self, file_spec: JobSpec, version: tuple[int, int]) -> _Revision:
        added, notes = _usable(self._added.of(self._scope, self._name), file_spec)
        salt = examples_salt(self._name, self._scope) if added else self._caching.cache_salt or file_spec.cache_salt
        spec = file_spec.but(cache_salt=salt, cache_prompt=file_spec.cache_prompt and self._caching.cache_prompt)
        spec = spec.with_examples(added)
        texts = {plain_text(example.text) for example in added}
        return _Revision(file_spec, version, spec, texts, known_answers(checked(spec).examples), notes)

    def _fit_latest(self) -> FittedJob:
        with self._fitting:
            revision, last = self._latest, self._fit
            assert revision
            if last and (last.revision is revision or revision.is_invalid):
                return last.job.knowing(revision.known) if last.revision.file_spec is revision.file_spec else last.job
            try:
                if self._closed:
                    raise Cancelled
                job = fit(self._service, revision.spec, self._caller)
            except Cancelled:
                raise Unavailable("The job was stopped while it learnt. Ask again.") from None
            except Exception as error:
                revision.problem, revision.is_invalid = str(as_failure(error)), isinstance(error, InvalidRequest)
                if not (last and revision.is_invalid):
                    raise
                log.warning("the job %s could not be fitted, so its last good version answers: %s", self._name, error)
                return last.job
            finally:
                # The job holds what it needs. Left in the shared memory, each earlier fit would stay too.
                salted = bodies.Warm(cache_salt=revision.spec.cache_salt or "")
                self._service.learnt_jobs.release(self._service.scope_of(salted, self._caller))
            job.report["notes"] += revision.notes
            job.rows_answered = self._rows
            self._fit = _Fit(revision, job)
            log.info("the job %s is ready", self._name)
            return job

    def fit_in_background(self, file_spec: JobSpec) -> None:
        revision = self._revision_of(file_spec)
        with self._reading:
            if not (self._has_thread or revision.is_invalid):
                self._has_thread = True
                threading.Thread(target=self._catch_up, name="reame-jobs", daemon=True).start()

    def _catch_up(self) -> None:
        """Fit until the latest revision has been tried. Examples that come meanwhile share the next fit."""
        tried = None
        while True:
            with self._reading:
                if self._closed or self._latest is tried:
                    self._has_thread = False
                    return
                tried = self._latest
            try:
                self._fit_latest()
            except Unavailable:
                pass
            except Exception as error:
                log.warning("the job %s could not be fitted: %s", self._name, error)

    def close(self, timeout: float = -1) -> None:
        """Cancel any fitting, and wait until it has stopped writing to the cache."""
        self._closed = True
        if self._fitting.acquire(timeout=timeout):
            self._fit = None
            self._fitting.release()


def examples_salt(name: str, scope: str) -> str:
    """A job with added examples caches under a salt of its own, so that all it made from them can be removed."""
    return f"added examples\n{name}\n{scope}"


def checked_examples(given: list[Any], spec: JobSpec) -> tuple[Example, ...]:
    examples = examples_of(given, spec)
    if examples and spec.kind == "text":
        raise InvalidRequest("This job has neither labels nor a schema, so it takes no examples.", "examples")
    if examples:
        checked(spec.with_examples(examples))
    return examples


def _usable(added: list[Added], spec: JobSpec) -> tuple[tuple[Example, ...], list[str]]:
    """The added examples that are whole and still fit a job whose file may have changed, and notes on the others."""
    notes, whole = [], [each.example for each in added if each.example is not None]
    if damaged := [each.id for each in added if each.example is None]:
        notes.append(f"Added examples that are damaged on disk are left out. Delete them by their ids: {damaged[:20]}.")
    with suppress(ReameError):
        return checked_examples(whole, spec), notes
    kept: list[Example] = []
    for example in whole:
        with suppress(ReameError):
            kept += checked_examples([example], spec)
    notes.append(f"Added examples that no longer fit the job are left out: {len(whole) - len(kept)}.")
    return tuple(kept), notes
