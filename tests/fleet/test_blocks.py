import random
import threading

import numpy as np
import pytest
import redis

from reame.arrays import shared_length
from reame.cache import block_format
from reame.cache.chain import Chain
from reame.fleet import download
from reame.fleet.block_index import block_key
from reame.fleet.link import PendingCall
from reame.protocols import prompts
from tests.fakes import FakeBackend
from tests.fleet.nodes import LARGEST_STATE, BulkyBackend, document
from tests.harness import call

TEXT = document(300)
ONLY_BLOCKS = "cache.answers=false", "cache.archive=false"


@pytest.fixture
def node(node):
    return lambda *settings, **options: node(*ONLY_BLOCKS, *settings, **options)


@pytest.mark.parametrize("window", [0, 32])
def test_a_prefix_computed_on_one_node_is_a_hit_on_another(node, window):
    assert node(backend=FakeBackend(window=window)).reused(TEXT) == 0
    assert node(backend=FakeBackend(window=window)).reused(TEXT + document(20, 1)) == 300


def test_redis_holds_the_same_bytes_under_the_same_names_as_the_disk(node, store, tmp_path):
    node(folder=tmp_path / "a").reused(TEXT)
    on_disk = {path.name: path.read_bytes() for path in (tmp_path / "a" / "blocks-v2").iterdir()}
    assert len(on_disk) == 5
    assert {key.decode().rpartition(":")[2]: store.client.get(key) for key in store.entries("block")} == on_disk


def test_a_long_chain_takes_one_round_trip_to_find_and_few_to_fetch(node, monkeypatch):
    monkeypatch.setattr(download, "FIRST_BATCH_BYTES", 1)
    text = document(2000)
    node().reused(text)
    second = node()
    prefix = second.stores.blocks.locate(text)
    assert (len(prefix.blocks), second.counts["calls"]) == (32, 1)
    assert all(second.stores.blocks.read(prefix.chain, ref) for ref in prefix.blocks)
    assert second.counts["calls"] == 3


def test_fetched_blocks_land_on_the_disk_and_are_not_sent_back(node, store, tmp_path):
    node().reused(TEXT)
    second = node(folder=tmp_path / "b")
    assert second.reused(TEXT) == 299
    assert second.counts["bytes_sent"] == 0
    second.close()
    store.stop()
    assert node(folder=tmp_path / "b").reused(TEXT) == 299


def test_the_disk_serves_the_head_and_redis_the_rest(node, tmp_path):
    second = node(folder=tmp_path / "b")
    second.reused(TEXT[:150])
    second.close()
    node().reused(TEXT)
    second = node(folder=tmp_path / "b")
    assert second.reused(TEXT) == 299
    assert second.counts["tokens_fetched"] == 150


def test_prompts_that_part_ways_anywhere_are_found_from_any_node(node):
    chance, nodes, seen = random.Random(5), [node() for _ in range(3)], [TEXT[:100]]
    nodes[0].reused(seen[0])
    for seed in range(1, 25):
        base = chance.choice(seen)
        seen.append(base[: chance.randrange(len(base) + 1)] + document(chance.randrange(20, 90), seed))
        known = max(shared_length(*map(np.array, (seen[-1], other))) for other in seen[:-1])
        assert known - 16 < chance.choice(nodes).reused(seen[-1]) <= known
    newcomer = node()
    assert [newcomer.stores.blocks.locate(prompt).blocks[-1].stop for prompt in seen] == [*map(len, seen)]
    assert all(newcomer.reused(prompt) >= len(prompt) - 8 for prompt in seen)


def test_a_recurrent_model_shares_its_checkpoints(node, store, tmp_path):
    def recurrent(**options):
        return node(backend=FakeBackend(recurrent=True), **options)

    first = recurrent()
    first.reused(TEXT[:100])
    first.reused(TEXT)
    assert all(store.client.ttl(key) > 0 for key in store.entries())
    assert recurrent().reused(TEXT[:200]) == 99
    second = recurrent(folder=tmp_path / "b")
    assert second.reused(TEXT + document(30, 1)) == 299
    second.close()
    store.stop()
    assert recurrent(folder=tmp_path / "b").reused(TEXT + document(30, 2)) == 299


def test_a_checkpoint_on_disk_still_serves_when_a_longer_one_in_redis_is_damaged(node, store, tmp_path):
    first = node(backend=FakeBackend(recurrent=True), folder=tmp_path / "a")
    first.reused(TEXT[:100])
    first.close()
    node(backend=FakeBackend(recurrent=True)).reused(TEXT)
    for key in store.entries("block"):
        store.client.append(key, "x")
    assert node(backend=FakeBackend(recurrent=True), folder=tmp_path / "a").reused(TEXT) == 99


def test_other_models_and_namespaces_share_the_server_and_nothing_else(node):
    node().reused(TEXT)
    assert node(model=b"another").reused(TEXT) == 0
    assert node("arca.namespace=staging").reused(TEXT) == 0
    assert node("arca.namespace=staging").reused(TEXT) == 299


def test_a_block_that_the_disk_refuses_is_shared_all_the_same(node, tmp_path):
    node("cache.max_size_mb=1", folder=tmp_path / "a").reused(TEXT)
    assert not list((tmp_path / "a" / "blocks-v2").iterdir())
    assert node().reused(TEXT) == 299


def test_a_request_that_opts_out_of_the_cache_shares_nothing(node, store):
    node("cache.answers=true", "cache.archive=true").reused(TEXT, cache_prompt=False)
    assert not store.entries()


