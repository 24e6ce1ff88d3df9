"""Building the kernels, and choosing between them and the stock ones."""

import functools
import json
import platform
import subprocess
from contextlib import closing

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from reame import host
from reame.errors import ReameError
from reame.ffi import build, kernels, kernels_build
from reame.ffi.batch import Batch, Run
from reame.ffi.context import Context
from reame.ffi.model import Model
from tests.generated_models import Shape, write_model
from tests.kernels.float_copy import write_float_copy
from tests.kernels.variants import VARIANTS, WARNINGS, build_driver
from tests.tiny_models import write_tiny_model

SMALL = Shape(2, 4, 4, 64, 256, 301)


@pytest.fixture
def path(llama, tmp_path):
    return write_tiny_model("qwen2", tmp_path / "tiny.gguf")


def kernels_of(path):
    with closing(Model(path)) as model:
        return model.kernels


@pytest.fixture
def variant(llama, monkeypatch):
    """Ours count as faster, even on a host where they would lose the race."""
    name = kernels.attached().variant
    monkeypatch.setattr(kernels, "MEASURED_VARIANTS", {name})
    return name


def test_a_model_too_large_to_pack_keeps_only_our_attention(path, variant, monkeypatch):
    monkeypatch.setattr(host, "available_memory", lambda: kernels.SPARE_MEMORY + path.stat().st_size - 1)
    assert kernels_of(path) == f"stock: model too large to pack, with {variant} attention"


def test_a_model_with_nothing_to_pack_says_so(path, variant, tmp_path):
    float_copy = write_float_copy(path, tmp_path / "f32.gguf")
    assert kernels_of(float_copy) == f"stock: weight types not covered, with {variant} attention"


def test_a_model_with_few_covered_weights_gives_their_share(variant, tmp_path):
    path = write_model(tmp_path / "mixed.gguf", SMALL, Type.IQ4_XS, Type.Q6_K)
    tensors = gguf.GGUFReader(path).tensors
    share = sum(each.n_bytes for each in tensors if each.tensor_type == Type.Q6_K) / sum(t.n_bytes for t in tensors)
    assert 0.1 < share < 0.5
    assert kernels_of(path) == f"{variant} for {share:.0%} of the weights"


def test_a_failed_build_is_one_warning(path, tmp_path, monkeypatch, caplog):
    (tmp_path / "broken.cpp").write_text("#error no such instructions")
    monkeypatch.setattr(kernels_build, "SOURCES", tmp_path)
    monkeypatch.setattr(kernels, "attached", functools.cache(kernels.attached.__wrapped__))
    assert [kernels_of(path), kernels_of(path)] == ["stock: did not compile"] * 2
    assert ["no such instructions" in record.getMessage() for record in caplog.records] == [True]


@pytest.fixture
def race_file(llama, tmp_path, monkeypatch):
    attached = kernels.attached()
    monkeypatch.setattr(kernels, "MEASURED_VARIANTS", ())
    monkeypatch.setattr(attached, "race_file", tmp_path / "race.json")
    return attached.race_file


def products(kind):
    return f"products of type {kind.value}"


def store(race_file, speedups):
    race_file.write_text(json.dumps({name: kernels.Speedup(*pair)._asdict() for name, pair in speedups.items()}))


def test_each_models_own_weight_types_are_raced_once(race_file, tmp_path):
    race_file.write_text('{"attention": 2}')  # A damaged file counts as none.
    kernels_of(write_model(tmp_path / "first.gguf", SMALL, Type.IQ4_XS, Type.Q4_0))
    first = json.loads(race_file.read_text())
    assert set(first) == {"attention", products(Type.Q4_0)}
    kernels_of(write_model(tmp_path / "second.gguf", SMALL, Type.Q8_0, Type.Q4_0))
    both = json.loads(race_file.read_text())
    assert both == {**first, products(Type.Q8_0): both[products(Type.Q8_0)]}
    assert all(0 < speedup < float("inf") for steps in both.values() for speedup in steps.values())


@pytest.mark.parametrize(("main", "finer", "wins"), [(Type.Q4_K, Type.Q6_K, True), (Type.Q6_K, Type.Q4_K, False)])
def test_weight_types_count_by_their_share(race_file, tmp_path, main, finer, wins):
    store(race_file, {"attention": (2, 2), products(Type.Q4_K): (1.5, 1.5), products(Type.Q6_K): (0.7, 0.7)})
    path = write_model(tmp_path / "mixed.gguf", SMALL, main, finer)
    assert kernels_of(path).startswith("stock: faster") != wins


def test_a_file_that_is_no_model_gets_the_usual_error_where_there_is_a_race(race_file, tmp_path):
    store(race_file, {"attention": (2, 2)})
    (tmp_path / "text.gguf").write_text("not a model")
    with pytest.raises(ReameError, match=r"Could not load .* magic"):
        Model(tmp_path / "text.gguf")


@pytest.mark.parametrize(
    ("product", "attention", "expected"),
    [
        ((2, 0.95), (3, 2), "{}"),
        ((2, 0.7), (3, 2), "stock: faster on this host, with {} attention"),
        ((2, 2), (0.8, 1.1), "{}, with stock attention"),
        ((0.9, 1), (3, 0.5), "stock: faster on this host"),
    ],
)
def test_products_and_attention_are_chosen_separately(path, race_file, product, attention, expected):
    store(race_file, {"attention": attention, **{products(kind): product for kind in Type}})

    def logits(model):
        with closing(model), closing(Context(model, cells=256)) as context:
            return context.run(Batch.of([Run(0, 0, range(20), 20)])).copy()

    model = Model(path)
    assert model.kernels == expected.format(kernels.attached().variant)
    ours, stock = logits(model), logits(Model(path, use_kernels=False))
    assert np.array_equal(ours, stock) == ("{}" not in expected)
    assert np.corrcoef(ours.ravel(), stock.ravel())[0, 1] > 0.99


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 compiler")
def test_avx512_compiles_without_warnings_on_any_x86_host():
    assert build_driver("avx512").exists()


def test_the_ggml_side_compiles_without_warnings(llama):
    target = VARIANTS["neon" if platform.machine() == "aarch64" else "avx2"].flags
    flags = [*kernels_build.FLAGS, *WARNINGS, *target, *kernels_build.include_flags(build.ensure_built())]
    sources = [*kernels_build.SOURCES.glob("ggml_*.cpp"), kernels_build.SOURCES / "exports.cpp"]
    assert subprocess.run([build.compiler(), *flags, "-fsyntax-only", *sources]).returncode == 0
