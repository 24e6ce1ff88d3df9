"""Requests take turns, see only their own scope, and survive a fault in what is optional."""

from contextlib import closing

import numpy as np
import pytest

from reame.drafting.model import DraftModel
from reame.drafting.structure import Structure
from reame.engine.request import Request
from reame.engine.roster import MAX_OVERTAKEN
from reame.errors import Unavailable
from reame.sampling.sampler import Sampling
from tests.engine.test_scheduling import letters, plain_engine, text
from tests.fakes import VOCAB_SIZE, FakeBackend, babbling, plain_run
from tests.harness import drain, make_config, make_engine, run_all


def steps_until_answered(engine, request):
    job, steps = engine.submit(request), 0
    while not job.choices:
        engine.scheduler.step()
        steps += 1
    return steps


@pytest.mark.parametrize("as_choices", [True, False], ids=["n", "many prompts"])
def test_a_short_request_does_not_wait_for_128_choices(as_choices):
    engine, sampling, owner = plain_engine(FakeBackend()), Sampling(1.0, seed=1), object()
    crowd = [Request(letters(9), 8, sampling, n=128)]
    if not as_choices:
        crowd = [Request(letters(9, seed), 8, owner=owner) for seed in range(128)]
    jobs = [engine.submit(request) for request in crowd]
    for _ in range(3):
        engine.scheduler.step()
    assert steps_until_answered(engine, Request(letters(9, 200), 1)) == 1
    drain(engine)
    assert jobs[-1].result().answer == run_all(plain_engine(FakeBackend()), crowd[-1])[0].answer


def test_a_short_request_that_fits_gets_past_long_ones_that_do_not():
    engine = plain_engine(FakeBackend(cells=1000))
    for seed in range(30):
        engine.submit(Request(letters(600, seed), 50))
    engine.scheduler.step()
    assert steps_until_answered(engine, Request(letters(9, 99), 1)) <= 2


def test_a_stream_of_short_requests_does_not_starve_a_long_one():
    engine = plain_engine(FakeBackend(cells=300))
    engine.submit(Request(letters(20), 6))
    engine.scheduler.step()
    long = engine.submit(Request(letters(280, 1), 1))
    for seed in range(2, MAX_OVERTAKEN + 20):
        engine.submit(Request(letters(20, seed), 6))
        engine.scheduler.step()
    assert long.choices


@pytest.mark.parametrize("memory", [{}, {"recurrent": True}])
def test_scopes_share_neither_resident_prefixes_nor_a_prefill(memory):
    engine, prompt = plain_engine(FakeBackend(**memory)), letters(100)
    together = run_all(engine, *(Request(prompt, 1, scope=scope) for scope in ("", "a")))
    later = [run_all(engine, Request(prompt, 1, scope=scope))[0] for scope in ("b", "a", "")]
    assert [outcome.cached_tokens for outcome in (*together, *later)] == [0, 0, 0, 99, 99]


def with_draft_model(mind=babbling):
    small = FakeBackend(mind)
    small.seconds = lambda rows: 1e-5
    return make_engine(FakeBackend(), draft_model=DraftModel(small, VOCAB_SIZE, small.clock)), small


def test_the_draft_models_pool_keeps_scopes_apart_and_keeps_no_uncached_prompt():
    (engine, small), prompt = with_draft_model(), letters(50)
    run_all(engine, Request(prompt, 20, use_cache=False))
    assert small.rows > 50
    assert small.used == 0
    read_whole = []
    for scope in ("a", "a", "b"):
        del small.batches[:]
        run_all(engine, Request(prompt, 20, scope=scope))
        read_whole.append(small.batches[0].positions[0] == 0)
    assert read_whole == [True, False, True]


@pytest.mark.parametrize("sampling", [Sampling(), Sampling(0.8, seed=1)])
def test_a_draft_model_that_gives_nan_changes_no_answer(sampling):
    engine, small = with_draft_model(lambda tokens, mark: np.full(VOCAB_SIZE, np.nan, np.float32))
    request = Request(letters(9), 30, sampling)
    assert run_all(engine, request)[0].answer == run_all(plain_engine(FakeBackend()), request)[0].answer
    assert small.batches


def test_a_draft_source_that_raises_changes_no_answer(monkeypatch):
    monkeypatch.setattr(Structure, "guesses", lambda self, history: 1 / 0)
    assert text(run_all(make_engine(FakeBackend()), Request(letters(9), 30))[0]) == plain_run(letters(9), 30)


def test_a_block_whose_read_raises_is_computed(tmp_path, monkeypatch):
    config, prompt = make_config(tmp_path, "cache.answers=false"), letters(200)
    with closing(make_engine(FakeBackend(), config)) as engine:
        run_all(engine, Request(prompt, kind="warm"))
    with closing(make_engine(FakeBackend(), config)) as engine:
        reads = []
        monkeypatch.setattr(engine.stores.blocks, "read", lambda *args: reads.append(args) or 1 / 0)
        [outcome] = run_all(engine, Request(prompt, 5))
    assert reads
    assert (text(outcome), outcome.cached_tokens) == (plain_run(prompt, 5), 0)


def test_calls_take_turns_with_steps_and_report_their_errors():
    backend = FakeBackend()
    with closing(plain_engine(backend)) as engine:
        job = engine.submit(Request([97], 5))
        steps = [engine.run_between_steps(lambda: len(backend.batches)) for _ in range(3)]
        failing = engine.run_between_steps(lambda: 1 / 0)
        engine.start()
        assert [future.result() for future in steps] == [1, 2, 3]
        assert isinstance(failing.exception(), ZeroDivisionError)
        assert job.result().answer.completion_tokens == 5
    with pytest.raises(Unavailable):
        engine.run_between_steps(list)


def test_a_snapshot_tells_requests_from_sequences():
    engine = plain_engine(FakeBackend(), "server.parallel=4")
    engine.submit(Request(letters(9), 9, n=6))
    engine.scheduler.step()
    snapshot = engine.snapshot()
    assert (snapshot.running_requests, snapshot.running_sequences, snapshot.queued) == (1, 4, 2)
    assert (snapshot.kv_cells_used, snapshot.stats.steps) == (9, 1)
