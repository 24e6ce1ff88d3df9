"""The archive's journal and tables."""

import random
import shutil
import signal
from types import SimpleNamespace

import numpy as np
import pytest

from reame.cache import archive_store as module
from reame.cache import ngrams, upkeep
from reame.cache.folder import CacheFolder
from reame.drafting.archive import Archive
from tests.cache.support import DIE_AT_RENAME, archive_store, disk_usage, flipped, process

MEGABYTES = 8  # With this budget, the journal moves to a table at every sixth answer.


def answer(seed):
    return random.Random(seed).choices(range(50_000), k=100)


def knows(store, seed):
    guesses = Archive(store, 50_000).guesses(SimpleNamespace(tokens=answer(seed)[:50]))
    return bool(guesses) and guesses[0].token == answer(seed)[50]


def size(store):
    return sum(len(table.keys) for table in store.tables)


def fill(folder, seeds, **options):
    with archive_store(folder, MEGABYTES, **options) as (store, _):
        for seed in seeds:
            store.add([], answer(seed))


def test_tables_merge_and_all_survives_a_restart(tmp_path):
    fill(tmp_path, range(100))
    with archive_store(tmp_path, MEGABYTES) as (store, _):
        assert size(store) == 100 * 100
        assert 2 <= len(store.tables) <= 5
        assert all(knows(store, seed) for seed in range(100))
        assert not knows(store, 100)
    with archive_store(tmp_path, MEGABYTES, vocabulary=b"other") as (store, _):
        assert size(store) == 0


def test_a_merge_in_slices_keeps_every_entry_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(ngrams, "_MERGE_CHUNK", 64)
    rng = np.random.default_rng(0)
    tables = [ngrams.NgramTable.of([rng.integers(4, size=length, dtype=np.uint32)]) for length in (12, 13, 300, 1000)]
    (tmp_path / "table").write_bytes(b"".join(ngrams.merged_file(tables)))
    merged = ngrams.NgramTable.open(tmp_path / "table")
    assert merged.keys.tolist() == sorted(merged.keys.tolist())
    assert sorted(zip(*merged, strict=True)) == sorted(pair for table in tables for pair in zip(*table, strict=True))


def test_the_budget_holds_and_the_oldest_text_goes(tmp_path):
    fill(tmp_path, range(200), vocabulary=b"other")
    fill(tmp_path, range(400))
    assert disk_usage(tmp_path) <= CacheFolder(tmp_path, MEGABYTES << 20).budget("archive") + (64 << 10)
    with archive_store(tmp_path, MEGABYTES) as (store, _):
        assert not knows(store, 0)
        assert all(knows(store, seed) for seed in range(320, 400))


WRITER = """
from tests.cache.test_archive_store import fill
fill(args[0], range(int(args[2]), int(args[3])))
"""


def test_a_kill_during_a_merge_loses_nothing(tmp_path):
    with process(DIE_AT_RENAME + WRITER, tmp_path, 3, 0, 100) as child:
        assert child.wait(60) == -signal.SIGKILL
    fill(tmp_path, [18])
    with archive_store(tmp_path, MEGABYTES) as (store, _):
        assert size(store) == 19 * 100
        assert all(knows(store, seed) for seed in range(19))
    assert not list(tmp_path.rglob("*.tmp"))


def test_two_processes_add_at_once_and_a_third_sees_it(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "REFRESH_SECONDS", -1)
    with archive_store(tmp_path, MEGABYTES) as (store, worker):
        with process(WRITER, tmp_path, 0, 0, 50) as one, process(WRITER, tmp_path, 0, 50, 100) as two:
            assert (one.wait(60), two.wait(60)) == (0, 0)
        store.refresh_soon()
        worker.flush()
        assert size(store) == 100 * 100
        assert all(knows(store, seed) for seed in range(100))


@pytest.mark.parametrize("answers", [3, 20])
@pytest.mark.parametrize("empty", [shutil.rmtree, lambda path: upkeep.clear(CacheFolder(path, 0))])
def test_what_is_cleared_or_deleted_is_forgotten_by_a_running_store(tmp_path, empty, answers):
    with archive_store(tmp_path, MEGABYTES) as (store, worker):
        for seed in range(answers):
            store.add([], answer(seed))
        worker.flush()
        empty(tmp_path)
        store.add([], answer(99))
        worker.flush()
        assert size(store) == 100
        assert knows(store, 99)


@pytest.mark.parametrize(
    ("change", "stays"), [(lambda data: data[:-1], False), (lambda data: flipped(data, 4, 1), True)]
)
def test_a_cut_table_is_removed_and_a_later_one_is_left_alone(tmp_path, change, stays):
    fill(tmp_path, range(7))
    [table] = (tmp_path / "archive-v2").iterdir()
    table.write_bytes(change(table.read_bytes()))
    with archive_store(tmp_path, MEGABYTES) as (store, _):
        assert [knows(store, seed) for seed in (0, 6)] == [False, True]
    assert table.exists() == stays
