"""Close a sequence's gap with KV that already exists: in the pool, on disk, or in another's prefill."""

from reame.arrays import shared_length
from reame.cache.blocks import MIN_TOKENS
from reame.engine.block_traffic import BlockTraffic
from reame.engine.pool import Pool
from reame.engine.sequence import Sequence
from reame.engine.stats import Stats

SEAM_TOKENS = 4


class Reuse:
    def __init__(self, pool: Pool, traffic: BlockTraffic | None, recurrent: bool, stats: Stats) -> None:
        self._pool = pool
        self._traffic = traffic
        self._recurrent = recurrent
        self._stats = stats

    def begin(self, sequence: Sequence) -> None:
        job = sequence.job
        if not self._pool.shares_freely:
            # After the system prompt, after the examples, after the last message, and just short of the end.
            sequence.checkpoints = {
                *job.boundaries[:1],
                *job.boundaries[-2:],
                len(job.prompt) - (job.request.kind != "warm"),
            }
            if job.request.kind == "warm":
                # A question goes inside a document's message, and may change the document's last tokens.
                sequence.checkpoints.add(max(job.boundaries, default=len(job.prompt)) - SEAM_TOKENS)
        if self._traffic:
            self._traffic.begin(sequence)

    def catch_up(self, sequences: list[Sequence]) -> list[Sequence]:
        """Those left to compute. One whose next tokens another is computing or reading waits for them."""
        ahead: list[Sequence] = []
        ready = []
        for sequence in sequences:
            self._take_resident(sequence)
            if sequence.prefilling and not any(self._follows(sequence, other) for other in ahead):
                ahead.append(sequence)
                before = sequence.computed
                reading = self._traffic and self._traffic.restore(sequence)
                self._stats.tokens_from_disk += max(0, sequence.computed - before)
                if sequence.computed > before:
                    self.after_step(sequence)
                if sequence.prefilling and not reading:
                    ready.append(sequence)
        return ready

    def _take_resident(self, sequence: Sequence) -> None:
        match = self._pool.longest_prefix(sequence.known, sequence.reusable, sequence.job.scope)
        if match.slot and self._traffic and self._traffic.lacks_what_to_warm(sequence, match.slot):
            return
        if match.slot and sequence.slot and match.length > sequence.computed:
            self._stats.tokens_from_memory += match.length - sequence.computed
            self._pool.share(match.slot, sequence.slot, match.length)
            if self._traffic and match.length in sequence.checkpoints and not match.slot.busy:
                self._traffic.save_checkpoint(sequence, match.slot)  # The disk may have declined or lost it.
        if match.shared - match.length >= 4 * MIN_TOKENS and match.shared <= len(sequence.job.prompt):
            # Two prompts part ways here, as with a document and its questions, so a third is likely to.
            sequence.checkpoints.add(match.shared)

    def _follows(self, sequence: Sequence, other: Sequence) -> bool:
        if sequence.job.scope != other.job.scope:
            return False
        shared = shared_length(sequence.known, other.known)
        if self._recurrent and other.computed > shared:
            return False
        return shared - sequence.computed >= (1 if sequence.job is other.job else MIN_TOKENS)

    def after_step(self, sequence: Sequence) -> None:
        if sequence.slot and sequence.computed in sequence.checkpoints:
            sequence.checkpoints.remove(sequence.computed)
            kept = self._pool.checkpoint(sequence.slot)
            if self._traffic:
                self._traffic.save_checkpoint(sequence, kept)
