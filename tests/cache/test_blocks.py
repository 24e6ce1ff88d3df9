"""The prefix cache through the engine: what is reused, what is written, and who waits."""

import json
import shutil
import threading

import pytest

from reame.cache import block_format, keys, worker
from reame.cache.blocks import BlockStore
from reame.cache.folder import CacheFolder
from reame.engine import kv_connector
from reame.engine.request import Request
from tests.cache.support import ask, ask_afresh, block_files, block_store, engine_on, text, visit
from tests.fakes import END, FakeBackend, plain_run
from tests.harness import run_all, wait_until

DOCUMENT = text(1, 300)


@pytest.mark.parametrize("shared", [8, 63, 64, 72, 150, 256, 299, 300])
def test_a_restart_restores_the_longest_prefix_to_the_token(tmp_path, shared):
    assert ask_afresh(tmp_path, DOCUMENT) == 0
    backend, prompt = FakeBackend(), DOCUMENT[:shared] + text(2, 30)
    assert ask_afresh(tmp_path, prompt, "speculative.enabled=false", backend=backend) == shared
    assert backend.rows == 30 + 3


def test_a_repeated_prompt_computes_only_its_last_token(tmp_path):
    ask_afresh(tmp_path, DOCUMENT)
    assert ask_afresh(tmp_path, DOCUMENT) == len(DOCUMENT) - 1


def test_equal_tokens_after_another_beginning_are_not_reused(tmp_path):
    ask_afresh(tmp_path, DOCUMENT)
    assert ask_afresh(tmp_path, text(2, 64) + DOCUMENT[64:]) == 0


@pytest.mark.parametrize("at_once", [False, True])
def test_each_token_is_stored_once(tmp_path, monkeypatch, at_once):
    written, encode = [], block_format.encode

    def recording(chain, start, stop, state):
        written.extend(fingerprint for _, fingerprint in json.loads(state)[1])
        return encode(chain, start, stop, state)

    monkeypatch.setattr(block_format, "encode", recording)
    prompts = [DOCUMENT[:100], DOCUMENT, DOCUMENT[:150] + text(2, 100), DOCUMENT[:150] + text(3, 20), DOCUMENT]
    for group in [prompts] if at_once else [[prompt] for prompt in prompts]:
        with engine_on(tmp_path) as engine:
            run_all(engine, *(Request(prompt, max_tokens=2) for prompt in group))
    assert len(written) == len(set(written)) == 300 + 100 + 20
    assert [ask_afresh(tmp_path, prompt) for prompt in prompts] == [len(prompt) - 1 for prompt in prompts]


def test_an_idle_server_writes_without_being_stopped(tmp_path):
    with engine_on(tmp_path) as engine, block_store(tmp_path) as onlooker:
        engine.start()
        engine.submit(Request(DOCUMENT, max_tokens=1)).result()
        wait_until(lambda: onlooker.locate(DOCUMENT).length == len(DOCUMENT))


def test_a_request_can_opt_out_and_so_can_the_config(tmp_path):
    with engine_on(tmp_path) as engine:
        ask(engine, DOCUMENT, use_cache=False)
    ask_afresh(tmp_path, DOCUMENT, "cache.blocks=false")
    assert not block_files(tmp_path)
    with engine_on(tmp_path) as engine:
        ask(engine, DOCUMENT)
        assert ask(engine, DOCUMENT, use_cache=False) == 0


def test_a_stuck_writer_slows_no_request_and_its_queue_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "MAX_QUEUED_BYTES", 3000)
    disk_is_back = threading.Event()
    prompts = [text(seed, 300) for seed in range(5)]
    with engine_on(tmp_path) as engine:
        writer = engine.stores.worker
        writer.submit(lambda: disk_is_back.wait(60))
        for prompt in prompts:
            [outcome] = run_all(engine, Request(prompt, max_tokens=20))
            assert outcome.answer.choices[0].text == plain_run(prompt, 20)
            assert 3000 <= writer.queued_bytes < 3000 + 2000
        assert not block_files(tmp_path)
        disk_is_back.set()
    # What did not fit in the queue waited in the pool.
    assert [ask_afresh(tmp_path, prompt) for prompt in prompts] == [299] * 5


def test_a_write_that_is_queued_for_one_scope_does_not_stand_for_another(tmp_path):
    disk_is_back = threading.Event()
    with engine_on(tmp_path) as engine:
        engine.stores.worker.submit(lambda: disk_is_back.wait(60))
        for scope in ("ann", "bob"):
            run_all(engine, Request(DOCUMENT, max_tokens=4, scope=scope))
        disk_is_back.set()
    with engine_on(tmp_path) as engine:
        assert [ask(engine, DOCUMENT, scope=scope) for scope in ("ann", "bob")] == [299, 299]


