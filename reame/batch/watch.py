"""Keep a folder's job running: answer each file once it is completely written, and learn from what is checked."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver
from watchdog.observers.polling import PollingObserver

from reame.batch import checked
from reame.batch.folder_source import FolderSource
from reame.batch.ownership import check_path, only_writer
from reame.batch.run import Answering, BatchRun, explaining_stops
from reame.batch.source import BatchOptions
from reame.batch.summary import Summary
from reame.errors import InvalidRequest
from reame.jobs.host import JobHost
from reame.jobs.job import FittedJob
from reame.jobs.spec import JobSpec
from reame.private_files import stamp_of

log = logging.getLogger(__name__)

# A file counts as written once it has been unchanged for so long: where the system reports its writes, where only
# polling sees them, and while a program still has it open for writing.
QUIET_SECONDS, QUIET_SECONDS_POLLED, QUIET_SECONDS_OPEN = 0.5, 5.0, 300.0
# A network share reports no changes, so the folder is polled too: seldom enough that a large one costs little.
POLL_SECONDS, POLL_SECONDS_PER_FILE = 2.0, 0.003
BUSY_TICK_SECONDS, IDLE_TICK_SECONDS, RETRY_SECONDS = 0.1, 1.0, 10.0


def watch(options: BatchOptions, answering: Answering, report: Callable[[Summary], None]) -> None:
    """Runs until it is interrupted. `report` is given the summary of the files that were there at the start."""
    if not options.input.is_dir():
        raise InvalidRequest(f"--watch needs a folder, and {options.input} is not one.")
    if options.limit:
        raise InvalidRequest("--watch answers every file that comes, so it does not go with --limit.")
    check_path(options.output, options.input, options.overwrite)
    with explaining_stops(options), only_writer(options.output), ExitStack() as stack:
        changes = stack.enter_context(_watched(options.input))
        open_service = cache(lambda: stack.enter_context(answering.open_service()))
        kept_open = answering._replace(open_service=lambda: nullcontext(open_service()))
        rounds = _Rounds(replace(options, unsettled=changes, fit=_last_fit(options)), kept_open, changes)
        report(rounds.run())
        log.info("watching %s. Ctrl-C stops, and loses nothing.", options.input)
        rounds.go_on()


def _last_fit(options: BatchOptions) -> Callable[[JobHost, JobSpec], FittedJob]:
    """The job is fitted again only when the checked rows change its examples."""
    last: dict[str, tuple[JobSpec, FittedJob]] = {}

    def fit(service: JobHost, spec: JobSpec) -> FittedJob:
        if "fit" not in last or last["fit"][0] != spec:
            last["fit"] = spec, options.fit(service, spec)
        return last["fit"][1]

    return fit


class _Rounds:
    """Each round is a whole run of the job, so a stop or a kill leaves what any run would."""

    def __init__(self, options: BatchOptions, answering: Answering, changes: "_Changes") -> None:
        self._options = options
        self._answering = answering
        self._changes = changes
        self._checks_stamp: str | None = None
        self._said: set[str] = set()

    def run(self) -> Summary:
        self._checks_stamp = stamp_of(checked.path_for(self._options.output))
        run = BatchRun(self._options, self._answering)
        if not isinstance(run.source, FolderSource):
            raise InvalidRequest(f"--watch needs a folder of documents, and {self._options.input} holds one table.")
        summary = run.run()
        self._source = run.source
        self._changes.expect(run.source.skipped)
        self._options = replace(self._options, overwrite=False, relearn=False, is_later_round=True)
        return summary

    def go_on(self) -> None:
        retry_at = None
        while True:
            settled = self._changes.settled()
            has_checks = stamp_of(checked.path_for(self._options.output)) != self._checks_stamp
            if not (
                any(map(self._source.differs, settled)) or has_checks or (retry_at and time.monotonic() > retry_at)
            ):
                continue
            try:
                summary, retry_at = self.run(), None
            except InvalidRequest as error:  # Such as an output that someone is editing, or a share that is away.
                self._warn([f"{error} The job waits for that, and then goes on."])
                retry_at = time.monotonic() + RETRY_SECONDS
            else:
                for note in summary.notes:
                    log.info("%s", note)
                self._warn(summary.warnings)

    def _warn(self, warnings: list[str]) -> None:
        """Log the warnings that are new since the last run."""
        for warning in warnings:
            if warning not in self._said:
                log.warning("%s", warning)
        self._said = set(warnings)


class _Changes(events.FileSystemEventHandler):
    """The paths that have changed and are not yet quiet. The observers call it from their own threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._waiting: dict[Path, tuple[str | None, float, float]] = {}  # Its stamp, since when, and for how long.
        self._open: set[Path] = set()
        self._being_written: set[Path] = set()

    def __contains__(self, path: object) -> bool:
        return path in self._waiting

    def expect(self, paths: list[Path], quiet: float = QUIET_SECONDS) -> None:
        with self._lock:
            for path in paths:
                stamp, since, known_quiet = self._waiting.get(path, (None, time.monotonic(), quiet))
                self._waiting[path] = stamp, since, min(quiet, known_quiet)
        if paths:
            self._wake.set()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        path = Path(str(event.src_path))
        with self._lock:
            if isinstance(event, events.FileOpenedEvent):
                self._open.add(path)
            elif isinstance(event, events.FileModifiedEvent) and path in self._open:
                self._being_written.add(path)
            elif isinstance(event, events.FileClosedNoWriteEvent):
                self._open.discard(path)
            elif isinstance(event, events.FileClosedEvent | events.FileDeletedEvent | events.FileMovedEvent):
                self._open.discard(path)
                self._being_written.discard(path)
        self.expect(_changed_paths(event))

    def settled(self) -> list[Path]:
        """Wait a moment, and give the paths that have now been quiet for long enough."""
        if self._waiting:
            time.sleep(BUSY_TICK_SECONDS)
        else:
            self._wake.wait(IDLE_TICK_SECONDS)
        self._wake.clear()
        now, settled = time.monotonic(), []
        with self._lock:
            for path, (stamp, since, quiet) in list(self._waiting.items()):
                if (new_stamp := stamp_of(path)) != stamp:
                    self._waiting[path] = new_stamp, now, quiet
                elif now - since >= (QUIET_SECONDS_OPEN if path in self._being_written else quiet):
                    del self._waiting[path]
                    settled.append(path)
        return settled


class _Polled(events.FileSystemEventHandler):
    def __init__(self, changes: _Changes) -> None:
        self._changes = changes

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._changes.expect(_changed_paths(event), QUIET_SECONDS_POLLED)


def _changed_paths(event: events.FileSystemEvent) -> list[Path]:
    if isinstance(event, events.FileOpenedEvent | events.FileClosedNoWriteEvent | events.DirModifiedEvent):
        return []
    return [Path(str(each)) for each in (event.src_path, event.dest_path) if each]


@contextmanager
def _watched(folder: Path) -> Iterator[_Changes]:
    changes = _Changes()
    with ExitStack() as stack:

        def start(observer: BaseObserver, handler: events.FileSystemEventHandler) -> None:
            observer.schedule(handler, str(folder), recursive=True)
            observer.start()
            stack.callback(observer.stop)

        seconds = max(POLL_SECONDS, POLL_SECONDS_PER_FILE * sum(1 for _ in folder.rglob("*")))
        start(PollingObserver(timeout=seconds), _Polled(changes))
        try:
            start(Observer(), changes)
        except OSError as error:
            log.warning(
                "the system cannot report changes in %s (%s), so it is polled every %.0f s", folder, error, seconds
            )
        yield changes