def test_warming_takes_what_the_fleet_has(node):
    first, second = node(), node()
    assert call(prompts.warm, first.service, prompt=TEXT) == {"warmed": True, "tokens": 300}
    first.settle()
    assert call(prompts.warm, second.service, prompt=TEXT) == {"warmed": True, "tokens": 300}
    assert second.backend.rows <= 1


def test_stopping_sends_what_is_still_queued(node):
    first = node()
    first.complete(TEXT)
    first.close()
    assert node().reused(TEXT) == 299


def test_entries_expire_and_a_hit_on_disk_renews_them(node, store):
    first = node("arca.expire_seconds=5000", "cache.answers=true", "cache.archive=true")
    first.reused(TEXT)
    assert {key.split(b":")[2] for key in store.entries()} == {b"block", b"tree", b"answer", b"archive"}
    for key in store.entries():
        assert 4000 < store.client.ttl(key) <= 5000
        store.client.expire(key, 100)
    first.reused(TEXT)
    first.reused([*TEXT, 97])
    assert all(store.client.ttl(key) > 4000 for key in store.entries())


def test_an_evicted_block_ends_the_chain_until_it_is_computed_again(node, store):
    first = node()
    first.reused(TEXT)
    store.client.delete(block_key(first.remote, Chain(b"fake".ljust(32), TEXT, 64).key(192)))
    assert node().reused(TEXT) == 128
    assert node().reused(TEXT) == 299


def test_the_index_forgets_blocks_that_have_gone(node, store):
    first = node()
    for seed in range(12):
        first.reused([seed, *document(20, seed)])
        store.client.delete(*store.entries("block"))
    assert [store.client.zcard(key) for key in store.entries("tree")] == [1]


DAMAGES = {
    "cut": lambda sealed, chain, start: sealed[:-9],
    "flipped": lambda sealed, chain, start: sealed[:-1] + bytes([sealed[-1] ^ 1]),
    "junk": lambda sealed, chain, start: b"x",
    "foreign": lambda sealed, chain, start: block_format.encode(Chain(b"x" * 32, TEXT, 64), 0, 64, b"state"),
    "huge": lambda sealed, chain, start: block_format.encode(chain, start, start + 64, bytes(LARGEST_STATE + 1)),
    "short": lambda sealed, chain, start: block_format.encode(chain, start + 9, start + 64, b"state"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_blocks_are_misses_and_are_replaced(node, store, damage):
    first, second, chain = node(), node(), Chain(b"fake".ljust(32), TEXT, 64)
    first.reused(TEXT)
    for start in (64, 128):
        key = block_key(first.remote, chain.key(start + 64))
        store.client.set(key, DAMAGES[damage](store.client.get(key), chain, start))
    assert second.reused(TEXT) == 64
    assert second.counts["values_damaged"]
    second.reused(TEXT)
    assert node().reused(TEXT) == 299


@pytest.mark.parametrize("recurrent", [False, True])
def test_keys_of_the_wrong_type_are_misses_and_are_replaced(node, store, recurrent):
    def reused():
        return node("cache.answers=true", "cache.archive=true", backend=FakeBackend(recurrent=recurrent)).reused(TEXT)

    reused()
    for key in store.entries():
        store.client.delete(key)
        store.client.lpush(key, "x")
    assert reused() == 0
    assert b"list" not in {store.client.type(key) for key in store.entries()}


def test_a_node_that_computes_faster_than_it_could_fetch_does_not_fetch(node):
    node().reused(TEXT)
    quick = node(row_seconds=1e-9)
    assert quick.reused(TEXT) == 0
    assert quick.counts["bytes_received"] == 0


def test_a_link_measured_to_be_slow_is_not_fetched_over_until_the_figure_lapses(node, slow_way, monkeypatch):
    monkeypatch.setattr(download, "FIRST_BATCH_BYTES", 1)
    monkeypatch.setattr("reame.fleet.remote.LOOKUP_SHARE", 100)
    first, texts = node(backend=BulkyBackend()), [document(320, seed) for seed in range(3)]
    for text in texts:
        first.reused(text)
    # A block takes 80 ms or more to come, and 13 to compute.
    second = node(f"arca.remote={slow_way.address}", backend=BulkyBackend(), row_seconds=2e-4)
    slow_way.pause = 0.01
    assert second.reused(texts[0]) == 64
    assert second.reused(texts[1]) == 0
    assert second.counts["fetches_declined"] == 1
    slow_way.pause, second.row_seconds = 0, 1.0
    monkeypatch.setattr(download, "SAMPLE_SECONDS", 0)
    assert second.reused(texts[2]) == 319


def test_no_engine_thread_touches_the_network_or_waits_for_it(node, monkeypatch):
    threads = set()

    def spy_on(owner, name):
        real = getattr(owner, name)

        def spy(*args, **options):
            threads.add(threading.current_thread())
            return real(*args, **options)

        monkeypatch.setattr(owner, name, spy)

    spy_on(PendingCall, "result")
    spy_on(redis.connection.AbstractConnection, "send_packed_command")
    nodes = [node("cache.answers=true", "cache.archive=true") for _ in range(2)]
    assert [each.reused(TEXT + document(9, seed)) for seed, each in enumerate(nodes, 1)] == [0, 300]
    assert threading.current_thread() in threads
    assert not threads & {thread for each in nodes for thread in (each.engine._thread, each.stores.worker._thread)}
