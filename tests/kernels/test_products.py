"""Packing and matrix products on every variant, against float64."""

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from tests.generated_models import random_weights
from tests.kernels.variants import VARIANTS, runner

NOTHING = np.empty(0)
# In the order of the C++ enums.
ACTIVATIONS = ["none", "gelu", "swiglu"]
FORMATS = [Type.Q4_0, Type.Q5_0, Type.Q8_0, Type.Q4_K, Type.Q5_K, Type.Q6_K]
pytestmark = pytest.mark.parametrize("kind", FORMATS, ids=lambda kind: kind.name)


@pytest.fixture(scope="session", params=VARIANTS)
def run_kernel(request):
    return runner(request.param)


def block_size(kind):
    return gguf.GGML_QUANT_SIZES[kind][0]


def describe(kind, weights):
    experts, rows, size = weights.shape
    return FORMATS.index(kind), size // gguf.GGML_QUANT_SIZES[kind][1] * block_size(kind), rows, experts, weights


def project(run_kernel, kind, projections, inputs, threads, experts=None, activation="none"):
    """Inputs are [token, slot or 1, column], and experts [token, slot]. A projection is (weights, bias, residual)."""
    tokens, input_slots, columns = inputs.shape
    slots, chosen = (1, NOTHING) if experts is None else (experts.shape[1], experts.astype(np.int32))
    strides = (input_slots * columns, columns if input_slots > 1 else 0)
    items = [
        len(projections),
        ACTIVATIONS.index(activation),
        tokens,
        slots,
        *strides,
        inputs.astype(np.float32),
        chosen,
    ]
    for weights, bias, residual in projections:
        items += [*describe(kind, weights), bias, residual]
    ends = np.cumsum([tokens * slots * weights.shape[1] for weights, _, _ in projections])
    return [each.reshape(tokens, slots, -1) for each in np.split(run_kernel("product", threads, *items), ends[:-1])]


def multiply(run_kernel, kind, weights, inputs, threads, experts=None):
    return project(run_kernel, kind, [(weights, NOTHING, NOTHING)], inputs, threads, experts)[0]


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


@pytest.mark.parametrize("byte", [0x7F, 0x80])
def test_inputs_that_round_up_do_not_overflow(run_kernel, kind, byte):
    rng = np.random.default_rng(7)
    weights = random_weights(rng, kind, (1, 20, 256), byte_values=[byte])
    inputs = rng.uniform(0.5, 1, (40, 256)) * rng.choice([-1, 1], (40, 1))
    inputs[20:] *= np.repeat(rng.choice([1, 0.1, 1e-7], (20, 128)), 2, axis=1)
    matrix = gguf.dequantize(weights, kind)[0].astype(np.float64)
    error = multiply(run_kernel, kind, weights, inputs[:, None], 2)[:, 0] - inputs @ matrix.T
    assert np.all(np.abs(error) <= 0.005 * np.abs(inputs) @ np.abs(matrix).T)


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


def test_projections_of_one_input_with_biases_and_a_residual(run_kernel, kind):
    rng = np.random.default_rng(5)
    inputs, matrices = rng.standard_normal((7, 1, 256)), [random_weights(rng, kind, (1, n, 256)) for n in (300, 7, 64)]
    biases = [rng.standard_normal(weights.shape[1], np.float32) for weights in matrices]
    residuals = [rng.standard_normal((7, 1, weights.shape[1]), np.float32) for weights in matrices]
    fused = project(run_kernel, kind, list(zip(matrices, biases, residuals, strict=True)), inputs, 3)
    for outputs, weights, bias, residual in zip(fused, matrices, biases, residuals, strict=True):
        assert_within_rounding(outputs - bias - residual, kind, weights, inputs)


@pytest.mark.parametrize("experts", [None, np.array([[0, 2], [2, 1], [2, 0]])], ids=["dense", "experts"])
def test_activations(run_kernel, kind, experts):
    rng = np.random.default_rng(6)
    inputs = rng.standard_normal((3, 1, 256)) * np.array([0.01, 0.2, 50])[:, None, None]
    pair = [(random_weights(rng, kind, (1 if experts is None else 3, 77, 256)), NOTHING, NOTHING) for _ in range(2)]
    gate, up = np.array(project(run_kernel, kind, pair, inputs, 2, experts), np.float64)
    swiglu = project(run_kernel, kind, pair, inputs, 2, experts, "swiglu")[1]
    np.testing.assert_allclose(swiglu, gate * (1 + np.tanh(gate / 2)) / 2 * up, rtol=2e-5, atol=1e-7)
    (gelu,) = project(run_kernel, kind, pair[:1], inputs, 2, experts, "gelu")
    expected = gate * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))) / 2
    np.testing.assert_allclose(gelu, expected, rtol=2e-5, atol=1e-7)
