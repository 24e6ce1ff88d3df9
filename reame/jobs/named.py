"""The jobs that a server offers by name: a folder of job files, each fitted once for each scope that asks."""

import logging
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from reame.cache.added_examples import AddedExamples
from reame.engine.runtime import cache_folder
from reame.errors import InvalidRequest, NotFound, ReameError, Unavailable
from reame.jobs.checks import checked
from reame.jobs.fit import fit
from reame.jobs.folder import JobFolder
from reame.jobs.host import JobHost
from reame.jobs.job import FittedJob
from reame.jobs.parsing import examples_of
from reame.jobs.spec import Example, JobSpec, plain_text
from reame.service import bodies
from reame.service.events import Caller

log = logging.getLogger(__name__)

MOST_FITTED = 64


@dataclass
class _Fitted:
    job: FittedJob | None = None
    made_from: tuple[object, int] | None = None  # The spec, and the version of the scope's added examples.
    problem: str | None = None  # Why `job` is not the one that `made_from` describes.
    fitting: threading.Lock = field(default_factory=threading.Lock)


class NamedJobs:
    def __init__(self, service: JobHost) -> None:
        self.folder = JobFolder()
        self._service = service
        self._added = AddedExamples(cache_folder(service.config), service.config.jobs.examples_mb << 20)
        self._fitted: LRUCache[tuple[str, str, bool], _Fitted] = LRUCache(MOST_FITTED)
        self._lock = threading.Lock()

    def fit_ahead(self, accounts: Iterable[str]) -> None:
        for account in accounts:
            for name in self.folder.names():
                try:
                    self.job(name, bodies.Warm(), Caller(account))
                except Unavailable:
                    return  # The server is stopping.
                except ReameError as error:
                    log.warning("the job %s could not be fitted: %s", name, error)

    def job(self, name: str, body: bodies.Generation, caller: Caller) -> FittedJob:
        """It waits while the job is fitted. `body` says in which scope."""
        job = self._current(name, body, caller).job
        assert job
        return job

    def report(self, name: str, body: bodies.Generation, caller: Caller) -> dict[str, Any]:
        fitted = self._current(name, body, caller)
        assert fitted.job
        return {"name": name, **fitted.job.report, "problem": self.folder.problem(name) or fitted.problem}

    def add_examples(self, name: str, given: list[Any], body: bodies.Generation, caller: Caller) -> int:
        """All of them or none. Returns how many the scope has added in all."""
        spec, scope = self._spec(name), self._service.scope_of(body, caller)
        examples = _checked(given, spec)
        keyed = {plain_text(example.text): each for example, each in zip(examples, given, strict=True)}
        return self._added.add(caller.scope, scope, name, keyed)

    def _spec(self, name: str) -> JobSpec:
        if (spec := self.folder.spec(name)) is None:
            names = ", ".join(self.folder.names())
            offered = f"The jobs are: {names}." if names else "Put its file in the folder that jobs.dir names."
            raise NotFound(f"There is no job {name[:80]!r}. {offered}", code="unknown_job")
        return spec

    def _current(self, name: str, body: bodies.Generation, caller: Caller) -> _Fitted:
        spec, scope = self._spec(name), self._service.scope_of(body, caller)
        with self._lock:
            fitted = self._fitted.setdefault((name, scope, body.cache_prompt), _Fitted())
        with fitted.fitting:
            version = self._added.version(scope, name)
            if fitted.made_from and fitted.made_from[0] is spec and fitted.made_from[1] == version:
                return fitted
            own = spec.but(
                cache_salt=body.cache_salt or spec.cache_salt, cache_prompt=spec.cache_prompt and body.cache_prompt
            )
            added, left_out = _fitting(self._added.of(scope, name), own)
            try:
                # Others wait for it too, so it goes on even if this caller leaves.
                fitted.job, fitted.problem = fit(self._service, own.with_examples(added), Caller(caller.scope)), None
                fitted.job.report["notes"] += left_out
                log.info("the job %s is ready", name)
            except InvalidRequest as error:
                if not fitted.job:
                    raise
                fitted.problem = str(error)
                log.warning("the job %s could not be fitted, so its last good version answers: %s", name, error)
            fitted.made_from = spec, version
        return fitted

    def close(self) -> None:
        self._added.close()


def _fitting(given: list[Any], spec: JobSpec) -> tuple[tuple[Example, ...], list[str]]:
    """The added examples that still fit a job whose file may have changed, and a note on any others."""
    with suppress(ReameError):
        return _checked(given, spec), []
    kept: list[Example] = []
    for each in given:
        with suppress(ReameError):
            kept += _checked([each], spec)
    return tuple(kept), [f"Added examples that no longer fit the job are left out: {len(given) - len(kept)}."]


def _checked(given: list[Any], spec: JobSpec) -> tuple[Example, ...]:
    examples = examples_of(given, spec)
    if examples and spec.kind == "text":
        raise InvalidRequest("This job has neither labels nor a schema, so it takes no examples.", "examples")
    if examples:
        checked(spec.with_examples(examples))
    return examples
