import numpy as np
import pytest

from reame.sampling.likeliest import likeliest


@pytest.mark.parametrize("size", [5, 600, 49152])
@pytest.mark.parametrize("count", [1, 32, 512, 60000])
@pytest.mark.parametrize("refused", [0, 0.5, 0.999])
def test_the_likeliest_tokens_are_those_of_a_full_sort(size, count, refused):
    random = np.random.default_rng(size + count)
    logits = random.normal(size=size).round(2).astype(np.float32)  # Rounded, so that some tie.
    logits[random.random(size) < refused] = -np.inf
    top = likeliest(logits, count)
    assert len(set(top.tolist())) == len(top)
    assert sorted(logits[top].tolist()) == sorted(logits.tolist())[-count:]


def test_a_damaged_models_logits_still_give_as_many_tokens():
    assert len(likeliest(np.full(4096, np.nan, np.float32), 32)) == 32
