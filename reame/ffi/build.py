"""Find libllama: the wheel's own, or one built for this pin and this CPU. Build it if there is none."""

import fcntl
import hashlib
import json
import os
import platform
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from reame import host
from reame.errors import ReameError
from reame.ffi import instruction_sets, recipe
from reame.ffi.instruction_sets import InstructionSet
from reame.ffi.pin import PIN

# Only a platform wheel has this folder.
BUNDLED = Path(__file__).with_name("bundled")
# Only instruction sets count: other CPU flags change with a kernel or microcode update.
FEATURE_PREFIXES = (
    *("sse", "ssse", "avx", "amx", "fma", "f16c", "bmi", "abm", "popcnt", "movbe", "adx", "gfni", "vaes", "vpclmul"),
    *("sha", "apx", "asimd", "fphp", "sve", "sme", "i8mm", "bf16", "atomics", "lrcpc", "ilrcpc", "crc32"),
)

_building = threading.Lock()
# The error of a build that start() began, by its stamp, until somebody needs the library.
_unreported: dict[str, Exception] = {}


def stamp(**target: object) -> str:
    """All that a build depends on. libllama cannot tell its own revision, so this is written beside it."""
    features = sorted(name for name in host.cpu_features() if name.startswith(FEATURE_PREFIXES))
    digest = hashlib.sha256(recipe.FILE.read_bytes()).hexdigest()
    facts = {"source": PIN.sha256, "revision": PIN.revision, "recipe": digest, "libc": platform.libc_ver()}
    return json.dumps({"version": 3, **facts, **(target or {"machine": host.machine(), "features": features})})


def compiler() -> str:
    """The C++ compiler."""
    names = [os.environ["CXX"]] if os.environ.get("CXX") else ["c++", "g++", "clang++"]
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise ReameError(
        f"Reame builds its library for this CPU, and found no C++ compiler (tried {', '.join(names)}). Install one: "
        "`sudo apt install build-essential` on Debian or Ubuntu, `sudo dnf install gcc-c++` on Fedora or RHEL, "
        "`xcode-select --install` on macOS."
    )


def start() -> None:
    """Begin any build that is due, and return at once, so that a model can download meanwhile."""

    def build_and_keep_error() -> None:
        try:
            if not BUNDLED.exists():
                _native()
        except (ReameError, OSError) as error:
            _unreported[stamp()] = error
        finally:
            _building.release()

    if _building.acquire(blocking=False):
        threading.Thread(target=build_and_keep_error, name="reame-build", daemon=True).start()


def ensure_built() -> Path:
    """The folder that holds lib/ for this host, and include/ too unless it is a wheel's."""
    if BUNDLED.exists():
        return BUNDLED
    with _building:
        if error := _unreported.pop(stamp(), None):
            raise error
        return _native()


def library_path(name: str) -> Path:
    """One of the recipe's libraries, or our bundled kernels. A wheel has some of them for each instruction set."""
    folder = ensure_built()
    if folder == BUNDLED and name not in ("ggml-base", "ggml", "llama"):
        return set_folder(folder, instruction_sets.supported()[0], host.machine()) / host.library_name(name)
    return folder / "lib" / host.library_name(name)


def set_folder(folder: Path, instructions: InstructionSet, machine: str) -> Path:
    """The set that runs anywhere lies beside libllama, so that the libraries' own search paths are complete."""
    everywhere = instructions == instruction_sets.of_machine(machine)[-1]
    return folder / "lib" if everywhere else folder / "lib" / instructions.name


def stamped(wanted: str, fill: Callable[[Path], None]) -> Path:
    """The folder in Reame's home that has this stamp. If there is none, one process calls `fill` to make it."""
    folder = host.home() / "lib" / f"llama-{PIN.revision}-{hashlib.sha256(wanted.encode()).hexdigest()[:12]}"
    if _is_current(folder, wanted):
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with (folder.parent / "build.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print("reame: waiting for another process that is building libllama", file=sys.stderr)
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not _is_current(folder, wanted):
                shutil.rmtree(folder, ignore_errors=True)
                fill(folder)
                os.sync()  # The stamp must never outlive the files that it vouches for.
                (folder / "stamp.json").write_text(wanted)
    except OSError as error:
        message = f"Cannot build libllama in {folder.parent}: {error}. REAME_HOME chooses another place."
        raise ReameError(message) from error
    return folder


def _native() -> Path:
    def fill(folder: Path) -> None:
        from reame.ffi.compile import compile_native

        compile_native(folder, compiler())

    return stamped(stamp(), fill)


def _is_current(folder: Path, wanted: str) -> bool:
    files = [folder / "stamp.json", *(folder / "lib" / host.library_name(name) for name in recipe.LIBRARIES)]
    return all(file.exists() for file in files) and files[0].read_bytes() == wanted.encode()
