"""Drafting changes the time and never the text. Time here is the fake backend's own clock."""

import itertools
import secrets
from collections import Counter
from contextlib import closing

import numpy as np
import pytest

from reame.drafting.costs import StepCosts
from reame.drafting.model import DraftModel
from reame.engine.loading import vocabulary_mismatch
from reame.engine.request import Request
from reame.sampling import acceptance
from reame.sampling.sampler import Sampling
from tests.fakes import VOCAB, VOCAB_SIZE, FakeBackend, FakeVocab, babbling
from tests.harness import make_config, make_engine, run_all

OFF = make_config(None, "speculative.enabled=false")


def with_draft_model(mind, draft_mind, draft_seconds=1e-4):
    target, small = FakeBackend(mind), FakeBackend(draft_mind)
    small.seconds = lambda rows: draft_seconds
    return make_engine(target, draft_model=DraftModel(small, VOCAB_SIZE, small.clock)), small


@pytest.mark.parametrize("sampling", [Sampling(), Sampling(0.6, top_p=0.9, presence_penalty=0.5, seed=3)])
@pytest.mark.parametrize("source", ["prompt", "model"])
def test_greedy_and_seeded_text_and_logprobs_are_the_same_with_drafting(sampling, source):
    requests = [Request([97, letter] * 3, 150, sampling, n=2, logprobs=2, stop=("hhhh",)) for letter in b"bcde"]
    engine = make_engine(FakeBackend())
    if source == "model":
        engine, _ = with_draft_model(babbling, lambda tokens, mark: babbling(tokens, mark + (mark % 3 == 0)))
    drafted, plain = run_all(engine, *requests), run_all(make_engine(FakeBackend(), OFF), *requests)
    assert [outcome.answer for outcome in drafted] == [outcome.answer for outcome in plain]
    assert engine.scheduler.stats.drafts_accepted[source] > 20
    assert engine.scheduler.stats.drafts_rejected[source] > 5
    assert sum(outcome.accepted_drafts + outcome.rejected_drafts for outcome in plain) == 0


def fixed(*probabilities):
    logits = np.full(VOCAB_SIZE, -np.inf, np.float32)
    logits[97:100] = np.log(probabilities)
    return lambda tokens, fingerprint: logits


def chi_square_of_pairs(monkeypatch):
    """Unseeded requests take the acceptance rule, so here their hidden seeds are fixed instead."""
    seeds, wanted = itertools.count(), {"a": 0.5, "b": 0.3, "c": 0.2}
    monkeypatch.setattr(secrets, "randbits", lambda bits: next(seeds))
    engine, _ = with_draft_model(fixed(*wanted.values()), fixed(0.25, 0.3, 0.45))
    outcomes = run_all(engine, *(Request([120], 40, Sampling(1.0)) for _ in range(80)))
    assert engine.scheduler.stats.drafts_accepted["model"] > 1000
    pairs = Counter(o.answer.choices[0].text[at : at + 2] for o in outcomes for at in range(0, 40, 2))
    expected = {x + y: 1600 * wanted[x] * wanted[y] for x in wanted for y in wanted}
    return sum((pairs[pair] - count) ** 2 / count for pair, count in expected.items())


CRITICAL_VALUE = 26.1  # Eight degrees of freedom, p = 0.001.


def test_a_draft_model_leaves_the_distribution_as_it_was(monkeypatch):
    assert chi_square_of_pairs(monkeypatch) < CRITICAL_VALUE


def test_that_check_fails_without_the_residual_step(monkeypatch):
    monkeypatch.setattr(acceptance, "residual", lambda target, draft: target)
    assert chi_square_of_pairs(monkeypatch) > CRITICAL_VALUE


def unpredictable(tokens, fingerprint):
    return np.eye(VOCAB_SIZE, dtype=np.float32)[fingerprint % 128]


def test_a_slow_draft_model_is_switched_off_and_comes_back_when_costs_change():
    engine, small = with_draft_model(unpredictable, unpredictable)
    prompts = ([letter] for letter in itertools.count(1))

    def accepted_share(draft_seconds, settling):
        small.seconds = lambda rows: draft_seconds
        for _ in range(settling):
            run_all(engine, Request(next(prompts), 200))
        calls = len(small.batches)
        [outcome] = run_all(engine, Request(next(prompts), 200))
        return outcome.accepted_drafts / 200, len(small.batches) - calls

    assert accepted_share(0.001, settling=1)[0] > 0.7
    assert accepted_share(0.02, settling=2)[1] <= 5
    assert accepted_share(0.001, settling=3)[0] > 0.7


def test_a_draft_model_reads_no_prompts_for_answers_too_short_to_repay_it():
    engine, small = with_draft_model(unpredictable, unpredictable)
    small.seconds = lambda rows: 5e-4 + 4e-4 * rows
    prompts = iter(np.random.default_rng(0).integers(1, 128, (40, 40)).tolist())

    def prompts_read(answer_tokens):
        del small.batches[:]
        for prompt in itertools.islice(prompts, 20):
            run_all(engine, Request(prompt, answer_tokens))
        return sum(len(batch.tokens) > 30 for batch in small.batches)

    assert prompts_read(answer_tokens=2) <= 5
    assert prompts_read(answer_tokens=40) == 20


def test_drafting_stops_when_rows_are_dear_and_resumes_when_they_are_cheap():
    backend = FakeBackend()
    engine, prompts = make_engine(backend), ([letter] for letter in itertools.count(1))

    def drafted_share(seconds):
        backend.seconds = seconds
        outcomes = [run_all(engine, Request(next(prompts), 300))[0] for _ in range(4)]
        return (outcomes[-1].accepted_drafts + outcomes[-1].rejected_drafts) / 300

    assert drafted_share(lambda rows: 0.01 * rows**1.2) < 0.05
    assert drafted_share(lambda rows: 0.01 + 0.0002 * rows) > 0.5


def test_what_was_learnt_survives_a_restart(tmp_path):
    def drafted_at_first(folder):
        backend = FakeBackend()
        backend.seconds = lambda rows: 0.01 * rows**1.5
        with closing(make_engine(backend, make_config(folder, "cache.answers=false", "cache.archive=false"))) as engine:
            first, _ = (run_all(engine, Request([*b"abcabd"] * 3, count))[0] for count in (30, 400))
        return first.accepted_drafts + first.rejected_drafts

    assert drafted_at_first(tmp_path) > 2 >= drafted_at_first(tmp_path)


def test_costs_are_learnt_with_their_stairs_and_shrug_off_a_suspended_process():
    rng, costs = np.random.default_rng(0), StepCosts(0.003)

    def truth(rows, context):
        return 0.012 + 0.008 * ((rows - 1) // 4) + 0.0004 * rows * context / 1000

    for step in range(1500):
        rows, context = int(rng.integers(1, 13)), int(rng.integers(100, 3000))
        seconds = truth(rows, context) * rng.lognormal(0, 0.08) + 30 * (step % 25 == 0)
        costs.observe(rows, rows, context, rows * context, seconds)
    for rows, context in itertools.product((1, 4, 5, 8, 9), (300, 2500)):
        assert costs.seconds(rows, rows, context, rows * context) == pytest.approx(truth(rows, context), rel=0.15)


def test_vocabularies_must_match_token_for_token():
    other = FakeVocab()
    assert not vocabulary_mismatch(VOCAB, other)
    other._pieces[70] = b"changed"
    assert "token 70" in vocabulary_mismatch(VOCAB, other)
