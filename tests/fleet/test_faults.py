"""A Redis that is absent, frozen, slow, full or restarted."""

import logging

from reame.fleet import link
from tests.fakes import plain_run
from tests.fleet.nodes import BulkyBackend, document
from tests.harness import wait_until

TEXT = document(300)
SHORT_TIMEOUT = "arca.timeout_ms=250"


def started(node, *settings, **options):
    made = node(*settings, **options)
    wait_until(lambda: made.link.up)
    return made


def state_of(node):
    return next(state for state in ("up", "refusing", "down") if node.metric(f'state{{state="{state}"}}'))


def test_a_node_starts_without_redis_and_shares_its_disk_once_redis_comes(node, store, caplog):
    store.stop()
    first = node()
    assert first.reused(TEXT) == 0
    assert (state_of(first), first.metric("calls_total")) == ("down", 0)
    wait_until(lambda: first.counts["failures"] > 2)
    assert len([record for record in caplog.records if record.levelno >= logging.WARNING]) == 1
    store.start()
    wait_until(lambda: first.link.up)
    assert state_of(first) == "up"
    first.reused([*TEXT, 97])
    assert node().reused(TEXT + document(9, 1)) == 300


def test_a_restarted_redis_is_filled_again(node, store):
    first, second = node(), node()
    first.reused(TEXT)
    store.stop()
    wait_until(lambda: not first.link.up and not second.link.up)
    store.start()
    wait_until(lambda: first.link.up and second.link.up)
    first.reused([*TEXT, 97])
    assert second.reused(TEXT + document(9, 1)) == 300


def test_after_one_timeout_a_frozen_redis_is_not_asked_until_it_thaws(node, store):
    first = started(node, SHORT_TIMEOUT)
    store.freeze()
    assert first.reused(TEXT) == 0
    calls = first.counts["calls"]
    for seed in range(1, 6):
        first.reused(document(100, seed))
    assert (state_of(first), first.counts["calls"]) == ("down", calls)
    store.thaw()
    wait_until(lambda: first.link.up)


def test_a_frozen_redis_holds_up_neither_the_disk_nor_shutdown(node, store, monkeypatch):
    monkeypatch.setattr("reame.fleet.remote.FLUSH_SECONDS", 0.05)
    first = node(row_seconds=0)  # It looks nothing up, so only its writes meet the frozen server.
    store.freeze()
    first.complete(TEXT)
    assert first.stores.worker.flush(30)
    assert first.stores.blocks.locate(TEXT).length == 300
    assert first.remote.outbox.completed == 0
    first.close()
    assert first.counts["failures"] == 0, "the node outwaited its timeout of ten seconds"


def test_freezing_between_lookup_and_fetch_costs_a_timeout_and_not_the_request(node, store):
    node().reused(TEXT)
    second = started(node, SHORT_TIMEOUT, "cache.answers=false")
    read = second.stores.blocks.read

    def freeze_and_read(*args):
        store.freeze()
        return read(*args)

    second.stores.blocks.read = freeze_and_read
    assert second.reused(TEXT) == 0
    assert state_of(second) == "down"


def test_a_reply_that_trickles_is_given_up(node, slow_way):
    node(backend=BulkyBackend()).reused(TEXT)
    options = {"backend": BulkyBackend(), "row_seconds": 2e-3}
    second = started(node, SHORT_TIMEOUT, f"arca.remote={slow_way.address}", "cache.answers=false", **options)
    slow_way.pause = 0.05  # Never silent for as long as the timeout, and two seconds in all.
    assert second.reused(TEXT) == 0
    assert second.counts["failures"]


def test_a_distant_redis_is_asked_only_where_a_hit_would_repay_it(node, slow_way):
    node().reused(text := document(3000))
    slow_way.pause = 0.02
    far = node(f"arca.remote={slow_way.address}", "cache.archive=false", row_seconds=3e-3)
    assert far.stores.blocks.locate(text[:60]).blocks == []
    assert far.stores.answers.get(b"name") is None
    assert far.counts["calls"] == 0
    assert far.stores.blocks.locate(text).blocks[-1].stop == 3000


def test_a_full_redis_is_still_read_and_is_written_again_when_it_has_room(node, store, monkeypatch):
    first, second, other = node(), node(), document(200, 1)
    first.reused(TEXT)
    store.client.config_set("maxmemory", 1)
    monkeypatch.setattr(link, "REFUSAL_SECONDS", 1000)
    assert second.reused(other) == 0
    assert state_of(second) == "refusing"
    assert second.reused(TEXT + document(9, 1)) == 300
    monkeypatch.setattr(link, "REFUSAL_SECONDS", 0)
    first.reused(other)
    store.client.config_set("maxmemory", 0)
    first.reused([*other, 97])
    assert node().reused(other + document(9, 2)) == 200


def test_with_the_documented_policy_redis_evicts_blocks_and_keeps_sessions(node, store):
    first = node(backend=BulkyBackend())
    session = first.http.post("/v1/sessions").json["id"]
    first.http.post(f"/v1/sessions/{session}/save")
    store.client.config_set("maxmemory-policy", "volatile-lru")
    store.client.config_set("maxmemory", store.client.info()["used_memory"] + (2 << 20))
    text = document(3000)
    assert first.complete(text)["choices"][0]["text"] == plain_run(text, 3)
    first.settle()
    assert store.client.info()["evicted_keys"]
    assert node().http.get(f"/v1/sessions/{session}").status == 200
