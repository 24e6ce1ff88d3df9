"""Find the libllama that was built for this pin and this CPU, and build it if there is none."""

import contextlib
import fcntl
import hashlib
import json
import os
import platform
import shutil
import sys
import threading
from pathlib import Path

from reame import host
from reame.errors import ReameError
from reame.ffi.pin import PIN

CMAKE_OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DBUILD_SHARED_LIBS=ON",
    "-DCMAKE_BUILD_WITH_INSTALL_RPATH=ON",
    "-DCMAKE_INSTALL_RPATH=$ORIGIN",
    "-DGGML_NATIVE=ON",
    "-DGGML_CCACHE=OFF",
    "-DLLAMA_BUILD_COMMON=OFF",
    "-DLLAMA_BUILD_APP=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
    "-DLLAMA_OPENSSL=OFF",
)
# Only instruction sets count: other CPU flags change with a kernel or microcode update.
INSTRUCTION_SETS = (
    *("sse", "ssse", "avx", "amx", "fma", "f16c", "bmi", "abm", "popcnt", "movbe", "adx", "gfni", "vaes", "vpclmul"),
    *("sha", "apx", "asimd", "fphp", "sve", "sme", "i8mm", "bf16", "atomics", "lrcpc", "ilrcpc", "crc32"),
)
LIBRARIES = ("libllama.so", "libggml.so", "libggml-base.so", "libggml-cpu.so")


def stamp() -> str:
    """All that a build depends on. libllama cannot tell its own revision, so this is written beside it."""
    features = sorted(name for name in host.cpu_features() if name.startswith(INSTRUCTION_SETS))
    facts = {"source": PIN.sha256, "revision": PIN.revision, "options": CMAKE_OPTIONS, "features": features}
    return json.dumps({"version": 1, "machine": platform.machine(), "libc": platform.libc_ver(), **facts})


def compiler() -> str:
    """The C++ compiler."""
    names = [os.environ["CXX"]] if os.environ.get("CXX") else ["c++", "g++", "clang++"]
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise ReameError(
        f"Reame builds its library for this CPU, and found no C++ compiler (tried {', '.join(names)}). Install one: "
        "`sudo apt install build-essential` on Debian or Ubuntu, `sudo dnf install gcc-c++` on Fedora or RHEL."
    )


def start() -> None:
    """Begin any build that is due, and return at once, so that a model can download meanwhile."""

    def build_quietly() -> None:
        with contextlib.suppress(ReameError, OSError):  # Whoever needs the library meets the error, and reports it.
            ensure_built()

    threading.Thread(target=build_quietly, name="reame-build", daemon=True).start()


def library_path(name: str) -> Path:
    """One of llama.cpp's libraries, such as "ggml-base"."""
    return ensure_built() / "lib" / host.library_name(name)


def ensure_built() -> Path:
    """The folder with lib/ and include/ for this host."""
    wanted = stamp()
    folder = host.home() / "lib" / f"llama-{PIN.revision}-{hashlib.sha256(wanted.encode()).hexdigest()[:12]}"
    if _is_current(folder, wanted):
        return folder
    from reame.ffi.compile import compile_llama

    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / "build.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print("reame: waiting for another process that is building libllama", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not _is_current(folder, wanted):
            shutil.rmtree(folder, ignore_errors=True)
            compile_llama(folder, compiler(), CMAKE_OPTIONS)
            os.sync()  # The stamp must never outlive the files that it vouches for.
            (folder / "stamp.json").write_text(wanted)
    return folder


def _is_current(folder: Path, wanted: str) -> bool:
    files = [folder / "stamp.json", *(folder / "lib" / name for name in LIBRARIES)]
    return all(file.exists() for file in files) and files[0].read_bytes() == wanted.encode()
