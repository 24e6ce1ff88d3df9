"""The byte budget, the order of eviction, and the write budget."""

import itertools
import time

from reame.cache import block_index, upkeep
from reame.cache.folder import CacheFolder
from reame.cache.learnt import LearntStore
from tests.cache.support import block_files, block_store, disk_usage, process, sql, text, visit

MEGABYTES = 3  # Room for 18 of `visit`'s blocks.


def found(store, prompts):
    return [store.locate(prompt).length for prompt in prompts]


def lift_write_budget(monkeypatch):
    monkeypatch.setattr(block_index, "REFILL_BYTES_PER_SECOND", 1e15)


def test_the_least_recently_used_goes_first(tmp_path, monkeypatch):
    lift_write_budget(monkeypatch)
    # Real visits can come closer together than the microsecond a token by which a tail ranks below its head.
    monkeypatch.setattr(time, "time", itertools.count(time.time()).__next__)
    first, second, third, fourth = documents = [text(seed, 6 * 64) for seed in range(4)]
    with block_store(tmp_path, MEGABYTES) as store:
        for document in (first, second, third, second, third, first):
            visit(store, document)
        visit(store, fourth)
        assert found(store, documents) == [384, 384, 384, 0], "one sighting displaces nothing that was reused"
        visit(store, fourth)
        assert found(store, documents) == [384, 0, 384, 384]


def test_a_chain_loses_its_tail_before_its_head(tmp_path, monkeypatch):
    lift_write_budget(monkeypatch)
    with block_store(tmp_path, MEGABYTES) as store:
        visit(store, text(1, 30 * 64))
        assert found(store, [text(1, 30 * 64)]) == [18 * 64]
        visit(store, text(2, 4 * 64))
        assert found(store, [text(1, 30 * 64), text(2, 4 * 64)]) == [14 * 64, 4 * 64]


def test_what_was_reused_long_ago_gives_way(tmp_path, monkeypatch):
    lift_write_budget(monkeypatch)
    with block_store(tmp_path, MEGABYTES) as store:
        visit(store, text(1, 18 * 64), force=True)
        later = time.time() + block_index.REUSE_BONUS_SECONDS + 60
        monkeypatch.setattr(time, "time", lambda: later)
        visit(store, text(2, 128))
        assert found(store, [text(2, 128)]) == [128]


def test_a_document_keeps_the_block_that_holds_its_first_few_tokens(tmp_path, monkeypatch):
    lift_write_budget(monkeypatch)
    header = [251, 252, 253]
    document = header + text(1, 250)
    with block_store(tmp_path, MEGABYTES) as store:
        visit(store, header + text(2, 40))
        visit(store, document, force=True)
        for seed in range(3, 30):
            visit(store, text(seed, 64))
        assert found(store, [document]) == [len(document)]


def test_single_use_tails_neither_push_out_a_shared_prefix_nor_wear_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(block_index, "REFILL_BYTES_PER_SECOND", 0)
    document, system = text(1, 256), text(2, 128)
    with block_store(tmp_path, MEGABYTES) as store:
        visit(store, document)
        visit(store, document)
        written = set()
        for seed in range(3, 103):
            visit(store, system + text(seed, 64))
            written |= set(block_files(tmp_path))
        assert found(store, [document, system]) == [256, 128]
        assert len(written) * 100_000 <= (MEGABYTES << 20) / 2 + 100_000

        # With half the write budget gone, a prefix is written when it is seen again, or at once if it is warmed.
        assert [visit(store, text(200, 128)) for _ in range(3)] == [0, 0, 128]
        assert [visit(store, text(201, 128), force=True) for _ in range(2)] == [0, 128]


def test_the_write_budget_refills(tmp_path, monkeypatch):
    with block_store(tmp_path, MEGABYTES) as store:
        visit(store, text(1, 64))
        sql(tmp_path / "blocks-v2.sqlite", "UPDATE totals SET spent = 1e9")
        assert [visit(store, text(2, 64)) for _ in range(3)] == [0, 0, 0]
        tomorrow = time.time() + 86400
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        assert [visit(store, text(3, 64)) for _ in range(2)] == [0, 64]


def test_a_lowered_budget_holds_from_start_up(tmp_path):
    with block_store(tmp_path) as store:
        visit(store, text(1, 60 * 64))
    assert disk_usage(tmp_path) > MEGABYTES << 20
    with block_store(tmp_path, MEGABYTES):
        pass
    assert disk_usage(tmp_path) <= MEGABYTES << 20


WRITER = """
with block_store(args[0], 3) as store:
    print(flush=True)
    for seed in range(40):
        visit(store, text(seed, 128), force=True)
        visit(store, text(50 * int(args[1]) + seed, 64), force=True)
    assert not store._folder.failures
"""


def test_the_budget_holds_while_three_processes_write_the_same_and_different_blocks(tmp_path):
    with (
        process(WRITER, tmp_path, 1) as one,
        process(WRITER, tmp_path, 2) as two,
        process(WRITER, tmp_path, 3) as three,
    ):
        assert [child.wait(60) for child in (one, two, three)] == [0, 0, 0]
    assert disk_usage(tmp_path) <= MEGABYTES << 20
    names = sql(tmp_path / "blocks-v2.sqlite", "SELECT lower(hex(name)) FROM blocks ORDER BY 1")
    assert [(path.name,) for path in block_files(tmp_path)] == names
    assert len(names) == 18
    with block_store(tmp_path, MEGABYTES) as store:
        prefix = store.locate(text(39, 128))
        assert [len(store.read(prefix.chain, ref)) for ref in prefix.blocks] == [100_000] * 2


def test_learnt_jobs_take_their_room_from_the_blocks_and_are_reported(tmp_path):
    with block_store(tmp_path, 8) as store:
        for seed in range(40):
            visit(store, text(seed, 128), force=True)
        folder = CacheFolder(tmp_path, 8 << 20)
        learnt = LearntStore(folder, store.trim)
        for name in b"abcd":
            learnt.put(bytes([name]), bytes(500_000))
            store.worker.flush()  # Or it may make room for an entry that is about to be evicted.
    parts = {part.part: part for part in upkeep.usage(folder)}
    assert (parts["learnt jobs"].entries, learnt.get(b"d")) == ("3 entries", bytes(500_000))
    assert 6 << 20 < parts["learnt jobs"].size + parts["prefixes"].size <= folder.budget("blocks")
