"""The engine as other threads use it, and the scheduler thread behind it."""

import copy
import dataclasses
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from reame.drafting.controller import Controller
from reame.drafting.costs import StepCosts
from reame.engine.request import Request
from reame.engine.scheduler import Scheduler
from reame.engine.stats import Snapshot
from reame.engine.stores import Stores
from reame.engine.submission import Submission
from reame.errors import ContextOverflow, InvalidRequest, Unavailable
from reame.ffi.backend import Backend
from reame.text.vocab import Vocab, end_tokens

log = logging.getLogger(__name__)

T = TypeVar("T")

FLUSH_SECONDS = 8.0
KEEP_CALIBRATION_SECONDS = 60.0
POLL_SECONDS = 0.05  # How often to look again while every sequence waits on the disk.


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
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._closing = False
        self._submit_lock = threading.Lock()  # So that nothing is queued after shutdown has emptied the queues.
        if controller and (calibration := stores.calibration()):
            controller.restore(calibration)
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
        kind = "prefill" if request.generates and not max_tokens else request.kind
        # No answer can reach a prediction's far end, and each choice would hold a copy of it.
        prediction = request.prediction[: 2 * room]
        max_tokens = max_tokens if kind == "generate" else 0
        return dataclasses.replace(request, kind=kind, max_tokens=max_tokens, prediction=prediction)

    def submit(self, request: Request) -> Submission:
        request = self.check(request)
        submission = Submission(request, (np.flatnonzero(np.isin(request.prompt, self._ends)) + 1).tolist())
        answer = self.stores.look_up(submission)
        with self._submit_lock:
            if self._closing:
                raise Unavailable("The engine has stopped.")
            if answer:
                self.scheduler.stats.answers_replayed += 1
                submission.succeed(answer, replayed=True)
                return submission
            self.scheduler.ring.push(submission)
        self._wake.set()
        return submission

    def run_between_steps(self, function: Callable[[], T]) -> Future[T]:
        """Run a short function on the scheduler thread, taking turns with decode steps."""
        future: Future[T] = Future()
        with self._submit_lock:
            if self._closing:
                raise Unavailable("The engine has stopped.")
            self._calls.append((function, future))
        self._wake.set()
        return future

    def _run_next_call(self) -> bool:
        if not self._calls:
            return False
        function, future = self._calls.popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)
        return True

    def snapshot(self) -> Snapshot:
        scheduler = self.scheduler
        roster, pool, in_ring = scheduler.roster, scheduler.pool, len(scheduler.ring)
        running = list(roster.running)
        owners = {sequence.submission.owner for sequence in running}
        waiting = {submission.owner for submission in (*scheduler.submissions, *scheduler.ring.items())} - owners
        return Snapshot(
            parallel=roster.parallel,
            running_requests=len(owners),
            waiting_requests=len(waiting),
            running_sequences=len(running),
            queued=in_ring + len(roster.waiting) + len(roster.warming),
            warming=in_ring + len(roster.warming),
            kv_cells=pool.capacity,
            kv_cells_used=pool.capacity - pool.free,
            stats=copy.deepcopy(scheduler.stats),
        )

    def _serve(self) -> None:
        scheduler, kept_at = self.scheduler, time.monotonic()
        try:
            while not self._closing:
                stepped = scheduler.step()
                if not (self._run_next_call() or stepped):
                    unsaved = scheduler.connector and scheduler.connector.unsaved()
                    unfinished = scheduler.submissions or len(scheduler.ring) or unsaved
                    self._wake.wait(POLL_SECONDS if unfinished else None)
                    self._wake.clear()
                if time.monotonic() - kept_at > KEEP_CALIBRATION_SECONDS:
                    self._keep_calibration()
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
        for submission in list(scheduler.submissions):
            scheduler.end(submission, Unavailable("The server is shutting down."))
        while scheduler.connector and scheduler.connector.unsaved() and time.monotonic() < deadline:
            scheduler.connector.export()
            if self.stores.worker:
                self.stores.worker.flush(POLL_SECONDS)
        self._keep_calibration()
        self.stores.close(max(0.0, deadline - time.monotonic()))

    def _keep_calibration(self) -> None:
        if self._controller and self.scheduler.stats.steps:
            self.stores.keep_calibration(self._controller.dump())

    def _fail_all(self) -> None:
        with self._submit_lock:
            self._closing = True
        for submission in (*self.scheduler.submissions, *iter(self.scheduler.ring.pop, None)):
            submission.fail(Unavailable("The engine has stopped."))
        for _, future in self._calls:
            if future.set_running_or_notify_cancel():
                future.set_exception(Unavailable("The engine has stopped."))
        if self.scheduler.connector:
            self.scheduler.connector.close()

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
