"""The engine's front door, and the thread behind it."""

import dataclasses
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from reame.drafting.controller import Controller
from reame.drafting.costs import StepCosts
from reame.engine.job import Job
from reame.engine.request import Request
from reame.engine.scheduler import Scheduler
from reame.engine.stores import Stores
from reame.errors import ContextOverflow, InvalidRequest, Unavailable
from reame.ffi.backend import Backend
from reame.text.vocab import Vocab, end_tokens

log = logging.getLogger(__name__)

FLUSH_SECONDS = 8.0
KEEP_LESSONS_SECONDS = 60.0
POLL_SECONDS = 0.05  # While only the disk can let the scheduler go on.


class Engine:
    def __init__(
        self,
        backend: Backend,
        vocab: Vocab,
        *,
        parallel: int,
        context_limit: int,
        costs: StepCosts,
        controller: Controller | None,
        stores: Stores,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self.vocab = vocab
        self.context_limit = context_limit
        self.stores = stores
        self.stopped = threading.Event()
        self.failure: BaseException | None = None
        self._controller = controller
        self._ends = end_tokens(vocab)
        self._wake = threading.Event()
        self._closing = False
        self._door = threading.Lock()  # Nothing may enter the ring after its last emptying.
        if controller and (lessons := stores.lessons()):
            controller.restore(lessons)
        self.scheduler = Scheduler(backend, vocab, parallel, costs, controller, stores, self._wake.set, clock)
        self._thread = threading.Thread(target=self._serve, name="reame-scheduler", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def check(self, request: Request) -> Request:
        """The request with `max_tokens` clamped to the room left. Raises if it cannot be served."""
        prompt, size = request.prompt, self.vocab.size
        if not prompt:
            raise InvalidRequest("The prompt is empty.", "prompt")
        room = self.context_limit - len(prompt)
        if room < 1:
            raise ContextOverflow(self.context_limit, len(prompt))
        biased = [token for token, _ in request.sampling.logit_bias]
        for param, tokens in (("prompt", prompt), ("logit_bias", biased)):
            if tokens and not 0 <= min(tokens) <= max(tokens) < size:
                raise InvalidRequest(f"{param} has a token id outside this model's vocabulary of {size}.", param)
        max_tokens = room if request.max_tokens is None else min(room, request.max_tokens)
        # No answer can reach a prediction's far end, and each choice would hold a copy of it.
        return dataclasses.replace(request, max_tokens=max_tokens, prediction=request.prediction[: 2 * room])

    def submit(self, request: Request) -> Job:
        request = self.check(request)
        job = Job(request, (np.flatnonzero(np.isin(request.prompt, self._ends)) + 1).tolist())
        answer = self.stores.look_up(job)
        with self._door:
            if self._closing:
                raise Unavailable("The engine has stopped.")
            if answer:
                self.scheduler.stats.answers_replayed += 1
                job.succeed(answer, replayed=True)
                return job
            self.scheduler.ring.push(job)
        self._wake.set()
        return job

    def _serve(self) -> None:
        scheduler, kept_at = self.scheduler, time.monotonic()
        try:
            while not self._closing:
                if not scheduler.step():
                    unsaved = scheduler.traffic and scheduler.traffic.unsaved()
                    unfinished = scheduler.jobs or len(scheduler.ring) or unsaved
                    self._wake.wait(POLL_SECONDS if unfinished else None)
                    self._wake.clear()
                if time.monotonic() - kept_at > KEEP_LESSONS_SECONDS:
                    self._keep_lessons()
                    kept_at = time.monotonic()
            self._wind_down()
        except BaseException as error:
            log.exception("the scheduler has died")
            self.failure = error
        finally:
            self._fail_all()
            self.stopped.set()

    def _wind_down(self) -> None:
        scheduler, deadline = self.scheduler, time.monotonic() + FLUSH_SECONDS
        for job in list(scheduler.jobs):
            scheduler.end(job, Unavailable("The server is shutting down."))
        while scheduler.traffic and scheduler.traffic.unsaved() and time.monotonic() < deadline:
            scheduler.traffic.export()
            if self.stores.worker:
                self.stores.worker.flush(POLL_SECONDS)
        self._keep_lessons()
        self.stores.close(max(0.0, deadline - time.monotonic()))

    def _keep_lessons(self) -> None:
        if self._controller and self.scheduler.stats.steps:
            self.stores.keep_lessons(self._controller.dump())

    def _fail_all(self) -> None:
        with self._door:
            self._closing = True
        for job in (*self.scheduler.jobs, *iter(self.scheduler.ring.pop, None)):
            job.fail(Unavailable("The engine has stopped."))
        if self.scheduler.traffic:
            self.scheduler.traffic.close()

    def close(self) -> None:
        """Fail what is still running, write what is still queued, and stop."""
        self._closing = True
        self._wake.set()
        if self._thread.ident is None:
            self._serve()
        # The model is freed next, so even Ctrl-C must wait for the step that is using it.
        while not self.stopped.is_set():
            with suppress(KeyboardInterrupt):
                self.stopped.wait()
