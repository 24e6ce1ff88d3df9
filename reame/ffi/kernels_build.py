"""Find our kernels: the wheel's own, or reame/kernels/ compiled for this CPU, once for each version of its sources."""

import fcntl
import hashlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from reame import host
from reame.errors import ReameError
from reame.ffi import build, instruction_sets, recipe

SOURCES = Path(__file__).parent.parent / "kernels"
FLAGS = ("-std=c++17", "-O2", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-pthread")


def sources_digest() -> str:
    digest = hashlib.sha256(" ".join(FLAGS).encode())
    for path in sorted([*SOURCES.glob("*.h"), *SOURCES.glob("*.cpp")]):
        digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def include_flags(llama: Path) -> list[str]:
    return [f"-isystem{llama / 'include' / folder}" for folder in ("", "ggml-src", "ggml-src/ggml-cpu", "llama-src")]


def bundled_name(instructions: instruction_sets.InstructionSet) -> str:
    return f"reame-{sources_digest()}-{instructions.name}"


def ensure_built() -> Path:
    """The library. It lies beside libllama, whose folder is already keyed by the pin and the CPU."""
    llama = build.ensure_built()
    if llama == build.BUNDLED:
        best = instruction_sets.supported()[0]
        if not best.has_kernels:
            raise ReameError("this CPU has neither AVX2 nor NEON's dot product")
        return build.library_path(bundled_name(best))
    library = llama / "lib" / host.library_name(f"reame-{sources_digest()}")
    if not library.exists():
        with (llama / "kernels.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                _compile_for_this_cpu(llama, library)
    return library


def _compile_for_this_cpu(llama: Path, library: Path) -> None:
    compiler = build.compiler()
    program = Path(compiler).resolve()
    # Another compiler, or an upgrade of this one, gets a try of its own.
    identity = hashlib.sha256(f"{program} {program.stat().st_mtime_ns}".encode()).hexdigest()[:8]
    failure = library.with_suffix(f".{identity}.failed")
    if not failure.exists():
        print("reame: compiling the kernels for this CPU (once, under a minute)", file=sys.stderr)
        fallbacks = [each.flags for each in instruction_sets.supported() if each.has_kernels]
        for flags in [(instruction_sets.native_flag(),), *fallbacks]:
            try:
                compile_kernels(llama, library, compiler, flags)
                return
            except recipe.CompileError as error:
                reason = str(error)
        failure.write_text(reason)
    raise ReameError(f"{failure.read_text()} (delete {failure} to try again)")


def compile_kernels(llama: Path, library: Path, compiler: str, cpu_flags: Sequence[str]) -> None:
    """Make `library`, against the ggml-cpu beside it and the rest of the build in `llama`."""
    # Imported here, so that a warm start does not pay for them.
    import subprocess
    import tempfile
    from concurrent.futures import ThreadPoolExecutor

    from tqdm import tqdm

    def run(*arguments: str | Path) -> None:
        english = {**os.environ, "LC_ALL": "C"}
        done = subprocess.run([compiler, *FLAGS, *arguments], capture_output=True, errors="replace", env=english)
        if done.returncode:
            errors = [line for line in done.stderr.splitlines() if "error" in line.lower()]
            transient = not errors or any(words in done.stderr for words in recipe.TRANSIENT_ERRORS)
            reason = errors[0] if errors else f"the compiler exited with status {done.returncode}"
            raise ReameError(reason) if transient else recipe.CompileError(reason)

    with tempfile.TemporaryDirectory(dir=llama) as scratch, ThreadPoolExecutor(host.thread_count()) as pool:

        def compile_one(source: Path) -> Path:
            target = Path(scratch, f"{source.stem}.o")
            run(*cpu_flags, *include_flags(llama), "-c", source, "-o", target)
            return target

        # The largest take longest, so they go first.
        sources = sorted(SOURCES.glob("*.cpp"), key=lambda path: -path.stat().st_size)
        objects = list(tqdm(pool.map(compile_one, sources), "kernels", len(sources), unit="file", disable=None))
        linked, origin = Path(scratch, library.name), host.library_origin()
        search = [f"-L{library.parent}", f"-L{llama / 'lib'}", f"-Wl,-rpath,{origin}", f"-Wl,-rpath,{origin}/.."]
        run("-shared", *objects, *search, "-lllama", "-lggml-cpu", "-lggml-base", "-o", linked)
        with linked.open("rb") as file:
            os.fsync(file.fileno())
        linked.replace(library)
