"""Compile the pinned llama.cpp with CMake and Ninja, and keep its libraries and headers."""

import atexit
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import cmake
import ninja
from tqdm import tqdm

from reame import host
from reame.errors import ReameError
from reame.ffi import instruction_sets, recipe, source

MEMORY_PER_JOB = 900 << 20
NINJA = str(Path(ninja.BIN_DIR, "ninja"))
DOT_PRODUCT = "#include <arm_neon.h>\nint32x4_t f(int32x4_t s, int8x16_t a) { return vdotq_s32(s, a, a); }"


def compile_native(folder: Path, compiler: str) -> None:
    """Fill `folder` with lib/ and include/ for this CPU."""
    print("reame: building libllama for this CPU. This happens once and takes a few minutes.", file=sys.stderr)
    project = Project(folder, compiler)
    fallbacks = instruction_sets.supported()
    flags = None if knows_this_cpu(compiler) else fallbacks.pop(0).flags
    while True:
        try:
            project.make("llama", flags)
            break
        except recipe.CompileError:
            if not fallbacks:
                raise
            print(f"reame: the build failed; trying the flags for {fallbacks[0].name}", file=sys.stderr)
            flags = fallbacks.pop(0).flags
    project.keep(recipe.LIBRARIES, folder / "lib")
    project.finish()


def knows_this_cpu(compiler: str) -> bool:
    """Asked first, because ggml does not fail on an ARM CPU that is newer than GCC: it drops the dot product."""
    probe = DOT_PRODUCT if "asimddp" in host.cpu_features() else ""
    command = [compiler, instruction_sets.native_flag(), "-O1", "-x", "c++", "-c", "-", "-o", os.devnull]
    return subprocess.run(command, input=probe, text=True, capture_output=True).returncode == 0


def c_compiler(compiler: str) -> str:
    """The C++ compiler's sibling, since the two must share one OpenMP runtime."""
    path = Path(compiler)
    sibling = path.with_name(path.name.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc"))
    return os.environ.get("CC") or (str(sibling) if sibling != path and sibling.exists() else "cc")


class Project:
    """The source and a build tree, in a work folder that stays for its log after a failure."""

    def __init__(self, folder: Path, compiler: str, options: Sequence[str] = ()) -> None:
        self._folder, self._work = folder, folder / "work"
        self._source = source.unpack(self._work / "llama.cpp", skip=("docs/", "examples/", "models/", "tools/", "ui/"))
        shutil.copy(recipe.FILE, self._work)
        self._options = [
            *options,
            f"-DCMAKE_MAKE_PROGRAM={NINJA}",
            f"-DCMAKE_CXX_COMPILER={compiler}",
            f"-DCMAKE_C_COMPILER={c_compiler(compiler)}",
            f"-DCMAKE_INSTALL_RPATH={host.library_origin()};{host.library_origin()}/..",
        ]

    def make(self, target: str, cpu_flags: Sequence[str] | None) -> None:
        """With None, the compiler chooses for this CPU. After a change of flags, only ggml-cpu is compiled again."""
        cpu = [f"-DGGML_NATIVE={cpu_flags is None}", f"-DREAME_CPU_FLAGS={';'.join(cpu_flags or ())}"]
        program, out = str(Path(cmake.CMAKE_BIN_DIR, "cmake")), str(self._work / "out")
        self._run([program, "-S", str(self._work), "-B", out, "-G", "Ninja", *self._options, *cpu])
        self._run([NINJA, "-C", out, "-j", str(job_count()), target])

    def keep(self, libraries: Sequence[str], target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        for name in libraries:
            shutil.copy(self._work / "out/bin" / host.library_name(name), target)

    def finish(self) -> None:
        """Keep the licence and the headers, of which our kernels need the private ones too."""
        shutil.copy(self._source / "LICENSE", self._folder / "LICENSE.llama.cpp")
        for origin, target in (("include", "."), ("ggml/include", "."), ("ggml/src", "ggml-src"), ("src", "llama-src")):
            for header in [*(self._source / origin).glob("*.h"), *(self._source / origin).glob("ggml-cpu/*.h")]:
                kept = self._folder / "include" / target / header.relative_to(self._source / origin)
                kept.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(header, kept)
        shutil.rmtree(self._work)

    def _run(self, command: list[str]) -> None:
        log, environment = self._work / "build.log", {**os.environ, "NINJA_STATUS": "[%f/%t] ", "LC_ALL": "C"}
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment, text=True, errors="replace"
        )
        assert process.stdout
        atexit.register(process.terminate)  # A build in the background must not outlive us and our lock.
        lines = []
        with process, log.open("a") as file, tqdm(desc="compiling", unit="file", disable=None, delay=2) as bar:
            for line in process.stdout:
                file.write(line)
                lines.append(line)
                if step := re.match(r"\[(\d+)/(\d+)\]", line):
                    done, bar.total = int(step[1]), int(step[2])
                    bar.update(done - bar.n)
                    if bar.disable and done % 10 == 0:
                        print(f"reame: compiled {done} of {bar.total} files", file=sys.stderr)
        atexit.unregister(process.terminate)
        if process.returncode:
            kind = recipe.CompileError if process.returncode > 0 and other_flags_may_help(lines) else ReameError
            raise kind(f"Building libllama failed. The end of {log}:\n{''.join(lines[-15:]).rstrip()}")


def other_flags_may_help(log: list[str]) -> bool:
    """Only ggml-cpu is built with them. And a full disk must not leave this host with a slower build for good."""
    in_cpu_code = any("ggml-cpu" in line for line in log if line.startswith(("FAILED:", "CMake Error")))
    return in_cpu_code and not any(words in line for line in log for words in recipe.TRANSIENT_ERRORS)


def job_count() -> int:
    return max(1, min(host.thread_count(), host.available_memory() // MEMORY_PER_JOB))
