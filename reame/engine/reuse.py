"""Prefix caching: give a sequence the KV that exists in the pool, on disk, or in another's prefill."""

from reame.arrays import shared_length
from reame.cache.blocks import MIN_TOKENS
from reame.engine.kv_connector import KVConnector
from reame.engine.pool import Pool
from reame.engine.sequence import Sequence
from reame.engine.stats import Stats
from reame.engine.strategies import checkpoint_positions


class Reuse:
    def __init__(self, pool: Pool, connector: KVConnector | None, stats: Stats) -> None:
        self._pool = pool
        self._connector = connector
        self._stats = stats

    def begin(self, sequence: Sequence) -> None:
        if not self._pool.strategy.shares_any_prefix:
            sequence.checkpoints = checkpoint_positions(sequence.submission)
        if self._connector:
            self._connector.begin(sequence)

    def catch_up(self, sequences: list[Sequence]) -> list[Sequence]:
        """The sequences that must prefill now. One waits if another is computing or reading its next tokens."""
        ahead: list[Sequence] = []
        ready = []
        for sequence in sequences:
            self._take_resident(sequence)
            if sequence.prefilling and not any(self._waits_for(sequence, other) for other in ahead):
                ahead.append(sequence)
                before = sequence.computed
                reading = self._connector and self._connector.restore(sequence)
                self._stats.tokens_from_disk += max(0, sequence.computed - before)
                if sequence.computed > before:
                    self.after_step(sequence)
                if sequence.prefilling and not reading:
                    ready.append(sequence)
        return ready

    def _take_resident(self, sequence: Sequence) -> None:
        match = self._pool.longest_prefix(sequence.known, sequence.reusable, sequence.submission.scope)
        if match.slot and self._connector and self._connector.lacks_what_to_warm(sequence, match.slot):
            return
        if match.slot and sequence.slot and match.length > sequence.computed:
            self._stats.tokens_from_memory += match.length - sequence.computed
            self._pool.share(match.slot, sequence.slot, match.length)
            if self._connector and match.length in sequence.checkpoints and not match.slot.busy:
                self._connector.save_checkpoint(sequence, match.slot)  # The disk may have declined or lost it.
        if match.shared - match.length >= 4 * MIN_TOKENS and match.shared <= len(sequence.submission.prompt):
            # Two prompts part ways here, as with a document and its questions, so a third is likely to.
            sequence.checkpoints.add(match.shared)

    def _waits_for(self, sequence: Sequence, other: Sequence) -> bool:
        submission = sequence.submission
        if submission.scope != other.submission.scope or (
            submission.scoring_prompt and submission is not other.submission
        ):
            return False
        shared = shared_length(sequence.known, other.known)
        if not self._pool.strategy.can_wait_for(other.computed, shared):
            return False
        return shared - sequence.computed >= (1 if submission is other.submission else MIN_TOKENS)

    def after_step(self, sequence: Sequence) -> None:
        if sequence.slot and sequence.computed in sequence.checkpoints:
            sequence.checkpoints.remove(sequence.computed)
            kept = self._pool.checkpoint(sequence.slot)
            if self._connector:
                self._connector.save_checkpoint(sequence, kept)
