"""Compile reame/kernels/ for this CPU, once for each version of its sources."""

import fcntl
import hashlib
import platform
import sys
from pathlib import Path

from reame import host
from reame.errors import ReameError
from reame.ffi import build

SOURCES = Path(__file__).parent.parent / "kernels"
FLAGS = ("-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-pthread")


def sources_digest() -> str:
    digest = hashlib.sha256(" ".join(FLAGS).encode())
    for path in sorted([*SOURCES.glob("*.h"), *SOURCES.glob("*.cpp")]):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def include_flags(llama: Path) -> list[str]:
    return [f"-isystem{llama / 'include' / folder}" for folder in ("", "ggml-src", "ggml-src/ggml-cpu")]


def ensure_built() -> Path:
    """The library. It lies beside libllama, whose folder is already keyed by the pin and the CPU."""
    llama = build.ensure_built()
    library = llama / "lib" / f"libreame-{sources_digest()}.so"
    if not library.exists():
        with (llama / "kernels.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                print("reame: compiling the kernels for this CPU (once, under a minute)", file=sys.stderr)
                _compile(llama, library)
    return library


def _compile(llama: Path, library: Path) -> None:
    # Imported here, so that a warm start does not pay for them.
    import os
    import subprocess
    import tempfile
    from concurrent.futures import ThreadPoolExecutor

    def run(*arguments: str | Path) -> None:
        result = subprocess.run([build.compiler(), *FLAGS, *arguments], capture_output=True, text=True)
        if result.returncode:
            errors = [line for line in result.stderr.splitlines() if "error" in line]
            raise ReameError(errors[0] if errors else f"the compiler exited with status {result.returncode}")

    native = "-mcpu=native" if platform.machine() == "aarch64" else "-march=native"
    with tempfile.TemporaryDirectory(dir=llama) as scratch, ThreadPoolExecutor(host.thread_count()) as pool:

        def compile_one(source: Path) -> Path:
            target = Path(scratch, f"{source.stem}.o")
            run(native, *include_flags(llama), "-c", source, "-o", target)
            return target

        # The largest take longest, so they go first.
        objects = pool.map(compile_one, sorted(SOURCES.glob("*.cpp"), key=lambda path: -path.stat().st_size))
        linked = Path(scratch, library.name)
        run("-shared", *objects, f"-L{library.parent}", "-lggml-cpu", "-lggml-base", "-Wl,-rpath,$ORIGIN", "-o", linked)
        with linked.open("rb") as file:
            os.fsync(file.fileno())
        linked.replace(library)
