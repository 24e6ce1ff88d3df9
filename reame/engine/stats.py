"""Counters that the scheduler writes and anyone may read."""

from dataclasses import dataclass, field

DRAFT_SOURCES = ("prompt", "archive", "similar", "structure", "schema", "prediction", "model")


@dataclass
class Stats:
    prompt_tokens_computed: int = 0
    tokens_from_memory: int = 0
    tokens_from_disk: int = 0
    tokens_generated: int = 0
    answers_replayed: int = 0
    preempted: int = 0
    steps: int = 0
    model_seconds: float = 0.0  # Inside the model.
    step_seconds: float = 0.0  # Inside the model or around it.
    drafts_accepted: dict[str, int] = field(default_factory=lambda: dict.fromkeys(DRAFT_SOURCES, 0))
    drafts_rejected: dict[str, int] = field(default_factory=lambda: dict.fromkeys(DRAFT_SOURCES, 0))


@dataclass(frozen=True)
class Snapshot:
    """The engine's load at one moment."""

    parallel: int  # How many sequences may run at once.
    running_requests: int
    waiting_requests: int
    running_sequences: int
    queued: int  # Requests and choices that wait for a slot.
    warming: int  # The most of those that may be waiting to warm the cache.
    kv_cells: int
    kv_cells_used: int
    stats: Stats
