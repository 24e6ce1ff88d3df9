"""Choose the pool's size and type from the model and the memory that is free."""

import math
from typing import NamedTuple

from reame.errors import ReameError

BYTES_PER_VALUE = {"f16": 2.0, "q8_0": 34 / 32, "q4_0": 18 / 32}
# Python, compute buffers, logits and the cache's queues.
OVERHEAD = 320 << 20
# Of that, what a context must be able to map to run at all.
LEAST_OVERHEAD = 128 << 20
# Beyond the usual length, the pool is kept to this size.
COMFORTABLE_BYTES = 512 << 20
USUAL_CELLS, MOST_CELLS, ENOUGH_CELLS, USEFUL_CELLS, FEWEST_CELLS = 8192, 32768, 4096, 2048, 512
IDLE_SLOTS, FEWEST_SLOTS = 24, 4
# Each token that a draft may take back costs a copy of every recurrent state, so it must leave enough slots.
ROLLBACKS, SLOTS_BESIDE_ROLLBACK = (7, 3), 12
FEWER_BITS = "With memory.kv_cache_type set to q8_0 a token takes half the memory, but some models then answer badly."


class Sizes(NamedTuple):
    cells: int
    kv_type: str
    parallel: int
    slots: int
    rollback: int = 0


class Appetite(NamedTuple):
    """What a model needs memory for."""

    weight_bytes: int  # That must stay resident.
    values_per_token: int
    bytes_per_slot: int  # Recurrent state.
    trained_context: int
    rolls_back: bool = False  # Its recurrent state can take drafts back, and drafting is on.


def choose(
    needs: Appetite,
    memory: int,
    cells: int | None,
    kv_type: str,
    parallel: int,
    users: int,
    mappable: float = math.inf,
) -> Sizes:
    """`users` is how many full contexts would be of use.

    `memory` was free before the model loaded, and `mappable` is what the process's limits leave now that it has.
    """
    # Never fewer bits unasked: in Qwen2.5 a few huge values of each key leave 8 bits no precision for the rest.
    kv_type = "f16" if kv_type == "auto" else kv_type
    bytes_per_cell = max(1.0, needs.values_per_token * BYTES_PER_VALUE[kv_type])
    # Every weight counts, idle experts too: one that the pool pushes out is read from disk again and again.
    spare = (memory - needs.weight_bytes - OVERHEAD) * 0.8
    # Weights that leave too little stay mapped and are paged, and give way to the smallest useful pool only.
    least = USEFUL_CELLS * bytes_per_cell + (FEWEST_SLOTS + 1) * needs.bytes_per_slot
    spare = max(0, spare, min(least, (memory / 4 - OVERHEAD) * 0.8))
    # Under a limit, the smallest useful pool may take some of the room that is kept for learning and reading files.
    within_limit = max(mappable - OVERHEAD, min(least, mappable - (OVERHEAD + LEAST_OVERHEAD) / 2))
    spare = max(0, min(spare, within_limit))
    slots, rollback = parallel + IDLE_SLOTS, 0
    if needs.bytes_per_slot:
        states = int(min(spare / 3, COMFORTABLE_BYTES * 2) // needs.bytes_per_slot)
        if needs.rolls_back:
            rollback = next((each for each in ROLLBACKS if states // (1 + each) >= SLOTS_BESIDE_ROLLBACK), 0)
        slots = max(FEWEST_SLOTS, min(slots, states // (1 + rollback)))
        parallel = min(parallel, slots // 2)
        spare -= (slots + 1) * (1 + rollback) * needs.bytes_per_slot

    def fitting(memory: float) -> int:
        return int(memory / bytes_per_cell) // 256 * 256

    if cells is None:
        wanted = min(max(USUAL_CELLS, fitting(COMFORTABLE_BYTES)), MOST_CELLS, needs.trained_context * users)
        cells = min(wanted, max(FEWEST_CELLS, fitting(spare)))
    needed = int(cells * bytes_per_cell)
    if needed > (free := int(min(memory, max(0, mappable - LEAST_OVERHEAD)))):
        advice = "Lower model.context_length."
        if free < memory:
            advice = "Lower model.context_length, or raise the limit that `ulimit -v` or `ulimit -d` has set."
        if kv_type == "f16":
            advice += f" {FEWER_BITS}"
        raise ReameError(
            f"A context of {cells} tokens needs {needed >> 20} MB as {kv_type}, and {free >> 20} MB are free. {advice}"
        )
    return Sizes(cells, kv_type, parallel, slots, rollback)


def warning(sizes: Sizes, needs: Appetite, cells_asked: int | None) -> str | None:
    """What the user should know of these sizes."""
    if sizes.kv_type != "f16":
        return (
            f"memory.kv_cache_type is {sizes.kv_type}, which can ruin the answers of some models, such as Qwen2.5. "
            "Try yours with `reame bench MODEL --check` and the same settings."
        )
    if cells_asked is None and sizes.cells < min(ENOUGH_CELLS, needs.trained_context):
        return f"Memory is short, so the context holds only {sizes.cells} tokens. {FEWER_BITS}"
    return None
