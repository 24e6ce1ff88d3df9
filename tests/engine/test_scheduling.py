"""The loop's promises, one at a time, on the fake backend."""

import threading
from contextlib import closing

import numpy as np
import pytest

from reame.engine.request import Request
from reame.engine.ring import Ring
from reame.errors import BackendError, Cancelled, ContextOverflow, InvalidRequest, Overloaded, Unavailable
from reame.sampling.sampler import Sampling
from tests.fakes import FakeBackend, babbling, plain_run
from tests.harness import drain, make_config, make_engine, run_all


def letters(count, seed=0):
    return np.random.default_rng(seed).integers(105, 123, count).tolist()


def plain_engine(backend, *settings):
    return make_engine(backend, make_config(None, "speculative.enabled=false", *settings))


def text(outcome):
    return outcome.answer.choices[0].text


def test_the_ring_keeps_order_refuses_when_full_and_loses_nothing():
    ring, refused = Ring(3), []
    for item in range(3):
        ring.push(item)
    with pytest.raises(Overloaded):
        ring.push(3)
    assert list(iter(ring.pop, None)) == [0, 1, 2]

    def produce(name):
        for count in range(500):
            try:
                ring.push((name, count))
            except Overloaded:
                refused.append((name, count))

    producers, popped = [threading.Thread(target=produce, args=(name,)) for name in range(4)], []
    for producer in producers:
        producer.start()
    while any(producer.is_alive() for producer in producers) or len(ring):
        popped += iter(ring.pop, None)
    assert sorted(popped + refused) == [(name, count) for name in range(4) for count in range(500)]


def test_users_share_steps():
    backend = FakeBackend()
    prompts = [letters(10, seed) for seed in range(4)]
    outcomes = run_all(plain_engine(backend), *(Request(prompt, 20) for prompt in prompts))
    assert list(map(text, outcomes)) == [plain_run(prompt, 20) for prompt in prompts]
    assert len(backend.batches) <= 22


def test_a_long_prompt_is_read_in_chunks_beside_a_running_stream():
    backend = FakeBackend()
    backend.seconds = lambda rows: 0.01 * rows
    engine = plain_engine(backend)
    run_all(engine, *(Request(letters(40, seed), 5) for seed in range(10, 30)))
    del backend.batches[:]
    engine.submit(Request(letters(5), 200))
    engine.scheduler.step()
    run_all(engine, Request(letters(1000, 1), 1))
    assert max(len(batch.tokens) for batch in backend.batches) < 60
    assert all(batch.wants_logits.sum() >= 1 for batch in backend.batches)
    assert sum(batch.wants_logits.sum() for batch in backend.batches) == 201


def test_a_short_prompt_gets_past_a_long_one():
    engine = plain_engine(FakeBackend())
    long, short = engine.submit(Request(letters(3000), 1)), engine.submit(Request(letters(9, 1), 1))
    for _ in range(2):
        engine.scheduler.step()
    assert short.choices
    assert not long.choices


def test_a_resident_prefix_is_reused_to_the_token():
    backend, shared = FakeBackend(), letters(101)
    engine = plain_engine(backend)
    run_all(engine, Request([*shared, 97], 3))
    before = backend.rows
    [outcome] = run_all(engine, Request([*shared, 98, 98], 1))
    assert (outcome.cached_tokens, backend.rows - before) == (101, 2)
    assert text(outcome) == plain_run([*shared, 98, 98], 1)


def test_single_use_tails_do_not_push_a_document_out_of_memory():
    engine, document = plain_engine(FakeBackend()), letters(500)
    for prompt in (document, *(letters(20, seed) for seed in range(1, 40))):
        run_all(engine, Request(prompt, 1))
    assert run_all(engine, Request([*document, 97], 1))[0].cached_tokens == 500


def test_a_cold_burst_computes_its_shared_prefix_once():
    backend, shared = FakeBackend(), letters(700)
    run_all(plain_engine(backend), *(Request([*shared, 97 + user], 1) for user in range(6)))
    assert backend.rows == 700 + 6


@pytest.mark.parametrize("use_cache", [True, False])
def test_choices_share_one_prefill_even_when_they_outnumber_the_slots(use_cache):
    backend = FakeBackend(slots=6)
    request = Request(letters(300), 5, Sampling(temperature=1.5, seed=1), n=20, use_cache=use_cache)
    [outcome] = run_all(plain_engine(backend), request)
    assert backend.rows == 300 + 20 * 4
    assert len({choice.text for choice in outcome.answer.choices}) > 10


