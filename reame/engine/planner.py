"""Decide what goes into one step: decoding sequences, then prefill chunks, then drafts. It never calls the model."""

import logging
from dataclasses import dataclass, field
from itertools import islice

from reame.drafting.controller import Controller, Load
from reame.drafting.costs import StepCosts
from reame.drafting.draft import DraftToken
from reame.engine.sequence import Sequence
from reame.ffi.backend import Backend
from reame.ffi.batch import Run

log = logging.getLogger(__name__)

# How long a step with prefill may take: when other sequences wait for a token, and when only a cancel waits.
SHARED_STEP_SECONDS = 0.35
LONE_STEP_SECONDS = 1.0
MIN_PREFILL_ROWS = 16


@dataclass
class Work:
    """One sequence's part in a step."""

    sequence: Sequence
    rows: int  # Of its own tokens.
    proposed: list[DraftToken] = field(default_factory=list)
    without_logits: tuple[int, ...] = ()  # Draft rows whose next token a grammar forces.

    def __post_init__(self) -> None:
        self.start = self.sequence.computed
        self.samples = self.start + self.rows == len(self.sequence.tokens) and self.sequence.tokens_left > 0
        self.scores_prompt = self.sequence.submission.scoring_prompt
        self.own_outputs = self.rows if self.scores_prompt else int(self.samples)

    @property
    def outputs(self) -> int:
        return self.own_outputs + len(self.proposed) - len(self.without_logits)

    def run(self) -> Run:
        assert self.sequence.slot
        tokens = self.sequence.tokens[self.start : self.start + self.rows] + [
            drafted.token for drafted in self.proposed
        ]
        return Run(
            self.sequence.slot.number, self.start, tokens, self.own_outputs + len(self.proposed), self.without_logits
        )


def load_of(plan: list[Work]) -> Load:
    rows = outputs = cells = pairs = 0
    for work in plan:
        count = work.rows + len(work.proposed)
        rows, outputs = rows + count, outputs + work.outputs
        cells, pairs = cells + work.start, pairs + count * (work.start + count // 2)
    return Load(rows, outputs, cells, pairs)


def _can_roll_back(plan: list[Work]) -> bool:
    """libllama moves recurrent states about between the sequences of a step, and leaves their earlier copies behind.

    Nor can a state be copied after a rollback, so a sequence drafts only once it is past its checkpoints.
    """
    sequence = plan[0].sequence
    return len(plan) == 1 and not sequence.prefilling and all(at <= sequence.computed for at in sequence.checkpoints)


class Planner:
    def __init__(self, backend: Backend, costs: StepCosts, controller: Controller | None) -> None:
        self._backend = backend
        self._costs = costs
        self._controller = controller

    def plan(self, decoding: list[Sequence], prefilling: list[Sequence]) -> list[Work]:
        rows = self._backend.max_rows
        plan = []
        for waiting, sequence in zip(range(len(decoding), 0, -1), decoding, strict=True):
            # A grammar can force a long run at once; leave a row for each of the others.
            plan.append(Work(sequence, min(len(sequence.tokens) - sequence.computed, max(1, rows - waiting + 1))))
            rows -= plan[-1].rows
        if prefilling:
            seconds = SHARED_STEP_SECONDS if decoding else LONE_STEP_SECONDS
            rows = min(rows, max(MIN_PREFILL_ROWS, self._costs.rows_within(seconds, prefilling[0].computed)))
        spare_outputs = self._backend.max_outputs - len(decoding) - len(prefilling)
        for sequence in prefilling:
            stop = min([len(sequence.tokens), *(at for at in sequence.checkpoints if at > sequence.computed)])
            if sequence.submission.scoring_prompt:
                stop = min(stop, sequence.computed + 1 + spare_outputs)
                spare_outputs -= stop - sequence.computed - 1
            if rows:
                plan.append(Work(sequence, min(rows, stop - sequence.computed)))
                rows -= plan[-1].rows
        return plan

    def add_drafts(self, plan: list[Work], free_cells: int) -> None:
        """Drafts are optional, so a fault in one of their sources only ends the drafting for this step's sequences."""
        try:
            self._add_drafts(plan, free_cells)
        except Exception:
            log.exception("drafting failed, and these requests go on without it")
            for work in plan:
                work.proposed, work.without_logits = [], ()
                if self._controller and work.sequence.draft:
                    self._controller.end(work.sequence.draft)
                work.sequence.draft = None

    def _add_drafts(self, plan: list[Work], free_cells: int) -> None:
        drafting = [(work, work.sequence.draft) for work in plan if work.samples and work.sequence.draft]
        if not (self._controller and drafting) or (self._backend.recurrent and not _can_roll_back(plan)):
            return
        load, backend = load_of(plan), self._backend
        spare = min(backend.max_rows - load.rows, backend.max_outputs - load.outputs, free_cells - load.rows)
        if backend.recurrent:
            spare = max(0, min(spare, backend.rollback + 1 - load.rows))
        limits = [(draft, work.sequence.tokens_left - 1) for work, draft in drafting]
        for (work, draft), length in zip(drafting, self._controller.plan(limits, load, spare), strict=True):
            work.proposed = list(islice(draft.proposed, length))
            if work.sequence.submission.request.logprobs is None and not work.scores_prompt:
                work.without_logits = tuple(
                    row for row, drafted in enumerate(islice(draft.proposed, length + 1)) if drafted.forced
                )
