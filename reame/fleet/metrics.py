"""The shared tier's state and traffic, for /metrics."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from reame.fleet.remote import Remote

COUNTERS = {
    "calls": "Round trips to Redis, without pings.",
    "failures": "Calls and pings that failed, came late or were refused.",
    "bytes_sent": "Bytes of cache entries sent.",
    "bytes_received": "Bytes of cache entries received.",
    "blocks_fetched": "KV blocks and checkpoints that came from Redis.",
    "tokens_fetched": "The tokens of those blocks.",
    "answers_fetched": "Stored answers that came from Redis.",
    "archive_answers_fetched": "Other nodes' answers that were added to the archive.",
    "fetches_declined": "Prefixes that Redis held, but that were quicker to compute.",
    "values_damaged": "Values that failed their checks, and counted as misses.",
}


def collect(remote: Remote) -> Iterator[Metric]:
    link, now = remote.link, remote.link.state
    state = GaugeMetricFamily("reame_arca_state", "1 for the state that Redis is in.", labels=("state",))
    for name in ("up", "refusing", "down"):
        state.add_metric((name,), name == now)
    yield state
    yield GaugeMetricFamily("reame_arca_round_trip_seconds", "The best of the last three pings.", link.round_trip)
    yield GaugeMetricFamily("reame_arca_queued_bytes", "Bytes that wait to be sent.", remote.outbox.queued_bytes)
    for name, meaning in COUNTERS.items():
        yield CounterMetricFamily(f"reame_arca_{name}", meaning, link.counts[name])
