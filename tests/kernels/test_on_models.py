"""The kernels inside libllama: real and generated models, against the stock kernels and against f32."""

import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from reame import host
from reame.ffi import kernels
from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.ffi.model import Model
from tests.generated_models import Shape, write_model
from tests.kernels.float_copy import write_float_copy
from tests.tiny_models import FAMILIES, write_tiny_model

TEXT = """The lighthouse keeper kept a ledger of every ship that passed. On 3 March he wrote: "Fog until noon; two
trawlers, one ferry." His daughter later turned the ledger into a program.

def busiest(days):
    totals = {day: len(ships) for day, ships in days.items()}
    return max(totals, key=totals.get)

It showed that traffic peaked in August, when the herring came, and fell by about 40% each winter. Nobody in the
village was surprised, but the harbour board printed the table anyway and hung it beside the tide chart. Years later a
historian used it to date a photograph, since only one morning had seen a schooner and a steamer in the bay together.
"""


@pytest.fixture(autouse=True)
def on_our_kernels(llama, monkeypatch):
    """Even on a host where they lose the race."""
    assert kernels.attached()
    monkeypatch.setattr(kernels, "MEASURED_VARIANTS", {kernels.attached().variant})


def log_probabilities(path, steps, *, use_kernels, kv_type="f16"):
    with closing(Model(path, threads=2, use_kernels=use_kernels)) as model:
        assert model.kernels == (kernels.attached().variant if use_kernels else "stock: turned off")
        with closing(Context(model, cells=512, threads=host.thread_count(), kv_type=kv_type)) as context:
            logits = np.concatenate([context.run(Batch.of(runs)).astype(np.float64) for runs in steps])
    logits -= logits.max(1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


def divergences(path, steps, tmp_path, kv_type="f16", average=np.mean):
    """Ours and stock's, from the same weights as f32."""
    float_copy = write_float_copy(path, tmp_path / "f32.gguf")
    exact = log_probabilities(float_copy, steps, use_kernels=False)
    float_copy.unlink()
    results = (log_probabilities(path, steps, use_kernels=use, kv_type=kv_type) for use in (True, False))
    return [average((np.exp(exact) * (exact - result)).sum(1)) for result in results]


def mixed_steps():
    """Prefill, single rows, equal runs (which libllama slices by sequence) and unequal ones (which it does not)."""
    rng, lengths = np.random.default_rng(0), [0, 0, 0]
    for counts in ([50, 0, 0], [0, 40, 9], [1, 0, 0], [1, 1, 1], [4, 4, 4], [7, 2, 1], [0, 0, 33], [2, 0, 5]):
        yield [Run(slot, lengths[slot], rng.integers(256, size=n).tolist(), n) for slot, n in enumerate(counts) if n]
        lengths = [length + n for length, n in zip(lengths, counts, strict=True)]


def test_smollm2_diverges_from_f32_little_more_than_stock(model, model_path, tmp_path):
    tokens = model.vocab.tokenize(TEXT)
    chunks = {start: tokens[start : start + 40] for start in range(0, len(tokens), 40)}
    ours, stock = divergences(model_path, [[Run(0, at, run, len(run))] for at, run in chunks.items()], tmp_path)
    assert 0 < ours <= 1.5 * stock


@pytest.mark.parametrize("family", FAMILIES)
def test_other_architectures(family, tmp_path):
    path = write_tiny_model(family, tmp_path / "tiny.gguf")
    # Random weights give Gaussian inputs, the worst case for Q8_0 on AVX2. The median ignores flipped routings.
    ours, stock = divergences(path, list(mixed_steps()), tmp_path, average=np.median)
    assert 0 < ours <= 2.2 * stock


@pytest.mark.parametrize(
    ("main", "finer", "shape", "kv_type"),
    [
        (Type.Q4_K, Type.Q6_K, Shape(2, 6, 1, 128, 512, 301), "f16"),
        (Type.Q5_K, Type.Q6_K, Shape(2, 2, 2, 256, 256, 301), "q8_0"),
        (Type.Q4_0, Type.Q5_0, Shape(2, 3, 1, 64, 160, 301), "q8_0"),
        (Type.Q4_K, Type.Q6_K, Shape(2, 4, 4, 64, 256, 301, experts=8, experts_used=3), "f16"),
        (Type.Q4_0, Type.Q4_0, Shape(2, 2, 1, 96, 128, 301), "f16"),
        (Type.Q4_0, Type.Q4_0, Shape(2, 2, 1, 80, 128, 301), "f16"),  # Attention is left to stock in these two.
        (Type.Q4_0, Type.Q4_0, Shape(2, 2, 1, 64, 128, 301), "q4_0"),
    ],
)
def test_every_format_with_tied_embeddings(main, finer, shape, kv_type, tmp_path):
    path = write_model(tmp_path / "generated.gguf", shape, main, finer)
    ours, stock = divergences(path, list(mixed_steps()), tmp_path, kv_type, np.median)
    assert 0 < ours <= 1.5 * stock


def run_python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, check=True).stdout.split()


def test_attaching_leaves_stock_models_exactly_as_they_were(tmp_path):
    code = """
import sys, zlib, pathlib
from reame.ffi import kernels
from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.ffi.model import Model
kernels.MEASURED_VARIANTS = {"avx2", "avxvnni", "avx512", "neon"}
for use in (False, True, False, True):
    context = Context(Model(pathlib.Path(sys.argv[1]), use_kernels=use), cells=256)
    print(zlib.crc32(context.run(Batch.of([Run(0, 0, range(20), 20)]))))
"""
    before, ours, after, ours_again = run_python(code, write_tiny_model("qwen2", tmp_path / "tiny.gguf"))
    assert before == after != ours == ours_again


def test_memory_holds_one_copy_of_the_weights(model_path):
    code = """
import sys, pathlib
from reame.ffi import kernels
from reame.ffi.model import Model
kernels.MEASURED_VARIANTS = {"avx2", "avxvnni", "avx512", "neon"}
model = Model(pathlib.Path(sys.argv[1]), threads=2, use_kernels=sys.argv[2] == "ours")
status = open("/proc/self/status").read()
print(*(status.split(field)[1].split()[0] for field in ("VmHWM:", "VmRSS:")))
"""
    ours, stock = (1024 * np.array(run_python(code, model_path, kind), int) for kind in ("ours", "stock"))
    peak, resident = (ours - stock) / model_path.stat().st_size
    # While packing, each thread holds a few huge pages of both copies.
    assert peak < 0.25
    # A second copy of the tied embedding alone would add a fifth.
    assert resident < 0.1
