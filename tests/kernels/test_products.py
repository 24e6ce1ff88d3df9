"""Packing and matrix products on every variant, against float64."""

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from tests.generated_models import random_weights

# In the order of the C++ enum.
FORMATS = [Type.Q4_0, Type.Q5_0, Type.Q8_0, Type.Q4_K, Type.Q5_K, Type.Q6_K]
pytestmark = pytest.mark.parametrize("kind", FORMATS, ids=lambda kind: kind.name)


def block_size(kind):
    return gguf.GGML_QUANT_SIZES[kind][0]


def describe(kind, weights):
    experts, rows, size = weights.shape
    return FORMATS.index(kind), size // gguf.GGML_QUANT_SIZES[kind][1] * block_size(kind), rows, experts, weights


def multiply(run_kernel, kind, weights, inputs, threads, experts=None):
    """Inputs are [token, slot or 1, column], and experts [token, slot]."""
    tokens, input_slots, columns = inputs.shape
    slots, chosen = (1, np.empty(0)) if experts is None else (experts.shape[1], experts.astype(np.int32))
    strides = (input_slots * columns, columns if input_slots > 1 else 0)
    items = (threads, *describe(kind, weights), tokens, slots, *strides, inputs.astype(np.float32), chosen)
    return run_kernel("product", *items).reshape(tokens, slots, -1)


def assert_within_rounding(outputs, kind, weights, inputs, experts=None):
    """Six deviations of the error that comes from rounding the inputs to int8."""
    experts = np.zeros((len(inputs), 1), int) if experts is None else experts
    matrices = gguf.dequantize(weights, kind).astype(np.float64)
    blocks = np.abs(inputs).reshape(*inputs.shape[:2], -1, block_size(kind))
    # For Q8_0, AVX2 may have to double the step.
    steps = np.repeat(blocks.max(-1), block_size(kind), -1) / 127 * (2 if kind == Type.Q8_0 else 1)
    for (token, slot), expert in np.ndenumerate(experts):
        at = (token, slot % inputs.shape[1])
        deviation = np.sqrt(matrices[expert] ** 2 @ steps[at] ** 2 / 12)
        assert np.all(np.abs(outputs[token, slot] - matrices[expert] @ inputs[at]) <= 6 * deviation + 1e-20)


def test_packing_loses_nothing(run_kernel, kind):
    weights = random_weights(np.random.default_rng(1), kind, (1, 37, 512))
    unpacked = run_kernel("unpack", 3, *describe(kind, weights)).reshape(1, 37, 512)
    np.testing.assert_allclose(unpacked, gguf.dequantize(weights, kind), rtol=1e-6, atol=1e-6)


def test_random_shapes(run_kernel, kind):
    rng = np.random.default_rng(kind)
    for tokens in (1, 2, 3, 4, 5, 6, 13, 41):
        columns = block_size(kind) * rng.integers(1, 1 + 1280 // block_size(kind))
        weights = random_weights(rng, kind, (1, rng.integers(1, 100), columns))
        inputs = rng.standard_t(4, (tokens, 1, columns)) * 10.0 ** rng.integers(-6, 6, (tokens, 1, 1))
        inputs[-1, :, : block_size(kind)] = 0
        assert_within_rounding(multiply(run_kernel, kind, weights, inputs, rng.integers(1, 6)), kind, weights, inputs)


@pytest.mark.parametrize("byte_values", [[0x00], [0xFF], [0x7F], [0x80], [0x00, 0xFF, 0x7F, 0x80]], ids=str)
def test_extreme_codes_do_not_saturate(run_kernel, kind, byte_values):
    rng = np.random.default_rng(2)
    weights = random_weights(rng, kind, (1, 20, 256), byte_values=byte_values)
    patterns = [[1], [-1], [1, -1], [1, 0], [1, 1, 0, 0], [1, 1, -1, -1], [1, 1, 0, 0, -1, -1, 0, 0], [1, 1, *[0] * 6]]
    inputs = np.array([*(np.resize(pattern, 256) for pattern in patterns), *rng.choice([-1, 1], (8, 256))], float)
    outputs = multiply(run_kernel, kind, weights, inputs[:, None], 2)[:, 0]
    # Equal inputs round alike, so each output is off by one common factor, of 1 part in 127 at most.
    expected = inputs @ gguf.dequantize(weights, kind)[0].astype(np.float64).T
    np.testing.assert_allclose(outputs, expected, rtol=0.009, atol=2e-3)


def test_a_row_does_not_depend_on_its_batch(run_kernel, kind):
    """The long batch also needs more than one panel."""
    rng = np.random.default_rng(3)
    weights, inputs = random_weights(rng, kind, (1, 33, 2048)), rng.standard_normal((150, 1, 2048))
    together = multiply(run_kernel, kind, weights, inputs, 2)
    assert_within_rounding(together, kind, weights, inputs)
    for rows, threads in ((1, 1), (2, 4), (7, 3)):
        np.testing.assert_array_equal(multiply(run_kernel, kind, weights, inputs[-rows:], threads), together[-rows:])


@pytest.mark.parametrize("shared_input", [True, False])
def test_mixture_of_experts(run_kernel, kind, shared_input):
    rng = np.random.default_rng(4)
    for tokens, used in ((1, 2), (2, 3), (19, 3)):
        weights = random_weights(rng, kind, (7, 45, 512))
        experts = np.array([rng.choice([0, 1, 3, 4, 6], used, replace=False) for _ in range(tokens)])
        inputs = rng.standard_normal((tokens, 1 if shared_input else used, 512))
        outputs = multiply(run_kernel, kind, weights, inputs, rng.integers(1, 5), experts)
        assert_within_rounding(outputs, kind, weights, inputs, experts)
