"""Compile the pinned llama.cpp with CMake and Ninja, and keep its libraries and headers."""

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
from reame.ffi import source

MEMORY_PER_JOB = 900 << 20


def compile_llama(folder: Path, compiler: str, options: Sequence[str]) -> None:
    """Fill `folder` with lib/ and include/. The work folder goes at the end, and stays for its log after a failure."""
    print("reame: building libllama for this CPU. This happens once and takes a few minutes.", file=sys.stderr)
    work = folder / "work"
    tree = source.unpack(work / "source")
    program = str(Path(cmake.CMAKE_BIN_DIR, "cmake"))
    tools = [f"-DCMAKE_MAKE_PROGRAM={Path(ninja.BIN_DIR, 'ninja')}", f"-DCMAKE_CXX_COMPILER={compiler}"]
    jobs = max(1, min(host.thread_count(), host.available_memory() // MEMORY_PER_JOB))
    _run([program, "-S", str(tree), "-B", str(work / "out"), "-G", "Ninja", *tools, *options], work / "build.log")
    _run([program, "--build", str(work / "out"), "--target", "llama", "-j", str(jobs)], work / "build.log")

    shutil.copytree(work / "out/bin", folder / "lib", symlinks=True)
    # Our kernels need ggml's private headers too.
    for origin, target in (("include", "."), ("ggml/include", "."), ("ggml/src", "ggml-src")):
        for header in [*(tree / origin).glob("*.h"), *(tree / origin).glob("ggml-cpu/*.h")]:
            kept = folder / "include" / target / header.relative_to(tree / origin)
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(header, kept)
    shutil.rmtree(work)


def _run(command: list[str], log: Path) -> None:
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    assert process.stdout
    with process, log.open("a") as file, tqdm(desc="compiling", unit="file", disable=None, delay=10) as bar:
        for line in process.stdout:
            file.write(line)
            if step := re.match(r"\[(\d+)/(\d+)\]", line):
                done, bar.total = int(step[1]), int(step[2])
                bar.update(done - bar.n)
                if bar.disable and done % 25 == 0:
                    print(f"reame: compiled {done} of {bar.total} files", file=sys.stderr)
    if process.returncode:
        tail = "\n".join(log.read_text().splitlines()[-15:])
        raise ReameError(f"Building libllama failed. The end of {log}:\n{tail}")
