"""When the library is built, and from what. The compiler itself is stood in for."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from reame import host
from reame.errors import ReameError
from reame.ffi import build
from reame.ffi import compile as compiling


@pytest.fixture
def builds(monkeypatch, tmp_path):
    made = []

    def compile_llama(folder, compiler, options):
        made.append(folder)
        (folder / "lib").mkdir(parents=True)
        for name in build.LIBRARIES:
            (folder / "lib" / name).touch()

    monkeypatch.setenv("REAME_HOME", str(tmp_path))
    monkeypatch.setattr(compiling, "compile_llama", compile_llama)
    monkeypatch.setattr(build.os, "sync", lambda: None)
    monkeypatch.setattr(host, "cpu_features", lambda: frozenset({"avx2", "fma"}))
    return made


def test_callers_at_once_build_once(builds):
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: build.ensure_built(), range(4)))
    assert [*folders] == builds


def test_a_home_copied_to_another_cpu_is_rebuilt(builds, monkeypatch):
    first = build.ensure_built()
    monkeypatch.setattr(host, "cpu_features", lambda: frozenset({"avx2", "fma", "ibpb"}))
    assert build.ensure_built() == first
    monkeypatch.setattr(host, "cpu_features", lambda: frozenset({"avx"}))
    assert build.ensure_built() != first
    assert len(builds) == 2


@pytest.mark.parametrize("harm", ["stamp.json", "lib/libggml-cpu.so", "foreign stamp"])
def test_a_stale_or_unfinished_build_is_made_again(builds, harm):
    folder = build.ensure_built()
    if harm == "foreign stamp":
        (folder / "stamp.json").write_text(build.stamp().replace("avx2", "avx512f"))
    else:
        (folder / harm).unlink()
    assert build.ensure_built() == folder
    assert builds == [folder, folder]


def test_a_missing_compiler_says_what_to_install(builds, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(ReameError, match="apt install build-essential"):
        build.ensure_built()
