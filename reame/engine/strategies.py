"""How a model's memory can be reused: in blocks of any prefix, or only at checkpoints of its whole state."""

from typing import NamedTuple, Protocol

from reame.cache.blocks import StoredPrefix
from reame.cache.chain import Chain
from reame.engine.slot import Slot
from reame.engine.submission import Submission
from reame.ffi.backend import Backend

# A question that follows a document may change how the document's last few tokens are split.
RETOKENIZED_TAIL = 4


class Restore(NamedTuple):
    keep: int  # How many of the slot's tokens stay.
    cells: int  # How many free cells it takes.


class ReuseStrategy(Protocol):
    shares_any_prefix: bool  # Otherwise a prefix is reliably there only where a checkpoint has kept it.
    saves_blocks: bool  # Each saved piece stands for its own positions, so prompts can have pieces in common.
    drops_cells: bool  # Cells that a slot no longer attends to may be overwritten.

    def can_serve(self, slot: Slot, length: int) -> bool:
        """Whether another sequence can continue from the slot's first `length` tokens."""

    def can_wait_for(self, computed: int, length: int) -> bool:
        """Whether a sequence that has `computed` tokens so far may yet serve its first `length`."""

    def first_savable(self, slot: Slot) -> int:
        """The lowest position that can still be saved from the slot."""

    def to_save_of_prompt(self, prefix: StoredPrefix) -> range:
        """The positions to save while the prompt is read."""

    def to_save_of_checkpoint(self, prefix: StoredPrefix, length: int) -> range: ...

    def piece_end(self, chain: Chain, start: int, stop: int) -> int:
        """Where the first saved piece of [start, stop) ends."""

    def restore(self, slot: Slot, chain: Chain, stop: int) -> Restore:
        """What it takes to load a piece that brings the slot to `stop` tokens."""


class BlockReuse:
    """Attention keeps one cell for each token. A sliding window keeps only the latest ones."""

    saves_blocks = True

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.drops_cells = bool(backend.window)
        self.shares_any_prefix = not backend.window

    def can_serve(self, slot: Slot, length: int) -> bool:
        window = self._backend.window
        return not window or 0 <= self._backend.lowest_position(slot.number) <= max(0, length - window)

    def can_wait_for(self, computed: int, length: int) -> bool:
        return True

    def first_savable(self, slot: Slot) -> int:
        return self._backend.lowest_position(slot.number) if self.drops_cells else 0

    def to_save_of_prompt(self, prefix: StoredPrefix) -> range:
        return range(prefix.length, prefix.chain.length)

    def to_save_of_checkpoint(self, prefix: StoredPrefix, length: int) -> range:
        return range(0)

    def piece_end(self, chain: Chain, start: int, stop: int) -> int:
        return min(stop, chain.block_start(start) + chain.block)

    def restore(self, slot: Slot, chain: Chain, stop: int) -> Restore:
        # The whole block needs cells for a moment, however little of it is wanted.
        return Restore(keep=slot.length, cells=chain.block)


class CheckpointReuse:
    """A recurrent state stands for its exact prefix, and is copied, saved and restored whole."""

    shares_any_prefix = saves_blocks = drops_cells = False

    def can_serve(self, slot: Slot, length: int) -> bool:
        # libllama applies a rollback at the slot's next step, so a copy made before then gets the wrong state.
        return length == slot.length and not slot.rolled_back

    def can_wait_for(self, computed: int, length: int) -> bool:
        return computed <= length

    def first_savable(self, slot: Slot) -> int:
        return 0

    def to_save_of_prompt(self, prefix: StoredPrefix) -> range:
        return range(0)

    def to_save_of_checkpoint(self, prefix: StoredPrefix, length: int) -> range:
        return range(length if prefix.length < length else 0)

    def piece_end(self, chain: Chain, start: int, stop: int) -> int:
        return stop

    def restore(self, slot: Slot, chain: Chain, stop: int) -> Restore:
        return Restore(keep=0, cells=stop)


def strategy_for(backend: Backend) -> ReuseStrategy:
    return CheckpointReuse() if backend.recurrent else BlockReuse(backend)


def checkpoint_positions(submission: Submission) -> set[int]:
    """After the system prompt, after the examples, after the last message, and where the prompt's logits are due."""
    positions = {
        *submission.boundaries[:1],
        *submission.boundaries[-2:],
        len(submission.prompt) - submission.request.generates,
    }
    if submission.request.background:
        positions.add(max(submission.boundaries, default=len(submission.prompt)) - RETOKENIZED_TAIL)
    return positions
