import numpy as np
import pytest

from reame.sampling.sampler import Sampler, Sampling, logprob_of, pick

PROBABILITIES = np.array([0.05, 0.4, 0.3, 0.15, 0.1])
LOGITS = (np.log(PROBABILITIES) + 2).astype(np.float32)


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, PROBABILITIES),
        ({"temperature": 0.5}, PROBABILITIES**2),
        ({"top_k": 2}, [0, 4, 3, 0, 0]),
        ({"top_k": 99}, PROBABILITIES),
        ({"top_p": 0.71}, [0, 4, 3, 1.5, 0]),
        ({"top_p": 0.0}, [0, 1, 0, 0, 0]),
        ({"min_p": 0.3}, [0, 4, 3, 1.5, 0]),
        ({"min_p": 1.0}, [0, 1, 0, 0, 0]),
        ({"top_k": 3, "top_p": 0.8}, [0, 4, 3, 0, 0]),
    ],
)
def test_the_distribution_follows_each_setting(settings, weights):
    found = Sampler(Sampling(**{"temperature": 1.0, **settings})).distribution(LOGITS)
    assert found == pytest.approx(np.array(weights) / np.sum(weights), abs=1e-6)


@pytest.mark.parametrize("top_p", [0.1, 0.9, 0.999])
def test_top_p_equals_a_full_sort_on_a_large_vocabulary(top_p):
    logits = np.random.default_rng(0).normal(0, 3, 50_000).astype(np.float32)
    ranked = np.sort(np.exp(logits.astype(np.float64)))[::-1]
    kept = np.searchsorted(np.cumsum(ranked) / ranked.sum(), top_p) + 1
    assert np.count_nonzero(Sampler(Sampling(1.0, top_p=top_p)).distribution(logits)) == pytest.approx(kept, abs=2)


def test_bias_penalties_and_mask_leave_the_models_logits_alone():
    logits = np.array([2, -2, 1, 1, 1], np.float32)
    settings = Sampling(repeat_penalty=2, presence_penalty=0.5, frequency_penalty=0.25, logit_bias=((3, 4.0),))
    sampler = Sampler(settings)
    for token in (2, 2):
        sampler.note(token)
    assert sampler.scores(logits, [0, 1, 2, 2]).tolist() == [1, -4, -0.5, 5, 1]
    masked = np.where(np.arange(5) != 3, logits, -np.inf)
    assert sampler.scores(masked, [0, 1, 2, 2]).tolist() == [1, -4, -0.5, -np.inf, 1]
    assert logits.tolist() == [2, -2, 1, 1, 1]


def test_draws_follow_the_distribution_and_depend_on_seed_choice_and_position():
    def tokens(seed, choice=0):
        sampler = Sampler(Sampling(1.0, seed=seed), choice)
        return [sampler.choose(LOGITS, position) for position in range(4000)]

    assert np.bincount(tokens(1)) / 4000 == pytest.approx(PROBABILITIES, abs=0.025)
    assert tokens(1) == tokens(1) != tokens(2) != tokens(1, choice=1) != tokens(1)
    assert tokens(None) != tokens(None)


def test_a_token_without_weight_is_never_picked():
    assert [pick(np.array([0, 1, 0, 1, 0], np.float32), draw) for draw in (0, 1 - 2**-48)] == [1, 3]


def test_logprobs_are_normalised_and_ranked():
    found = logprob_of(LOGITS, 0, 2)
    assert found.logprob == pytest.approx(np.log(0.05), abs=1e-5)
    assert found.top == [(1, pytest.approx(np.log(0.4), abs=1e-5)), (2, pytest.approx(np.log(0.3), abs=1e-5))]
