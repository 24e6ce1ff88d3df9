"""A token's logits are the same, bit for bit, however it came to be computed."""

from contextlib import closing

import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from reame.ffi import kernels
from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.ffi.model import Model
from tests.generated_models import Shape, write_model
from tests.tiny_models import write_tiny_model


@pytest.fixture(autouse=True)
def on_our_kernels(llama, monkeypatch):
    """Even on a host where they lose the race."""
    monkeypatch.setattr(kernels, "MEASURED_VARIANTS", {kernels.attached().variant})


def logits_alone(context, tokens, checked):
    """Of the last `checked` tokens, each in a step of its own."""
    first = len(tokens) - checked
    for start in range(0, first, context.max_rows):
        context.run(Batch.of([Run(0, start, tokens[start : min(first, start + context.max_rows)])]))
    return [context.run(Batch.of([Run(0, at, [tokens[at]], 1)]))[0].tobytes() for at in range(first, len(tokens))]


def logits_in_a_crowd(context, tokens, checked, rng):
    """In chunks of any size, with rejected drafts, on any threads, and beside sequences that come and go."""
    logits, done, neighbours = [], 0, {1: 0, 2: 0}
    while done < len(tokens):
        before_checked = len(tokens) - checked - done
        count = min(before_checked, rng.integers(1, 200)) if before_checked > 0 else rng.integers(1, 6)
        own, draft = tokens[done : done + count], rng.integers(256, size=rng.integers(4)).tolist()
        runs = [Run(0, done, own + draft, 0 if before_checked > 0 else len(own + draft))]
        for slot, length in neighbours.items():
            if rng.random() < 0.3:
                length = rng.integers(done + 1) if not context.window else done
                context.truncate(slot, 0)
                context.copy(0, slot, 0, length)
            # libllama treats runs of equal lengths differently.
            rows = min(20, len(own + draft)) if rng.random() < 0.7 else rng.integers(1, 20)
            runs.insert(rng.integers(len(runs) + 1), Run(slot, length, rng.integers(256, size=rows).tolist()))
            neighbours[slot] = length + rows
        context.set_threads(int(rng.integers(1, 4)))
        logits += [row.tobytes() for row in context.run(Batch.of(runs))[: len(own)]]
        done += len(own)
        context.truncate(0, done)
    return logits


def check(path, length, checked=12, kv_type="f16"):
    rng = np.random.default_rng(length)
    tokens = rng.integers(256, size=length).tolist()
    with closing(Model(path)) as model:
        with closing(Context(model, cells=length + 512, kv_type=kv_type)) as context:
            expected = logits_alone(context, tokens, checked)
            assert len(set(expected)) == checked
        with closing(Context(model, cells=length + 1024, kv_type=kv_type)) as context:
            assert logits_in_a_crowd(context, tokens, checked, rng) == expected
            if model.window:
                return
            # A saved state lists its cells in the pool's order, and they are restored into whatever cells are free.
            cut, last = length // 3, length - 1
            saved = [(context.save(0, start, stop), start, stop) for start, stop in ((0, cut), (cut, last))]
            for slot in range(3):
                context.truncate(slot, 0)
            context.run(Batch.of([Run(1, 0, tokens[:7])]))
            assert all(context.restore(0, *block) for block in saved)
            assert context.run(Batch.of([Run(0, last, tokens[last:], 1)]))[0].tobytes() == expected[-1]


def test_smollm2(model_path):
    check(model_path, 150, checked=6)


@pytest.mark.parametrize(
    ("main", "finer", "shape", "kv_type", "length"),
    [
        (Type.Q8_0, Type.Q8_0, Shape(2, 3, 1, 64, 192, 301), "f16", 4100),
        (Type.Q4_K, Type.Q6_K, Shape(2, 4, 2, 64, 256, 301), "q8_0", 600),
    ],
)
def test_generated_models(main, finer, shape, kv_type, length, tmp_path):
    check(write_model(tmp_path / "generated.gguf", shape, main, finer), length, kv_type=kv_type)


@pytest.mark.parametrize("family", ["qwen2", "olmoe", "gemma3"])
def test_other_architectures(family, tmp_path):
    check(write_tiny_model(family, tmp_path / "tiny.gguf"), 300)
