"""Attention on every variant, against float64."""

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

# In the order of the C++ enum.
CACHE_TYPES = [Type.F16, Type.Q8_0, Type.F32]
pytestmark = pytest.mark.parametrize("cache_type", CACHE_TYPES, ids=lambda kind: kind.name)


def attend(run_kernel, threads, cache_type, queries, stored, mask, cells=None, positions=None):
    """The queries are [slice, token, head, dimension], and `stored` is [keys or values, cell, head, bytes]."""
    sizes = (queries.shape[3], queries.shape[2], stored.shape[2], *mask.shape)
    queries, stored = np.ascontiguousarray(queries), np.ascontiguousarray(stored)
    arrays = [queries, 4 * sizes[0] * sizes[1], 4 * sizes[0]]
    for half in stored:
        arrays += [half, half[0].nbytes, half[0, 0].nbytes]
    arrays += [
        mask.astype(np.float16),
        *(np.array([] if each is None else each, np.int32) for each in (cells, positions)),
    ]
    return run_kernel("attention", threads, CACHE_TYPES.index(cache_type), *sizes, *arrays).reshape(queries.shape)


def check(
    run_kernel,
    rng,
    cache_type,
    mask,
    *,
    size=64,
    kv_heads=2,
    group=3,
    threads=2,
    sharpness=2,
    scatter=True,
    draw=None,
    rtol=1e-7,
):
    """The mask is [slice, token, column]. Cells that nobody sees hold NaN, and their columns may be padding."""
    slices, tokens, columns = mask.shape
    pool = columns + 9 * scatter
    cells = np.array([rng.permutation(pool)[:columns] if scatter else np.arange(pool) for _ in mask], np.int32)
    seen = np.isfinite(mask).any(1)
    draw = draw or rng.standard_normal
    queries = (sharpness * draw((slices, tokens, kv_heads * group, size))).astype(np.float32)
    stored = gguf.quantize(draw((2, pool, kv_heads, size)).astype(np.float32), cache_type)
    keys, values = np.repeat(gguf.dequantize(stored, cache_type).astype(np.float64), group, axis=2)[:, cells]
    stored.view(np.uint8)[:, np.setdiff1d(np.arange(pool), cells[seen])] = 0xFF
    mask = mask.astype(np.float16)

    scores = np.einsum("sthd,schd->sthc", queries, keys, optimize=True) / np.sqrt(size) + mask[:, :, None]
    weights = np.exp(scores - scores.max(-1, keepdims=True).clip(-1e9))
    expected = np.einsum("sthc,schd->sthd", weights / weights.sum(-1, keepdims=True).clip(1e-9), values, optimize=True)

    if run_kernel.variant == "neon":
        # Scores are f32, and f16 values are summed in f16 within a tile, with roundings of 5e-4 each.
        tolerance = 2e-5 * sharpness + (2e-3 * np.abs(values).max() if cache_type == Type.F16 else 0)
    else:
        # On x86 all four operands are rounded to int16, and a query's dimensions share their range.
        tolerance = 1e-3 + 1e-5 * sharpness * size
    listed = np.where(seen, cells, -1) if scatter else None
    # Positions that are far apart reach every part.
    for positions in (None, 7 * rng.permutation(pool)):
        outputs = attend(run_kernel, threads, cache_type, queries, stored, mask, listed, positions)
        np.testing.assert_allclose(outputs, expected, rtol, tolerance)


def hide(visible):
    return np.where(visible, 0.0, -np.inf)


@pytest.mark.parametrize("size", [32, 64, 96, 256])
def test_random_shapes_and_masks(run_kernel, cache_type, size):
    rng = np.random.default_rng(size)
    for group in (1, 1, 2, 3, 6, 7):
        shape = (rng.integers(1, 4), rng.integers(1, 9), rng.integers(1, 200))
        mask = hide(rng.random(shape) < rng.choice([0.02, 0.5, 1]))
        layout = {"kv_heads": rng.integers(1, 5), "threads": rng.integers(1, 6), "scatter": rng.random() < 0.7}
        check(run_kernel, rng, cache_type, mask, size=size, group=group, **layout)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_causal_prefill_chunk(run_kernel, cache_type, threads):
    mask = hide(np.tri(140, 170, 21, bool))[None]
    check(run_kernel, np.random.default_rng(1), cache_type, mask, kv_heads=3, threads=threads)


def test_sequences_with_a_shared_prefix_and_idle_tiles_between_them(run_kernel, cache_type):
    visible = np.zeros((1, 6, 600), bool)
    visible[0, :5, :70] = visible[0, :2, 260:300] = visible[0, 2:5, 530:597] = True  # The last token sees nothing.
    check(run_kernel, np.random.default_rng(2), cache_type, hide(visible), threads=4)


