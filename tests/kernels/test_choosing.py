"""Building the kernels, and choosing between them and the stock ones."""

import functools
import platform
import subprocess
from contextlib import closing

import pytest

from reame import host
from reame.ffi import build, kernels, kernels_build
from reame.ffi.model import Model
from tests.kernels.float_copy import write_float_copy
from tests.kernels.variants import VARIANTS, WARNINGS, build_driver
from tests.tiny_models import write_tiny_model


@pytest.fixture
def path(llama, tmp_path):
    return write_tiny_model("qwen2", tmp_path / "tiny.gguf")


def kernels_of(path):
    with closing(Model(path)) as model:
        return model.kernels


def test_a_model_too_large_to_pack_stays_on_stock(path, monkeypatch):
    monkeypatch.setattr(host, "available_memory", lambda: kernels.SPARE_MEMORY + path.stat().st_size - 1)
    assert kernels_of(path) == "stock: model too large to pack"


def test_all_parts_of_a_split_model_count(tmp_path):
    for name in ("m-00001-of-00002.gguf", "m-00002-of-00002.gguf", "other.gguf"):
        (tmp_path / name).write_bytes(b"abc")
    assert kernels._size(tmp_path / "m-00001-of-00002.gguf") == 6


def test_a_model_with_nothing_to_pack_says_so(path, tmp_path, monkeypatch):
    monkeypatch.setattr(kernels.attached(), "speedup", 2.0, raising=False)
    assert kernels_of(write_float_copy(path, tmp_path / "f32.gguf")) == "stock: weight types not covered"


def test_a_failed_build_is_one_warning(path, tmp_path, monkeypatch, caplog):
    (tmp_path / "broken.cpp").write_text("#error no such instructions")
    monkeypatch.setattr(kernels_build, "SOURCES", tmp_path)
    monkeypatch.setattr(kernels, "attached", functools.cache(kernels.attached.__wrapped__))
    assert [kernels_of(path), kernels_of(path)] == ["stock: did not compile"] * 2
    assert ["no such instructions" in record.getMessage() for record in caplog.records] == [True]


def test_an_unmeasured_variant_must_win_a_race_whose_result_is_kept(path, tmp_path, monkeypatch):
    attached, verdict = kernels.attached(), tmp_path / "verdict"
    monkeypatch.setattr(kernels, "MEASURED_VARIANTS", ())
    monkeypatch.setattr(attached, "_verdict", verdict)

    def choose():
        vars(attached).pop("speedup", None)
        choice = kernels_of(path)
        vars(attached).pop("speedup")
        return choice

    choose()
    assert 0 < float(verdict.read_text()) < float("inf")
    for speedup, expected in (("0.9", "stock: faster on this host"), ("1.1", attached.variant)):
        verdict.write_text(speedup)
        assert choose() == expected


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86 compiler")
def test_avx512_compiles_without_warnings_on_any_x86_host():
    assert build_driver("avx512").exists()


def test_the_ggml_side_compiles_without_warnings(llama):
    target = VARIANTS["neon" if platform.machine() == "aarch64" else "avx2"].flags
    flags = [*kernels_build.FLAGS, *WARNINGS, *target, *kernels_build.include_flags(build.ensure_built())]
    sources = [*kernels_build.SOURCES.glob("ggml_*.cpp"), kernels_build.SOURCES / "exports.cpp"]
    assert subprocess.run([build.compiler(), *flags, "-fsyntax-only", *sources]).returncode == 0