def test_small_tasks_are_bounded_too_and_a_closed_worker_keeps_nobody_waiting(tmp_path):
    writer, release, done = worker.Worker(CacheFolder(tmp_path, 0)), threading.Event(), []
    writer.submit(lambda: release.wait(60))
    for _ in range(2 * worker.MAX_QUEUED_TASKS):
        writer.submit(lambda: done.append(1))
    assert writer.accepted <= worker.MAX_QUEUED_TASKS + 1
    assert not writer.close(0)
    assert not writer.flush()
    release.set()


def test_a_stuck_read_holds_up_no_other_stream_and_is_given_up(tmp_path, monkeypatch):
    ask_afresh(tmp_path, DOCUMENT)
    disk_is_back = threading.Event()
    monkeypatch.setattr(BlockStore, "read", lambda *_: disk_is_back.wait(60) and None)
    monkeypatch.setattr(kv_connector, "READ_TIMEOUT_SECONDS", 60)
    with engine_on(tmp_path) as engine:
        engine.start()
        reader = engine.submit(Request(DOCUMENT, max_tokens=4))
        other = engine.submit(Request(text(2, 50), max_tokens=50)).result()
        assert other.answer.choices[0].text == plain_run(text(2, 50), 50)
        assert reader.completion_tokens == 0
        monkeypatch.setattr(kv_connector, "READ_TIMEOUT_SECONDS", 0)
        assert reader.result().answer.choices[0].text == plain_run(DOCUMENT, 4)
        disk_is_back.set()


def test_another_models_blocks_are_never_loaded(tmp_path):
    ask_afresh(tmp_path, DOCUMENT)
    assert ask_afresh(tmp_path, DOCUMENT, model=b"other") == 0
    assert ask_afresh(tmp_path, DOCUMENT) == 299


def test_a_model_is_known_by_content_and_read_once(tmp_path, monkeypatch):
    folder, model, copy = CacheFolder(tmp_path / "cache", 1 << 30), tmp_path / "a.gguf", tmp_path / "b.gguf"
    model.write_bytes(bytes(3 << 20))
    shutil.copy(model, copy)
    first = keys.model_digest(model, folder)
    assert keys.model_digest(copy, folder) == first

    opened, real_open = [], type(model).open
    monkeypatch.setattr(type(model), "open", lambda path, *a, **k: opened.append(path) or real_open(path, *a, **k))
    assert keys.model_digest(model, folder) == first
    assert model not in opened

    # Same size and date, as after `cp -p` of a fine-tune.
    tuned = tmp_path / "tuned"
    tuned.write_bytes(flip_middle(model.read_bytes()))
    shutil.copystat(model, tuned)
    tuned.replace(model)
    assert keys.model_digest(model, folder) != first


def flip_middle(data):
    return data[: len(data) // 2] + b"\1" + data[len(data) // 2 + 1 :]


def test_every_part_of_a_split_model_counts(tmp_path):
    folder = CacheFolder(tmp_path / "cache", 1 << 30)
    parts = [tmp_path / f"m-0000{number}-of-00002.gguf" for number in (1, 2)]
    for part in parts:
        part.write_bytes(b"weights")
    before = keys.model_digest(parts[0], folder)
    parts[1].write_bytes(b"other weights")
    assert keys.model_digest(parts[0], folder) != before


def test_a_checkpoint_that_only_memory_holds_is_written_at_its_next_use(tmp_path):
    folder, system = tmp_path / "cache", [*DOCUMENT, END]
    with engine_on(folder, backend=FakeBackend(recurrent=True)) as engine:
        ask(engine, system + text(2, 20))
        shutil.rmtree(folder)
        assert ask(engine, system + text(3, 20)) == len(system)
    assert ask_afresh(folder, system + text(4, 20), backend=FakeBackend(recurrent=True)) == len(system)


def test_a_restored_checkpoint_stays_in_memory(tmp_path):
    system = [*DOCUMENT, END]
    ask_afresh(tmp_path, system + text(2, 20), backend=FakeBackend(recurrent=True))
    with engine_on(tmp_path, backend=FakeBackend(recurrent=True)) as engine:
        assert [ask(engine, system + text(seed, 20)) for seed in (3, 4, 5)] == [len(system)] * 3
        assert engine.scheduler.stats.tokens_from_disk == len(system)


def test_a_branch_is_found_among_many(tmp_path):
    prompts = [DOCUMENT[:70] + text(seed, 100) for seed in range(20)]
    with block_store(tmp_path) as store:
        for prompt in prompts:
            visit(store, prompt, size=10)
        assert [store.locate([*prompt[:140], 255]).length for prompt in prompts] == [140] * 20
