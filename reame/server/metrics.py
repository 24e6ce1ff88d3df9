"""Prometheus metrics, and the record of request times that the status page plots."""

import threading
from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from reame import __version__
from reame.engine.request import Outcome
from reame.fleet import metrics as fleet_metrics
from reame.server.gate import Gate
from reame.service.service import Service

BUCKETS = (0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)
TIMELINE_POINTS = 240


class Timeline:
    """Mean seconds per request over the server's whole life, in bounded memory: points merge as it grows."""

    def __init__(self) -> None:
        self.requests = 0
        self._per_point = 1
        self._sums: list[float] = []
        self._lock = threading.Lock()

    def add(self, seconds: float) -> None:
        with self._lock:
            if self.requests == self._per_point * TIMELINE_POINTS:
                self._sums = [a + b for a, b in zip(self._sums[::2], self._sums[1::2], strict=True)]
                self._per_point *= 2
            if not self.requests % self._per_point:
                self._sums.append(0.0)
            self._sums[-1] += seconds
            self.requests += 1

    def points(self) -> list[float]:
        with self._lock:
            width = self._per_point
            return [total / min(width, self.requests - at * width) for at, total in enumerate(self._sums)]


class Metrics:
    def __init__(self, service: Service, gate: Gate) -> None:
        self._service = service
        self._gate = gate
        self.timeline = Timeline()
        self._registry = registry = CollectorRegistry()
        self._requests = Counter("reame_requests", "Requests answered.", ("route", "status"), registry=registry)
        self._first = Histogram(
            "reame_first_token_seconds", "Time to the first token.", buckets=BUCKETS, registry=registry
        )
        self._total = Histogram(
            "reame_request_seconds", "Time to the whole answer.", buckets=BUCKETS, registry=registry
        )
        registry.register(self)

    def record(self, route: str, status: int, seconds: float, outcomes: Sequence[Outcome]) -> None:
        self._requests.labels(route, status).inc()
        if outcomes:
            self._first.observe(min(outcome.first_token_seconds for outcome in outcomes))
            self._total.observe(seconds)
            self.timeline.add(seconds)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def queued(self) -> int:
        scheduler = self._service.engine.scheduler
        return len(scheduler.ring) + len(scheduler.roster.waiting) + len(scheduler.roster.warming)

    def collect(self) -> Iterator[Metric]:
        runtime, engine = self._service.runtime, self._service.engine
        scheduler, stats, stores = engine.scheduler, engine.scheduler.stats, engine.stores
        info = GaugeMetricFamily("reame_info", "What is running.", labels=("version", "model", "kernels"))
        info.add_metric((__version__, runtime.name, runtime.kernels), 1)
        yield info
        for name, meaning, value in (
            ("queue_length", "Requests and choices that wait for a slot.", self.queued()),
            ("requests_in_flight", "Requests being served or waiting.", self._gate.inside),
            ("sequences_running", "Sequences in the batch.", len(scheduler.roster.running)),
            ("kv_cells", "The pool's size in tokens.", scheduler.pool.capacity),
            (
                "kv_cells_used",
                "Cells that hold running or idle sequences.",
                scheduler.pool.capacity - scheduler.pool.free,
            ),
            (
                "cache_queued_bytes",
                "Bytes that wait to be written.",
                stores.worker.queued_bytes if stores.worker else 0,
            ),
            ("sessions", "Sessions in memory.", len(self._service.sessions)),
        ):
            yield GaugeMetricFamily(f"reame_{name}", meaning, value)
        for name, meaning, total in (
            ("prompt_tokens_computed", "Prompt tokens that went through the model.", stats.prompt_tokens_computed),
            ("tokens_generated", "Tokens of answers.", stats.tokens_generated),
            ("answers_replayed", "Requests answered from a stored answer.", stats.answers_replayed),
            ("sequences_parked", "Times that a full pool paused a sequence.", stats.parked),
            ("steps", "Model steps.", stats.steps),
            ("step_seconds", "Time in the scheduler's loop.", stats.step_seconds),
            ("model_seconds", "The part of that time spent in the model.", stats.model_seconds),
            ("cache_failures", "Cache reads and writes that failed.", stores.folder.failures if stores.folder else 0),
        ):
            yield CounterMetricFamily(f"reame_{name}", meaning, total)
        if stores.remote:
            yield from fleet_metrics.collect(stores.remote)
        reused = {"memory": stats.tokens_from_memory, "disk": stats.tokens_from_disk}
        yield _by_source("reame_prompt_tokens_reused", "Prompt tokens that were not computed again.", reused)
        yield _by_source("reame_draft_tokens_accepted", "Proposed tokens that were right.", stats.drafts_accepted)
        yield _by_source(
            "reame_draft_tokens_rejected", "Proposed tokens that cost a row in vain.", stats.drafts_rejected
        )


def _by_source(name: str, meaning: str, totals: dict[str, int]) -> Metric:
    family = CounterMetricFamily(name, meaning, labels=("source",))
    for source, total in totals.items():
        family.add_metric((source,), total)
    return family
