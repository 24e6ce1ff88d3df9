"""`reame run MODEL --serve`: serve until a signal comes or the engine dies."""

import argparse
import logging
import signal
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from reame import host
from reame.cache.folder import cache_folder
from reame.cli import exit_codes, options, warm
from reame.config import Config
from reame.errors import InvalidRequest, ReameError
from reame.jobs.files.spec_files import load_spec
from reame.jobs.folder import JobFolder
from reame.jobs.service import JobService, open_service
from reame.jobs.spec import JobSpec
from reame.server.http import HttpServer, bind

log = logging.getLogger(__name__)


def run(args: argparse.Namespace) -> int:
    host.limit_malloc_arenas()  # Or the memory grows with each thread that happens to fit a job.
    config = options.load_config(args)
    to_warm = {path: warm.body_of(path, []) for path in map(Path, config.cache.warm)}
    jobs = _job_folder(config)
    jobs.check()
    with closing(bind(config.server)) as listener, open_service(config) as service:
        service.named.folder = jobs
        stop, hurry = threading.Event(), threading.Event()
        asked: list[int] = []

        def on_signal(number: int, frame: object) -> None:
            # A handler must not take a lock that the main thread may hold.
            asked.append(number)
            threading.Thread(target=(hurry if len(asked) > 1 else stop).set).start()

        signal.signal(signal.SIGTERM, on_signal)
        signal.signal(signal.SIGINT, on_signal)
        server = HttpServer(service, config.server, listener)
        log.info("listening on %s", server.url)
        threading.Thread(target=_warm, args=(service, to_warm), name="reame-warm", daemon=True).start()
        accounts = config.server.keys_by_scope or [""]
        threading.Thread(target=service.named.fit_ahead, args=(accounts,), name="reame-jobs", daemon=True).start()
        while server.thread.is_alive() and not service.engine.stopped.is_set() and not stop.wait(0.25):
            pass
        log.info("stopping")
        server.stop(hurry)
    return exit_codes.OK if asked and not service.engine.failure else exit_codes.FAILED


def _job_folder(config: Config) -> JobFolder:
    def load(path: Path, on_read: Callable[[Path], None]) -> JobSpec:
        return load_spec({}, path, cache_folder(config), on_read=on_read)

    return JobFolder(Path(config.jobs.dir) if config.jobs.dir else None, load)


def _warm(service: JobService, bodies: dict[Path, dict[str, Any]]) -> None:
    for path, body in bodies.items():
        try:
            log.info("warmed %s: %d tokens", path, warm.warm_one(service, path, body))
        except InvalidRequest as error:
            log.warning("%s", error)
        except ReameError:
            return  # The server is stopping.
