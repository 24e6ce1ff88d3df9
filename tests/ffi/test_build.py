"""When the library is built, and from what. The compiler itself is stood in for."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest

from reame import host
from reame.errors import ReameError
from reame.ffi import build, bundle, kernels_build, recipe
from reame.ffi import compile as compiling


@pytest.fixture
def builds(monkeypatch, tmp_path):
    made = []

    def compile_native(folder, compiler):
        made.append(folder)
        (folder / "lib").mkdir(parents=True)
        for name in recipe.LIBRARIES:
            (folder / "lib" / host.library_name(name)).touch()

    monkeypatch.setenv("REAME_HOME", str(tmp_path))
    monkeypatch.setattr(compiling, "compile_native", compile_native)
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


def test_a_build_in_the_background_is_waited_for_and_its_error_reported_once(builds, monkeypatch):
    def fail(folder, compiler):
        raise ReameError("no disk")

    with monkeypatch.context() as patch:
        patch.setattr(compiling, "compile_native", fail)
        build.start()
        with pytest.raises(ReameError, match="no disk"):
            build.ensure_built()
    build.start()
    assert [build.ensure_built()] == builds


def test_a_home_that_cannot_be_written_is_explained(builds, tmp_path):
    (tmp_path / "lib").write_text("a file, not a folder")
    with pytest.raises(ReameError, match="REAME_HOME chooses another place"):
        build.ensure_built()


AVX2 = "avx avx2 fma f16c bmi2"
AVX512 = f"{AVX2} avx512f avx512cd avx512vl avx512dq avx512bw"


def pretend_cpu(monkeypatch, machine, features):
    monkeypatch.setattr(host, "machine", lambda: machine)
    monkeypatch.setattr(host, "cpu_features", lambda: frozenset(features.split()))


@pytest.mark.parametrize(
    ("machine", "features", "folder"),
    [
        ("x86_64", f"{AVX512} avx512_vnni avx_vnni", "avx512"),
        ("x86_64", AVX512, "avx2"),
        ("x86_64", f"{AVX2} avx_vnni", "avxvnni"),
        ("x86_64", "sse4_2 avx f16c", ""),
        ("aarch64", "asimdhp asimddp i8mm sve", "i8mm"),
        ("aarch64", "asimdhp asimddp", "neon"),
        ("aarch64", "asimd crc32", ""),
    ],
)
def test_a_wheel_takes_the_best_libraries_that_the_cpu_runs(builds, monkeypatch, tmp_path, machine, features, folder):
    monkeypatch.setattr(build, "BUNDLED", tmp_path)
    pretend_cpu(monkeypatch, machine, features)
    build.start()
    assert build.library_path("llama") == tmp_path / "lib/libllama.so"
    assert build.library_path("ggml-cpu") == tmp_path / "lib" / folder / "libggml-cpu.so"
    if folder:
        assert kernels_build.ensure_built().parent == tmp_path / "lib" / folder
    else:
        with pytest.raises(ReameError, match="neither AVX2 nor NEON"):
            kernels_build.ensure_built()
    assert builds == []


@pytest.mark.parametrize(
    ("knows_the_cpu", "errors", "tried"),
    [
        (True, [], ["native"]),
        (False, [], ["+i8mm"]),
        (True, [recipe.CompileError] * 2, ["native", "+i8mm", "+fp16"]),
    ],
)
def test_flags_come_from_the_cpus_features_if_the_compiler_cannot_choose(monkeypatch, knows_the_cpu, errors, tried):
    project = Mock(**{"make.side_effect": [*errors, None]})
    pretend_cpu(monkeypatch, "aarch64", "asimdhp asimddp i8mm")
    monkeypatch.setattr(compiling, "Project", lambda *arguments: project)
    monkeypatch.setattr(compiling, "knows_this_cpu", lambda compiler: knows_the_cpu)
    compiling.compile_native(Path("folder"), "c++")
    assert [call.args[1][0][-5:] if call.args[1] else "native" for call in project.make.call_args_list] == tried
    project.finish.assert_called_once()


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (["FAILED: ggml-cpu.dir/ops.cpp.o", "Error: no such instruction: `vpdpbusd'"], True),
        (["CMake Error at llama.cpp/ggml/src/ggml-cpu/CMakeLists.txt:281 (message):"], True),
        (["FAILED: ggml-cpu.dir/ops.cpp.o", "c++: fatal error: Killed signal terminated program cc1plus"], False),
        (["FAILED: ggml-cpu.dir/ops.cpp.o", "fatal error: error writing to a.s: No space left on device"], False),
        (["[3/41] Building ggml-cpu.dir/ops.cpp.o", "FAILED: llama.dir/step.cxx.o", "error: expected ';'"], False),
    ],
)
def test_only_an_error_in_the_cpus_own_code_leads_to_other_flags(log, expected):
    assert compiling.other_flags_may_help(log) is expected


@pytest.mark.parametrize(("says", "is_remembered"), [("error: no such instruction", True), ("error: Killed", False)])
def test_a_failed_kernel_build_is_remembered_until_the_compiler_changes(
    builds, monkeypatch, tmp_path, says, is_remembered
):
    compiler, calls = tmp_path / "c++", tmp_path / "calls"
    compiler.write_text(f"#!/bin/sh\necho >>{calls}; echo '{says}' >&2; exit 1")
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))

    def compiles():
        calls.unlink(missing_ok=True)
        with pytest.raises(ReameError, match=says):
            kernels_build.ensure_built()
        return calls.exists()

    assert [compiles(), compiles()] == [True, not is_remembered]
    os.utime(compiler, (0, 0))
    assert compiles()


@pytest.mark.parametrize("name", ["arm64", "aarch64"])
def test_a_wheel_for_a_mac_is_built_natively_under_either_name_of_its_cpu(builds, monkeypatch, tmp_path, name):
    def compile_llama(folder, compiler, machine):
        assert (compiler, machine) == (build.compiler(), "aarch64")
        compiling.compile_native(folder, compiler)
        (folder / "LICENSE.llama.cpp").touch()

    pretend_cpu(monkeypatch, "aarch64", "asimdhp asimddp")
    monkeypatch.setattr(host, "MACOS", True)
    monkeypatch.setattr(bundle, "_compile_llama", compile_llama)
    monkeypatch.setattr(kernels_build, "compile_kernels", lambda llama, library, *_: library.touch())
    bundle.bundle(tmp_path / "wheel", name)
    assert len([*tmp_path.glob("wheel/lib/libreame-*-neon.dylib")]) == 1
