"""Turn a step's logits into tokens: sample, keep the draft while it matches, and roll back the rest."""

from reame.arrays import Logits
from reame.drafting.controller import Controller
from reame.engine.planner import Work
from reame.engine.pool import Pool
from reame.engine.sequence import Sequence
from reame.engine.stats import Stats


class Verifier:
    def __init__(self, pool: Pool, controller: Controller | None, stats: Stats) -> None:
        self._pool = pool
        self._controller = controller
        self._stats = stats

    def apply(self, work: Work, logits: Logits) -> None:
        if work.scores_prompt:
            work.sequence.submission.score_prompt(work.start, logits[: work.rows])
        if work.samples:
            self._verify(work, logits[work.own_outputs - 1 :])

    def _verify(self, work: Work, logits: Logits) -> None:
        sequence, submission, stats = work.sequence, work.sequence.submission, self._stats
        assert sequence.slot
        if submission.request.n > 1 and submission.prompt_logits is None and not sequence.has_sampled:
            submission.prompt_logits = logits[0].copy()
        known, accepted, rows = len(sequence.tokens), 0, iter(logits)
        try:
            for row in range(len(work.proposed) + 1):
                forced = sequence.forced() if row in work.without_logits else None
                token = sequence.sample(next(rows)) if forced is None else forced
                self._append(sequence, token)
                if row == len(work.proposed) or token != work.proposed[row].token:
                    break
                accepted += 1
                if sequence.finish_reason:
                    break
        finally:
            self._pool.truncate(sequence.slot, known + accepted)
        self.take_forced(sequence)

        submission.accepted_drafts += accepted
        submission.rejected_drafts += len(work.proposed) - accepted
        for row, drafted in enumerate(work.proposed):
            (stats.drafts_accepted if row < accepted else stats.drafts_rejected)[drafted.source] += 1
        if self._controller and work.start >= len(sequence.known):
            self._controller.note_yield(work.rows + len(work.proposed), len(sequence.tokens) - known)

    def start_from_prompt_logits(self, sequence: Sequence) -> None:
        """A sibling has computed the whole prompt, its logits too."""
        assert sequence.submission.prompt_logits is not None
        self._append(sequence, sequence.sample(sequence.submission.prompt_logits))
        self.take_forced(sequence)

    def take_forced(self, sequence: Sequence) -> None:
        """What the grammar forces needs no logits, and no step at all if it ends the answer."""
        while not sequence.finish_reason and sequence.tokens_left and (token := sequence.forced()) is not None:
            self._append(sequence, token)
            sequence.submission.accepted_drafts += 1
            self._stats.drafts_accepted["schema"] += 1

    def _append(self, sequence: Sequence, token: int) -> None:
        sequence.append(token)
        self._stats.tokens_generated += 1
        if self._controller and sequence.draft:
            self._controller.observe(sequence.draft, token)
