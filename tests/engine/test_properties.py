"""Drive the scheduler with random arrivals, cancels, drafts, full pools and backend errors."""

import random
from contextlib import closing

import pytest

from reame.engine.request import Delta, Request
from reame.errors import BackendError, Cancelled
from reame.sampling.sampler import Sampling
from tests.fakes import END, FakeBackend, plain_run
from tests.harness import drain, make_config, make_engine, run_all

MEMORIES = {"attention": {}, "window": {"window": 24}, "recurrent": {"recurrent": True}}
MEMORIES["rollback"] = {"recurrent": True, "rollback": 3}


def random_request(rng, stems):
    prompt = [*rng.choice(stems), *rng.choices(b"abcdefgh", k=rng.randint(1, 40))]
    if rng.random() < 0.1:
        return Request(prompt, kind="warm")
    return Request(
        prompt,
        max_tokens=rng.randint(1, 60),
        sampling=rng.choice([Sampling(), Sampling(temperature=0.8, seed=rng.randrange(9), frequency_penalty=0.2)]),
        n=rng.choice([1, 1, 1, 2, 5]),
        use_cache=rng.random() < 0.85,
        stream=True,
    )


def assert_accounted(engine, backend):
    pool = engine.scheduler.pool
    assert pool.capacity - pool.free == backend.used
    for slot in pool.slots:
        assert slot.tokens.tolist() == [cell.token for cell in backend.held[slot.number]]


def texts(outcome):
    return [choice.text for choice in outcome.answer.choices]


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("seed", range(6))
def test_every_request_ends_rightly_and_every_cell_is_accounted_for(memory, seed, tmp_path):
    rng = random.Random(seed)
    backend = FakeBackend(cells=rng.choice([230, 400, 2000]), slots=rng.choice([4, 6, 12]), **MEMORIES[memory])
    stems = [[*rng.choices(b"abcdefgh", k=length), END] for length in (0, 30, 70, 120)]
    failed_steps = []

    def fail_at_random(batch):
        if seed % 2 and rng.random() < 0.03:
            failed_steps.append(batch)
            raise BackendError("injected")

    backend.before_run = fail_at_random
    jobs, cancelled = [], set()
    with closing(make_engine(backend, make_config(tmp_path if seed % 3 else None))) as engine:
        while len(jobs) < 24:
            if rng.random() < 0.15:
                jobs += [engine.submit(random_request(rng, stems)) for _ in range(rng.randint(1, 4))]
            if jobs and rng.random() < 0.03:
                cancelled.add(victim := rng.choice(jobs[-6:]))
                victim.cancel()
            engine.scheduler.step()
            assert_accounted(engine, backend)
        drain(engine)
        assert_accounted(engine, backend)
        assert not any(slot.busy or slot.scope not in (None, "") for slot in engine.scheduler.pool.slots)

    failures = 0
    for job in jobs:
        try:
            *deltas, outcome = job.events()
        except Cancelled:
            assert job in cancelled
            continue
        except BackendError as error:
            assert str(error) == "injected"
            failures += 1
            continue
        request = job.request
        if request.sampling.greedy:
            assert texts(outcome) == [plain_run(request.prompt, request.max_tokens)] * request.n
        else:
            [alone] = run_all(make_engine(FakeBackend(), make_config(None, "speculative.enabled=false")), request)
            assert texts(outcome) == texts(alone)
        assert all(isinstance(delta, Delta) for delta in deltas)
        assert ["".join(d.text for d in deltas if d.choice == at) for at in range(request.n)] == texts(outcome)
    assert failures <= len(failed_steps)
