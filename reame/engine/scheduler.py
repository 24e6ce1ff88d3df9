"""The one decode loop. Each step admits, plans, runs and applies; nothing in it waits on a client or a disk."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from reame.drafting.controller import Controller
from reame.drafting.costs import StepCosts
from reame.drafting.draft import Draft
from reame.engine.kv_connector import KVConnector
from reame.engine.planner import Planner, Work, load_of
from reame.engine.pool import Pool
from reame.engine.request import Generated
from reame.engine.reuse import Reuse
from reame.engine.ring import Ring
from reame.engine.roster import Roster
from reame.engine.sequence import Sequence
from reame.engine.stats import Stats
from reame.engine.stores import Stores
from reame.engine.submission import Submission
from reame.engine.verifier import Verifier
from reame.errors import BackendError, Cancelled, ReameError
from reame.ffi.backend import Backend
from reame.ffi.batch import Batch
from reame.text.vocab import Vocab, end_tokens

log = logging.getLogger(__name__)

RING_CAPACITY = 4096
# Requests beyond this many stay in the ring, where they cost a step nothing but cannot overtake.
MAX_SUBMISSIONS = 4096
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
        self.ring: Ring[Submission] = Ring(RING_CAPACITY)
        self.stats = Stats()
        self.pool = Pool(backend)
        self.roster = Roster(self.pool, parallel)
        self.connector = KVConnector(stores.blocks, backend, self.pool, wake) if stores.blocks else None
        self._reuse = Reuse(self.pool, self.connector, self.stats)
        self._planner = Planner(backend, costs, controller)
        self._verifier = Verifier(self.pool, controller, self.stats)
        self.submissions: list[Submission] = []
        self._suspects: set[Submission] = set()  # They were in a step that failed, and now run one at a time.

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
        while len(self.submissions) - len(self.roster.warming) < MAX_SUBMISSIONS and (submission := self.ring.pop()):
            self.submissions.append(submission)
            if submission.unwanted:
                self.end(submission, Cancelled())
            else:
                self._start_sequences(submission)
        for submission in [submission for submission in self.submissions if submission.unwanted]:
            self.end(submission, Cancelled())
        while sequence := self.roster.admit():
            self._reuse.begin(sequence)
            if self._controller and sequence.tokens_left > 1 and not sequence.draft:
                sequence.draft = self._begin_draft(self._controller, sequence)

    def _begin_draft(self, controller: Controller, sequence: Sequence) -> Draft:
        submission = sequence.submission
        history = controller.history(submission.request.prompt, submission.last_message, submission.scope)
        for token in sequence.tokens[len(submission.prompt) :]:
            history.push(token)
        return controller.begin(
            history, submission.request.prediction, submission.archive, sequence.sampler, sequence.matcher
        )

    def _start_sequences(self, submission: Submission) -> None:
        wanted = submission.conclave.wanted(submission.choices) if submission.conclave else submission.request.n
        with self._failing_alone(submission):
            for index in range(submission.started, wanted):
                sequence = Sequence(submission, index, self._vocab, self._end_tokens)
                line = self.roster.queue_of(sequence)
                # Further candidates do not queue again.
                line.insert(0 if submission.choices else len(line), sequence)
                submission.started += 1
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
        running = [sequence for sequence in running if not sequence.submission.request.background] or running
        if suspect := next(
            (sequence.submission for sequence in running if sequence.submission in self._suspects), None
        ):
            running = [sequence for sequence in running if sequence.submission is suspect]
        prefilling = [sequence for sequence in running if sequence.prefilling]
        # Steps alternate between oldest first and shortest first, so a long prompt neither blocks others nor starves.
        if self.stats.steps % 2:
            prefilling.sort(key=lambda sequence: len(sequence.known) - sequence.computed)
        prefilling = self._reuse.catch_up(prefilling)
        for sequence in running:
            if sequence.slot and sequence.computed == len(sequence.tokens) and sequence.tokens_left:
                with self._failing_alone(sequence.submission):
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
            from_prompt = max(0, min(work.rows, len(work.sequence.submission.prompt) - work.start))
            self.stats.prompt_tokens_computed += from_prompt
            work.sequence.submission.reused_tokens -= from_prompt
            self._suspects.discard(work.sequence.submission)
        row = 0
        for work in plan:
            own, row = logits[row : row + work.outputs], row + work.outputs
            if work.outputs and work.sequence.slot:
                with self._failing_alone(work.sequence.submission):
                    self._verifier.apply(work, own)
                    work.sequence.flush()
            self._reuse.after_step(work.sequence)

    def _recover(self, plan: list[Work], error: BackendError) -> None:
        """A failed step may leave its slots half written, and does not say which request caused it."""
        submissions = {work.sequence.submission for work in plan}
        for work in reversed(plan):
            assert work.sequence.slot
            self.pool.discard(work.sequence.slot)
            self.roster.preempt(work.sequence)
        if len(submissions) == 1:
            self.end(submissions.pop(), error)
        self._suspects |= submissions

    def _settle(self) -> bool:
        """Retire what has finished, and say whether anything had."""
        roster = self.roster
        for sequence in roster.running:
            prompt_read = not sequence.submission.request.generates and not sequence.prefilling
            stored = sequence.submission.stored
            if prompt_read and not (self.connector and stored and self.connector.unsaved(stored)):
                sequence.finish("length")
        finished = [sequence for sequence in (*roster.running, *roster.waiting) if sequence.finish_reason]
        for sequence in finished:
            self._stores.keep_generation(sequence.submission, sequence.tokens)
            if self._controller and sequence.draft and sequence.submission.archive:
                self._controller.remember(sequence.draft)
            self._retire(sequence)
        for submission in {sequence.submission for sequence in finished}:
            with self._failing_alone(submission):
                if (
                    submission.conclave.decided(submission.choices)
                    if submission.conclave
                    else len(submission.choices) == submission.request.n
                ):
                    answer = submission.answer()
                    self._stores.keep_answer(submission, answer)
                    self.end(submission, answer)
                else:
                    self._start_sequences(submission)
        return bool(finished)

    def _retire(self, sequence: Sequence) -> None:
        self.roster.remove(sequence)
        if self.connector:
            self.connector.end(sequence)
        if self._controller and sequence.draft:
            self._controller.end(sequence.draft)

    def end(self, submission: Submission, result: Generated | Exception) -> None:
        """Its slots turn idle, so prefill that was done is there for a retry."""
        for sequence in self.roster.of(submission):
            self._retire(sequence)
        if not (submission.request.use_cache or submission.request.followed):
            self.pool.forget(submission.scope)
            if self._controller:
                self._controller.forget(submission.scope)
        self.submissions.remove(submission)
        self._suspects.discard(submission)
        if isinstance(result, Generated):
            submission.succeed(result)
        else:
            submission.fail(result)

    @contextmanager
    def _failing_alone(self, submission: Submission) -> Iterator[None]:
        """A failure in one sequence ends that request alone."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, ReameError):
                log.exception("a request failed")
            self.end(submission, error)
