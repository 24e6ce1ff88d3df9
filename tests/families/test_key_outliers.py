"""Why keys stay in 16 bits: Qwen2.5's first layer adds a huge bias to a few values of every key."""

import logging
from contextlib import closing

import gguf
import numpy as np
import pytest

from reame import host
from reame.engine import runtime, sizing
from reame.errors import ReameError
from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.ffi.model import Model
from tests.harness import make_config
from tests.tiny_models import HEAD_SIZE, write_tiny_model

QWEN25 = sizing.Appetite(1_100_000_000, values_per_token=14336, bytes_per_slot=0, trained_context=32768)


def write_with_outliers(path, norm):
    """The bias goes to the values that turn slowest with position, so it hardly changes the true attention."""
    reader = gguf.GGUFReader(write_tiny_model("qwen2", path), "r+")
    reader.fields["qwen2.rope.freq_base"].parts[-1][:] = 1e6
    [bias] = [tensor.data for tensor in reader.tensors if tensor.name == "blk.0.attn_k.bias"]
    bias.reshape(-1, HEAD_SIZE)[:, [HEAD_SIZE // 2 - 1, -1]] += norm / 2**0.5
    reader.data.flush()
    return path


def likeliest_tokens(path, kv_type, use_kernels):
    steps = np.random.default_rng(0).integers(256, size=(4, 64)).tolist()
    with (
        closing(Model(path, use_kernels=use_kernels)) as model,
        closing(Context(model, cells=256, kv_type=kv_type)) as context,
    ):
        batches = (Batch.of([Run(0, 64 * at, tokens, 64)]) for at, tokens in enumerate(steps))
        return np.concatenate([context.run(batch).argmax(axis=1) for batch in batches])


def test_eight_bits_change_answers_only_where_keys_have_outliers(llama, tmp_path):
    agreement = {}
    for norm in (0, 800):
        path = write_with_outliers(tmp_path / f"{norm}.gguf", norm)
        stock = likeliest_tokens(path, "f16", use_kernels=False)
        for kv_type in ("f16", "q8_0"):
            agreement[norm, kv_type] = np.mean(likeliest_tokens(path, kv_type, use_kernels=True) == stock)
    assert agreement.pop((800, "q8_0")) < 0.85
    assert min(agreement.values()) > 0.9


@pytest.mark.parametrize("memory_mb", [600, 1300, 1450, 1500, 4000])
@pytest.mark.parametrize("cells", [None, 16384])
def test_short_memory_never_costs_the_keys_bits(memory_mb, cells):
    assert sizing.choose(QWEN25, memory_mb << 20, cells, "auto", parallel=8, users=4).kv_type == "f16"


def test_a_context_that_fits_only_in_fewer_bits_is_refused_with_that_choice():
    with pytest.raises(ReameError, match=r"needs 896 MB as f16.* q8_0 .* answer badly"):
        sizing.choose(QWEN25, 800 << 20, 32768, "auto", parallel=8, users=4)


@pytest.mark.parametrize(
    ("memory_mb", "kv_type", "words"),
    [(300, "auto", "holds only 512 tokens"), (4000, "q8_0", "can ruin the answers"), (4000, "auto", None)],
)
def test_a_start_says_what_it_gave_up(tiny_paths, monkeypatch, caplog, memory_mb, kv_type, words):
    monkeypatch.setattr(host, "available_memory", lambda: memory_mb << 20)
    config = make_config(None, f"model.path={tiny_paths['qwen2']}", f"memory.kv_cache_type={kv_type}")
    with caplog.at_level(logging.WARNING), runtime.running(config):
        assert [words in message for message in caplog.messages] == ([True] if words else [])
