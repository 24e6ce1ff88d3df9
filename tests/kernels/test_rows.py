"""Norms, RoPE and cache writes on every variant, against float64."""

import numpy as np
import pytest

NOTHING = np.empty(0)


@pytest.mark.parametrize("centred", [False, True], ids=["rms", "layer"])
def test_norm(run_kernel, centred):
    rng = np.random.default_rng(0)
    inputs = ((rng.standard_normal((5, 96)) + 3) * np.array([0, 1e-3, 1, 1, 1e4])[:, None]).astype(np.float32)
    weight, bias = rng.standard_normal((2, 96), np.float32)
    shifted = inputs - centred * inputs.mean(1, np.float64, keepdims=True)
    expected = shifted / np.sqrt((shifted**2).mean(1, keepdims=True) + 1e-5)
    for threads, vectors, result in ((1, (NOTHING, NOTHING), expected), (3, (weight, bias), expected * weight + bias)):
        outputs = run_kernel("norm", threads, *inputs.shape, centred, inputs, *vectors)
        np.testing.assert_allclose(outputs.reshape(5, 96), result, atol=1e-5)


@pytest.mark.parametrize("neox", [False, True], ids=["neighbours", "halves"])
@pytest.mark.parametrize(("dims", "head_size", "scaled"), [(64, 64, False), (32, 80, True)])
def test_rope(run_kernel, neox, dims, head_size, scaled):
    """The driver rotates twice, with a base of 10,000, frequencies halved and a magnitude of 1.25."""
    rng = np.random.default_rng(1)
    inputs, positions = rng.standard_normal((4, 3, head_size), np.float32), np.array([0, 1, 40, 7], np.int32)
    factors = rng.uniform(1, 8, dims // 2).astype(np.float32) if scaled else NOTHING
    angles = 0.5 * positions[:, None, None] * 1e4 ** (-np.arange(0, dims, 2) / dims) / (factors if scaled else 1)
    real, imaginary = (np.s_[: dims // 2], np.s_[dims // 2 : dims]) if neox else (np.s_[:dims:2], np.s_[1:dims:2])
    expected = inputs.astype(np.float64)
    turned = (expected[..., real] + 1j * expected[..., imaginary]) * (1.25 * np.exp(1j * angles)) ** 2
    expected[..., real], expected[..., imaginary] = turned.real, turned.imag
    outputs = run_kernel("rope", 3, 4, dims, neox, 3, head_size, inputs, positions, factors)
    np.testing.assert_allclose(outputs.reshape(inputs.shape), expected, atol=5e-5)


def test_cache_write(run_kernel):
    inputs, cells = np.random.default_rng(2).standard_normal((3, 96), np.float32), np.array([6, 0, 3], np.int64)
    expected = np.zeros((7, 96), np.float16)
    expected[cells] = inputs
    cache = run_kernel("cache_write", 2, *inputs.shape, 7, inputs, cells)
    np.testing.assert_array_equal(cache.view(np.float16).reshape(7, 96), expected)
