"""The jobs that a server offers by name: a folder of job files, each fitted once for each scope that asks."""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from cachetools import LRUCache

from reame.cache.added_examples import Added, AddedExamples
from reame.cache.data import data_folder
from reame.errors import NotFound, ReameError, Unavailable
from reame.jobs import report
from reame.jobs.folder import JobFolder
from reame.jobs.host import JobHost
from reame.jobs.job import FittedJob
from reame.jobs.served import ServedJob, checked_examples, examples_salt
from reame.jobs.spec import JobSpec, plain_text
from reame.service import bodies
from reame.service.events import Caller

log = logging.getLogger(__name__)

MOST_FITTED = 64
CLOSE_SECONDS = 2.0  # How long a stop waits for a job that is being fitted.


class _Key(NamedTuple):
    name: str
    scope: str
    cache_prompt: bool


class NamedJobs:
    """The jobs that a server holds. In each method, `body` gives the caller's `cache_salt` and `cache_prompt`."""

    def __init__(self, service: JobHost) -> None:
        self.folder = JobFolder()
        self._service = service
        self._added = AddedExamples(data_folder(service.config), service.config.jobs.examples_mb << 20)
        self._served: LRUCache[_Key, ServedJob] = LRUCache(MOST_FITTED)
        self._rows: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # By job and API key.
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
        spec = self.spec(name)
        return self._served_job(name, body, caller).job(spec)

    def report(self, name: str, body: bodies.Generation, caller: Caller) -> dict[str, Any]:
        """The job's status once it has learnt from all of its examples."""
        spec = self.spec(name)
        self._served_job(name, body, caller).job(spec, wait=True)
        return self.status(name, body, caller)

    def status(self, name: str, body: bodies.Generation, caller: Caller) -> dict[str, Any]:
        """The job's state and its last fit's report. It neither waits nor raises."""
        try:
            spec = self.spec(name)
            state, problem, job = self._served_job(name, body, caller).status(spec)
            if file_problem := self.folder.problem(name):
                state, problem = "broken", file_problem
        except ReameError as error:
            state, problem, job = "broken", str(error), None
        rows = dict(self._rows.get((name, caller.scope), {}))
        measured = job.report | report.summary(job.report) if job else {}
        return {"name": name, "state": state, "problem": problem, **measured, "rows": rows}

    def statuses(self, body: bodies.Generation, caller: Caller) -> list[dict[str, Any]]:
        return [self.status(name, body, caller) for name in self.folder.names()]

    def add_examples(self, name: str, given: list[Any], body: bodies.Generation, caller: Caller) -> int:
        """Add all of them or none, and start to learn. Returns how many the scope has added in all."""
        spec, scope = self.spec(name), self._service.scope_of(body, caller)
        examples = checked_examples(given, spec)
        by_text = {plain_text(example.text): each for example, each in zip(examples, given, strict=True)}
        self._added.add(caller.scope, scope, name, by_text)
        self._served_job(name, body, caller).fit_in_background(spec)
        return self._added.count(scope, name)

    def examples(self, name: str, body: bodies.Generation, caller: Caller) -> list[Added]:
        self._check_is_known(name, caller)
        return self._added.of(self._service.scope_of(body, caller), name)

    def delete_examples(self, name: str, ids: Sequence[int] | None, body: bodies.Generation, caller: Caller) -> int:
        """Delete added examples and all that was made from them. With no ids and no salt, all of the key's go."""
        self._check_is_known(name, caller)
        if ids is None and not body.cache_salt:
            scopes = self._added.scopes(caller.scope, name)
        else:
            scopes = [self._service.scope_of(body, caller)]
        deleted = self._added.delete(scopes, name, ids)
        for scope in scopes:
            self._forget(name, scope, caller)
        return deleted

    def _forget(self, name: str, scope: str, caller: Caller) -> None:
        with self._lock:
            jobs = [self._served.pop(_Key(name, scope, caches), None) for caches in (True, False)]
        for job in filter(None, jobs):
            job.close()
        salted = bodies.Warm(cache_salt=examples_salt(name, scope))
        self._service.runtime.forget(self._service.scope_of(salted, caller))

    def _check_is_known(self, name: str, caller: Caller) -> None:
        """The examples of a job whose file is gone or broken can still be listed and deleted."""
        if name not in self.folder.names() and not self._added.scopes(caller.scope, name):
            raise self._unknown(name)

    def spec(self, name: str) -> JobSpec:
        if (spec := self.folder.spec(name)) is None:
            raise self._unknown(name)
        return spec

    def _unknown(self, name: str) -> NotFound:
        names = ", ".join(self.folder.names())
        offered = f"The jobs are: {names}." if names else "Put its file in the folder that jobs.dir names."
        return NotFound(f"There is no job {name[:80]!r}. {offered}", code="unknown_job")

    def _served_job(self, name: str, body: bodies.Generation, caller: Caller) -> ServedJob:
        key = _Key(name, self._service.scope_of(body, caller), body.cache_prompt)
        with self._lock:
            if key not in self._served:
                caching = bodies.Warm(cache_salt=body.cache_salt, cache_prompt=body.cache_prompt)
                rows = self._rows[name, caller.scope]
                self._served[key] = ServedJob(self._service, self._added, name, caller.scope, caching, rows)
            return self._served[key]

    def close(self) -> None:
        with self._lock:
            jobs = list(self._served.values())
        for job in jobs:
            job.close(CLOSE_SECONDS)
        self._added.close()