def test_without_the_cache_a_request_reuses_nothing_and_leaves_nothing(tmp_path):
    backend, known, secret = FakeBackend(), letters(200), letters(200, 1)
    with closing(make_engine(backend, make_config(tmp_path))) as engine:
        run_all(engine, Request(known, 5))
        private = run_all(engine, Request(known, 5, use_cache=False), Request(secret, 5, use_cache=False))
        engine.stores.worker.flush()
        assert sum(len(table.keys) for table in engine.stores.archive.tables) == 5
        assert [outcome.cached_tokens for outcome in (*private, *run_all(engine, Request(secret, 5)))] == [0, 0, 0]


def test_a_full_pool_preempts_and_every_request_finishes():
    engine, prompts = make_engine(FakeBackend(cells=200)), [letters(20, seed) for seed in range(5)]
    outcomes = run_all(engine, *(Request(prompt) for prompt in prompts))
    assert list(map(text, outcomes)) == [plain_run(prompt, 180) for prompt in prompts]
    assert engine.scheduler.stats.preempted


@pytest.mark.parametrize("steps", [0, 2, 12], ids=["queued", "in prefill", "in decode"])
def test_a_cancel_stops_work_within_a_step_and_keeps_the_prefill(steps):
    backend, prompt = FakeBackend(), letters(1000)
    engine = plain_engine(backend)
    job = engine.submit(Request(prompt, 500))
    for _ in range(steps):
        engine.scheduler.step()
    done = backend.rows
    job.cancel()
    drain(engine)
    with pytest.raises(Cancelled):
        job.result()
    assert backend.rows == done
    assert run_all(engine, Request(prompt, 1))[0].cached_tokens == min(done, 999)


def test_a_request_that_breaks_steps_fails_alone():
    def refuse_token_one(batch):
        if 1 in batch.tokens:
            raise BackendError("poison")

    backend = FakeBackend()
    backend.before_run = refuse_token_one
    engine = plain_engine(backend)
    good, bad, other = (engine.submit(Request(prompt, 9)) for prompt in (letters(9), [97, 1], letters(9, 1)))
    drain(engine)
    with pytest.raises(BackendError, match="poison"):
        bad.result()
    assert [text(good.result()), text(other.result())] == [plain_run(letters(9, seed), 9) for seed in (0, 1)]


def test_logits_that_are_not_numbers_fail_their_request_alone():
    engine = plain_engine(FakeBackend(lambda tokens, mark: babbling(tokens, mark) * (np.nan if tokens[0] == 1 else 1)))
    bad, good = engine.submit(Request([1], 9)), engine.submit(Request([2], 9))
    drain(engine)
    with pytest.raises(BackendError, match="no usable logits"):
        bad.result()
    assert text(good.result()) == plain_run([2], 9)


def test_when_the_scheduler_dies_requests_fail_at_once():
    backend = FakeBackend()
    backend.before_run = lambda batch: 1 / 0
    engine = plain_engine(backend)
    jobs = [engine.submit(Request([97], 9)) for _ in range(30)]
    engine.start()
    for job in jobs:
        with pytest.raises(Unavailable):
            job.result()
    assert engine.stopped.wait(10)
    assert isinstance(engine.failure, ZeroDivisionError)
    with pytest.raises(Unavailable):
        engine.submit(Request([97], 9))


def test_what_cannot_fit_is_refused_and_max_tokens_is_clamped():
    engine = plain_engine(FakeBackend(cells=100))
    with pytest.raises(ContextOverflow, match=r"is 100 tokens.*has 100 tokens"):
        engine.submit(Request(letters(100)))
    for request in (
        Request([]),
        Request([259]),
        Request([-1]),
        Request([1], sampling=Sampling(logit_bias=((259, 1),))),
    ):
        with pytest.raises(InvalidRequest):
            engine.submit(request)
    [outcome] = run_all(engine, Request(letters(99), 10**9))
    assert (outcome.answer.completion_tokens, outcome.answer.choices[0].finish_reason) == (1, "length")


def test_a_backlog_of_cancelled_requests_is_cleared_in_one_step():
    engine = plain_engine(FakeBackend())
    for _ in range(500):
        engine.submit(Request([97], 1)).cancel()
    live = engine.submit(Request([98], 1))
    engine.scheduler.step()
    assert live.choices
