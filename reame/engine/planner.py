"""Decide what goes into one step: running sequences, then prefill chunks, then drafts. It never calls the model."""

from dataclasses import dataclass, field
from itertools import islice

from reame.drafting.controller import Controller, Load
from reame.drafting.costs import StepCosts
from reame.drafting.draft import Link
from reame.engine.sequence import Sequence
from reame.ffi.backend import Backend
from reame.ffi.batch import Run

# How long a step with prefill may take: while others wait for their next token, and while only a cancel could.
SHARED_STEP_SECONDS = 0.35
LONE_STEP_SECONDS = 1.0
MIN_PREFILL_ROWS = 16


@dataclass
class Work:
    """One sequence's part in a step."""

    sequence: Sequence
    rows: int  # Of its own tokens.
    links: list[Link] = field(default_factory=list)
    silent: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        self.start = self.sequence.computed
        self.samples = self.start + self.rows == len(self.sequence.tokens) and self.sequence.tokens_left > 0

    @property
    def outputs(self) -> int:
        return self.samples + len(self.links) - len(self.silent)

    def run(self) -> Run:
        assert self.sequence.slot
        tokens = self.sequence.tokens[self.start : self.start + self.rows] + [link.token for link in self.links]
        return Run(self.sequence.slot.number, self.start, tokens, self.samples + len(self.links), self.silent)


def load_of(plan: list[Work]) -> Load:
    rows = outputs = cells = pairs = 0
    for work in plan:
        count = work.rows + len(work.links)
        rows, outputs = rows + count, outputs + work.outputs
        cells, pairs = cells + work.start, pairs + count * (work.start + count // 2)
    return Load(rows, outputs, cells, pairs)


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
        for sequence in prefilling:
            stop = min([len(sequence.tokens), *(at for at in sequence.checkpoints if at > sequence.computed)])
            if rows:
                plan.append(Work(sequence, min(rows, stop - sequence.computed)))
                rows -= plan[-1].rows
        return plan

    def add_drafts(self, plan: list[Work], free_cells: int) -> None:
        drafting = [(work, work.sequence.draft) for work in plan if work.samples and work.sequence.draft]
        if not (self._controller and drafting):
            return
        load, backend = load_of(plan), self._backend
        spare = min(backend.max_rows - load.rows, backend.max_outputs - load.outputs, free_cells - load.rows)
        limits = [(draft, work.sequence.tokens_left - 1) for work, draft in drafting]
        for (work, draft), length in zip(drafting, self._controller.plan(limits, load, spare), strict=True):
            work.links = list(islice(draft.links, length))
            if work.sequence.job.request.logprobs is None:
                work.silent = tuple(row for row, link in enumerate(islice(draft.links, length + 1)) if link.forced)
