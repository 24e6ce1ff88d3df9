"""The one decode loop. Each step admits, plans, runs and applies; nothing in it waits on a client or a disk."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reame.drafting.controller import Controller
from reame.drafting.costs import StepCosts
from reame.drafting.draft import Draft
from reame.engine.job import Job
from reame.engine.kv_connector import KVConnector
from reame.engine.planner import Planner, Work, load_of
from reame.engine.pool import Pool
from reame.engine.request import Answer
from reame.engine.reuse import Reuse
from reame.engine.ring import Ring
from reame.engine.roster import Roster
from reame.engine.sequence import Sequence
from reame.engine.stats import Stats
from reame.engine.stores import Stores
from reame.engine.verifier import Verifier
from reame.errors import BackendError, Cancelled, ReameError
from reame.ffi.backend import Backend
from reame.ffi.batch import Batch
from reame.text.vocab import Vocab, end_tokens

log = logging.getLogger(__name__)

RING_CAPACITY = 4096
# Requests beyond this many stay in the ring, where they cost a step nothing but cannot overtake.
MAX_JOBS = 4096
DRAFT_CELLS = 32  # Idle slots make way for this many draft rows.


class Scheduler:
    def __init__(
        self,
        backend: Backend,
        vocab: Vocab,
        parallel: int,
        costs: StepCosts,
        controller: Controller | None,
        stores: Stores,
        wake: Callable[[], None],
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        assert backend.slots >= parallel + 2, "a checkpoint and the best prefix each need an idle slot"
        self._backend = backend
        self._vocab = vocab
        self._end_tokens = end_tokens(vocab)
        self._costs = costs
        self._controller = controller
        self._stores = stores
        self._clock = clock
        self.ring: Ring[Job] = Ring(RING_CAPACITY)
        self.stats = Stats()
        self.pool = Pool(backend)
        self.roster = Roster(self.pool, parallel)
        self.connector = KVConnector(stores.blocks, backend, self.pool, wake) if stores.blocks else None
        self._reuse = Reuse(self.pool, self.connector, self.stats)
        self._planner = Planner(backend, costs, controller)
        self._verifier = Verifier(self.pool, controller, self.stats)
        self.jobs: list[Job] = []
        self._suspects: set[Job] = set()  # They were in a step that failed, and now run one at a time.

    def step(self) -> bool:
        """Whether there is more to do at once."""
        began = self._clock()
        self._admit()
        plan = self._plan()
        if plan:
            self._run(plan)
        if self.connector:
            self.connector.export()
        settled = self._settle()
        self.stats.step_seconds += self._clock() - began
        return bool(plan) or settled

    def _admit(self) -> None:
        # Warming requests do not count: however many wait, the others must get past them.
        while len(self.jobs) - len(self.roster.warming) < MAX_JOBS and (job := self.ring.pop()):
            self.jobs.append(job)
            if job.unwanted:
                self.end(job, Cancelled())
            else:
                self._start_sequences(job)
        for job in [job for job in self.jobs if job.unwanted]:
            self.end(job, Cancelled())
        while sequence := self.roster.admit():
            self._reuse.begin(sequence)
            if self._controller and sequence.tokens_left > 1 and not sequence.draft:
                sequence.draft = self._begin_draft(self._controller, sequence)

    def _begin_draft(self, controller: Controller, sequence: Sequence) -> Draft:
        job = sequence.job
        history = controller.history(job.request.prompt, job.last_message, job.scope)
        for token in sequence.tokens[len(job.prompt) :]:
            history.push(token)
        return controller.begin(history, job.request.prediction, job.archive, sequence.sampler, sequence.matcher)

    def _start_sequences(self, job: Job) -> None:
        wanted = job.conclave.wanted(job.choices) if job.conclave else job.request.n
        with self._failing_alone(job):
            for index in range(job.started, wanted):
                sequence = Sequence(job, index, self._vocab, self._end_tokens)
                line = self.roster.queue_of(sequence)
                # Further candidates do not queue again.
                line.insert(0 if job.choices else len(line), sequence)
                job.started += 1
                self._verifier.take_forced(sequence)
                sequence.flush()

    def _plan(self) -> list[Work]:
        while True:
            plan = self._planner.plan(*self._ready())
            rows = sum(work.rows for work in plan)
            if self.pool.make_room(rows):
                break
            self.roster.preempt_youngest()
            self.stats.preempted += 1
        if self._controller and plan:
            self.pool.make_room(rows + DRAFT_CELLS)
            self._planner.add_drafts(plan, self.pool.free)
        return plan

    def _ready(self) -> tuple[list[Sequence], list[Sequence]]:
        """The sequences that decode in this step, and those with a prompt to read."""
        running = [sequence for sequence in self.roster.running if not sequence.finish_reason]
        running = [sequence for sequence in running if not sequence.job.request.background] or running
        if suspect := next((sequence.job for sequence in running if sequence.job in self._suspects), None):
            running = [sequence for sequence in running if sequence.job is suspect]
        prefilling = [sequence for sequence in running if sequence.prefilling]
        # Steps alternate between oldest first and shortest first, so a long prompt neither blocks others nor starves.
        if self.stats.steps % 2:
            prefilling.sort(key=lambda sequence: len(sequence.known) - sequence.computed)
        prefilling = self._reuse.catch_up(prefilling)
        for sequence in running:
            if sequence.slot and sequence.computed == len(sequence.tokens) and sequence.tokens_left:
                with self._failing_alone(sequence.job):
                    self._verifier.start_from_prompt_logits(sequence)
                    sequence.flush()
        active = [sequence for sequence in running if sequence.slot and sequence.tokens_left]
        decoding = [sequence for sequence in active if not sequence.prefilling and not sequence.finish_reason]
        return decoding, [sequence for sequence in prefilling if sequence.slot]

    def _run(self, plan: list[Work]) -> None:
        runs, load = [work.run() for work in plan], load_of(plan)
        batch = Batch.of(runs)
        began = self._clock()
        try:
            logits = self._backend.run(batch)
        except BackendError as error:
            self._recover(plan, error)
            return
        seconds = self._clock() - began
        self._costs.observe(*load, seconds)
        if self._controller:
            self._controller.note_step(load)
        self.stats.steps += 1
        self.stats.model_seconds += seconds

        for work, run in zip(plan, runs, strict=True):
            assert work.sequence.slot
            self.pool.extend(work.sequence.slot, run.tokens)
            from_prompt = max(0, min(work.rows, len(work.sequence.job.prompt) - work.start))
            self.stats.prompt_tokens_computed += from_prompt
            work.sequence.job.reused_tokens -= from_prompt
            self._suspects.discard(work.sequence.job)
        row = 0
        for work in plan:
            own, row = logits[row : row + work.outputs], row + work.outputs
            if work.outputs and work.sequence.slot:
                with self._failing_alone(work.sequence.job):
                    self._verifier.apply(work, own)
                    work.sequence.flush()
            self._reuse.after_step(work.sequence)

    def _recover(self, plan: list[Work], error: BackendError) -> None:
        """A failed step may leave its slots half written, and does not say which request caused it."""
        jobs = {work.sequence.job for work in plan}
        for work in reversed(plan):
            assert work.sequence.slot
            self.pool.discard(work.sequence.slot)
            self.roster.preempt(work.sequence)
        if len(jobs) == 1:
            self.end(jobs.pop(), error)
        self._suspects |= jobs

    def _settle(self) -> bool:
        """Retire what has finished, and say whether anything had."""
        roster = self.roster
        for sequence in roster.running:
            prompt_read = not sequence.job.request.generates and not sequence.prefilling
            stored = sequence.job.stored
            if prompt_read and not (self.connector and stored and self.connector.unsaved(stored)):
                sequence.finish("length")
        finished = [sequence for sequence in (*roster.running, *roster.waiting) if sequence.finish_reason]
        for sequence in finished:
            self._stores.keep_generation(sequence.job, sequence.tokens)
            if self._controller and sequence.draft and sequence.job.archive:
                self._controller.remember(sequence.draft)
            self._retire(sequence)
        for job in {sequence.job for sequence in finished}:
            with self._failing_alone(job):
                if job.conclave.decided(job.choices) if job.conclave else len(job.choices) == job.request.n:
                    answer = job.answer()
                    self._stores.keep_answer(job, answer)
                    self.end(job, answer)
                else:
                    self._start_sequences(job)
        return bool(finished)

    def _retire(self, sequence: Sequence) -> None:
        self.roster.remove(sequence)
        if self.connector:
            self.connector.end(sequence)
        if self._controller and sequence.draft:
            self._controller.end(sequence.draft)

    def end(self, job: Job, result: Answer | Exception) -> None:
        """Its slots turn idle, so prefill that was done is there for a retry."""
        for sequence in self.roster.of(job):
            self._retire(sequence)
        if not (job.request.use_cache or job.request.followed):
            self.pool.forget(job.scope)
            if self._controller:
                self._controller.forget(job.scope)
        self.jobs.remove(job)
        self._suspects.discard(job)
        if isinstance(result, Answer):
            job.succeed(result)
        else:
            job.fail(result)

    @contextmanager
    def _failing_alone(self, job: Job) -> Iterator[None]:
        """A failure in one sequence ends that request alone."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, ReameError):
                log.exception("a request failed")
            self.end(job, error)
