"""Prometheus metrics."""

from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from reame import __version__
from reame.engine.request import Outcome
from reame.fleet import metrics as fleet_metrics
from reame.jobs.service import JobService
from reame.server.gate import Gate
from reame.server.history import Results, Timeline

BUCKETS = (0.005, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)
ALWAYS_LISTED = ("model", "names", "classifier")  # Among those who answer rows.


class Metrics:
    def __init__(self, service: JobService, gate: Gate) -> None:
        self._service = service
        self._gate = gate
        self.timeline = Timeline()
        self.results = Results()
        self._registry = registry = CollectorRegistry()
        self._requests = Counter("reame_requests", "Requests answered.", ("route", "status"), registry=registry)
        self._first = Histogram(
            "reame_first_token_seconds", "Time to the first token.", buckets=BUCKETS, registry=registry
        )
        self._total = Histogram(
            "reame_request_seconds",
            "Time to the whole answer, of every POST that got one.",
            buckets=BUCKETS,
            registry=registry,
        )
        registry.register(self)

    def record(self, method: str, route: str, status: int, seconds: float, outcomes: Sequence[Outcome]) -> None:
        self._requests.labels(route, status).inc()
        if outcomes:
            self._first.observe(min(outcome.first_token_seconds for outcome in outcomes))
        # Requests for work are POSTs. A browser's or a monitor's GETs would drown them.
        if method == "POST":
            self.results.add(status)
            if status < 400:
                self._total.observe(seconds)
                self.timeline.add(seconds)

    def render(self) -> bytes:
        return generate_latest(self._registry)

    def rows_answered(self) -> dict[str, int]:
        return dict.fromkeys(ALWAYS_LISTED, 0) | dict(self._service.rows_answered)

    def requests_inside(self) -> tuple[int, int]:
        """Running and waiting. A request counts once, whatever its rows, and even if it never reaches the model."""
        inside = self._gate.inside
        waiting = min(inside, self._service.engine.snapshot().waiting_requests)
        return inside - waiting, waiting

    def collect(self) -> Iterator[Metric]:
        runtime, engine = self._service.runtime, self._service.engine
        now, stores = engine.snapshot(), engine.stores
        stats = now.stats
        info = GaugeMetricFamily("reame_info", "What is running.", labels=("version", "model", "kernels"))
        info.add_metric((__version__, runtime.name, runtime.kernels), 1)
        yield info
        for name, meaning, value in (
            ("queue_length", "Requests and choices that wait for a slot.", now.queued),
            ("requests_in_flight", "Requests being served or waiting.", self._gate.inside),
            ("sequences_running", "Sequences in the batch.", now.running_sequences),
            ("kv_cells", "The pool's size in tokens.", now.kv_cells),
            ("kv_cells_used", "Cells that hold running or idle sequences.", now.kv_cells_used),
            (
                "cache_queued_bytes",
                "Bytes that wait to be written.",
                stores.worker.queued_bytes if stores.worker else 0,
            ),
            ("sessions", "Sessions in memory.", len(self._service.session_service)),
            ("stored_responses", "Stored responses in memory.", len(self._service.session_service.responses)),
        ):
            yield GaugeMetricFamily(f"reame_{name}", meaning, value)
        for name, meaning, total in (
            ("prompt_tokens_computed", "Prompt tokens that went through the model.", stats.prompt_tokens_computed),
            ("tokens_generated", "Tokens of answers.", stats.tokens_generated),
            ("answers_replayed", "Requests answered from a stored answer.", stats.answers_replayed),
            ("sequences_parked", "Times that a sequence was preempted.", stats.preempted),
            ("steps", "Model steps.", stats.steps),
            ("step_seconds", "Time in the scheduler's loop.", stats.step_seconds),
            ("model_seconds", "The part of that time spent in the model.", stats.model_seconds),
            ("cache_failures", "Cache reads and writes that failed.", stores.folder.failures if stores.folder else 0),
        ):
            yield CounterMetricFamily(f"reame_{name}", meaning, total)
        if stores.remote:
            yield from fleet_metrics.collect(stores.remote)
        yield _labelled("reame_rows_answered", "Rows of jobs.", self.rows_answered(), "answered_by")
        reused = {"memory": stats.tokens_from_memory, "disk": stats.tokens_from_disk}
        yield _labelled("reame_prompt_tokens_reused", "Prompt tokens that were not computed again.", reused)
        yield _labelled("reame_draft_tokens_accepted", "Proposed tokens that were right.", stats.drafts_accepted)
        yield _labelled(
            "reame_draft_tokens_rejected", "Proposed tokens that cost a row in vain.", stats.drafts_rejected
        )


def _labelled(name: str, meaning: str, totals: dict[str, int], label: str = "source") -> Metric:
    family = CounterMetricFamily(name, meaning, labels=(label,))
    for value, total in totals.items():
        family.add_metric((value,), total)
    return family