def test_nothing_visible_gives_zeros(run_kernel, cache_type):
    check(run_kernel, np.random.default_rng(3), cache_type, hide(np.zeros((2, 3, 100), bool)))


def test_scores_far_apart_and_finite_biases(run_kernel, cache_type):
    rng = np.random.default_rng(4)
    check(run_kernel, rng, cache_type, np.zeros((1, 2, 300)), sharpness=100)
    check(run_kernel, rng, cache_type, np.linspace(-300, 20, 600).reshape(1, 2, 300), sharpness=8)


@pytest.mark.parametrize("size", [32, 256])
def test_the_largest_sums_do_not_overflow(run_kernel, cache_type, size):
    """Equal numbers are all rounded to the limit of their int16 range, and their products have one sign."""
    rng = np.random.default_rng(5)
    for sign in (1, -1):

        def draw(shape, sign=sign):
            numbers = np.full(shape, sign, float)
            numbers[:, 1::2] *= 0.25  # So that a wrapped score would change the answer.
            return numbers

        check(run_kernel, rng, cache_type, np.zeros((1, 2, 128)), size=size, draw=draw)
    check(run_kernel, rng, cache_type, np.zeros((1, 2, 128)), size=size, draw=np.ones)
    check(run_kernel, rng, cache_type, np.zeros((1, 2, 128)), size=size, draw=np.zeros)


def test_keys_with_outliers(run_kernel, cache_type):
    """Qwen2.5's keys have a few dimensions that are far larger than the others."""
    rng = np.random.default_rng(6)

    def draw(shape):
        numbers = rng.standard_normal(shape)
        if shape[0] == 2:
            numbers[0, ..., 5] += 30
        return numbers

    check(run_kernel, rng, cache_type, np.zeros((1, 4, 300)), size=128, draw=draw)


def test_the_largest_f16_values_do_not_overflow(run_kernel, cache_type):
    def draw(shape):
        return np.ones(shape) * (np.array([1, 65504])[:, None, None, None] if shape[0] == 2 else 1)

    check(run_kernel, np.random.default_rng(7), cache_type, np.zeros((1, 1, 43)), draw=draw, rtol=3e-3)


def test_a_token_depends_on_nothing_but_what_it_sees(run_kernel, cache_type):
    """Two sequences share 1,100 positions and have 40 of their own, and every cell has a size of its own."""
    rng = np.random.default_rng(8)
    positions = np.r_[:1140, 1100:1140]
    owners = np.repeat([0, 1, 2], [1100, 40, 40])
    sizes = rng.uniform(0.2, 3, (2, len(positions), 1, 1))
    stored = gguf.quantize((sizes * rng.standard_normal((2, len(positions), 2, 32))).astype(np.float32), cache_type)
    queries = rng.standard_normal((len(positions), 4, 32)).astype(np.float32)

    def outputs_of(tokens, threads, order):
        """Each token is named by its own cell, and the pool holds the cells in `order`."""
        tokens = np.array(tokens)
        visible = (positions <= positions[tokens, None]) & ((owners == 0) | (owners == owners[tokens, None]))
        arrays = queries[None, tokens], stored[:, order], hide(visible[None, :, order])
        outputs = attend(run_kernel, threads, cache_type, *arrays, positions=positions[order])
        return dict(zip(tokens, (row.tobytes() for row in outputs[0]), strict=True))

    in_order, shuffled = np.arange(len(positions)), rng.permutation(len(positions))
    together = outputs_of([*range(1095, 1105), *range(1140, 1145)], 1, in_order)
    for tokens, threads in (([1097], 3), ([1141, 1103, 1104], 2), ([1099, 1100, 1144], 9)):
        assert outputs_of(tokens, threads, shuffled).items() <= together.items()


def test_a_text_of_an_encoder_does_not_depend_on_the_texts_before_it(run_kernel, cache_type):
    rng = np.random.default_rng(9)
    texts = np.repeat([0, 1], [13, 70])
    stored = gguf.quantize(rng.standard_normal((2, len(texts), 1, 32)).astype(np.float32), cache_type)
    queries, mask = rng.standard_normal((1, len(texts), 1, 32)).astype(np.float32), hide(texts == texts[:, None])[None]
    together = attend(run_kernel, 2, cache_type, queries, stored, mask)
    alone = attend(run_kernel, 1, cache_type, queries[:, 13:], stored[:, 13:], mask[:, 13:, 13:])
    assert together[:, 13:].tobytes() == alone.tobytes()
