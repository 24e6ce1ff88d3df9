"""Builds driver.cpp for each instruction set, with warnings as errors, and runs kernels through it."""

import hashlib
import os
import platform
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from reame import host
from reame.ffi import build, kernels_build

HERE = Path(__file__).parent
WARNINGS = ("-Wall", "-Wextra", "-Werror")
CORE = [kernels_build.SOURCES / f"{name}.cpp" for name in ("product", "attention", "attention_mask", "rows", "weights")]
AVX2 = ("-mavx2", "-mfma", "-mf16c")
ON_ARM = platform.machine() == "aarch64"
NEON = ("-march=armv8.2-a+dotprod+fp16",)


class Variant(NamedTuple):
    flags: tuple
    cpu_feature: str = ""
    compiler: str = ""
    emulator: tuple = ()


def arm(flags, cpu_feature, emulated_cpu):
    if ON_ARM:
        return Variant(flags, cpu_feature)
    return Variant((*flags, "-static"), "", "aarch64-linux-gnu-g++", ("qemu-aarch64", "-cpu", emulated_cpu))


VARIANTS = {
    "avx2": Variant(AVX2, "avx2"),
    "avxvnni": Variant((*AVX2, "-mavxvnni"), "avx_vnni"),
    "avxvnni-emulated": Variant(
        (*AVX2, "-Og", "-D__AVXVNNI__", "-DREAME_VEX=", f"-Wa,{HERE / 'emulated/avxvnni.s'}"), "avx2"
    ),
    "avx512": Variant(("-march=cascadelake",), "avx512_vnni"),
    "avx512-emulated": Variant(
        (*AVX2, "-Og", "-Wno-psabi", "-D__AVX512VNNI__", "-D__AVX512BW__", f"-I{HERE / 'emulated'}"), "avx2"
    ),
    "neon": arm(NEON, "asimddp", "neoverse-n1"),
    "i8mm": arm((f"{NEON[0]}+i8mm",), "i8mm", "max"),
    "sanitized": Variant((*(NEON if ON_ARM else AVX2), "-Og", "-fsanitize=address"), "asimddp" if ON_ARM else "avx2"),
}


def build_driver(name):
    """Kept between runs, under a hash of all that goes into it."""
    variant = VARIANTS[name]
    if missing := [tool for tool in (variant.compiler, *variant.emulator[:1]) if tool and not shutil.which(tool)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} needs {' and '.join(missing)}")
    own_sources = b"".join(path.read_bytes() for path in (HERE / "driver.cpp", *sorted(HERE.glob("emulated/*"))))
    digest = hashlib.sha256(f"{kernels_build.sources_digest()}{variant}".encode() + own_sources).hexdigest()[:12]
    folder = host.home() / "test-drivers" / f"{name}-{digest}"
    if (folder / "driver").exists():
        return folder / "driver"
    folder.mkdir(parents=True, exist_ok=True)
    command = [variant.compiler or build.compiler(), *kernels_build.FLAGS, *WARNINGS, *variant.flags]

    def compile_one(source):
        target = folder / f"{source.stem}.o"
        subprocess.run([*command, f"-I{kernels_build.SOURCES}", "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(host.thread_count()) as pool:
        subprocess.run(
            [*command, *pool.map(compile_one, [*CORE, HERE / "driver.cpp"]), "-o", folder / "new"], check=True
        )
    return (folder / "new").replace(folder / "driver")


def runner(name):
    """A function from a kernel's name and its numbers and arrays, in the driver's order, to its outputs."""
    variant = VARIANTS[name]
    if variant.cpu_feature and variant.cpu_feature not in host.cpu_features():
        pytest.skip(f"this CPU has no {variant.cpu_feature}")
    command = [*variant.emulator, build_driver(name)]

    def encode(item):
        return encode(item.nbytes) + item.tobytes() if isinstance(item, np.ndarray) else np.int64(item).tobytes()

    def run(kernel, *items):
        done = subprocess.run(
            [*command, kernel],
            input=b"".join(map(encode, items)),
            capture_output=True,
            timeout=120,
            env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"},  # The leak check needs ptrace; containers forbid it.
        )
        assert done.returncode == 0, done.stderr.decode()
        return np.frombuffer(done.stdout, np.float32)

    run.variant = name
    return run
