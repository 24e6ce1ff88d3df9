"""Move KV between the pool and the block store. Only memory copies happen on the scheduler thread."""

import logging
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from reame.arrays import shared_length
from reame.cache.block_index import BlockRef
from reame.cache.blocks import MIN_TOKENS, BlockStore, StoredPrefix
from reame.engine.pool import Pool
from reame.engine.sequence import Sequence
from reame.engine.slot import Slot
from reame.ffi.backend import Backend

log = logging.getLogger(__name__)

READ_AHEAD = 4
# After waiting this long for one block, computing it is the better bet.
READ_TIMEOUT_SECONDS = 3.0


@dataclass
class _Fetch:
    prefix: StoredPrefix
    wanted: deque[BlockRef]
    reading: deque[tuple[BlockRef, Future[bytes | None]]] = field(default_factory=deque)
    progress_at: float = field(default_factory=time.monotonic)


@dataclass
class _Export:
    prefix: StoredPrefix
    generation: int
    done: int
    stop: int
    force: bool  # Write it even if the write budget is spent.
    ticket: int = 0  # Its latest write's number in the worker's queue.


class KVConnector:
    def __init__(self, store: BlockStore, backend: Backend, pool: Pool, wake: Callable[[], None]) -> None:
        self._store = store
        self._backend = backend
        self._pool = pool
        self._strategy = pool.strategy
        self._wake = wake
        self._readers = ThreadPoolExecutor(2, "reame-reader")
        self._fetchers = ThreadPoolExecutor(2, "reame-fetcher")  # Apart, so that a slow Redis delays no read from disk.
        self._fetches: dict[Sequence, _Fetch] = {}
        self._exports: dict[Slot, _Export] = {}

    def begin(self, sequence: Sequence) -> None:
        """The sequence has just been given a slot."""
        if prefix := sequence.submission.stored:
            if not sequence.submission.scoring_prompt:
                self._fetches[sequence] = _Fetch(prefix, deque(prefix.blocks))
            self._save_prompt(sequence, prefix)

    def end(self, sequence: Sequence) -> None:
        self._fetches.pop(sequence, None)

    def _save_prompt(self, sequence: Sequence, prefix: StoredPrefix) -> None:
        if sequence.slot:
            positions = self._strategy.to_save_of_prompt(prefix)[: max(0, sequence.submission.storable - prefix.length)]
            self._save(sequence.slot, prefix, positions, sequence.submission.request.background)

    def lacks_what_to_warm(self, sequence: Sequence, source: Slot) -> bool:
        """Whether a sliding window has dropped cells that the disk still needs. Then they must be computed again."""
        prefix = sequence.submission.stored
        if not (prefix and sequence.submission.request.background):
            return False
        return prefix.length < min(prefix.chain.length, self._strategy.first_savable(source))

    def save_checkpoint(self, sequence: Sequence, kept: Slot) -> None:
        if (prefix := sequence.submission.stored) and kept.length <= sequence.submission.storable:
            positions = self._strategy.to_save_of_checkpoint(prefix, kept.length)
            self._save(kept, prefix, positions, sequence.submission.request.background)

    def _save(self, slot: Slot, prefix: StoredPrefix, positions: range, force: bool) -> None:
        if len(positions) >= (1 if force else MIN_TOKENS):
            self._exports[slot] = _Export(prefix, slot.generation, positions.start, positions.stop, force)

    def restore(self, sequence: Sequence) -> bool:
        """Add the blocks that have been read, and say whether more are coming."""
        fetch = self._fetches.get(sequence)
        while fetch and self._read_ahead(fetch, sequence.computed):
            ref, reading = fetch.reading[0]
            if not reading.done():
                if time.monotonic() - fetch.progress_at < READ_TIMEOUT_SECONDS:
                    return True
                break
            fetch.reading.popleft()
            fetch.progress_at = time.monotonic()
            if error := reading.exception():
                log.warning("a cached block could not be read, and is computed instead: %r", error)
            state = None if error else reading.result()
            if state is None:
                self._write_again_from(ref, sequence, fetch.prefix)
            if state is None or not self._insert(sequence, ref, state):
                break
        self.end(sequence)
        return False

    def _read_ahead(self, fetch: _Fetch, computed: int) -> bool:
        if not fetch.reading and (not fetch.wanted or fetch.wanted[-1].stop - computed < MIN_TOKENS):
            return False
        while fetch.wanted and len(fetch.reading) < READ_AHEAD:
            ref = fetch.wanted.popleft()
            if ref.stop > computed:
                threads = self._fetchers if ref.remote else self._readers
                reading = threads.submit(self._store.read, fetch.prefix.chain, ref)
                reading.add_done_callback(lambda _: self._wake())
                fetch.reading.append((ref, reading))
                fetch.progress_at = time.monotonic()
        return bool(fetch.reading)

    def _insert(self, sequence: Sequence, ref: BlockRef, state: bytes) -> bool:
        slot, stop = sequence.slot, min(ref.stop, sequence.reusable)
        assert slot and sequence.submission.stored
        if stop <= slot.length:
            return True
        keep, needed = self._strategy.restore(slot, sequence.submission.stored.chain, stop)
        self._pool.truncate(slot, keep)
        if not self._pool.make_room(needed) or not self._backend.restore(slot.number, state, slot.length, stop):
            return False
        self._pool.extend(slot, sequence.known[slot.length : stop])
        return True

    def _write_again_from(self, bad: BlockRef, sequence: Sequence, prefix: StoredPrefix) -> None:
        self._store.audit(prefix.chain, [ref for ref in prefix.blocks if ref.start >= bad.start])
        prefix.blocks = [ref for ref in prefix.blocks if ref.start < bad.start]
        prefix.length = min(prefix.length, bad.start)
        self._save_prompt(sequence, prefix)

    def unsaved(self, prefix: StoredPrefix | None = None) -> bool:
        """Whether a prompt, or this one, still has KV to hand to the writer."""
        return any(
            export.done < export.stop and export.generation == slot.generation and prefix in (None, export.prefix)
            for slot, export in self._exports.items()
        )

    def export(self) -> None:
        """Hand finished blocks to the writer, while its queue has room. The rest wait in the pool."""
        # Blocks from the fleet are written once they have all come in, unless a sliding window may drop them first.
        restoring = [each.slot for each, fetch in self._fetches.items() if fetch.reading and each.prefilling]
        for slot, export in list(self._exports.items()):
            if export.generation != slot.generation:
                del self._exports[slot]
            elif export.done < export.stop and (self._strategy.drops_cells or slot not in restoring):
                self._export(slot, export)

    def _export(self, slot: Slot, export: _Export) -> None:
        chain, worker = export.prefix.chain, self._store.worker
        if not slot.busy:
            export.stop = min(export.stop, slot.length)
        if self._strategy.saves_blocks:
            self._skip_what_others_wrote(slot, export)
        while export.done < export.stop and worker.has_room:
            stop = self._strategy.piece_end(chain, export.done, export.stop)
            if slot.length < stop:
                return
            state = self._backend.save(slot.number, export.done, stop)
            if state is None:
                export.stop = export.done
                return
            self._store.offer(export.prefix, export.done, stop, state, export.force)
            export.done, export.ticket = stop, worker.accepted

    def _skip_what_others_wrote(self, slot: Slot, export: _Export) -> None:
        """Blocks of its own scope that were still queued when this request looked at the disk."""
        for other, theirs in self._exports.items():
            unseen = theirs.ticket > export.prefix.writes_completed and theirs.generation == other.generation
            if unseen and other.scope == slot.scope and theirs.done > export.done and theirs.force >= export.force:
                export.done = max(export.done, min(theirs.done, shared_length(slot.tokens, other.tokens)))

    def close(self) -> None:
        for threads in (self._readers, self._fetchers):
            threads.shutdown(wait=False, cancel_futures=True)
